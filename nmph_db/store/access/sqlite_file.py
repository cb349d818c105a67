"""Open and copy a SQLite file, with due regard for its log and for its owner."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

BUSY_SECONDS = 5.0
OLDEST_SQLITE = (3, 34, 0)
# A lasting commit goes on into the main file at once, so a plain copy after a kill has it too.
LASTING = ("synchronous = FULL", "wal_autocheckpoint = 1")
FLEETING = ("synchronous = NORMAL", "wal_autocheckpoint = 1000")

FileState = tuple[tuple[int, int], ...]


class Connection(sqlite3.Connection):
    # Set if the file is read without locks, so that the reader can tell whether it held still.
    state_at_opening: FileState | None = None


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
        with suppress(FileNotFoundError):
            if (stat := file.stat()).st_size:
                found.append((stat.st_size, stat.st_mtime_ns))
    return tuple(found)


def has_stranded_log(path: Path) -> bool:
    """Whether commits lie in a log that cannot be read in place, for lack of its index."""
    return is_guest(path) and bool(state_of(log_of(path))) and not index_of(path).exists()


def connect(path: Path, *, writable: bool, guest: bool = False) -> Connection:
    """A connection on which we issue BEGIN ourselves."""
    log = log_of(path)
    unlocked = guest and not state_of(log) and not (log.exists() and index_of(path).exists())
    state = state_of(path) if unlocked else None
    mode = "rwc" if writable else "ro&immutable=1" if unlocked else "ro"
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    connection.state_at_opening = state
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def copy_whole(path: Path, target: Path) -> bool:
    """Copy all that is committed. Returns False if a writer got in the way and spoilt the copy."""
    if has_stranded_log(path):
        before = state_of(path, log_of(path))
        shutil.copyfile(path, target)
        shutil.copyfile(log_of(path), log_of(target))
        return state_of(path, log_of(path)) == before
    with (
        closing(connect(path, writable=False, guest=is_guest(path))) as source,
        closing(sqlite3.connect(target)) as copy,
    ):
        source.backup(copy)
        return source.state_at_opening in (None, state_of(path))
