"""Turn the filters of a run's frames into SQL."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeAlias

import sqlalchemy as sa

from nmph_db.config.groups import MAX_DECIMALS
from nmph_db.errors import InputError
from nmph_db.records import SPACE_MARK
from nmph_db.store.models import Item, Pair, Run, Token

Numbers: TypeAlias = int | Iterable[int] | None
Edges: TypeAlias = float | Iterable[float] | None
Names: TypeAlias = str | Iterable[str] | None
Tokens: TypeAlias = int | str | Iterable[int | str] | None
Clauses: TypeAlias = list[sa.ColumnElement[bool]]

SOURCES = ("searched", "spillover", "supplied", "balanced")


def listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def among(column: Any, value: Numbers) -> Clauses:
    """No clause for None; else the column must be the number, or one of the numbers."""
    if value is None:
        return []
    if isinstance(value, range) and value.step == 1:
        return [column.between(value.start, value.stop - 1)]
    numbers = listed(value)
    for number in numbers:
        if not isinstance(number, Real) or float(number) % 1:
            raise InputError(f"{column.key} must be a whole number, not {number!r}.")
    # Written out, since SQLite limits the number of parameters.
    return [column.in_(sa.bindparam(None, list(map(int, numbers)), literal_execute=True))]


def in_groups(column: Any, value: Edges) -> Clauses:
    if value is None:
        return []
    edges = listed(value)
    if not all(isinstance(edge, Real) for edge in edges):
        raise InputError(f"A group is named by its lower edge, such as 0.15, not {value!r}.")
    return [column.in_([round(float(edge), MAX_DECIMALS) for edge in edges])]


def chosen_names(value: Names, known: tuple[str, ...], kind: str) -> list[str]:
    names = list(known) if value is None else listed(value)
    for name in names:
        if name not in known:
            raise InputError(f"Unknown {kind} {name!r}: use {', '.join(known)}.")
    return names


def has_token(run_id: int, columns: Iterable[Any], value: Tokens) -> Clauses:
    """One of the columns holds the token. Bare text matches with or without a leading space."""
    if value is None:
        return []
    ids, texts = [], []
    for token in listed(value):
        if isinstance(token, Integral):
            ids.append(int(token))
        elif not isinstance(token, str):
            raise InputError(f"A token is an id or its text, not {token!r}.")
        elif token.startswith((" ", SPACE_MARK)):
            texts.append(SPACE_MARK + token[1:])
        else:  # Ġ marks a space in a token, but is a letter in a word
            texts += [token, SPACE_MARK + token, re.sub("^Ġ", SPACE_MARK, token)]
    model_id = sa.select(Run.model_id).filter_by(id=run_id).scalar_subquery()
    spelt = sa.select(Token.token_id).where(Token.model_id == model_id, Token.text.in_(texts))
    items = sa.select(Item.item_id).where(Item.run_id == run_id, Item.text.in_(texts))
    return [sa.or_(*(column.in_(known) for column in columns for known in (ids, spelt, items)))]


@dataclass(frozen=True)
class PairFilter:
    run_id: int
    pair_id: Numbers = None
    group: Edges = None
    token: Tokens = None
    source: Names = None

    def __post_init__(self) -> None:
        for name in ("pair_id", "group", "token", "source"):  # a filter is applied several times
            value = getattr(self, name)
            if value is not None and not isinstance(value, range):
                object.__setattr__(self, name, listed(value))

    def on(self, table: Any) -> Clauses:
        """Clauses that keep the chosen pairs' rows of a table with `run_id` and `pair_id`."""
        clauses = [table.run_id == self.run_id, *among(table.pair_id, self.pair_id)]
        traits = in_groups(Pair.similarity_group, self.group)
        traits += has_token(self.run_id, (Pair.x_id, Pair.y_id), self.token)
        if self.source is not None:
            traits.append(Pair.source.in_(chosen_names(self.source, SOURCES, "source")))
        if traits and table is not Pair:
            pairs = sa.select(Pair.pair_id).where(Pair.run_id == self.run_id, *traits)
            traits = [table.pair_id.in_(pairs)]
        return clauses + traits
