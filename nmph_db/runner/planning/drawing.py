"""Draw what a run's designs need for its pairs."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence

from nmph_db.config import PAIRED, Design
from nmph_db.config.built_in import CONTROLS
from nmph_db.config.faults import shortened
from nmph_db.config.limits import MAX_PAIRS_IN_A_DESIGN
from nmph_db.config.symbols import WORDS, is_drawn, pair_number, word_number
from nmph_db.experiment.lesions import choose_heads
from nmph_db.experiment.symbol_draws import (
    draw_context,
    draw_further_pairs,
    draw_letters,
    draw_list_words,
)
from nmph_db.records import ControlContext, LesionedHead, PairSymbol, PairTokens, Row
from nmph_db.run_prompts import prompt_text, read_bindings
from nmph_db.runner.context import RunContext
from nmph_db.store.queries import symbols
from nmph_db.store.queries.coverage import repeated_shams
from nmph_db.store.queue import planning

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
    run, seed = context.run, context.config.seed
    others = planning.pairs(context.store, context.run_id, balanced=False)
    with context.store.read() as connection:
        stored = symbols.of_pairs(connection, context.run_id, [pair.pair_id for pair in page])
    beside_words = {symbol for design in listing for symbol in design.symbols}
    if run.fills_from_vocabulary:
        beside_words.update(WORDS)
    words = list(filter(word_number, beside_words))
    for pair in page:
        tokens, reserved = stored[pair.pair_id]
        taken = {s: token for s, token in tokens.items() if is_drawn(s)}
        drawn, new = {}, {}
        if "x2" not in taken and (other := draw_context(pair, taken, others, seed)):
            yield ControlContext(pair.pair_id, other.pair_id)
            drawn = {"x2": other.x_id, "y2": other.y_id}
        if not needed <= taken.keys():
            everything = _pairs_and_letters(context, pair, tokens | drawn, others, needed)
            # The first draw also lists `x2 y2`, so that it holds all that `?` must avoid.
            new = {s: token for s, token in everything.items() if not (reserved and s in taken)}
        if not tokens.keys() >= set(words):
            avoided = {s: t for s, t in (tokens | drawn | new).items() if s in beside_words}
            new |= draw_list_words(pair, words, avoided, run.vocabulary_by_text, seed)
        for symbol, token in new.items():
            yield PairSymbol(pair.pair_id, symbol, token, context.revision)


def _pairs_and_letters(
    context: RunContext,
    pair: PairTokens,
    tokens: Mapping[str, int],
    others: Sequence[PairTokens],
    needed: set[str],
) -> dict[str, int]:
    """A pair's other pairs and its `a` to `h`, with those that are among its `tokens` already."""
    run, seed = context.run, context.config.seed
    drawn = {symbol: token for symbol, token in tokens.items() if is_drawn(symbol)}
    if run.fills_from_vocabulary:  # a list may be short, so only what is needed is drawn
        most_pairs, needs_letters = max(map(pair_number, needed)), not needed.isdisjoint(WORDS)
    else:  # all are drawn at once, so that no design's prompts depend on the other designs
        most_pairs, needs_letters, tokens = MAX_PAIRS_IN_A_DESIGN, True, drawn
    drawn = drawn | draw_further_pairs(pair, drawn, others, most_pairs, seed)
    if needs_letters and WORDS[0] not in drawn:
        drawn |= draw_letters(pair, [*tokens.values(), *drawn.values()], run.filler_ids, seed)
    return drawn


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


def show_prompts(context: RunContext) -> None:
    """One real prompt of each new design, so that words which run together are seen at once."""
    run, before = context.run, context.previous_config
    known = before.conditions(None) if before else {}
    for written in dict.fromkeys([PAIRED, *CONTROLS, *context.config.designs]):
        names = [cell.name for cell in written.expanded if cell.name not in known]
        if not names or names[0] not in context.conditions:
            continue
        design, grid, _ = context.conditions[names[0]]
        first_pair = planning.able_pairs(context.store, context.run_id, design)[:1]
        for binding in read_bindings(run, [design], first_pair) if grid else ():
            repetition = grid[1] if len(grid) > 1 else grid[0]
            text = shortened(prompt_text(run, design, binding, repetition), 300)
            logger.info("%s: a prompt of %s at r = %d: %r", run.name, design.name, repetition, text)
