"""A run's items of several tokens: their tokens, their texts, and the room that they take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from nmph_db.store.models import Item, Run, Token
from nmph_db.store.queries.filters import Numbers, among, listed


def tokens_of_items(connection: sa.Connection, run_id: int) -> dict[int, tuple[int, ...]]:
    query = sa.select(Item.item_id, Item.token_ids).filter_by(run_id=run_id)
    return {row.item_id: tuple(row.token_ids) for row in connection.execute(query)}


def texts(connection: sa.Connection, run_id: int, ids: Numbers) -> dict[int, str]:
    """Of the model's tokens and the run's items alike."""
    ids = ids if ids is None or isinstance(ids, range) else listed(ids)  # read twice
    model_id = sa.select(Run.model_id).filter_by(id=run_id).scalar_subquery()
    tokens = sa.select(Token.token_id, Token.text).where(Token.model_id == model_id)
    items = sa.select(Item.item_id, Item.text).filter_by(run_id=run_id)
    queries = (tokens.where(*among(Token.token_id, ids)), items.where(*among(Item.item_id, ids)))
    return {row[0]: row[1] for query in queries for row in connection.execute(query)}


def opening(origin: Mapping[str, Any], bos_id: int) -> tuple[int, ...]:
    return tuple(origin.get("opening", [bos_id]))
