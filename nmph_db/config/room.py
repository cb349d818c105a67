"""`Room`: how many tokens a run's prompts have, and how many the model can hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from nmph_db.config.symbols import pair_number, word_number

if TYPE_CHECKING:
    from nmph_db.config.design import Block, Design


@dataclass(frozen=True)
class Room:
    """A model's `positions`, of which the `opening` (BOS and the prefix) takes the first.

    `longest` has the most tokens of any item that a symbol can stand for, where that is over one.
    Its keys are "x" (for x, x2, ...), "y", "w" (for w1, w2, ...), and quoted and {column} symbols.
    """

    positions: int | None
    opening: int = 1
    longest: Mapping[str, int] = field(default_factory=dict, hash=False)

    def with_items(
        self, items: Mapping[int, Sequence[int]], meanings: Mapping[str, Iterable[int]]
    ) -> Room:
        """`items` has the tokens of each item of several, and `meanings` the ids behind symbols."""
        lengths = {key: [len(items[i]) for i in ids if i in items] for key, ids in meanings.items()}
        longest = {key: max(found) for key, found in lengths.items() if found}
        return replace(self, longest={**self.longest, **longest})

    def length(self, design: Design, repetition: int) -> int:
        """The most tokens that any pair's prompt can have."""
        studied = sum(block.passes(repetition) * self._pass(block) for block in design.study)
        return self.opening + studied + self._test(design)

    def fitting(self, design: Design, repetitions: Iterable[int]) -> tuple[int, ...]:
        """The repetitions at which every pair's prompts fit."""
        if self.positions is None:
            return tuple(repetitions)
        first = self.length(design, 1)
        growth = self.length(design, 2) - first
        return tuple(r for r in repetitions if first + growth * (r - 1) <= self.positions)

    def tokens(self, symbol: str) -> int:
        is_numbered = pair_number(symbol) or word_number(symbol)
        return self.longest.get(symbol[0] if is_numbered else symbol, 1)

    def _pass(self, block: Block) -> int:
        if not self.longest:
            return block.pass_length
        if block.order == "walk":
            return block.pass_length * max(map(self.tokens, block._neighbours))
        return sum(self.tokens(symbol) for item in block.symbols for symbol in item)

    def _test(self, design: Design) -> int:
        """A target that is not in the test follows it, all but its last token, to be judged."""
        lengths = [sum(map(self.tokens, test)) for test in design.tests]
        if design._probed:
            return sum(sorted(lengths)[-2:]) - 1
        if len(lengths) == 2:
            return max(lengths[0] + self.tokens(design.tests[1][-1]) - 1, lengths[1])
        return lengths[0]
