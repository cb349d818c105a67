"""Users' own SQL, read-only unless they ask otherwise."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd
import sqlalchemy as sa

from nmph_db.errors import InputError, PermissionDeniedError
from nmph_db.store.access.connection import Store


def run_sql(
    store: Store, query: str | sa.Executable, parameters: Mapping[str, Any], *, write: bool
) -> pd.DataFrame:
    statement = _bound(query, parameters) if isinstance(query, str) else query
    try:
        with store.write() if write else store.read() as connection:
            if isinstance(statement, sa.TextClause) and not store.is_sqlite:
                return _one_postgresql_statement(connection, statement)
            result = connection.execute(statement, {} if isinstance(query, str) else parameters)
            if not result.returns_rows:
                return pd.DataFrame()
            return pd.DataFrame(result.all(), columns=list(result.keys()))
    except PermissionDeniedError as error:
        if write or store.read_only or "read-only" not in str(error):
            raise
        raise PermissionDeniedError("db.sql is read-only unless you pass write=True.") from None


def parameter_names(query: str) -> list[str]:
    return list(sa.text(query).compile().params)


def _bound(query: str, parameters: Mapping[str, Any]) -> sa.TextClause:
    names = parameter_names(query)
    if odd := sorted(set(names) ^ set(parameters)):
        raise InputError(
            f"The query's parameters and the values given differ in: {', '.join(odd)}. "
            "Write a literal colon as \\:."
        )
    values = {name: _plain(parameters[name]) for name in names}
    return sa.text(query).bindparams(
        *(sa.bindparam(name, v, expanding=isinstance(v, list)) for name, v in values.items())
    )


def _plain(value: Any) -> Any:
    """NumPy and pandas values as Python's own; SQLite would compare their raw bytes."""
    if isinstance(value, list | tuple | set | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _one_postgresql_statement(connection: sa.Connection, query: sa.TextClause) -> pd.DataFrame:
    """A pipeline takes a single statement, so `COMMIT; DELETE` cannot leave a read-only mode."""
    compiled = query.compile(connection, compile_kwargs={"render_postcompile": True})
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor:
        with driver.pipeline():
            cursor.execute(str(compiled), compiled.params)
        if cursor.description is None:
            return pd.DataFrame()
        names = [column.name for column in cursor.description]
        return pd.DataFrame.from_records(cursor.fetchall(), columns=names, coerce_float=True)
