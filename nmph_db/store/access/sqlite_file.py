"""Open and copy a SQLite file, with due regard for its log and for its owner."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from nmph_db.errors import InputError, SchemaError, StoreError, StoreUnavailableError
from nmph_db.store.access.failures import is_busy
from nmph_db.store.access.location import Location

BUSY_SECONDS = 5.0
OLDEST_SQLITE = (3, 34, 0)
# A lasting commit goes on into the main file at once, so a plain copy after a kill has it too.
LASTING = ("synchronous = FULL", "wal_autocheckpoint = 1")
FLEETING = ("synchronous = NORMAL", "wal_autocheckpoint = 1000")
_WITHOUT_LOCKS = "ro&immutable=1"

FileState = tuple[tuple[int, int], ...]


class Connection(sqlite3.Connection):
    # Set if the file is read without locks, so that the reader can tell whether it held still.
    state_at_opening: FileState | None = None

    def require_unchanged(self, location: Location) -> None:
        if self.state_at_opening is not None and self.state_at_opening != state_of(location.file):
            raise StoreUnavailableError(f"{location} changed while it was being read. Try again.")


def log_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def index_of(path: Path) -> Path:
    return Path(f"{path}-shm")


def is_guest(path: Path) -> bool:
    """Whether reading must make no log or index: we cannot, or ours would lock the owner out."""
    if not os.access(path.parent, os.W_OK):
        return True
    try:
        owner = path.stat().st_uid
    except OSError:
        return False
    # SQLite hands the files that root makes to the owner.
    is_anothers = hasattr(os, "geteuid") and os.geteuid() not in (owner, 0)
    return is_anothers or not os.access(path, os.W_OK)


def state_of(*files: Path) -> FileState:
    """Changes whenever one of the files is written. An empty file counts as none."""
    found = []
    for file in files:
        with suppress(OSError):
            if (stat := file.stat()).st_size:
                found.append((stat.st_size, stat.st_mtime_ns))
    return tuple(found)


def uses_log(path: Path) -> bool:
    """Whether the file is in WAL mode, which SQLite refuses to open without locks.

    Reading the file's header ourselves would drop every lock that this process holds on it.
    """
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&nolock=1", uri=True)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_CANTOPEN"
    return False


def connect(location: Location, *, writable: bool) -> Connection:
    """A connection on which we issue BEGIN ourselves."""
    path = location.file
    mode = "rwc" if writable else _reading_mode(location)
    state = state_of(path) if mode == _WITHOUT_LOCKS else None
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    connection.state_at_opening = state
    connection.execute("PRAGMA foreign_keys = ON" if writable else "PRAGMA query_only = ON")
    return connection


def _reading_mode(location: Location) -> str:
    path, log = location.file, log_of(location.file)
    must_make_no_log = is_guest(path) or location.is_on_network
    if must_make_no_log and uses_log(path):
        has_log = state_of(log) or (log.exists() and index_of(path).exists())
        return "ro" if has_log else _WITHOUT_LOCKS
    # Only such a connection can undo a killed write, and remove the log when it is the last.
    return "rw"


def use_rollback_journal(location: Location) -> None:
    """Leave WAL mode, whose index needs shared memory, which a network mount cannot give."""
    deadline = time.monotonic() + BUSY_SECONDS
    while uses_log(location.file):
        try:  # on a new connection each time, since an open one is in the way of all others
            with closing(connect(location, writable=True)) as connection:
                connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
            if time.monotonic() > deadline:
                raise StoreUnavailableError(
                    f"{location} is on a network mount, and another process has it open with a "
                    "write-ahead log, which is not safe there. End that process and try again."
                ) from None
            time.sleep(0.02)


def copy_whole(location: Location, target: Path) -> None:
    """Copy all that is committed."""
    with (
        closing(connect(location, writable=False)) as source,
        closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)
        source.require_unchanged(location)


def check_path(path: Path, *, writable: bool) -> None:
    """Name the causes for which SQLite has only a vague error, or none."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and nmph-db needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or newer. Use a Python from conda or uv, or a "
            "PostgreSQL store."
        )
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"Cannot use {path}: {error.strerror}.") from None
    if exists and not path.is_file():
        raise InputError(f"{path} is not a file. Name a file, such as {path / 'nmph.db'}.")
    if state_of(log_of(path)) and is_guest(path) and not index_of(path).exists():
        raise InputError(
            f"{path} has commits in its -wal file, which only its owner can take in. Have them "
            "open it once, or copy both files to a folder of your own."
        )
    if not writable:
        return
    if not path.parent.is_dir():
        raise InputError(f"Cannot create {path}: the folder {path.parent} does not exist.")
    for needed in (path.parent, path, log_of(path), index_of(path)):
        if needed.exists() and not os.access(needed, os.W_OK):
            raise InputError(
                f"Cannot write to {needed}. Have its owner make it writable, choose another path, "
                "or open the store read-only."
            )
    if exists and path.stat().st_size == 1:  # SQLite takes a one-byte file for an empty one
        raise SchemaError(f"{path} is not a database, and was left untouched.")
