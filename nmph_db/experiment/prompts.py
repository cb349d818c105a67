"""A design's prompts as token ids. Nothing here needs the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER
from nmph_db.errors import ComputeError
from nmph_db.experiment import draws
from nmph_db.records import Ints

_TO_BE_DRAWN = -1


@dataclass(frozen=True)
class Binding:
    """The token that each symbol is bound to, for one pair.

    `?` is one of `words` that is not `reserved`.
    """

    pair_id: int
    tokens: Mapping[str, int]
    bos_id: int
    seed: int = 0
    words: Ints | None = None
    reserved: Sequence[int] = ()

    def orders(self, items: int, passes: int) -> Ints:
        """Pass × place: seeded permutations, in which none of three or more items repeats."""
        keys = draws.raw(passes * (items + 1), self.seed, "order", self.pair_id, items)
        keys = keys.reshape(passes, items + 1)
        orders = np.argsort(keys[:, :items], axis=1, kind="stable")
        for index in range(1, passes if items >= 3 else 0):
            order = orders[index]
            if order[0] == orders[index - 1, -1]:  # a swap keeps all allowed orders equally likely
                other = 1 + int(keys[index, -1]) % (items - 1)
                order[0], order[other] = order[other], order[0]
        return orders

    def fillers(self, design: Design, count: int, part: str, index: int) -> Ints:
        """The first `count` tokens for `?` in a block or test. Designs get the same ones."""
        key = self.seed, f"filler in a {part}", self.pair_id, index
        own = [self.tokens[symbol] for symbol in design.symbols - {FILLER}]
        spare = self._free[~np.isin(self._free, own)]
        if not len(spare):
            raise ComputeError(f"The model has too few words to draw ? from in {design.name}.")
        drawn = draws.with_replacement(self._free, count, *key)
        return np.where(np.isin(drawn, own), draws.with_replacement(spare, count, *key, 1), drawn)

    @cached_property
    def _free(self) -> Ints:
        assert self.words is not None
        barred = [self.tokens["x"], self.tokens["y"], *self.reserved]
        return self.words[~np.isin(self.words, barred)]


def tokens_of_study(design: Design, binding: Binding, repetition: int) -> list[int]:
    """BOS and the study. Each block's passes are the first of those at any later repetition."""
    tokens = [binding.bos_id]
    for index, block in enumerate(design.study):
        items = [_known(item, binding) for item in block.symbols]
        passes = block.passes(repetition)
        if block.order == "shuffled":
            places = binding.orders(len(items), passes).ravel().tolist()
        else:
            places = list(range(len(items))) * passes
        spelt = [token for place in places for token in items[place]]
        tokens += _filled(spelt, design, binding, "block", index)
    return tokens


def tokens_of_tests(design: Design, binding: Binding) -> list[list[int]]:
    """Each test, which is the same at every repetition."""
    return [
        _filled(_known(test, binding), design, binding, "test", index)
        for index, test in enumerate(design.tests)
    ]


def prompts(design: Design, binding: Binding, repetition: int) -> list[list[int]]:
    """One prompt for each test."""
    study = tokens_of_study(design, binding, repetition)
    return [study + test for test in tokens_of_tests(design, binding)]


def _known(symbols: Sequence[str], binding: Binding) -> list[int]:
    return [_TO_BE_DRAWN if symbol == FILLER else binding.tokens[symbol] for symbol in symbols]


def _filled(
    tokens: list[int], design: Design, binding: Binding, part: str, index: int
) -> list[int]:
    count = tokens.count(_TO_BE_DRAWN)
    if not count:
        return tokens
    fillers = iter(binding.fillers(design, count, part, index).tolist())
    return [next(fillers) if token == _TO_BE_DRAWN else token for token in tokens]
