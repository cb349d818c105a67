"""Arrange the prompts of many trials or probes into as few passes as they allow.

Prompts share their study as a trunk, and each test is a branch: see `lm/tree.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER, WORDS
from nmph_db.experiment.prompts import Binding, compared_items, items_of_study, items_of_tests
from nmph_db.lm.tree import Branch, Place, Tree

if TYPE_CHECKING:  # planning counts tokens without torch
    from nmph_db.lm.model import LanguageModel

# A row of logits takes about as much memory as this many tokens of a pass.
TOKENS_PER_PREDICTION = 4
# Attention within a branch takes time quadratic in its length.
LONGEST_BRANCH = 32
# Without shared prefixes, a pass's prompts are read apart and all their logits are held.
UNSHARED_REPETITIONS = 32
# The probes of several repetitions share a pass, up to about this many tokens.
PROBE_TOKENS = 4096


def can_share(first: Design, second: Design) -> bool:
    """Whether one pass can serve two designs, whose tests must be equally long."""
    if first.study == second.study:
        # `?` also avoids any rarer symbol of its own design, so two such studies could differ.
        own_symbols = (first.symbols ^ second.symbols) - {"x", "y", FILLER, *WORDS}
        if own_symbols and FILLER in first.symbols:
            return False
    elif (ending := _ending_after_fork(first, second)) is None or ending > LONGEST_BRANCH:
        return False
    return (
        (first.lesion, first.ablation) == (second.lesion, second.ablation)
        and len({len(test) for design in (first, second) for test in design.tests}) == 1
        and not any(design.probed or _continues_study(design) for design in (first, second))
    )


def _ending_after_fork(first: Design, second: Design) -> int | None:
    """If two studies never grow, and differ only in one block's `times`: the items after it."""
    if len(first.study) != len(second.study):
        return None
    forks = []
    for index, (one, other) in enumerate(zip(first.study, second.study, strict=True)):
        if None in (one.times, other.times) or (one.items, one.order) != (other.items, other.order):
            return None
        if one.times != other.times:
            forks.append(index)
    if len(forks) != 1:
        return None
    return sum(block.passes(1) * block.pass_length for block in first.study[forks[0] + 1 :])


class Span(NamedTuple):
    """Where an item's tokens lie in a prompt."""

    branch: Branch
    start: int
    stop: int

    def state(self, readout: str) -> list[Place]:
        first = self.start if readout == "mean" else self.stop - 1
        return [Place(self.branch, position) for position in range(first, self.stop)]

    @property
    def last(self) -> Place:
        return Place(self.branch, self.stop - 1)

    @property
    def predicting(self) -> list[Place]:
        """The place before each token. The last token itself need not be in the prompt."""
        return [Place(self.branch, position - 1) for position in range(self.start, self.stop)]


class Trial(NamedTuple):
    """The two compared items, and where the second is predicted, with its tokens."""

    x: Span
    y: Span
    target: Span
    tokens: Sequence[int]


@dataclass(frozen=True)
class Pass:
    """Some repetitions of designs that `can_share`."""

    model: LanguageModel
    designs: Sequence[Design]
    grid: Sequence[int]

    def trials(self, binding: Binding) -> tuple[Tree, list[Trial]]:
        """By design, then by repetition. The tree wants each trial's `x` and then its `y`."""
        if _continues_study(self.designs[0]):
            tree, trials = self._within_study(binding)
        elif _studies_differ(self.designs):
            tree, trials = self._along_longest_study(binding)
        else:
            tree, ends = self.study(binding)
            trials = [
                trial for design in self.designs for trial in _tested(tree, ends, design, binding)
            ]
        tree.states = [span.state(binding.readout) for t in trials for span in (t.x, t.y)]
        return tree, trials

    def study(self, binding: Binding) -> tuple[Tree, list[tuple[int, list[int]]]]:
        """The longest study as a trunk; and each repetition's fork, with its tokens after that."""
        design = self.designs[0]
        items = items_of_study(design, binding, max(self.grid))
        tail = _fixed_ending(design) if len(self.grid) > 1 else 0
        ending = binding.spell(items[len(items) - tail :])
        tree, starts = self._trunk(binding, items[: len(items) - tail])
        return tree, [(starts[count - tail], ending) for count in _studied(design, self.grid)]

    def _trunk(self, binding: Binding, items: Sequence[int]) -> tuple[Tree, list[int]]:
        return Tree([self.model.start_id, *binding.spell(items)]), _starts(binding, items, 1)

    def _along_longest_study(self, binding: Binding) -> tuple[Tree, list[Trial]]:
        """These studies never grow, so one trial serves every repetition."""
        studies = [binding.spell(items_of_study(design, binding, 1)) for design in self.designs]
        trunk = max(studies, key=len)
        tree, trials = Tree([self.model.start_id, *trunk]), []
        for design, study in zip(self.designs, studies, strict=True):
            shared = next((n for n, token in enumerate(study) if token != trunk[n]), len(study))
            (trial,) = _tested(tree, [(1 + shared, study[shared:])], design, binding)
            trials += [trial] * len(self.grid)
        return tree, trials

    def _within_study(self, binding: Binding) -> tuple[Tree, list[Trial]]:
        design = self.designs[0]
        (test,) = items_of_tests(design, binding)
        items = [*items_of_study(design, binding, max(self.grid)), *test]
        tree, starts = self._trunk(binding, items)
        whole, (first, second) = tree.fork(starts[-1]), design.compared_places
        trials = []
        for count in _studied(design, self.grid):
            x, y = (Span(whole, starts[count + i], starts[count + i + 1]) for i in (first, second))
            trials.append(Trial(x, y, y, binding.spell([test[second]])))
        return tree, trials


def _tested(
    tree: Tree, ends: Sequence[tuple[int, list[int]]], design: Design, binding: Binding
) -> Iterator[Trial]:
    tests = items_of_tests(design, binding)
    target = binding.spell(compared_items(design, binding)[1:])

    def read(
        fork: int, ending: list[int], test: list[int], after: Sequence[int] = ()
    ) -> list[Span]:
        branch = tree.grow(tree.fork(fork), [*ending, *binding.spell(test), *after])
        starts = _starts(binding, test, fork + len(ending))
        return [Span(branch, starts[index], starts[index + 1]) for index in range(len(test))]

    for fork, ending in ends:
        if len(tests) == 1:
            spans = read(fork, ending, tests[0])
            x, y = (spans[index] for index in design.compared_places)
            yield Trial(x, y, y, target)
        else:
            x, y = read(fork, ending, tests[0], target[:-1])[-1], read(fork, ending, tests[1])[-1]
            yield Trial(x, y, Span(x.branch, x.stop, x.stop + len(target)), target)


def _starts(binding: Binding, items: Sequence[int], first: int) -> list[int]:
    """The position at which each item starts, and then the one after them all."""
    return list(
        accumulate((len(binding.items.get(item, (item,))) for item in items), initial=first)
    )


def _studied(design: Design, grid: Sequence[int]) -> list[int]:
    """The number of items in the study at each repetition."""
    blocks = [(block, block.pass_length) for block in design.study]
    return [sum(block.passes(r) * length for block, length in blocks) for r in grid]


def tokens_each(trees: Sequence[Tree]) -> int:
    """What one pair costs, for the size of a batch."""
    from nmph_db.lm.forward import PREDICTIONS_AT_ONCE

    predictions = max(sum(map(len, tree.logits)) for tree in trees)
    return max(*map(len, trees), TOKENS_PER_PREDICTION * min(predictions, PREDICTIONS_AT_ONCE))


def passes(
    model: LanguageModel,
    designs: Sequence[Design],
    grid: Sequence[int],
    bindings: Sequence[Binding],
) -> list[Pass]:
    """Repetitions share a pass when each one's study begins the longest one's."""
    design = max(designs, key=lambda each: each.length(1))
    longest = max(len(b.spell([item])) for b in bindings for item in b.tokens.values())
    if any(FILLER in each.symbols for each in designs):
        longest = max(longest, bindings[0].longest_filler)
    shared = [
        repetition
        for repetition in (grid if _shares_study(design) else ())
        if model.forward.is_stable((design.length(repetition) + 1) * longest - 1)
    ]
    size = len(grid) if model.shares_prefixes or _continues_study(design) else UNSHARED_REPETITIONS
    if cues := len(design.probed):
        each_cue = len(design.tests[0]) * longest + cues * (longest - 1)
        each = cues * each_cue + _fixed_ending(design) * longest
        size = max(1, PROBE_TOKENS // each) if model.shares_prefixes else 1
    together = [shared[start : start + size] for start in range(0, len(shared), size)]
    alone = [[repetition] for repetition in grid[len(shared) :]]
    return [Pass(model, designs, points) for points in (*together, *alone)]


def tokens_read(designs: Sequence[Design], grid: Sequence[int]) -> int:
    """The tokens that a model which shares prefixes reads for one pair of one-token items."""
    if _studies_differ(designs):
        longest = max(designs, key=lambda design: design.length(1))
        endings = [_ending_after_fork(design, longest) or 0 for design in designs]
        tests = [test for design in designs for test in design.tests]
        return 1 + _studied(longest, [1])[0] + sum(endings) + sum(map(len, tests))
    if _shares_study(designs[0]):
        return _pass_tokens(designs, grid)
    return sum(_pass_tokens(designs, [repetition]) for repetition in grid)


def _pass_tokens(designs: Sequence[Design], grid: Sequence[int]) -> int:
    design = designs[0]
    if _continues_study(design):
        return design.length(max(grid))
    tail = _fixed_ending(design) if len(grid) > 1 else 0
    tests = [test for each in designs for test in each.tests]
    branches = sum(map(len, tests)) + tail * (1 if design.probed else len(tests))
    return 1 + _studied(design, [max(grid)])[0] - tail + len(grid) * branches


def _studies_differ(designs: Sequence[Design]) -> bool:
    return any(design.study != designs[0].study for design in designs)


def _shares_study(design: Design) -> bool:
    growing = [block for block in design.study if block.times is None]
    return len(growing) <= 1 and _fixed_ending(design) <= LONGEST_BRANCH


def _fixed_ending(design: Design) -> int:
    """The items after the last block that grows with the repetition."""
    items = 0
    for block in reversed(design.study):
        if block.times is None:
            return items
        items += block.passes(1) * block.pass_length
    return 0


def _continues_study(design: Design) -> bool:
    """Whether the test is one more pass, so that each whole prompt begins the longest one."""
    *earlier, last = design.study
    return (
        all(block.times is not None for block in earlier)
        and last.times is None
        and last.order != "walk"
        and last.items == design.test
        and len(last.items) == 1
        and FILLER not in last.symbols[0]
    )
