"""How many pairs and search steps a run will have. What only the search can tell is assumed."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nmph_db.config import STRATEGIES, Condition, Design, ResolvedConfig
from nmph_db.config.symbols import is_column
from nmph_db.experiment.symbol_draws import pairs_at_hand
from nmph_db.records import Item, PairSymbol, PairTokens
from nmph_db.runner.costs.span import Span
from nmph_db.runner.planning.missing_work import Lacking, pair_lengths
from nmph_db.store.writing.runs import NewRun

# A gradient search's steps for each pair sought, with those of failed attempts.
STEPS_PER_PAIR = Span(1, 4, 20)
# A screen's cues, as a multiple of the pairs sought plus `patience`.
CUES_PER_PAIR = Span(0.5, 1, 3)
# The share of the balanced set's cells that the survey can fill.
CELLS_FILLED = Span(0, 0.25, 1)


@dataclass(frozen=True)
class Counts:
    """`pairs` are those supplied, or stand-ins for a search that fills every group."""

    config: ResolvedConfig
    conditions: dict[str, Condition]
    pairs: list[PairTokens]
    able: dict[Design, list[int]]  # the ids of the pairs that have a design's every symbol
    balanced: Span
    search_steps: Span  # a screen's cues are one step each
    items: dict[int, list[int]]  # the tokens of those of several

    @classmethod
    def of(cls, run: NewRun) -> Counts:
        config = ResolvedConfig.create(**dict(run.config))
        conditions = config.conditions(run.room or run.model.max_positions)
        designs = [condition.design for condition in conditions.values()]
        if not config.searches:
            pairs = [PairTokens(*pair[:3]) for pair in run.supplied]
            most = max(design.pairs_needed for design in designs)
            at_hand = [pairs_at_hand(pair, pairs, most, config.seed) for pair in pairs]
            steps = Span.exactly(0)
        else:
            sought = config.per_group * len(config.similarity_groups)
            most = min(sought, len(run.eligible))  # a cue serves one pair
            pairs = [PairTokens(number, number, number) for number in range(most)]
            at_hand = [most] * most
            steps = (
                CUES_PER_PAIR * (most + config.patience)
                if screens(config)
                else STEPS_PER_PAIR * most
            )
        words = {(row.pair_id, row.symbol) for row in run.symbols if isinstance(row, PairSymbol)}
        items = {row.item_id: row.token_ids for row in run.symbols if isinstance(row, Item)}
        able = {}
        for design in designs:
            needed, columns = design.pairs_needed, list(filter(is_column, design.symbols))
            able[design] = [
                pair_id
                for (pair_id, _, _), have in zip(pairs, at_hand, strict=True)
                if have >= needed and all((pair_id, column) in words for column in columns)
            ]
        return cls(config, conditions, pairs, able, _balanced(config), steps, items)

    def lacking(self) -> Lacking:
        """All of the run's work, but for that of the balanced set."""
        size = self.config.interference_sample
        points = self.config.interference_repetitions if size else ()
        trials = {design: {grid: self.able[design]} for design, grid, _ in self.conditions.values()}
        cues = range(size if self.config.survey else 0)
        return Lacking(
            trials, dict.fromkeys(points, self.pairs), cues, pair_lengths(self.pairs, self.items)
        )

    def lacking_of_one_pair(self) -> Lacking:
        one = replace(self, pairs=[PairTokens(0, 0, 0)], able={design: [0] for design in self.able})
        return replace(one.lacking(), cues=())

    def pairs_in(self, design: Design) -> Span:
        return Span.exactly(len(self.able[design])) + self.balanced


def screens(config: ResolvedConfig) -> bool:
    """Whether the search spends one batch on each cue, and takes no further steps."""
    return bool(STRATEGIES[config.strategy].traits.shares_cues)


def _balanced(config: ResolvedConfig) -> Span:
    cells = len(config.similarity_groups) * len(config.interference_bins) if config.survey else 0
    return CELLS_FILLED * min(cells * config.balanced_per_cell, config.interference_sample**2)
