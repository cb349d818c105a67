"""Carry the tables, views and triggers that users made through an upgrade, or name them."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from nmph_db.errors import SchemaError
from nmph_db.store.access.connection import is_sqlite
from nmph_db.store.access.location import Location

logger = logging.getLogger(__name__)

# The tables and views that each format adds.
NEW_NAMES = {
    "0002": (
        *("token_texts", "quoted_tokens", "pair_symbols", "measures", "measure_details"),
        *("head_scores", "lesions"),
    ),
    "0003": ("questions", "items", "probes", "probe_similarities", "probe_details"),
    "0004": (),
}
_SQLITE_OBJECTS = "SELECT type, name FROM sqlite_master WHERE type <> 'trigger'"
# Those of another store in the same database are nobody's concern.
_POSTGRESQL_OBJECTS = """
SELECT CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'i' THEN 'index'
       WHEN 'S' THEN 'sequence' WHEN 'c' THEN 'type' ELSE 'table' END, relname, nspname
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relname = ANY(:names) AND relpersistence <> 't' AND (nspname = current_schema()
    OR NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'run_configs'))
"""
_VIEW_OPTIONS = """
SELECT oid, oid::regclass::text, array_to_string(reloptions, ', ')
FROM pg_class WHERE relkind = 'v' AND relpersistence <> 't'
"""


def refuse_taken_names(connection: sa.Connection, location: Location, version: str) -> None:
    """An upgrade would fail on such a table, and replace such a view."""
    if taken := _in_the_way(connection, version):
        steps = [
            f"\n  ALTER {kind.upper()} {name} RENAME TO my_{name};"
            if kind == "table" or not is_sqlite(connection)
            else f"\n  create the {kind} {name} again under another name, and drop the old one"
            for kind, name in taken
        ]
        raise SchemaError(
            f"{location} has the older format {version}, and its upgrade needs a name that one of "
            "your own objects has. Nothing was changed. Do this in SQL, and then run `nmph db "
            f"upgrade`:{''.join(steps)}"
        )


def drop_from_copy(copy: sa.Connection, location: Location, version: str) -> None:
    """Make room in the temporary copy through which an older SQLite file is read."""
    for kind, name in _in_the_way(copy, version):
        logger.warning(
            "Your %s %s in %s is not shown here, since the current format needs its name. Rename "
            "it before you upgrade the file.",
            *(kind, name, location),
        )
        copy.exec_driver_sql(f"DROP {kind} IF EXISTS {name}")


def _in_the_way(connection: sa.Connection, version: str) -> list[tuple[str, str]]:
    """Each one's kind and name."""
    names = [name for added, own in NEW_NAMES.items() if added > version for name in own]
    if is_sqlite(connection):
        objects = connection.exec_driver_sql(_SQLITE_OBJECTS)
        return [(kind, name) for kind, name in objects if name.lower() in names]
    ours, taken = connection.scalar(sa.select(sa.func.current_schema())), []
    for kind, name, schema in connection.execute(sa.text(_POSTGRESQL_OBJECTS), {"names": names}):
        if schema == ours:
            taken.append((kind, name))
        else:
            logger.warning(
                "The %s %s.%s has the name of a new part of the store. Rename it, or nmph-db will "
                "fail for anyone whose search_path has %s first.",
                *(kind, schema, name, schema),
            )
    return taken


@contextmanager
def keeping_users_objects(connection: sa.Connection) -> Iterator[None]:
    """A view that is made anew loses its triggers on SQLite, and its options on PostgreSQL."""
    if is_sqlite(connection):
        triggers = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        before = connection.exec_driver_sql(triggers).all()
        yield
        left = set(connection.exec_driver_sql(triggers).scalars())
        _restore(connection, [definition for name, definition in before if name not in left])
        return
    had = {oid: options for oid, _, options in connection.exec_driver_sql(_VIEW_OPTIONS)}
    yield
    statements = [
        f"ALTER VIEW {name} SET ({had[oid]})"
        for oid, name, options in connection.exec_driver_sql(_VIEW_OPTIONS)
        if had.get(oid) and not options
    ]
    role = connection.scalar(sa.select(sa.func.current_setting("role")))
    connection.exec_driver_sql("SET LOCAL ROLE NONE")  # the login may have more rights than that
    _restore(connection, statements)
    connection.execute(sa.select(sa.func.set_config("role", role, True)))


def _restore(connection: sa.Connection, statements: Collection[str]) -> None:
    """A failure undoes the whole upgrade, so no view is left without its guard."""
    for statement in statements:
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
