"""How many pairs and search steps a run will have. What only the search can tell is assumed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from nmph_db.config import STRATEGIES, Condition, Design, ResolvedConfig
from nmph_db.experiment.casting import pairs_at_hand
from nmph_db.records import PairTokens
from nmph_db.runner.costs.span import Span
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

    @classmethod
    def of(cls, run: NewRun) -> Counts:
        config = ResolvedConfig.create(**dict(run.config))
        conditions = config.conditions(run.model.max_positions)
        designs = [condition.design for condition in conditions.values()]
        if config.pairs:
            pairs = [PairTokens(*pair[:3]) for pair in run.supplied]
            at_hand = _pairs_at_hand(pairs, designs, config.seed)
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
        able = {design: _with_enough(pairs, at_hand, design.pairs_needed) for design in designs}
        return cls(config, conditions, pairs, able, _balanced(config), steps)

    def pairs_in(self, design: Design) -> Span:
        return Span.exactly(len(self.able[design])) + self.balanced


def screens(config: ResolvedConfig) -> bool:
    """Whether the search spends one batch on each cue, and takes no further steps."""
    return bool(STRATEGIES[config.strategy].traits.shares_cues)


def _with_enough(pairs: list[PairTokens], at_hand: list[int], needed: int) -> list[int]:
    return [pair.pair_id for pair, have in zip(pairs, at_hand, strict=True) if have >= needed]


def _pairs_at_hand(pairs: list[PairTokens], designs: Iterable[Design], seed: int) -> list[int]:
    needed = max(design.pairs_needed for design in designs)
    return [pairs_at_hand(pair, pairs, needed, seed) for pair in pairs]


def _balanced(config: ResolvedConfig) -> Span:
    cells = len(config.similarity_groups) * len(config.interference_bins) if config.survey else 0
    return CELLS_FILLED * min(cells * config.balanced_per_cell, config.interference_sample**2)
