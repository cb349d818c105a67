"""A run's rows as tidy DataFrames, in a fixed number of queries each."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.orm import aliased

from nmph_db.store import models
from nmph_db.store.models import Pair, SearchAttempt, SearchStep
from nmph_db.store.queries.filters import Clauses, Numbers, PairFilter, among

# Made once, since making an alias takes longer than most queries.
_X_ITEM, _Y_ITEM = aliased(models.Item), aliased(models.Item)


def frame(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], **dtypes: str
) -> pd.DataFrame:
    """Any query's rows, with the same dtypes on both databases and when there are none."""
    result = connection.execute(query)
    table = pd.DataFrame(result.all(), columns=list(result.keys()))
    usual = {name: _dtype(column.type) for name, column in query.selected_columns.items()}
    for name, dtype in (usual | dtypes).items():
        if dtype and table[name].dtype != dtype:
            table[name] = table[name].astype(pd.api.types.pandas_dtype(dtype))
    return table


def _dtype(kind: object) -> str:
    for base, dtype in ((sa.Boolean, "bool"), (sa.Integer, "int64"), (sa.Float, "float64")):
        if isinstance(kind, base):
            return dtype
    return ""


def numbers(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]
) -> dict[str, NDArray[Any]]:
    """The columns of a numeric query without NULLs, taken straight from the driver."""
    layout = [(name, _dtype(column.type)) for name, column in query.selected_columns.items()]
    with connection.execute(query) as result:
        cursor: Any = result.cursor
        blocks = [np.empty(0, layout)]
        while rows := cursor.fetchmany(512):
            blocks.append(np.fromiter(rows, layout, len(rows)))
    table = np.concatenate(blocks)
    return {name: np.ascontiguousarray(table[name]) for name, _ in layout}


def _text_of(model_id: int, token_id: Any, name: str) -> sa.Label[str]:
    token = models.Token
    text = sa.select(token.text).where(token.model_id == model_id, token.token_id == token_id)
    return text.scalar_subquery().label(name)


def pairs(
    connection: sa.Connection, model_id: int, chosen: PairFilter, extra_columns: list[str]
) -> pd.DataFrame:
    """`x_tokens` and `y_tokens` come last, and give way to a user's own columns of those names."""
    x, y = _X_ITEM, _Y_ITEM
    query = (
        sa.select(
            Pair.pair_id,
            Pair.x_id,
            Pair.y_id,
            sa.func.coalesce(x.text, _text_of(model_id, Pair.x_id, "x")).label("x"),
            sa.func.coalesce(y.text, _text_of(model_id, Pair.y_id, "y")).label("y"),
            Pair.similarity_group,
            Pair.initial_similarity,
            Pair.source,
            x.token_ids.label("x_tokens"),
            y.token_ids.label("y_tokens"),
        )
        .outerjoin(x, (x.run_id == Pair.run_id) & (x.item_id == Pair.x_id))
        .outerjoin(y, (y.run_id == Pair.run_id) & (y.item_id == Pair.y_id))
    )
    table = frame(connection, query.where(*chosen.on(Pair)).order_by(Pair.pair_id))
    tokens = {name: table.pop(name) for name in ("x_tokens", "y_tokens")}
    if extra_columns:
        supplied = models.SuppliedPair
        rows = connection.execute(
            sa.select(supplied.pair_id, supplied.extras).where(*chosen.on(supplied))
        )
        extras = {row.pair_id: row.extras for row in rows}
        for name in extra_columns:
            table[name] = [extras.get(pair_id, {}).get(name) for pair_id in table["pair_id"]]
    for name, column in tokens.items():
        if name not in extra_columns:
            table[name] = np.array([len(ids) if ids else 1 for ids in column], np.int64)
    return table


def _same_search(table: Any) -> sa.ColumnElement[bool]:
    return sa.and_(table.run_id == SearchAttempt.run_id, table.search_id == SearchAttempt.search_id)


def searches(connection: sa.Connection, model_id: int, where: Clauses) -> pd.DataFrame:
    moves = sa.select(sa.func.count()).where(_same_search(SearchStep), SearchStep.step > 0)
    query = (
        sa.select(
            SearchAttempt.search_id,
            SearchAttempt.similarity_group,
            SearchAttempt.x_id,
            _text_of(model_id, SearchAttempt.x_id, "x"),
            moves.scalar_subquery().label("steps"),
            sa.func.coalesce(models.SearchOutcome.outcome, "unfinished").label("outcome"),
            Pair.pair_id,
        )
        .select_from(SearchAttempt)
        .outerjoin(models.SearchOutcome, _same_search(models.SearchOutcome))
        .outerjoin(Pair, _same_search(Pair))
        .where(*where)
        .order_by(SearchAttempt.search_id)
    )
    return frame(connection, query, pair_id="Int64")


def trajectory(connection: sa.Connection, model_id: int, where: Clauses) -> pd.DataFrame:
    query = (
        sa.select(
            SearchStep.search_id,
            SearchStep.step,
            SearchStep.y_id,
            _text_of(model_id, SearchStep.y_id, "y"),
            SearchStep.similarity,
            SearchStep.loss,
            SearchStep.accepted,
            SearchStep.bound,
        )
        .join(SearchAttempt, _same_search(SearchStep))
        .where(*where)
        .order_by(SearchStep.search_id, SearchStep.step)
    )
    return frame(connection, query)


def interference(
    connection: sa.Connection, chosen: PairFilter, repetition: Numbers, layers: list[int] | None
) -> pd.DataFrame:
    row = models.Interference
    query = (
        sa.select(row.pair_id, row.repetition, row.layer, row.interference)
        .where(*chosen.on(row), *among(row.repetition, repetition), *among(row.layer, layers))
        .order_by(row.pair_id, row.repetition, row.layer)
    )
    return pd.DataFrame(numbers(connection, query), copy=False)


def survey(connection: sa.Connection, where: Clauses) -> pd.DataFrame:
    row = models.SurveyPair
    query = sa.select(row.x_id, row.y_id, row.similarity, row.interference).where(*where)
    return pd.DataFrame(numbers(connection, query.order_by(row.x_id, row.y_id)), copy=False)
