"""What the symbols of a run's designs stand for, and which pairs have all that a design needs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER, WORDS, is_column, is_drawn, pair_number, word_number
from nmph_db.store.models import ControlContext, Pair, PairSymbol, QuotedToken
from nmph_db.store.queries.filters import among

_CONTEXT = aliased(Pair)  # made once, since that takes longer than the query


class Symbols(NamedTuple):
    """`reserved` holds what `?` avoids: `a` to `h`, and the other pairs of the first draw."""

    tokens: dict[str, int]
    reserved: list[int]


def needs_context(design: Design) -> bool:
    return design.pairs_needed > 1


def needed_rows(design: Design) -> set[str]:
    """The symbols that a pair must have among its stored ones, beyond `x2 y2`."""
    needed = {
        s
        for s in design.symbols
        if is_column(s) or word_number(s) or (is_drawn(s) and pair_number(s) != 2)
    }
    return needed | {WORDS[0]} if FILLER in design.symbols else needed


def able_pairs(run_id: int, design: Design) -> sa.Select[int]:
    """The ids of the pairs that have a token for every symbol of a design."""
    query = sa.select(Pair.pair_id).where(Pair.run_id == run_id)
    if needs_context(design):
        query = query.where(
            Pair.pair_id.in_(sa.select(ControlContext.pair_id).filter_by(run_id=run_id))
        )
    if needed := needed_rows(design):
        having = sa.select(PairSymbol.pair_id).where(
            PairSymbol.run_id == run_id, PairSymbol.symbol.in_(sorted(needed))
        )
        having = having.group_by(PairSymbol.pair_id).having(sa.func.count() == len(needed))
        query = query.where(Pair.pair_id.in_(having))
    return query


def count_able(connection: sa.Connection, run_id: int, design: Design) -> int:
    count = sa.select(sa.func.count()).select_from(able_pairs(run_id, design).subquery())
    return connection.execute(count).scalar_one()


def quoted_tokens(connection: sa.Connection, run_id: int) -> dict[str, int]:
    query = sa.select(QuotedToken.symbol, QuotedToken.token_id).filter_by(run_id=run_id)
    return {row.symbol: row.token_id for row in connection.execute(query)}


def of_pairs(connection: sa.Connection, run_id: int, pair_ids: Sequence[int]) -> dict[int, Symbols]:
    """The symbols of those of the pairs that exist."""
    quoted, context = quoted_tokens(connection, run_id), _CONTEXT
    pairs = connection.execute(
        sa.select(Pair.pair_id, Pair.x_id, Pair.y_id, context.x_id, context.y_id)
        .outerjoin(
            ControlContext,
            (ControlContext.run_id == Pair.run_id) & (ControlContext.pair_id == Pair.pair_id),
        )
        .outerjoin(
            context,
            (context.run_id == Pair.run_id) & (context.pair_id == ControlContext.context_pair_id),
        )
        .where(Pair.run_id == run_id, *among(Pair.pair_id, pair_ids))
    ).all()
    rows = defaultdict(list)
    chosen = (
        sa.select(PairSymbol).filter_by(run_id=run_id).where(*among(PairSymbol.pair_id, pair_ids))
    )
    for row in connection.execute(chosen):
        rows[row.pair_id].append(row)
    found = {}
    for pair_id, x, y, x2, y2 in pairs:
        tokens = {**quoted, "x": x, "y": y, **{row.symbol: row.token_id for row in rows[pair_id]}}
        if x2 is not None:
            tokens |= {"x2": x2, "y2": y2}
        drawn = [row for row in rows[pair_id] if is_drawn(row.symbol)]
        first = min((row.revision for row in drawn), default=0)
        reserved = [row.token_id for row in drawn if row.revision == first or row.symbol in WORDS]
        found[pair_id] = Symbols(tokens, reserved)
    return found
