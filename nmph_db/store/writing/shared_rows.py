"""Rows that runs share: models with their tokens, and the names of conditions."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from nmph_db.records import ModelInfo
from nmph_db.store.access.engines import to_json
from nmph_db.store.columns import table_of
from nmph_db.store.models import Condition, Model, TokenText
from nmph_db.store.writing.inserts import insert_columns, insert_new, insert_numbered


def ensure_model(connection: sa.Connection, model: ModelInfo, texts: Mapping[int, str]) -> int:
    """The key of a model, which is stored on first use."""
    fingerprint = hashlib.sha256(to_json(asdict(model)).encode()).hexdigest()
    stored = sa.select(Model.id).filter_by(fingerprint=fingerprint)
    if (model_id := connection.scalar(stored)) is not None:
        return model_id
    tokens_of = _model_with_tokens(connection, model, texts)
    model_id = insert_numbered(
        connection, Model, fingerprint=fingerprint, tokens_of=tokens_of, **asdict(model)
    )
    if model_id is None:  # another process stored it a moment ago
        return connection.scalars(stored).one()
    if tokens_of is None:
        columns: dict[str, list[Any]] = {"token_id": list(texts), "text": list(texts.values())}
        insert_columns(connection, table_of(TokenText), {"model_id": model_id}, columns)
    return model_id


def _model_with_tokens(
    connection: sa.Connection, model: ModelInfo, texts: Mapping[int, str]
) -> int | None:
    alike = sa.select(Model.id).filter_by(tokenizer_hash=model.tokenizer_hash, tokens_of=None)
    for other in connection.scalars(alike.order_by(Model.id.desc())).all():
        stored = sa.select(TokenText.token_id, TokenText.text).filter_by(model_id=other)
        if {row.token_id: row.text for row in connection.execute(stored)} == texts:
            return other
    return None


def ensure_conditions(connection: sa.Connection, names: Iterable[str]) -> dict[str, int]:
    """The id of each name, which takes the next free one on first use."""
    ids = {}
    for name in names:
        stored = sa.select(Condition.id).filter_by(name=name)
        while (found := connection.scalar(stored)) is None:  # another process may take that id
            free = sa.select(sa.func.max(Condition.id) + 1).scalar_subquery()
            connection.execute(insert_new(connection, Condition).values(id=free, name=name))
        ids[name] = found
    return ids
