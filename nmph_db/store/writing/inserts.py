"""Insert many rows quickly, or one that another process may have inserted first."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from nmph_db.store.access.connection import is_sqlite
from nmph_db.store.columns import Base

_NUMERIC = (sa.Integer, sa.Float, sa.Boolean)
_ROWS_PER_STATEMENT = 50_000
_SQLITE_ROWS_PER_STATEMENT = 250
_SLOW_ROWS_PER_STATEMENT = 1_000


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


def insert_columns(
    connection: sa.Connection,
    table: sa.Table,
    shared: Mapping[str, int],
    columns: Mapping[str, Sequence[Any]],
) -> None:
    """Insert rows given as equally long lists of Python values, plus keys that all rows share."""
    names = [*shared, *columns]
    count = len(next(iter(columns.values())))
    if any(len(values) != count for values in columns.values()):
        raise ValueError(f"The columns for {table.name} differ in length.")
    if not all(isinstance(table.c[name].type, (*_NUMERIC, sa.Text)) for name in names):
        every = zip(*map(repeat, shared.values()), *columns.values(), strict=False)
        insert_rows(connection, table, [dict(zip(names, row, strict=True)) for row in every])
        return
    insert = f"INSERT INTO {table.name} ({', '.join(names)})"
    constants = "".join(f"{int(value)}, " for value in shared.values())
    cursor = connection.connection.cursor()
    if is_sqlite(connection):
        # Many rows a statement: Python gives up its lock at each, and is slow to get it back
        # while another thread drives the model.
        row = f"({constants}{', '.join('?' * len(columns))})"
        for parts in _pieces(columns, _SQLITE_ROWS_PER_STATEMENT):
            values = list(chain.from_iterable(zip(*parts, strict=True)))
            cursor.execute(f"{insert} VALUES {', '.join([row] * len(parts[0]))}", values)
    else:
        # Not COPY: a client that freezes inside COPY holds its locks beyond every timeout.
        types = [table.c[name].type for name in columns]
        arrays = ", ".join(f"unnest(%s::{kind.compile(connection.dialect)}[])" for kind in types)
        for parts in _pieces(columns, _ROWS_PER_STATEMENT):
            cursor.execute(f"{insert} SELECT {constants}{arrays}", list(map(_array, types, parts)))
    cursor.close()


def insert_rows(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert rows of any column types, through SQLAlchemy's conversions."""
    for start in range(0, len(rows), _SLOW_ROWS_PER_STATEMENT):
        part = rows[start : start + _SLOW_ROWS_PER_STATEMENT]
        if is_sqlite(connection):
            connection.execute(table.insert(), part)
        else:  # one statement; a pipeline of them escapes the idle timeout as COPY does
            connection.execute(table.insert().values(part))


def _pieces(columns: Mapping[str, Sequence[Any]], rows: int) -> Iterator[list[Sequence[Any]]]:
    for start in range(0, len(next(iter(columns.values()))), rows):
        yield [values[start : start + rows] for values in columns.values()]


def _array(kind: object, values: Sequence[Any]) -> object:
    if isinstance(kind, _NUMERIC):
        return "{" + repr(list(values))[1:-1].replace("None", "NULL") + "}"
    return list(values)
