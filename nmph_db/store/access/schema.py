"""Open a store: create its schema, check its format version, and upgrade it."""

from __future__ import annotations

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from nmph_db.errors import InputError, SchemaError
from nmph_db.store.access.connection import Store
from nmph_db.store.access.engines import open_sqlite
from nmph_db.store.access.location import Location

logger = logging.getLogger(__name__)

VERSION_TABLE = "nmph_schema_version"
# Oldest first. Listed here so that opening a store need not import Alembic.
REVISIONS: tuple[str, ...] = ("0001",)
MIGRATIONS = Path(__file__).parents[2] / "migrations"
_ADVISORY_LOCK = int.from_bytes(b"nmph-db")
_ALEMBIC_IN_USE = threading.Lock()  # it keeps its context in module globals

Target = str | os.PathLike[str] | None


def open_store(target: Target, *, read_only: bool = False, create: bool = True) -> Store:
    """Connect to a store of the current format, making it first if `create` and it is empty."""
    store = Store(Location.parse(target), read_only=read_only)
    create = create and not read_only
    try:
        _check_file(store, create)
        version = stored_version(store)
        if version is None and create:
            migrate(store, only_if_empty=True)
            version = stored_version(store)
        if version is None:
            raise _no_store(store)
        if version != REVISIONS[-1]:
            raise SchemaError(
                f"{store.location} has the older format {version}; this version of nmph-db uses "
                f"{REVISIONS[-1]}. Run `nmph db upgrade`."
            )
    except BaseException:
        store.close()
        raise
    return store


def upgrade(target: Target) -> str:
    """Create a store or bring it to the current format, and say what was done."""
    with closing(Store(Location.parse(target))) as store:
        _check_file(store, create=True)
        version, head = stored_version(store), REVISIONS[-1]
        if version == head:
            return f"{store.location} already has the current format, {head}."
        if version is None:
            migrate(store)
            return f"Created {store.location} with format {head}."
        path = store.location.path
        with store.translating():
            backup = f" The old file is saved as {_back_up(path, version)}." if path else ""
        migrate(store)
        return f"Upgraded {store.location} from format {version} to {head}.{backup}"


def stored_version(store: Store) -> str | None:
    """The store's format, or None if it is empty. A foreign or newer database is refused."""
    if store.location.path and not store.location.path.exists():
        return None
    with store.read() as connection:
        return read_version(connection, store.location)


def read_version(connection: sa.Connection, location: Location) -> str | None:
    inspector = sa.inspect(connection)
    tables = inspector.get_table_names()
    if VERSION_TABLE in tables:
        version = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
        if version is None or version in REVISIONS:
            return None if version is None else str(version)
        raise SchemaError(
            f"{location} has format {version}, which is newer than this version of nmph-db "
            f"knows ({REVISIONS[-1]}). It was left untouched. Install a newer nmph-db."
        )
    if tables:
        raise SchemaError(
            f"{location} is not an nmph-db store: it holds other tables "
            f"({', '.join(sorted(tables)[:5])}). It was left untouched. Choose an empty database."
        )
    return None


@contextmanager
def migrating(store: Store) -> Iterator[sa.Connection]:
    """One transaction on an empty or known database, with every other migration kept out."""
    stored_version(store)
    store.pragma("journal_mode = WAL")  # so that readers and the writer never block each other
    # With keys enforced, rebuilding a SQLite table would cascade a delete to its children.
    store.pragma("foreign_keys = OFF")
    try:
        with store.write() as connection:
            if not store.is_sqlite:  # a SQLite writer is alone anyway
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            yield connection
    finally:
        store.close()  # the next connection enforces keys again


def migrate(store: Store, *, only_if_empty: bool = False) -> None:
    """Run the pending migrations."""
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC_IN_USE, migrating(store) as connection:
        if read_version(connection, store.location) is None or not only_if_empty:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _check_file(store: Store, create: bool) -> None:
    path = store.location.path
    if path is None:
        return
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


def _back_up(path: Path, version: str) -> Path:
    backup = path.with_name(f"{path.name}.{version}.{datetime.now(UTC):%Y%m%dT%H%M%S%f}.bak")
    with (
        closing(open_sqlite(path, writable=False)) as source,
        closing(sqlite3.connect(backup)) as copy,
    ):
        source.backup(copy)
    return backup
