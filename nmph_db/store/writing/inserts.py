"""Inserts that another process may have made first."""

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from nmph_db.store.access.connection import is_sqlite
from nmph_db.store.columns import Base


def insert_new(connection: sa.Connection, model: type[Base]) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that skips a row whose key is taken."""
    if is_sqlite(connection):
        return sqlite.insert(model).on_conflict_do_nothing()
    return postgresql.insert(model).on_conflict_do_nothing()


def insert_numbered(connection: sa.Connection, model: type[Base], **values: object) -> int | None:
    """Insert a row and return the key that it was given, or None if such a row exists."""
    # Not RETURNING, which SQLite has only since 3.35.
    insert = insert_new(connection, model).values(values).execution_options(preserve_rowcount=True)
    result = connection.execute(insert)
    key = result.inserted_primary_key if result.rowcount else None
    return key[0] if key else None
