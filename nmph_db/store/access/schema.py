"""Open a store: create its schema, check its format version, and upgrade it."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from nmph_db.errors import SchemaError, StoreError
from nmph_db.store.access import roles, sqlite_file, upgrading
from nmph_db.store.access.connection import OPEN_STORES, Store
from nmph_db.store.access.interrupts import interruptible
from nmph_db.store.access.location import Location
from nmph_db.store.columns import VERSION_TABLE
from nmph_db.version import __version__

logger = logging.getLogger(__name__)

# Oldest first. Listed here so that opening a store need not import Alembic, which is slow.
REVISIONS: tuple[str, ...] = ("0001", "0002", "0003", "0004")
MIGRATIONS = Path(__file__).parents[2] / "migrations"
# An upgrade waits no longer for a lock, since on PostgreSQL everyone else queues behind it.
LOCK_SECONDS = 3.0
# While an old release keeps writing, copying its file anew takes about a tenth of the time.
COPY_LIFE = 10
_ADVISORY_LOCK = int.from_bytes(b"nmph-db")
_ALEMBIC_IN_USE = threading.Lock()  # it keeps its context in module globals

Target = str | os.PathLike[str] | None


class _CurrentStore(Store):
    """A store that is seen in the current format. It can be pickled, and connects on first use."""

    def __init__(self, location: Location, *, read_only: bool) -> None:
        super().__init__(location, read_only=read_only)
        self.is_checked = False
        self._file_when_checked: sqlite_file.FileState = ()
        self._copy: Store | None = None
        self._copy_kept_until = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.location, self.read_only)

    @interruptible
    def read(self) -> Generator[sa.Connection, None, None]:
        if not self.is_checked or self._is_stale():
            self.check()
        copy = self._copy  # held, since another thread may replace it
        with copy.read() if copy else super().read() as connection:
            yield connection

    def _is_stale(self) -> bool:
        """Whether a file that we only read has changed, and so may have another format."""
        if self._copy and not self._copy.location.file.exists():  # it was the parent process's
            return True
        if self._copy and time.monotonic() < self._copy_kept_until:
            return False
        return self.read_only and self._file_now() != self._file_when_checked

    def _file_now(self) -> sqlite_file.FileState:
        path = self.location.path
        return sqlite_file.state_of(path, sqlite_file.log_of(path)) if path else ()

    def _begun(self, connection: sa.Connection) -> None:
        """Someone may have upgraded the store, or restored a backup, since we connected."""
        cursor: Any = connection.connection.cursor()
        query = f"SELECT version_num FROM {VERSION_TABLE}"
        if self.is_sqlite:
            cursor.execute(query)
        else:  # The lock waits out an upgrade before the snapshot is taken, and keeps one off.
            cursor.execute(f"LOCK TABLE {VERSION_TABLE} IN ACCESS SHARE MODE; {query}").nextset()
        for (version,) in cursor.fetchall():
            if version != REVISIONS[-1]:
                raise _other_format(self.location, version)

    def require_writable(self) -> None:
        super().require_writable()
        if not self.is_checked:
            self.check()

    def close(self) -> None:
        super().close()
        if self._copy:
            self.is_checked, self._copy = False, None

    def check(self, *, create: bool = False) -> None:
        """Create, upgrade or copy the store as needed, or say why it cannot be used."""
        self.release_file()
        started, state, copy = time.monotonic(), self._file_now(), None
        with closing(Store(self.location, read_only=self.read_only)) as plain:
            version = _examine(plain, create)
            if version is None:
                _migrate(plain)
            elif version != REVISIONS[-1]:
                if not self.is_sqlite:
                    raise _other_format(self.location, version)
                if self.read_only:
                    copy = _upgraded_copy(self.location, version)
                elif outcome := _migrate(plain):
                    logger.warning("%s", outcome)
        self._copy, self._file_when_checked, self.is_checked = copy, state, True
        self._copy_kept_until = time.monotonic() + COPY_LIFE * (time.monotonic() - started)


def open_store(target: Target, *, read_only: bool = False, create: bool = True) -> Store:
    """Connect to a store, making it first if `create` and it is empty.

    An older SQLite file is backed up and upgraded or, if `read_only`, read through a copy.
    """
    store = _CurrentStore(Location.parse(target), read_only=read_only)
    store.check(create=create and not read_only)
    return store


def _unpickle(location: Location, read_only: bool) -> Store:
    """Does not connect, since an error while unpickling would hang a pool of processes."""
    for store in list(OPEN_STORES):
        same = (store.location, store.read_only) == (location, read_only)
        if same and isinstance(store, _CurrentStore) and store.is_checked:
            return store  # with its connections, and its password if the process was forked
    return _CurrentStore(location, read_only=read_only)


def upgrade(target: Target) -> str:
    """Create a store or bring it to the current format, and say what was done."""
    with closing(Store(Location.parse(target))) as store:
        outcome = None if _examine(store, create=True) == REVISIONS[-1] else _migrate(store)
        return outcome or f"{store.location} already has the current format, {REVISIONS[-1]}."


def _examine(store: Store, create: bool) -> str | None:
    """The store's format, once it is known to be fit for use. None means that it is to be made."""
    location = store.location
    check_place(store)
    version = stored_version(store)
    if version is None and not create:
        raise SchemaError(
            f"There is no nmph-db store at {location}. Name one with --db or $NMPH_DB_URL, or "
            "start one with `nmph demo` or `nmph run`."
        )
    if location.is_on_network and not store.read_only:
        store.close()
        with store.translating():
            sqlite_file.use_rollback_journal(location)
    return version


def _migrate(store: Store) -> str | None:
    """Says what was done; None if another process did it first."""
    location, head, backup = store.location, REVISIONS[-1], None
    with migrating(store) as connection:
        version = read_version(connection, location)
        if version == head:
            return None
        if version is not None:
            upgrading.refuse_live_workers(connection, location)
            upgrading.refuse_taken_names(connection, location, version)
            if store.is_sqlite:
                backup = upgrading.back_up(location, version)
        try:
            _run_migrations(connection)
        except BaseException:
            if backup:  # the file stays as it was
                backup.unlink()
            raise
    if version is None:
        return f"Created {location} with format {head}."
    saved = f" The old file is saved as {backup}." if backup else ""
    return f"Upgraded {location} from format {version} to {head}.{saved}"


def _upgraded_copy(location: Location, version: str) -> Store:
    """Stands in for an older SQLite file, which must not be changed."""
    logger.info(
        "%s has the older format %s, so it is read through an upgraded temporary copy. "
        "`nmph db upgrade` upgrades the file itself.",
        *(location, version),
    )
    copy = upgrading.temporary_copy(location)
    with migrating(copy) as connection:
        if read_version(connection, location) == version:  # else someone has just upgraded it
            upgrading.refuse_taken_names(connection, location, version)
        _run_migrations(connection)
    return copy


def stored_version(store: Store) -> str | None:
    """The store's format, or None if it is empty. A foreign or newer database is refused."""
    if store.location.path and not store.location.path.exists():
        return None
    with store.read() as connection:
        return read_version(connection, store.location)


def read_version(connection: sa.Connection, location: Location) -> str | None:
    inspector = sa.inspect(connection)
    if VERSION_TABLE in inspector.get_table_names():  # anywhere on PostgreSQL's search path
        version = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
        if version is None or version in REVISIONS:
            return None if version is None else str(version)
        raise _other_format(location, version)
    # Only the schema that the store would be made in has to be empty.
    if tables := inspector.get_table_names(inspector.default_schema_name):
        raise SchemaError(
            f"{location} is not an nmph-db store: it holds other tables "
            f"({', '.join(sorted(tables)[:5])}). It was left untouched. Choose an empty database."
        )
    return None


@interruptible
def migrating(store: Store) -> Generator[sa.Connection, None, None]:
    """One transaction on an empty or known database, with every other migration kept out."""
    version = stored_version(store)
    is_upgrade = version not in (None, REVISIONS[-1])
    patience = LOCK_SECONDS if is_upgrade and store.is_sqlite else math.inf
    try:
        if version is None and not store.location.is_on_network:
            store.pragma("journal_mode = WAL")  # so that readers and the writer never block
        # With keys enforced, rebuilding a table would cascade a delete to its children.
        store.pragma("foreign_keys = OFF")
        with store.write(patience=patience) as connection, ExitStack() as keep:
            if store.is_sqlite:
                keep.enter_context(upgrading.keeping_triggers(connection))
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            if is_upgrade and not store.is_sqlite:
                roles.act_as_owner(connection, "upgrade it")
                # Each of our transactions starts at this table, so none spans the upgrade.
                connection.exec_driver_sql(f"LOCK TABLE {VERSION_TABLE}")
                keep.enter_context(upgrading.keeping_view_options(connection))
                keep.enter_context(roles.keeping_grants(connection))
            yield connection
    except StoreError as error:
        if not is_upgrade:
            raise
        raise type(error)(
            f"{store.location} was not upgraded from format {version}, and nothing was changed. "
            f"{error}"
        ) from None
    finally:
        store.close()  # the next connection to SQLite enforces keys again


def _run_migrations(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC_IN_USE:
        command.upgrade(config, "head")


def check_place(store: Store) -> None:
    """Refuse a path or a database that cannot hold a store."""
    if store.is_sqlite:
        sqlite_file.check_path(store.location.file, writable=not store.read_only)
        return
    with store.read() as connection:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # the latter stores whatever bytes it is given
        raise SchemaError(
            f"{store.location} has the encoding {encoding}, which cannot hold a model's tokens. "
            "Make a database with `createdb --encoding UTF8 --template template0`."
        )


def _other_format(location: Location, version: str) -> SchemaError:
    if version in REVISIONS:
        return SchemaError(
            f"{location} has the older format {version}; this version of nmph-db uses "
            f"{REVISIONS[-1]}. Its owner upgrades it with `nmph db upgrade`."
        )
    return SchemaError(
        f"{location} was upgraded to format {version}, which is newer than nmph-db {__version__} "
        f"knows ({REVISIONS[-1]}), so this process left it untouched. Install an nmph-db whose "
        f"`nmph --version` shows store format {version} or later, and restart this process."
    )
