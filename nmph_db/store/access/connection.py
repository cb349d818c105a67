"""`Store`: read and write transactions on one database."""

import logging
import math
import os
import time
import weakref
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from nmph_db.errors import PermissionDeniedError
from nmph_db.host import user_name
from nmph_db.store.access import sqlite_file
from nmph_db.store.access.engines import postgresql_engine, sqlite_engine
from nmph_db.store.access.failures import is_busy, is_driver_error, translate
from nmph_db.store.access.interrupts import interruptible
from nmph_db.store.access.location import Location
from nmph_db.store.columns import UtcDateTime

logger = logging.getLogger(__name__)

IDLE_SECONDS = 600.0
# Whatever the server's defaults, times and floats must arrive exactly and in a form that we read.
_FORMATS = "SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3"

OPEN_STORES: "weakref.WeakSet[Store]" = weakref.WeakSet()


class Store:
    """Connections to one database. `schema.open_store` makes one and checks its format."""

    def __init__(self, location: Location, *, read_only: bool = False) -> None:
        self.location = location
        self.read_only = read_only
        self.is_sqlite = location.url is None
        if location.url is None:
            # A connection that may read without locks must not outlive someone's next write.
            may_lack_locks = sqlite_file.is_guest(location.file) or (
                read_only and location.is_on_network
            )
            self._reader = sqlite_engine(location, writable=False, pooled=not may_lack_locks)
            self._writer = sqlite_engine(location, writable=True, pooled=True)
        else:
            self._reader = self._writer = postgresql_engine(location.url, location.secrets)
        self.engines = (self._reader, self._writer)
        weakref.finalize(self, _dispose, self.engines)
        OPEN_STORES.add(self)

    def close(self) -> None:
        _dispose(self.engines)

    def release_file(self) -> None:
        """Close idle connections to SQLite. They keep its log, and miss a file that is replaced."""
        if self.is_sqlite:
            for engine in self.engines:
                engine.pool.dispose()

    @interruptible
    def read(self) -> Generator[sa.Connection, None, None]:
        """One snapshot, which the database itself keeps read-only."""
        with self._connected(self._reader) as connection:
            driver = connection.connection.driver_connection
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
                self._when_unlocked(connection, "PRAGMA schema_version")  # takes the read lock
            else:
                connection.exec_driver_sql(
                    f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; {_FORMATS}"
                )
            try:
                self._begun(connection)
                yield connection
            finally:
                if isinstance(driver, sqlite_file.Connection):
                    driver.require_unchanged(self.location)

    @interruptible
    def write(
        self,
        idle_seconds: float = IDLE_SECONDS,
        *,
        patience: float = math.inf,
        lasting: bool = True,
    ) -> Generator[sa.Connection, None, None]:
        """One transaction. PostgreSQL ends it if this process stalls for `idle_seconds`.

        `patience` is how many seconds to wait for a lock. Unless `lasting`, the commit does not
        wait for the disk, so a power cut can undo it, as a whole.
        """
        self.require_writable()
        with self._connected(self._writer) as connection:
            if self.is_sqlite:
                lasting = lasting or self.location.is_on_network  # a journal is only safe so
                for setting in sqlite_file.LASTING if lasting else sqlite_file.FLEETING:
                    self._when_unlocked(connection, f"PRAGMA {setting}", patience)
                self._when_unlocked(connection, "BEGIN IMMEDIATE", patience)
            else:
                settings = [f"idle_in_transaction_session_timeout = {round(idle_seconds * 1000)}"]
                if patience < math.inf:
                    settings.append(f"lock_timeout = {round(patience * 1000)}")
                if not lasting:
                    settings.append("synchronous_commit = off")
                connection.exec_driver_sql(
                    f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_FORMATS};"
                    + "".join(f"SET LOCAL {setting};" for setting in settings)
                )
            self._begun(connection)
            yield connection
            if self.is_sqlite:  # with a rollback journal, this waits for the readers
                self._when_unlocked(connection, "COMMIT", patience)
            connection.commit()

    def _begun(self, connection: sa.Connection) -> None:
        """What a kind of store does first in every transaction."""

    def require_writable(self) -> None:
        if self.read_only:
            raise PermissionDeniedError(
                f"{self.location} is open read-only. Connect without read_only=True to change it."
            )

    def pragma(self, setting: str) -> None:
        """Run a SQLite pragma outside any transaction. PostgreSQL needs none."""
        if self.is_sqlite:
            with self._connected(self._writer) as connection:
                self._when_unlocked(connection, f"PRAGMA {setting}")

    def settle(self) -> None:
        """Move SQLite's log into the main file, so that a plain copy of that file is whole."""
        self.pragma("wal_checkpoint(PASSIVE)")

    @contextmanager
    def translating(self) -> Iterator[None]:
        # Chained errors are dropped: their frames hold the connection's password.
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise translate(error.orig or error, self.location) from None
        except Exception as error:
            if is_driver_error(error):
                raise translate(error, self.location) from None
            raise

    @interruptible
    def _connected(self, engine: sa.Engine) -> Generator[sa.Connection, None, None]:
        """Closing would roll back too, but one interrupt cannot stop both that and this."""
        with self.translating(), engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            try:
                yield connection
                connection.rollback()
            except BaseException as error:
                if self.is_sqlite or isinstance(error, Exception):
                    with suppress(Exception):  # it may be closed or lost
                        driver.rollback()  # SQLAlchemy may be wrong about an open transaction
                else:  # with a statement in flight, psycopg cannot roll back
                    connection.invalidate()
                raise

    def _when_unlocked(
        self, connection: sa.Connection, statement: str, patience: float = math.inf
    ) -> None:
        next_notice, deadline = time.monotonic() + 1, time.monotonic() + patience
        while True:
            try:
                connection.exec_driver_sql(statement).close()
                return
            except sa.exc.OperationalError as error:
                if not is_busy(error.orig or error) or time.monotonic() > deadline:
                    raise
            if time.monotonic() > next_notice:
                next_notice = time.monotonic() + 60
                logger.warning(
                    "Waiting for %s: another process holds SQLite's lock. If that process "
                    "is suspended, continue or end it.",
                    self.location,
                )
            time.sleep(0.02)


def _dispose(engines: Iterable[sa.Engine], *, close: bool = True) -> None:
    for engine in engines:
        engine.dispose(close=close)


def _before_fork() -> None:
    """A child would believe that it holds the file locks of its parent's SQLite connections."""
    for store in list(OPEN_STORES):
        store.release_file()


def _after_fork_in_child() -> None:
    """The parent's connections are not the child's to use or to close."""
    for store in list(OPEN_STORES):
        _dispose(store.engines, close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def execute_verbatim(connection: sa.Connection, statement: str) -> None:
    """For SQL with users' names in it, whose `%` must not be taken for a parameter."""
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


def now(connection: sa.Connection) -> datetime:
    """The database's clock, since hosts' clocks disagree."""
    clock = "strftime('%Y-%m-%d %H:%M:%f000', 'now')" if is_sqlite(connection) else "now()"
    return connection.execute(sa.select(sa.literal_column(clock, UtcDateTime))).scalar_one()


def current_user(connection: sa.Connection) -> str:
    """The PostgreSQL role, or with SQLite the login name."""
    if is_sqlite(connection):
        return user_name()
    return str(connection.exec_driver_sql("SELECT current_user").scalar_one())
