"""A design's prompts as token ids. Nothing here needs the model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nmph_db.config import Design
from nmph_db.config.design import Block
from nmph_db.config.symbols import FILLER
from nmph_db.errors import ComputeError
from nmph_db.experiment import draws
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
    bos_id: int
    seed: int = 0
    words: Ints | None = None
    reserved: Sequence[int] = ()
    prefix: Sequence[int] = ()
    items: Mapping[int, Sequence[int]] = field(default_factory=dict)
    readout: str = "last"

    def spell(self, items: Iterable[int]) -> list[int]:
        return [token for item in items for token in self.items.get(item, (item,))]

    def walk(self, block: Block, index: int, steps: int) -> list[str]:
        """The first nodes of a seeded walk in the graph of a design's block."""
        graph, walked = block.neighbours, []
        choices: Sequence[str] = list(graph)
        for key in draws.raw(steps, self.seed, "walk", self.pair_id, index).tolist():
            walked.append(choices[key % len(choices)])
            choices = graph[walked[-1]]
        return walked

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


def items_of_study(design: Design, binding: Binding, repetition: int) -> list[int]:
    """Each block's passes are the first of those at any later repetition."""
    studied = []
    for index, block in enumerate(design.study):
        listed, passes = block.symbols, block.passes(repetition)
        if block.order == "walk":
            symbols = binding.walk(block, index, passes * block.pass_length)
        elif block.order == "shuffled":
            places = binding.orders(len(listed), passes).ravel().tolist()
            symbols = [symbol for place in places for symbol in listed[place]]
        else:
            symbols = [symbol for item in listed for symbol in item] * passes
        studied += _filled(_known(symbols, binding), design, binding, "block", index)
    return studied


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
    start = [binding.bos_id, *binding.prefix, *study]
    return [start + binding.spell(test) for test in items_of_tests(design, binding)]


def lags(design: Design, binding: Binding, repetition: int) -> Ints:
    """Cue × response: how much later the response stood in a list's last pass, or else 0."""
    probed, index = design.probed, design.listed_block
    if index is None:
        return np.zeros((len(probed), len(probed)), np.int64)
    block = design.study[index]
    listed = list(block.items)
    if block.order == "shuffled":
        last = binding.orders(len(listed), max(1, block.passes(repetition)))[-1]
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
