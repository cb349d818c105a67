"""Wait only briefly for the locks that an upgrade needs, and name whoever holds one."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from nmph_db.errors import StoreError, StoreUnavailableError
from nmph_db.store.access import sqlite_file
from nmph_db.store.access.connection import Store

logger = logging.getLogger(__name__)

# On PostgreSQL everyone else queues behind an upgrade that waits.
LOCK_SECONDS = 3.0
# A lock's timeout, a shorter timeout on statements, and a deadlock.
_GAVE_UP = ("55P03", "57014", "40P01")
# PostgreSQL shows the address and the time only to those who may see that role's sessions.
_BLOCKERS = """
SELECT concat(usename || '''s session ', pid, ' (' || nullif(application_name, '') || ')',
              ' from ' || host(client_addr),
              ', in a transaction since ' || to_char(xact_start, 'YYYY-MM-DD HH24:MI TZ'))
FROM pg_stat_activity WHERE pid = ANY(pg_blocking_pids(:pid)) ORDER BY pid
"""
_WRITE_LOCK_BYTE = 120  # of the index of SQLite's log


@contextmanager
def waiting_briefly(store: Store, connection: sa.Connection) -> Iterator[None]:
    """Limit each wait of a PostgreSQL transaction. The server does so, even if we are killed."""
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {round(LOCK_SECONDS * 1000)}")
    pid = connection.scalar(sa.select(sa.func.pg_backend_pid()))
    blockers: list[str] = []
    done = threading.Event()

    def watch() -> None:  # the server can only say who is in the way while we wait
        while not done.wait(LOCK_SECONDS / 10):
            with suppress(StoreError), store.read() as other:
                blockers[:] = other.scalars(sa.text(_BLOCKERS), {"pid": pid}).all() or blockers

    watcher = threading.Thread(target=watch, name="nmph lock watcher", daemon=True)
    watcher.start()
    try:
        yield
    except Exception as error:
        if getattr(getattr(error, "orig", error), "sqlstate", None) in _GAVE_UP and blockers:
            remedy = "An administrator can end a session with `select pg_terminate_backend(N)`."
            raise StoreUnavailableError(f"{_held(store, blockers)} {remedy}") from None
        raise
    finally:
        done.set()
        watcher.join(LOCK_SECONDS)


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Wait for another upgrade of a SQLite file, whose backup may hold the write lock for long."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_name(f".{path.name}.upgrading"))
    with ExitStack() as cleanup:
        with suppress(OSError):  # SQLite's own lock is the one that keeps upgrades apart
            # On some file systems FileLock would wait forever for a file that cannot be made.
            Path(lock.lock_file).touch()
            try:
                cleanup.enter_context(lock.acquire(timeout=LOCK_SECONDS))
            except Timeout:
                logger.warning("Waiting for another process, which is upgrading %s.", path)
                cleanup.enter_context(lock.acquire())
            cleanup.callback(_remove, Path(lock.lock_file))
        yield


def file_is_held(store: Store) -> StoreUnavailableError:
    return StoreUnavailableError(_held(store, list(_writers(Path(str(store.location))))))


def _writers(path: Path) -> Iterator[str]:
    """The process with SQLite's write lock. Only Linux lists it."""
    import psutil

    with suppress(OSError, psutil.Error):
        inode = sqlite_file.index_of(path).stat().st_ino
        for line in Path("/proc/locks").read_text().splitlines():
            kind, pid, file, start, _ = line.split()[-5:]
            if (kind, start) == ("WRITE", str(_WRITE_LOCK_BYTE)) and file.endswith(f":{inode}"):
                process = psutil.Process(int(pid))
                yield f"{process.username()}'s process {pid} ({process.name()})"


def _held(store: Store, holders: list[str]) -> str:
    return (
        f"{store.location} was not upgraded, and nothing was changed. The upgrade needs a lock "
        f"that is held by {'; '.join(holders) or 'another process'}. Have that transaction ended, "
        "with commit or rollback, and try again."
    )


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file
        path.unlink()
