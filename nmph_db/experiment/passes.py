"""Read the two compared tokens of many trials in as few passes as their prompts allow.

Prompts share their study as a trunk, and each test is a branch: see `lm/attention.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER, WORDS
from nmph_db.experiment.prompts import Binding, prompts, tokens_of_study, tokens_of_tests

if TYPE_CHECKING:  # planning counts tokens without torch
    from torch import Tensor

    from nmph_db.lm.forward import Judge, Reading, Reduce
    from nmph_db.lm.model import LanguageModel

# A row of logits takes about as much memory as this many tokens of a pass.
TOKENS_PER_PREDICTION = 4
# Attention within a branch takes memory quadratic in its length.
LONGEST_BRANCH = 32
# Without shared prefixes, a pass's prompts are read apart and all their logits are held.
UNSHARED_REPETITIONS = 32


def can_share(first: Design, second: Design) -> bool:
    """Whether two designs differ only in tests that are equally long and fill the same study."""
    lengths = {len(test) for design in (first, second) for test in design.tests}
    # `?` also avoids any rarer symbol of its own design, so two such studies could differ.
    own_symbols = (first.symbols ^ second.symbols) - {"x", "y", FILLER, *WORDS}
    return (
        first.study == second.study
        and not (own_symbols and FILLER in first.symbols)
        and (first.lesion, first.ablation) == (second.lesion, second.ablation)
        and len(lengths) == 1
        and not _continues_study(first)
        and not _continues_study(second)
    )


@dataclass(frozen=True)
class Pass:
    """Trials of designs that `can_share`. They are read by design, then by repetition."""

    model: LanguageModel
    designs: Sequence[Design]
    grid: Sequence[int]

    @property
    def tokens_each(self) -> int:
        """What one pair costs, for the size of a batch."""
        from nmph_db.lm.forward import PREDICTIONS_AT_ONCE

        predictions = min(len(self.designs) * len(self.grid), PREDICTIONS_AT_ONCE)
        return max(_pass_tokens(self.designs, self.grid), TOKENS_PER_PREDICTION * predictions)

    def read(
        self,
        bindings: Sequence[Binding],
        layers: Sequence[int],
        reduce: Reduce,
        judge: Judge | None = None,
        predict_at_y: bool = False,
    ) -> Reading:
        """`reduce` gets each trial's `x` and then its `y`. `judge` gets `x`'s logits, or both."""
        from nmph_db.lm.forward import keep_all

        design = self.designs[0]
        predicting = slice(None, None, 1 if predict_at_y else 2)
        if _continues_study(design):
            tokens = self.model.ids(
                [prompts(design, binding, max(self.grid))[0] for binding in bindings]
            )
            at = [design.length(r) - back for r in self.grid for back in (2, 1)]
            logits_at = at[predicting] if judge else None
            return self.model.read_positions(
                tokens, at, layers, reduce, logits_at, judge or keep_all
            )
        if len(set(map(len, design.tests))) > 1 and len(self.grid) == 1:
            return self._read_tests_apart(bindings, layers, reduce, judge, predicting)
        studies = [tokens_of_study(design, binding, max(self.grid)) for binding in bindings]
        width = self._tail + max(map(len, design.tests))
        forks, at = self._places(width)
        branches = [
            self._branches(binding, study, width)
            for binding, study in zip(bindings, studies, strict=True)
        ]
        compared = self.model.ids(at)
        return self.model.read_branches(
            self.model.ids(studies),
            self.model.ids(branches),
            forks,
            layers,
            lambda layer, states: reduce(layer, states[:, compared]),
            at[predicting] if judge else None,
            judge or keep_all,
        )

    @property
    def _tail(self) -> int:
        """The tokens at the study's end that each branch repeats."""
        return _fixed_ending(self.designs[0]) if len(self.grid) > 1 else 0

    def _places(self, width: int) -> tuple[list[int], list[int]]:
        """Where each branch leaves the study, and where the compared tokens lie in the branches."""
        forks: list[int] = []
        compared, tail = [], self._tail
        for design in self.designs:
            longest = max(map(len, design.tests))
            for repetition in self.grid:
                for test in design.tests:
                    last = len(forks) * width + tail + len(test) - 1
                    compared += [last - 1, last] if len(design.tests) == 1 else [last]
                    forks.append(design.length(repetition) - longest - tail)
        return forks, compared

    def _branches(self, binding: Binding, study: list[int], width: int) -> list[list[int]]:
        tail, branches = study[len(study) - self._tail :], []
        for design in self.designs:
            # What follows a shorter test cannot affect it.
            padded = [
                (tail + test + [binding.bos_id] * width)
                for test in tokens_of_tests(design, binding)
            ]
            branches += [branch[:width] for branch in padded] * len(self.grid)
        return branches

    def _read_tests_apart(
        self,
        bindings: Sequence[Binding],
        layers: Sequence[int],
        reduce: Reduce,
        judge: Judge | None,
        predicting: slice,
    ) -> Reading:
        """Each at its own length, on which the positions of some models depend."""
        import torch

        from nmph_db.lm.forward import Reading

        readings = []
        for rows in zip(
            *(prompts(self.designs[0], c, self.grid[0]) for c in bindings), strict=True
        ):
            last = [len(rows[0]) - 1]
            tokens = self.model.ids(rows)
            readings.append(self.model.read_positions(tokens, last, layers, logits_at=last))
        first, second = readings
        both = zip(layers, first.layers, second.layers, strict=True)
        kept = [reduce(layer, torch.cat([x, y], 1)) for layer, x, y in both]
        if judge is None:
            return Reading(kept, None)
        rows_of_logits: list[Tensor] = [
            r.predictions for r in readings if r.predictions is not None
        ]
        logits = torch.cat(rows_of_logits, 1)[:, predicting]
        return Reading(kept, judge(slice(0, logits.shape[1]), logits))


def passes(model: LanguageModel, designs: Sequence[Design], grid: Sequence[int]) -> list[Pass]:
    """Repetitions share a pass when each one's study begins the longest one's."""
    design = designs[0]
    if not _shares_study(design):
        return [Pass(model, designs, [repetition]) for repetition in grid]
    size = len(grid) if model.shares_prefixes or _continues_study(design) else UNSHARED_REPETITIONS
    return [
        Pass(model, designs, [grid[index] for index in members[start : start + size]])
        for members in model.passes_for([design.length(repetition) for repetition in grid])
        for start in range(0, len(members), size)
    ]


def tokens_read(designs: Sequence[Design], grid: Sequence[int]) -> int:
    """The tokens that a model which shares prefixes reads for one pair."""
    if _shares_study(designs[0]):
        return _pass_tokens(designs, grid)
    return sum(_pass_tokens(designs, [repetition]) for repetition in grid)


def _pass_tokens(designs: Sequence[Design], grid: Sequence[int]) -> int:
    design, longest = designs[0], designs[0].length(max(grid))
    if _continues_study(design):
        return longest
    test = max(map(len, design.tests))
    if len(set(map(len, design.tests))) > 1 and len(grid) == 1:
        return sum(longest - test + len(own) for own in design.tests)
    width = test + (_fixed_ending(design) if len(grid) > 1 else 0)
    return longest - width + width * len(grid) * sum(len(each.tests) for each in designs)


def _shares_study(design: Design) -> bool:
    growing = [block for block in design.study if block.times is None]
    return len(growing) <= 1 and _fixed_ending(design) <= LONGEST_BRANCH


def _fixed_ending(design: Design) -> int:
    """The tokens after the last block that grows with the repetition."""
    tokens = 0
    for block in reversed(design.study):
        if block.times is None:
            return tokens
        tokens += block.times * block.pass_length
    return 0


def _continues_study(design: Design) -> bool:
    """Whether the test is one more pass, so that each whole prompt begins the longest one."""
    *earlier, last = design.study
    return (
        all(block.times for block in earlier)
        and last.times is None
        and last.items == design.test
        and len(last.items) == 1
        and FILLER not in last.symbols[0]
    )
