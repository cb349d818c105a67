"""A design's prompts as token ids. Nothing here needs the model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nmph_db import draws
from nmph_db.config import Design
from nmph_db.config.symbols import FILLER
from nmph_db.errors import ComputeError
from nmph_db.records import Ints

_TO_BE_DRAWN = -1


@dataclass(frozen=True)
class Binding:
    """The item that each symbol is bound to, for one pair.

    An item's id is that of its one token, unless `items` lists its several. `readout` says how
    their states make the item's. `?` is one of `words` that is not `reserved`.
    """

    pair_id: int
    tokens: Mapping[str, int]
    opening: Sequence[int]
    seed: int = 0
    words: Ints | None = None
    reserved: Sequence[int] = ()
    items: Mapping[int, Sequence[int]] = field(default_factory=dict)
    readout: str = "last"

    def spell(self, items: Iterable[int]) -> list[int]:
        return [token for item in items for token in self.items.get(item, (item,))]

    def fillers(self, design: Design, count: int, part: str, index: int) -> Ints:
        """The first `count` tokens for `?` in a block or test. Designs get the same ones."""
        key = self.seed, f"filler in a {part}", self.pair_id, index
        own = [self.tokens[symbol] for symbol in design.symbols - {FILLER}]
        drawn = draws.with_replacement(self._free, count, *key)
        if set(own).isdisjoint(drawn.tolist()):
            return drawn
        spare = self._free[~np.isin(self._free, own)]
        if not len(spare):
            raise ComputeError(f"There are too few words to draw ? from in {design.name}.")
        return np.where(np.isin(drawn, own), draws.with_replacement(spare, count, *key, 1), drawn)

    @property
    def longest_filler(self) -> int:
        """The most tokens that `?` can have."""
        assert self.words is not None
        several = self.words[np.isin(self.words, list(self.items))]
        return max((len(self.items[item]) for item in several.tolist()), default=1)

    @cached_property
    def _free(self) -> Ints:
        assert self.words is not None
        barred = [self.tokens["x"], self.tokens["y"], *self.reserved]
        return self.words[~np.isin(self.words, barred)]


def items_of_blocks(design: Design, binding: Binding, repetition: int) -> list[list[int]]:
    """Each block's passes are the first of those at any later repetition."""
    blocks = []
    for index, block in enumerate(design.study):
        symbols = block.studied(repetition, binding.seed, binding.pair_id, index)
        blocks.append(_filled(_known(symbols, binding), design, binding, "block", index))
    return blocks


def items_of_study(design: Design, binding: Binding, repetition: int) -> list[int]:
    return [item for block in items_of_blocks(design, binding, repetition) for item in block]


def items_of_tests(design: Design, binding: Binding) -> list[list[int]]:
    """Each test or probe, which is the same at every repetition."""
    return [
        _filled(_known(test, binding), design, binding, "test", index)
        for index, test in enumerate(design.tests)
    ]


def compared_items(design: Design, binding: Binding) -> list[int]:
    """The two items whose states a trial compares. The second is also the one predicted."""
    first, *second = items_of_tests(design, binding)
    return [first[-1], second[0][-1]] if second else [first[i] for i in design.compared_places]


def prompts(design: Design, binding: Binding, repetition: int) -> list[list[int]]:
    """The tokens of one prompt for each test or probe."""
    study = binding.spell(items_of_study(design, binding, repetition))
    start = [*binding.opening, *study]
    return [start + binding.spell(test) for test in items_of_tests(design, binding)]


def lags(design: Design, binding: Binding, repetition: int) -> Ints:
    """Cue × response: how much later the response stood in a list's last pass, or else 0."""
    probed, index = design.probed, design.listed_block
    if index is None:
        return np.zeros((len(probed), len(probed)), np.int64)
    block = design.study[index]
    listed = list(block.items)
    if block.order == "shuffled":
        passes = max(1, block.passes(repetition))
        last = draws.orders(len(listed), passes, binding.seed, binding.pair_id)[-1]
        listed = [listed[place] for place in last]
    places = np.array([listed.index(s) if s in listed else np.nan for s in probed])
    return np.asarray(np.nan_to_num(places - places[:, None]), np.int64)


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
