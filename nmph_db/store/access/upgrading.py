"""What keeps an upgrade from losing anything: its checks, the backup, and users' own objects."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from nmph_db.errors import SchemaError, StoreError
from nmph_db.scratch import scratch_folder
from nmph_db.store.access import sqlite_file
from nmph_db.store.access.connection import Store, execute_verbatim, is_sqlite
from nmph_db.store.access.location import Location
from nmph_db.store.queue import presence

# The tables and views that each format adds.
NEW_NAMES = {
    "0002": (
        *("token_texts", "quoted_tokens", "pair_symbols", "measures", "measure_details"),
        *("head_scores", "lesions"),
    ),
    "0003": ("questions", "items", "probes", "probe_similarities", "probe_details"),
    "0004": (),
}
_TRIGGERS = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
_VIEW_OPTIONS = """
SELECT oid, oid::regclass::text, array_to_string(reloptions, ', ')
FROM pg_class WHERE relkind = 'v' AND relpersistence <> 't'
"""


def refuse_live_workers(connection: sa.Connection, location: Location) -> None:
    """They run the old release, which does not expect the format to change under it."""
    if not is_sqlite(connection):
        connection.exec_driver_sql("LOCK TABLE workers IN EXCLUSIVE MODE")
    if workers := presence.live_workers(connection):
        named = ", ".join(f"{w.user_name}'s process {w.pid} on {w.host}" for w in workers[:5])
        raise SchemaError(
            f"{location} has an older format, and cannot be upgraded while {len(workers)} "
            f"worker(s) use it: {named}. Stop them, or let them finish. One that died on another "
            "machine counts until its lease ends."
        )


def refuse_taken_names(connection: sa.Connection, location: Location, version: str) -> None:
    """An upgrade would fail on such a table, and replace such a view."""
    needed = [name for added, names in NEW_NAMES.items() if added > version for name in names]
    inspector = sa.inspect(connection)
    present = [*inspector.get_table_names(), *inspector.get_view_names()]
    if taken := [name for name in present if name.lower() in needed]:
        raise SchemaError(
            f"{location} has the older format {version}, and the current one needs a name that a "
            f"table or view of your own has: {', '.join(taken)}. Nothing was changed. Give yours "
            "another name in SQL, and then run `nmph db upgrade`."
        )


@contextmanager
def keeping_triggers(connection: sa.Connection) -> Iterator[None]:
    """On SQLite, a view that is made anew loses the triggers that users put on it."""
    before = connection.exec_driver_sql(_TRIGGERS).all()
    yield
    left = set(connection.exec_driver_sql(_TRIGGERS).scalars())
    for name, definition in before:
        if name not in left:
            execute_verbatim(connection, definition)


@contextmanager
def keeping_view_options(connection: sa.Connection) -> Iterator[None]:
    """On PostgreSQL, a view that is replaced loses its options, such as `security_invoker`."""
    before = {oid: options for oid, _, options in connection.exec_driver_sql(_VIEW_OPTIONS)}
    yield
    connection.exec_driver_sql("SET LOCAL ROLE NONE")  # the login may outrank the owner
    for oid, name, options in connection.exec_driver_sql(_VIEW_OPTIONS).all():
        if before.get(oid) and not options:
            execute_verbatim(connection, f"ALTER VIEW {name} SET ({before[oid]})")


def back_up(location: Location, version: str) -> Path:
    """Save a SQLite file beside itself. The backup gets its name only when it is whole."""
    path = location.file
    backup = path.with_name(f"{path.name}.{version}.{datetime.now(UTC):%Y%m%dT%H%M%S%f}.bak")
    try:
        with scratch_folder(path.parent, prefix=".nmph-backup-") as folder:
            partial = folder / "partial"
            sqlite_file.copy_whole(location, partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            shutil.copymode(path, partial)
            partial.replace(backup)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(
            f"Cannot back up the file in its folder: {error}. If the disk is full, free some space."
        ) from None
    return backup


def temporary_copy(location: Location) -> Store:
    """A copy of a SQLite file, which is removed along with the store that is returned."""
    parent = Path(tempfile.gettempdir())
    try:
        with ExitStack() as cleanup:
            folder = cleanup.enter_context(scratch_folder(parent, prefix="nmph-copy-"))
            copy = Store(Location(folder / "store.db"))
            sqlite_file.copy_whole(location, copy.location.file)
            weakref.finalize(copy, cleanup.pop_all().close)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(
            f"Cannot make the copy in {parent} through which {location} is read: {error}. If the "
            "disk is full, free some space or set TMPDIR."
        ) from None
    return copy
