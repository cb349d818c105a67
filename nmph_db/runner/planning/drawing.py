"""Draw what a run's designs need for its pairs."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from nmph_db.config import Design
from nmph_db.config.symbols import is_drawn, word_number
from nmph_db.experiment.lesions import choose_heads
from nmph_db.experiment.symbol_draws import (
    draw_context,
    draw_list_words,
    draw_symbols,
    in_order_of_text,
)
from nmph_db.records import ControlContext, LesionedHead, PairSymbol, PairTokens, Row
from nmph_db.store.queries import symbols
from nmph_db.store.queries.design_warnings import repeated_shams
from nmph_db.store.queue import planning

if TYPE_CHECKING:
    from nmph_db.runner.context import RunContext

logger = logging.getLogger(__name__)

PAIRS_PER_PAGE = 5_000


def draw_page(context: RunContext, after: int) -> tuple[list[Row], int | None]:
    """The draws for the pairs after one, and the last of them if there are more."""
    designs = [condition.design for condition in context.conditions.values()]
    needed = {symbol for d in designs for symbol in symbols.needed_rows(d) if is_drawn(symbol)}
    listing = [design for design in designs if any(map(word_number, design.symbols))]
    if not needed and not listing and not any(map(symbols.needs_context, designs)):
        return [], None
    waiting = [
        pair for pair in planning.pairs(context.store, context.run_id) if pair.pair_id > after
    ]
    page = waiting[:PAIRS_PER_PAGE]
    rows = list(_draws(context, page, needed, listing))
    return rows, page[-1].pair_id if len(waiting) > len(page) else None


def _draws(
    context: RunContext, page: Sequence[PairTokens], needed: set[str], listing: Sequence[Design]
) -> Iterator[Row]:
    others, seed = (
        planning.pairs(context.store, context.run_id, balanced=False),
        context.config.seed,
    )
    with context.store.read() as connection:
        stored = symbols.of_pairs(connection, context.run_id, [pair.pair_id for pair in page])
    beside_words = {symbol for design in listing for symbol in design.symbols}
    words, vocabulary = list(filter(word_number, beside_words)), context.run.token_ids()
    if words:
        vocabulary = in_order_of_text(vocabulary, context.run.token_text().__getitem__)
    for pair in page:
        tokens, reserved = stored[pair.pair_id]
        taken = {s: token for s, token in tokens.items() if is_drawn(s)}
        drawn, new = {}, {}
        if "x2" not in taken and (other := draw_context(pair, taken, others, seed)):
            yield ControlContext(pair.pair_id, other.pair_id)
            drawn = {"x2": other.x_id, "y2": other.y_id}
        if not needed <= taken.keys():
            everything = draw_symbols(pair, taken | drawn, others, context.words, seed)
            # The first draw also lists `x2 y2`, so that it holds all that `?` must avoid.
            new = {s: token for s, token in everything.items() if not (reserved and s in taken)}
        if not tokens.keys() >= set(words):
            avoided = {s: t for s, t in (tokens | drawn | new).items() if s in beside_words}
            new |= draw_list_words(pair, words, avoided, vocabulary, seed)
        for symbol, token in new.items():
            yield PairSymbol(pair.pair_id, symbol, token, context.revision)


def new_lesions(context: RunContext) -> list[LesionedHead]:
    stored = planning.lesioned_heads(context.store, context.run_id)
    done = {row.condition for row in stored}
    new = [
        head
        for design, _, _ in context.conditions.values()
        if design.lesion and design.name not in done
        for head in choose_heads(design, context.head_scores, context.config.seed)
    ]
    for warning in repeated_shams(context.config, stored + new) if new else ():
        logger.warning("%s: %s", context.run.name, warning)
    return new
