"""Bindings for a run that is only planned: their items have the right lengths, but no meaning."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER, pair_number, word_number
from nmph_db.experiment.prompts import Binding
from nmph_db.records import PairSymbol, QuotedToken
from nmph_db.runner.costs.counts import Counts
from nmph_db.store.writing.runs import NewRun

# Their tokens are below this, so that a stand-in model needs no more logits.
STAND_IN_TOKENS = 4


class StandIns:
    """What is yet to be drawn, such as `x2` or `w1`, has the mean length of its kind."""

    def __init__(self, run: NewRun, counts: Counts) -> None:
        def length(item: int) -> int:
            return len(counts.items.get(item, [item]))

        self._own = defaultdict(
            dict, {n: {"x": length(x), "y": length(y)} for n, x, y in counts.pairs}
        )
        self._quoted = {}
        for row in run.symbols:
            if isinstance(row, PairSymbol):
                self._own[row.pair_id][row.symbol] = length(row.token_id)
            elif isinstance(row, QuotedToken):
                self._quoted[row.symbol] = length(row.token_id)
        sides = {side: [own[side] for own in self._own.values()] for side in "xy"}
        sides["w"] = list(map(length, run.eligible.tolist()))
        self._usual = {kind: round(fmean(lengths or [1])) for kind, lengths in sides.items()}

    def lengths(self, designs: Iterable[Design], pair_id: int) -> tuple[tuple[str, int], ...]:
        known = self._quoted | self._own[pair_id]
        symbols = {"x", "y"}.union(*(design.symbols for design in designs)) - {FILLER}
        return tuple(
            (s, known.get(s) or (self._usual[s[0]] if pair_number(s) or word_number(s) else 1))
            for s in sorted(symbols)
        )

    def binding(self, designs: Iterable[Design], pair_id: int) -> Binding:
        lengths = dict(self.lengths(designs, pair_id))
        ids = {symbol: STAND_IN_TOKENS + length for symbol, length in lengths.items()}
        items = {STAND_IN_TOKENS + length: [1] * length for length in lengths.values()}
        return Binding(pair_id, ids, [0], words=np.arange(STAND_IN_TOKENS), items=items)
