"""Read a batch of trees: in one pass if the model shares prefixes, or else prompt by prompt."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from nmph_db.lm.attention import Layout
from nmph_db.lm.forward import Judge, Reading, Reduce
from nmph_db.lm.tree import Branch, Place, Tree
from nmph_db.records import Ints

if TYPE_CHECKING:
    from nmph_db.lm.model import LanguageModel

# Tree × set × member, with the same number of each.
Wanted = list[list[list[Place]]]


def read_trees(
    model: LanguageModel, trees: Sequence[Tree], layers: Sequence[int], reduce: Reduce, judge: Judge
) -> Reading:
    states, logits = _padded([t.states for t in trees]), _padded([t.logits for t in trees])
    widest = len(states[0][0])
    if widest > 1:
        counts = model.ids([[len(places) for places in tree.states] for tree in trees])[..., None]
        weights = (model.ids(range(widest)) < counts) / counts

    def reduce_means(layer: int, read: Tensor) -> Tensor:
        return reduce(layer, (read * weights[..., None]).sum(2) if widest > 1 else read[:, :, 0])

    if _fits_one_pass(model, trees):
        return _read_together(model, trees, states, logits, layers, reduce_means, judge)
    read, predictions = _read_apart(model, trees, states, logits, layers)
    kept = [reduce_means(layer, values) for layer, values in zip(layers, read, strict=True)]
    if predictions is None:
        return Reading(kept, None)
    return Reading(kept, judge(slice(0, predictions.shape[1]), predictions))


def _padded(wanted: Wanted) -> Wanted:
    """A short list repeats its last entry."""
    sets = max(map(len, wanted))
    size = max((len(places) for own in wanted for places in own), default=0)
    return [
        [
            places + places[-1:] * (size - len(places))
            for places in own + own[-1:] * (sets - len(own))
        ]
        for own in wanted
    ]


def _fits_one_pass(model: LanguageModel, trees: Sequence[Tree]) -> bool:
    if not model.shares_prefixes and any(tree.tokens for tree in trees):
        return False
    lengths = {places[0].branch.length for t in trees for places in (*t.states, *t.logits)}
    return len(lengths) == 1 or model.forward.is_stable(max(lengths))


def _read_together(
    model: LanguageModel,
    trees: Sequence[Tree],
    states: Wanted,
    logits: Wanted,
    layers: Sequence[int],
    reduce: Reduce,
    judge: Judge,
) -> Reading:
    """Each row is a trunk and then its branches. Nothing that is read can see the padding."""
    trunk, count = max(t.trunk_length for t in trees), max(len(t.tokens) for t in trees)
    tokens = np.full((len(trees), trunk + count), model.start_id)
    for row, tree in zip(tokens, trees, strict=True):
        row[: tree.trunk_length] = tree.trunk
        row[trunk : trunk + len(tree.tokens)] = tree.tokens

    def index(place: Place) -> int:
        (fork, path), position = place
        return position if position < fork else trunk + path[position - fork]

    def indexes(wanted: Wanted) -> Tensor:
        return model.ids([[list(map(index, places)) for places in own] for own in wanted])

    layout = _layout(model, trees, trunk, count) if count else None
    predicting = indexes(logits) if logits[0] else None
    return model.forward(
        model.ids(tokens), indexes(states), layers, reduce, predicting, layout, judge
    )


def _layout(model: LanguageModel, trees: Sequence[Tree], trunk: int, count: int) -> Layout:
    deepest = max(len(end.path) for tree in trees for end in tree.ends) - 1
    forks, depths = np.ones((len(trees), count)), np.zeros((len(trees), count))
    earlier = np.zeros((len(trees), count, deepest))
    for row, tree in enumerate(trees):
        for token, (fork, path) in enumerate(tree.ends):
            forks[row, token], depths[row, token] = fork, len(path) - 1
            earlier[row, token, : len(path) - 1] = path[:-1]
    return Layout(trunk, model.ids(forks), model.ids(depths), model.ids(earlier))


class _Collector:
    """Gathers the values at wanted places, from passes over whole prompts."""

    def __init__(self, model: LanguageModel, wanted: Wanted) -> None:
        self._model, self._shape = model, (len(wanted), len(wanted[0]), -1)
        self.by_prompt: dict[tuple[int, Branch], list[tuple[int, int]]] = defaultdict(list)
        flat = ((row, place) for row, own in enumerate(wanted) for each in own for place in each)
        for number, (row, place) in enumerate(flat):
            self.by_prompt[row, place.branch].append((number, place.position))
        self._numbers: list[Ints] = []
        self._values: list[list[Tensor]] = []

    def positions(self, prompts: Sequence[tuple[int, Branch]]) -> list[int]:
        return sorted({at for prompt in prompts for _, at in self.by_prompt.get(prompt, ())})

    def take(self, prompts: Sequence[tuple[int, Branch]], read: Sequence[Tensor]) -> None:
        """Each of `read` is prompt × `positions`."""
        column = {position: index for index, position in enumerate(self.positions(prompts))}
        found = [
            (number, row, column[position])
            for row, prompt in enumerate(prompts)
            for number, position in self.by_prompt.get(prompt, ())
        ]
        if found:
            numbers, rows, columns = np.array(found).T
            self._values.append([v[self._model.ids(rows), self._model.ids(columns)] for v in read])
            self._numbers.append(numbers)

    def in_order(self) -> list[Tensor]:
        order = self._model.ids(np.argsort(np.concatenate(self._numbers)))
        parts = zip(*self._values, strict=True)
        return [torch.cat(part)[order].unflatten(0, self._shape) for part in parts]


def _read_apart(
    model: LanguageModel,
    trees: Sequence[Tree],
    wanted_states: Wanted,
    wanted_logits: Wanted,
    layers: Sequence[int],
) -> tuple[list[Tensor], Tensor | None]:
    """Prompts of one length share a batch, since some models' positions depend on that length."""
    states, logits = _Collector(model, wanted_states), _Collector(model, wanted_logits)
    by_length = defaultdict(list)
    for row, branch in states.by_prompt | logits.by_prompt:
        by_length[branch.length].append((row, branch))

    def read(alike: list[tuple[int, Branch]], part: slice) -> tuple[slice, Reading]:
        tokens = model.ids([trees[row].prompt(branch) for row, branch in alike[part]])
        at, predicting = states.positions(alike[part]), logits.positions(alike[part])
        return part, model.read_positions(tokens, at, layers, logits_at=predicting or None)

    for length, alike in by_length.items():
        for part, reading in model.in_batches(len(alike), length, partial(read, alike)):
            states.take(alike[part], reading.layers)
            if reading.predictions is not None:
                logits.take(alike[part], [reading.predictions])
    return states.in_order(), logits.in_order()[0] if logits.by_prompt else None
