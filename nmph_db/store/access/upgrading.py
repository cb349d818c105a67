"""Bring an older store to the current format, in place or in a temporary copy."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from nmph_db.errors import SchemaError, StoreError, StoreFullError, StoreUnavailableError
from nmph_db.store.access import sqlite_file
from nmph_db.store.access.connection import Store
from nmph_db.store.access.failures import is_out_of_space
from nmph_db.store.access.location import Location
from nmph_db.store.queue import presence

# While an old release keeps writing, copying anew takes at most about a tenth of the time.
_COPY_LIFE = 10


def refuse_live_workers(connection: sa.Connection, location: Location) -> None:
    """They run the old release, which does not expect the format to change under it."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("LOCK TABLE workers IN EXCLUSIVE MODE")
    if workers := presence.live_workers(connection):
        named = ", ".join(f"{w.user_name}'s process {w.pid} on {w.host}" for w in workers[:5])
        raise SchemaError(
            f"{location} has an older format, and cannot be upgraded while {len(workers)} "
            f"worker(s) use it: {named}. Stop them, or let them finish. One that died on another "
            "machine counts until its lease ends."
        )


@contextmanager
def backed_up(location: Location, version: str) -> Iterator[Path]:
    """Save the SQLite file, whose write lock the caller holds. A failure withdraws the backup."""
    path = Path(str(location))
    backup = path.with_name(f"{path.name}.{version}.{datetime.now(UTC):%Y%m%dT%H%M%S%f}.bak")
    remedy = "It is unchanged. Free some space there, or open it read-only."
    with _explaining(f"Cannot back up {path} in its folder before upgrading it", remedy):
        _save(path, backup)
    try:
        yield backup
    except BaseException:
        backup.unlink()
        raise


def _save(path: Path, backup: Path) -> None:
    """The backup gets its name only when it is whole and on the disk."""
    from nmph_db.scratch import scratch_folder

    with scratch_folder(path.parent, prefix=".nmph-backup-") as folder:
        partial = folder / "partial"
        _copy(path, partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        shutil.copymode(path, partial)
        partial.replace(backup)


class TemporaryCopy:
    """Stands in for a SQLite file that cannot be read as it is, and must not be changed.

    The copy is removed along with this object.
    """

    def __init__(self, location: Location, upgrade: Callable[[Store], object]) -> None:
        from nmph_db.scratch import scratch_folder

        self._original = Path(str(location))
        self._state = self._original_state()
        started, parent = time.monotonic(), Path(tempfile.gettempdir())
        failure = f"Cannot make the copy in {parent} through which {location} is read"
        with ExitStack() as cleanup:
            with _explaining(failure, "Free some space there, or set TMPDIR."):
                folder = cleanup.enter_context(scratch_folder(parent, prefix="nmph-copy-"))
                self._file = folder / "store.db"
                _copy(self._original, self._file)
            self.store = cleanup.enter_context(closing(Store(location, file=self._file)))
            upgrade(self.store)
            weakref.finalize(self, cleanup.pop_all().close)
        self._kept_until = time.monotonic() + _COPY_LIFE * (time.monotonic() - started)

    def is_stale(self) -> bool:
        if not self._file.exists():  # it was the parent process's
            return True
        return time.monotonic() > self._kept_until and self._original_state() != self._state

    def _original_state(self) -> sqlite_file.FileState:
        return sqlite_file.state_of(self._original, sqlite_file.log_of(self._original))


def _copy(path: Path, target: Path) -> None:
    if not sqlite_file.copy_whole(path, target):
        raise StoreUnavailableError(f"{path} changed while it was being copied. Try again.")


@contextmanager
def _explaining(failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if isinstance(error, OSError) or is_out_of_space(error):
            raise StoreFullError(f"{failure}: {error}. {remedy}") from None
        raise StoreError(f"{failure}: {error}.") from None
