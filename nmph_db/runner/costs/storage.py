"""What a run adds to a store: its rows, times the measured size of a row with its indexes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nmph_db.config import MEASURES, METRICS
from nmph_db.config.limits import MAX_PAIRS_IN_A_DESIGN
from nmph_db.config.symbols import WORDS, is_drawn, pair_number, word_number
from nmph_db.experiment.calibration import RANGE_CUES, RANGE_TARGETS
from nmph_db.runner.costs.counts import Counts, Span, screens
from nmph_db.runner.planning.plan import TASK_TOKENS
from nmph_db.store.queries.symbols import needed_rows


class Size(NamedTuple):
    sqlite: int
    postgresql: int

    def on(self, sqlite: bool) -> int:
        return self.sqlite if sqlite else self.postgresql


EMPTY_STORE = Size(246_000, 700_000)
VALUE = Size(26, 135)  # a similarity, and any other row of keys and one number
WIDE_ROW = Size(34, 155)  # a trial, a measure or a row of the survey
PROBE = Size(43, 170)
PROBE_SIMILARITY = Size(32, 150)
SHORT_ROW = Size(20, 105)  # a token's text, or a symbol
PAIR = Size(120, 450)
SEARCH_STEP = Size(300, 700)  # with its share of an attempt and of the work log
TASK = Size(700, 1000)  # with its line in the work log
CUE_IN_A_GROUP = Size(30, 30)  # in a screen's task
FLOAT32 = Size(4, 4)


def store_bytes(counts: Counts, tokens: Span, on_sqlite: bool, is_new_tokenizer: bool) -> Span:
    """Runs with one tokenizer share its table of tokens."""
    parts = [*_results(counts), *_preparations(counts)]
    parts.append((tokens * (1 / TASK_TOKENS), TASK))
    if is_new_tokenizer:
        parts.append((Span.exactly(len(counts.run.token_texts)), SHORT_ROW))
    return Span.total(rows * size.on(on_sqlite) for rows, size in parts)


def _results(counts: Counts) -> Iterator[tuple[Span, Size]]:
    config, layers = counts.config, counts.run.model.layers + 1
    pairs = Span.exactly(len(counts.pairs)) + counts.balanced
    measures = [MEASURES[name] for name in config.measures]
    values = sum(len(m.values) * (layers if m.reads == "states" else 1) for m in measures)
    yield pairs, PAIR
    for design, grid, _ in counts.conditions.values():
        trials = (Span.exactly(len(counts.able[design])) + counts.balanced) * len(grid)
        if cues := len(design.probed):
            yield trials * (cues * (cues - 1)), PROBE
            yield trials * (cues * (cues - 1) * len(config.probed_layers)), PROBE_SIMILARITY
            continue
        yield trials * layers, VALUE
        yield trials * (1 + values), WIDE_ROW
    if config.interference_sample:
        yield pairs * (layers * len(config.interference_repetitions)), VALUE
    if config.survey:
        yield Span.exactly(config.interference_sample**2), WIDE_ROW
    needed = {symbol for design in counts.able for symbol in needed_rows(design)}
    if drawn := set(filter(is_drawn, needed)):
        is_sparing = counts.run.origin["fills_from_vocabulary"]  # it draws no more than it needs
        others = max(map(pair_number, drawn)) if is_sparing else MAX_PAIRS_IN_A_DESIGN
        yield pairs * (len(WORDS) + 2 * min(len(counts.pairs), others)), SHORT_ROW
    words = set(filter(word_number, needed))
    yield pairs * len(words), SHORT_ROW


def _preparations(counts: Counts) -> Iterator[tuple[Span, Size]]:
    config, info = counts.config, counts.run.model
    yield Span.exactly(config.interference_sample + len(counts.run.symbols)), SHORT_ROW
    yield counts.search_steps, SEARCH_STEP
    if config.searches:
        yield Span.exactly(RANGE_CUES * RANGE_TARGETS), VALUE
    if screens(config):
        yield counts.search_steps * len(config.similarity_groups), CUE_IN_A_GROUP
    if METRICS[config.metric].traits.uses_scales:
        yield Span.exactly(2 * (info.layers + 1) * info.hidden_size), FLOAT32
    if config.scores_heads:
        yield Span.exactly(info.layers * info.hidden_size), FLOAT32
