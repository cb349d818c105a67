"""A run's pairs, item lengths and search steps. What only a search can tell is assumed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from nmph_db.config import STRATEGIES, Design, ResolvedConfig
from nmph_db.config.symbols import FILLER, is_column, pair_number
from nmph_db.experiment.symbol_draws import pairs_at_hand
from nmph_db.records import Item, PairSymbol, PairTokens, QuotedToken
from nmph_db.runner.planning.missing_work import Lacking, pair_lengths
from nmph_db.store.writing.runs import NewRun

# Symbols, each with the number of tokens that it stands for.
Lengths = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Span:
    """An amount that may only be known within a range."""

    low: float
    likely: float
    high: float

    @classmethod
    def exactly(cls, amount: float) -> Span:
        return cls(amount, amount, amount)

    @classmethod
    def total(cls, spans: Iterable[Span]) -> Span:
        return sum(spans, cls.exactly(0))

    @property
    def is_range(self) -> bool:
        return self.low != self.high

    def __add__(self, other: Span) -> Span:
        return Span(self.low + other.low, self.likely + other.likely, self.high + other.high)

    def __mul__(self, factor: float) -> Span:
        return Span(self.low * factor, self.likely * factor, self.high * factor)


ONCE = Span.exactly(1)
# A gradient search's steps for each pair sought, with those of failed attempts.
STEPS_PER_PAIR = Span(1, 4, 20)
# A screen's cues, as a multiple of the pairs sought plus `patience`.
CUES_PER_PAIR = Span(0.5, 1, 3)
# The share of the balanced set's cells that the survey can fill.
CELLS_FILLED = Span(0, 0.25, 1)


class Counts:
    """`pairs` are those supplied, or as many as a search finds if it fills every group."""

    def __init__(self, run: NewRun) -> None:
        self.run = run
        self.config = config = ResolvedConfig.create(**dict(run.config))
        self.conditions = config.conditions(run.room or run.model.max_positions)
        self.items = {row.item_id: row.token_ids for row in run.symbols if isinstance(row, Item)}
        designs = [condition.design for condition in self.conditions.values()]
        if config.searches:
            sought = config.per_group * len(config.similarity_groups)
            count = min(sought, len(run.eligible))  # a cue serves one pair
            self.pairs = [PairTokens(number, number, number) for number in range(count)]
            at_hand = [count] * count
        else:
            self.pairs = [PairTokens(*pair[:3]) for pair in run.supplied]
            most = max(design.pairs_needed for design in designs)
            at_hand = [pairs_at_hand(pair, self.pairs, most, config.seed) for pair in self.pairs]

        self._own: dict[int, dict[str, int]] = defaultdict(dict)  # lengths, by pair and symbol
        self._quoted: dict[str, int] = {}
        for pair_id, x, y in self.pairs:
            self._own[pair_id] = {"x": self.length(x), "y": self.length(y)}
        for row in run.symbols:
            if isinstance(row, PairSymbol):
                self._own[row.pair_id][row.symbol] = self.length(row.token_id)
            elif isinstance(row, QuotedToken):
                self._quoted[row.symbol] = self.length(row.token_id)
        kinds = {side: [own[side] for own in self._own.values()] for side in "xy"}
        kinds["w"] = list(map(self.length, run.eligible.tolist()))
        self._usual = {kind: round(fmean(lengths or [1])) for kind, lengths in kinds.items()}

        self.able: dict[Design, list[int]] = {}  # the pairs that have a design's every symbol
        for design in designs:
            needed, columns = design.pairs_needed, set(filter(is_column, design.symbols))
            self.able[design] = [
                pair_id
                for (pair_id, _, _), have in zip(self.pairs, at_hand, strict=True)
                if have >= needed and columns <= self._own[pair_id].keys()
            ]

    @property
    def search_steps(self) -> Span:
        """A screen's cues are one step each."""
        if not self.config.searches:
            return Span.exactly(0)
        if screens(self.config):
            return CUES_PER_PAIR * (len(self.pairs) + self.config.patience)
        return STEPS_PER_PAIR * len(self.pairs)

    @property
    def balanced(self) -> Span:
        config = self.config
        if not config.survey:
            return Span.exactly(0)
        cells = len(config.similarity_groups) * len(config.interference_bins)
        return CELLS_FILLED * min(cells * config.balanced_per_cell, config.interference_sample**2)

    def length(self, item: int) -> int:
        return len(self.items.get(item, [item]))

    def symbol_lengths(self, designs: Iterable[Design], pair_id: int) -> Lengths:
        """What is yet to be drawn, such as `x2` or `w1`, has the mean length of its kind."""
        known, lengths = self._quoted | self._own[pair_id], {}
        for symbol in {"x", "y", FILLER}.union(*(design.symbols for design in designs)):
            usual = self._usual[symbol[0] if pair_number(symbol) else "w"]
            lengths[symbol] = known.get(symbol, usual)
        return tuple(sorted(lengths.items()))

    def lacking(self) -> Lacking:
        """All of the run's work, but for that of the balanced set."""
        cues = range(self.config.interference_sample if self.config.survey else 0)
        return self._lacking(self.pairs, self.able, cues)

    def lacking_of_one_pair(self) -> Lacking:
        return self._lacking([PairTokens(0, 0, 0)], {design: [0] for design in self.able}, range(0))

    def _lacking(
        self, pairs: list[PairTokens], able: dict[Design, list[int]], cues: range
    ) -> Lacking:
        points = self.config.interference_repetitions if self.config.interference_sample else ()
        trials = {design: {grid: able[design]} for design, grid, _ in self.conditions.values()}
        return Lacking(trials, dict.fromkeys(points, pairs), cues, pair_lengths(pairs, self.items))


def screens(config: ResolvedConfig) -> bool:
    """Whether the search spends one batch on each cue, and takes no further steps."""
    return bool(STRATEGIES[config.strategy].traits.shares_cues)
