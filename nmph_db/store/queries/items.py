"""A run's items of several tokens: their tokens, their texts, and the room that they take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa

from nmph_db.config import RunConfig
from nmph_db.config.room import Room
from nmph_db.config.symbols import is_column
from nmph_db.records import Ints
from nmph_db.store.models import (
    Item,
    Model,
    PairSymbol,
    QuotedToken,
    Run,
    SuppliedPair,
    Token,
    Vocabulary,
)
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


def fills_from_vocabulary(origin: Mapping[str, Any]) -> bool:
    return bool(origin.get("fills_from_vocabulary"))


def vocabulary(connection: sa.Connection, run_id: int, name: str = "eligible") -> Ints:
    query = sa.select(Vocabulary.bitmap).filter_by(run_id=run_id, name=name)
    bits = np.unpackbits(np.frombuffer(connection.scalar(query) or b"", np.uint8))
    return np.flatnonzero(bits).astype(np.int64)


def room(connection: sa.Connection, run_id: int, config: RunConfig) -> Room:
    """Participants count as any two words, so that adding more of them keeps the grid."""
    query = sa.select(Run.origin, Model.bos_id, Model.max_positions).join(Model)
    origin, bos_id, positions = connection.execute(query.where(Run.id == run_id)).one()
    start, items = len(opening(origin, bos_id)), tokens_of_items(connection, run_id)
    if not items:
        return Room(positions, start)

    def ids(column: Any, **where: str) -> Iterable[int]:
        return connection.scalars(sa.select(column).filter_by(run_id=run_id, **where))

    words = vocabulary(connection, run_id).tolist()
    meanings: dict[str, Iterable[int]] = dict.fromkeys(("x", "y", "w"), words)
    if fills_from_vocabulary(origin):
        meanings |= {"?": words, "a": words}
    if not config.participants:
        meanings |= {"x": ids(SuppliedPair.x_id), "y": ids(SuppliedPair.y_id)}
    for symbol in filter(is_column, {s for design in config.designs for s in design.symbols}):
        meanings[symbol] = ids(PairSymbol.token_id, symbol=symbol)
    for quoted in connection.execute(sa.select(QuotedToken).filter_by(run_id=run_id)):
        meanings[quoted.symbol] = [quoted.token_id]
    return Room(positions, start).with_items(items, meanings)
