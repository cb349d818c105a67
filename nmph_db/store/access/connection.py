"""`Store`: read and write transactions on one database."""

import logging
import math
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

import sqlalchemy as sa

from nmph_db.errors import PermissionDeniedError
from nmph_db.host import user_name
from nmph_db.store.access.engines import create_engine
from nmph_db.store.access.failures import is_busy, is_driver_error, translate
from nmph_db.store.access.location import Location
from nmph_db.store.columns import UtcDateTime

logger = logging.getLogger(__name__)

IDLE_SECONDS = 600.0


class Store:
    """Connections to one database. `schema.open_store` makes one and checks its format."""

    def __init__(self, location: Location, *, read_only: bool = False) -> None:
        self.location = location
        self.read_only = read_only
        self.is_sqlite = location.path is not None
        self._reader = create_engine(location, writable=False)
        self._writer = create_engine(location, writable=True) if self.is_sqlite else self._reader
        weakref.finalize(self, _dispose, os.getpid(), self._reader, self._writer)

    def close(self) -> None:
        _dispose(os.getpid(), self._reader, self._writer)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One snapshot, which the database itself keeps read-only."""
        with self._connected(self._reader) as connection:
            connection.exec_driver_sql(
                "BEGIN"
                if self.is_sqlite
                else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;"
                "SET LOCAL extra_float_digits = 3"
            )
            yield connection

    @contextmanager
    def write(
        self, idle_seconds: float = IDLE_SECONDS, *, patience: float = math.inf
    ) -> Iterator[sa.Connection]:
        """One transaction. PostgreSQL ends it if this process stalls for `idle_seconds`.

        `patience` is how many seconds to wait for SQLite's write lock.
        """
        self.require_writable()
        with self._connected(self._writer) as connection:
            if self.is_sqlite:
                self._when_unlocked(connection, "BEGIN IMMEDIATE", patience)
            else:
                connection.exec_driver_sql(
                    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
                    f"SET LOCAL idle_in_transaction_session_timeout = {round(idle_seconds * 1000)}"
                )
            yield connection
            connection.commit()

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

    @contextmanager
    def _connected(self, engine: sa.Engine) -> Iterator[sa.Connection]:
        with self.translating(), engine.connect() as connection:
            try:
                yield connection
            except KeyboardInterrupt:
                # With a statement in flight psycopg cannot roll back, and the locks would stay.
                if not self.is_sqlite:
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
                    "Waiting for %s: another process holds SQLite's write lock. If that process "
                    "is suspended, continue or end it.",
                    self.location,
                )
            time.sleep(0.02)


def _dispose(owner_pid: int, reader: sa.Engine, writer: sa.Engine) -> None:
    if os.getpid() == owner_pid:  # a forked child must not close its parent's connections
        reader.dispose()
        writer.dispose()  # last, because only a writer can fold SQLite's log away


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def now(connection: sa.Connection) -> datetime:
    """The database's clock, since hosts' clocks disagree."""
    clock = "strftime('%Y-%m-%d %H:%M:%f000', 'now')" if is_sqlite(connection) else "now()"
    return connection.execute(sa.select(sa.literal_column(clock, UtcDateTime))).scalar_one()


def current_user(connection: sa.Connection) -> str:
    """The PostgreSQL role, or with SQLite the login name."""
    if is_sqlite(connection):
        return user_name()
    return str(connection.exec_driver_sql("SELECT current_user").scalar_one())
