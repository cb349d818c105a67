"""`Room`: how many tokens a run's prompts have, and how many the model can hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from nmph_db.config.design import Block, Design
from nmph_db.config.symbols import WORDS, is_literal, pair_number, split_symbols, word_number


@dataclass(frozen=True)
class Room:
    """A model's `positions`, of which the `opening` of every prompt takes the first.

    `longest` has the lengths over one of the items that a symbol can stand for, the longest first.
    Its keys are "x" (for x, x2, ...), "y", "w" (for w1, w2, ...), "a" (for a to h), "?", and quoted
    and {column} symbols.
    """

    positions: int | None
    opening: int = 1
    longest: Mapping[str, Sequence[int]] = field(default_factory=dict, hash=False)

    def with_items(
        self, items: Mapping[int, Sequence[int]], meanings: Mapping[str, Iterable[int]]
    ) -> Room:
        """`items` has the tokens of each item of several, and `meanings` the ids behind symbols."""
        longest = dict(self.longest)
        for key, ids in meanings.items():
            if long := items.keys() & ids:
                longest[key] = sorted((len(items[item]) for item in long), reverse=True)
        return replace(self, longest=longest)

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
        return self.longest.get(_key(symbol), [1])[0]

    def longest_item(self, design: Design) -> int:
        return max(map(self.tokens, design.symbols))

    def _at_worst(self, symbols: Iterable[str]) -> list[int]:
        """The length at each place, if the most used symbols are the longest items. They differ."""
        lengths, taken = [], Counter[str]()
        for symbol, uses in Counter(symbols).most_common():
            left = self.longest.get(_key(symbol), [])[taken[_key(symbol)] :]
            taken[_key(symbol)] += 1
            lengths += [left[0] if left else 1] * uses
        return lengths

    def _pass(self, block: Block) -> int:
        if not self.longest:
            return block.pass_length
        if block.order == "walk":  # at worst it goes to and fro between the two longest
            *_, second, first = sorted(self._at_worst(block.neighbours.keys()))
            twos, odd = divmod(block.pass_length, 2)
            return twos * (first + second) + odd * first
        return sum(self._at_worst(chain.from_iterable(block.symbols)))

    def _test(self, design: Design) -> int:
        """A target that is not in the test follows it, all but its last token, to be judged."""
        if design.probed:
            wording = sum(map(self.tokens, filter(is_literal, split_symbols(design.cue))))
            return wording + sum(sorted(self._at_worst(design.probed))[-2:]) - 1
        lengths = [sum(self._at_worst(test)) for test in design.tests]
        if len(lengths) == 2:
            return max(lengths[0] + self.tokens(design.tests[1][-1]) - 1, lengths[1])
        return lengths[0]


def _key(symbol: str) -> str:
    if symbol in WORDS:
        return WORDS[0]
    return symbol[0] if pair_number(symbol) or word_number(symbol) else symbol
