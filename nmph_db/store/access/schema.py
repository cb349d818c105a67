"""Open a store: create its schema, check its format version, and upgrade it."""

from __future__ import annotations

import logging
import math
import os
import sqlite3
import threading
from collections.abc import Generator
from contextlib import ExitStack, closing, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from nmph_db.errors import InputError, SchemaError, StoreError, StoreUnavailableError
from nmph_db.store.access import sqlite_file, upgrade_locks, upgrading, users_objects
from nmph_db.store.access.connection import OPEN_STORES, Store
from nmph_db.store.access.grants import keeping_grants
from nmph_db.store.access.interrupts import interruptible
from nmph_db.store.access.location import Location
from nmph_db.version import __version__

logger = logging.getLogger(__name__)

VERSION_TABLE = "nmph_schema_version"
# Oldest first. Listed here so that opening a store need not import Alembic.
REVISIONS: tuple[str, ...] = ("0001", "0002", "0003", "0004")
MIGRATIONS = Path(__file__).parents[2] / "migrations"
_ADVISORY_LOCK = int.from_bytes(b"nmph-db")
_ALEMBIC_IN_USE = threading.Lock()  # it keeps its context in module globals

Target = str | os.PathLike[str] | None


class _CurrentStore(Store):
    """A store that is seen in the current format. It can be pickled, and connects on first use."""

    def __init__(self, location: Location, *, read_only: bool) -> None:
        super().__init__(location, read_only=read_only)
        self._checked = False
        self._copy: upgrading.TemporaryCopy | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.location, self.read_only)

    @interruptible
    def read(self) -> Generator[sa.Connection, None, None]:
        copy = self._copy
        if not self._checked or (copy and copy.is_stale()):
            self.check()
            copy = self._copy
        with copy.store.read() if copy else super().read() as connection:
            yield connection

    def _begun(self, connection: sa.Connection) -> None:
        """Someone may have upgraded the store since we connected."""
        cursor: Any = connection.connection.cursor()
        query = f"SELECT version_num FROM {VERSION_TABLE}"
        if self.is_sqlite:
            cursor.execute(query)
        else:  # The lock waits out an upgrade before the snapshot is taken, and keeps one off.
            cursor.execute(f"LOCK TABLE {VERSION_TABLE} IN ACCESS SHARE MODE; {query}").nextset()
        for (version,) in cursor.fetchall():
            if version not in REVISIONS:
                raise _newer_format(self.location, version)
            if version != REVISIONS[-1]:  # a backup was restored
                raise _older_format(self, version)

    def require_writable(self) -> None:
        super().require_writable()
        if not self._checked:
            self.check()

    def close(self) -> None:
        super().close()
        if self._copy:
            self._checked, self._copy = False, None

    def check(self, *, create: bool = False) -> None:
        """Create, upgrade or copy the store as needed, or say why it cannot be used."""
        path = self.location.path
        with closing(Store(self.location, read_only=self.read_only)) as plain:
            check_place(plain, create)
            needs_copy = bool(self.read_only and path and sqlite_file.has_stranded_log(path))
            if not needs_copy:
                version = stored_version(plain)
                if version is None and not create:
                    raise _no_store(self)
                if version not in (None, REVISIONS[-1]) and path is None:
                    raise _older_format(self, version)
                if version != REVISIONS[-1]:
                    needs_copy = self.read_only
                    if not self.read_only:
                        _create_or_upgrade(plain)
                if path and not sqlite_file.is_guest(path):
                    with suppress(StoreError):  # a full disk must not keep a reader out
                        plain.settle()  # what a killed writer left in the log
        self._copy = upgrading.TemporaryCopy(self.location, _upgrade_copy) if needs_copy else None
        self._checked = True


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
        if same and isinstance(store, _CurrentStore) and store._checked:
            return store  # with its connections, and its password if the process was forked
    return _CurrentStore(location, read_only=read_only)


def upgrade(target: Target) -> str:
    """Create a store or bring it to the current format, and say what was done."""
    with closing(Store(Location.parse(target))) as store:
        check_place(store, create=True)
        outcome = None if stored_version(store) == REVISIONS[-1] else _migrate(store)
        return outcome or f"{store.location} already has the current format, {REVISIONS[-1]}."


def _create_or_upgrade(store: Store) -> None:
    was_empty = stored_version(store) is None
    outcome = _migrate(store)
    if outcome and not was_empty:
        logger.warning("%s", outcome)


def _migrate(store: Store) -> str | None:
    """Says what was done; None if another process did it first."""
    import_module("alembic.command")  # which is slow, and so comes before any lock
    location, path, head = store.location, store.location.path, REVISIONS[-1]
    with (
        upgrade_locks.taking_turns(path) if path else nullcontext(),
        migrating(store) as connection,
        ExitStack() as stack,
    ):
        version = read_version(connection, location)
        if version == head:
            return None
        outcome = f"Created {location} with format {head}."
        if version is not None:
            upgrading.refuse_live_workers(connection, location)
            users_objects.refuse_taken_names(connection, location, version)
            outcome = f"Upgraded {location} from format {version} to {head}."
            if store.is_sqlite:
                backup = stack.enter_context(upgrading.backed_up(location, version))
                outcome += f" The old file is saved as {backup}."
        _run_migrations(connection)
    return outcome


def _upgrade_copy(copy: Store) -> None:
    version = stored_version(copy)
    if version is None:
        raise _no_store(copy)
    if version != REVISIONS[-1]:
        logger.info(
            "%s has the older format %s, so it is read through an upgraded temporary copy. "
            "`nmph db upgrade` upgrades the file itself.",
            *(copy.location, version),
        )
        with migrating(copy) as connection:
            users_objects.drop_from_copy(connection, copy.location, version)
            _run_migrations(connection)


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
        raise _newer_format(location, version)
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
    transaction = _on_sqlite if store.is_sqlite else _on_postgresql
    try:
        with (
            transaction(store, is_upgrade) as connection,
            users_objects.keeping_users_objects(connection),
        ):
            yield connection
    except StoreError as error:
        if not is_upgrade or type(error) is not StoreError:  # the other kinds say what to do
            raise
        raise StoreError(
            f"{store.location} has the older format {version}. Its upgrade failed, and nothing "
            f"was changed. {error}"
        ) from None
    finally:
        store.close()  # the next connection to SQLite enforces keys again


@interruptible
def _on_sqlite(store: Store, is_upgrade: bool) -> Generator[sa.Connection, None, None]:
    patience, locked = upgrade_locks.LOCK_SECONDS if is_upgrade else math.inf, False
    try:
        # With a log, readers and the writer never block each other.
        store.pragma("journal_mode = WAL", patience)
        # With keys enforced, rebuilding a table would cascade a delete to its children.
        store.pragma("foreign_keys = OFF")
        with store.write(patience=patience) as connection:
            locked = True
            yield connection
    except StoreUnavailableError:
        if locked:
            raise
        raise upgrade_locks.file_is_held(store) from None


@interruptible
def _on_postgresql(store: Store, is_upgrade: bool) -> Generator[sa.Connection, None, None]:
    with store.write() as connection:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        with (
            upgrade_locks.waiting_briefly(store, connection),
            keeping_grants(connection, VERSION_TABLE),
        ):
            if is_upgrade and read_version(connection, store.location) != REVISIONS[-1]:
                # Each of our transactions starts at this table, so none spans the upgrade.
                connection.exec_driver_sql(f"LOCK TABLE {VERSION_TABLE}")
            yield connection


def _run_migrations(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC_IN_USE:
        command.upgrade(config, "head")


def check_place(store: Store, create: bool) -> None:
    if store.location.path:
        _check_file(store, store.location.path, create)
    elif not store.read_only:
        _check_encoding(store)


def _check_encoding(store: Store) -> None:
    with store.read() as connection:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):  # the latter stores whatever bytes it is given
        raise SchemaError(
            f"{store.location} has the encoding {encoding}, which cannot hold a model's tokens. "
            "Make a database with `createdb --encoding UTF8 --template template0`."
        )


def _check_file(store: Store, path: Path, create: bool) -> None:
    if sqlite3.sqlite_version_info < sqlite_file.OLDEST_SQLITE:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and nmph-db needs "
            f"{'.'.join(map(str, sqlite_file.OLDEST_SQLITE))} or newer. Use a Python from conda "
            "or uv, or a PostgreSQL store."
        )
    try:
        exists = path.exists()
    except OSError as error:
        raise InputError(f"Cannot use {path}: {error.strerror}.") from None
    if exists and not path.is_file():
        raise InputError(f"{path} is not a file. Name a file, such as {path / 'nmph.db'}.")
    if not exists and not create:
        raise _no_store(store)
    if not path.parent.is_dir():
        raise InputError(f"Cannot create {path}: the folder {path.parent} does not exist.")
    if store.read_only:
        return
    if not os.access(path.parent, os.W_OK) or (exists and not os.access(path, os.W_OK)):
        raise InputError(
            f"Cannot write to {path} or its folder. Choose another path, or open it read-only."
        )
    for helper in (sqlite_file.log_of(path), sqlite_file.index_of(path)):
        if not os.access(helper, os.W_OK) and helper.exists():
            raise InputError(
                f"Cannot write to {helper}, which SQLite keeps beside the store. Have its owner "
                "make it writable. If nobody has the store open and its -wal file is empty, "
                "delete the -wal and -shm files instead."
            )
    if exists and path.stat().st_size == 1:  # SQLite takes a one-byte file for an empty one
        raise SchemaError(f"{path} is not a database, and was left untouched.")
    if filesystem := store.location.network_filesystem():
        logger.warning(
            "%s is on a network mount (%s), where SQLite can be corrupted. Use a local disk, or "
            "PostgreSQL to share a store between machines.",
            path,
            filesystem,
        )


def _no_store(store: Store) -> SchemaError:
    return SchemaError(
        f"There is no nmph-db store at {store.location}. Name one with --db or $NMPH_DB_URL, or "
        "start one with `nmph demo` or `nmph run`."
    )


def _older_format(store: Store, version: str | None) -> SchemaError:
    return SchemaError(
        f"{store.location} has the older format {version}; this version of nmph-db uses "
        f"{REVISIONS[-1]}. Its owner upgrades it with `nmph db upgrade`."
    )


def _newer_format(location: Location, version: str) -> SchemaError:
    return SchemaError(
        f"{location} was upgraded to format {version}, which is newer than nmph-db {__version__} "
        f"knows ({REVISIONS[-1]}), so this process left it untouched. Install an nmph-db whose "
        f"`nmph --version` shows store format {version} or later, and restart this process."
    )
