"""Prompts, lesions, similarities and measures written out a second time, plainly, for `verify`.

Only the seeded draws are shared with the fast paths. A metric or a measure from another program
has no second version, so it is applied as it is to the plain states.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from nmph_db import draws
from nmph_db.config import MEASURES, METRICS, PAIRED, Design
from nmph_db.config.lesion import Head, Lesion
from nmph_db.config.symbols import parse_item, split_symbols
from nmph_db.experiment.measures import Logits, States
from nmph_db.experiment.plain import PlainPasses, Position
from nmph_db.experiment.probes import LEAST_LEFT
from nmph_db.experiment.prompts import Binding
from nmph_db.records import Floats, HeadScore, LayerScale

Compared = tuple[Position, Position]


def plain_parts(
    design: Design, binding: Binding, repetition: int
) -> tuple[list[int], list[list[list[int]]]]:
    """The tokens that come before any test, and for each test the tokens of each of its items."""

    def spell(symbols: Sequence[str], part: str, index: int) -> list[list[int]]:
        fillers = iter(
            binding.fillers(design, symbols.count("?"), part, index) if "?" in symbols else ()
        )
        ids = [int(next(fillers)) if s == "?" else binding.tokens[s] for s in symbols]
        return [list(binding.items[i]) if i in binding.items else [i] for i in ids]

    study, key = list(binding.opening), (binding.seed, binding.pair_id)
    for index, block in enumerate(design.study):
        items, times = block.symbols, repetition - 1 if block.times is None else int(block.times)
        orders = [list(range(len(items)))] * times
        if block.order == "shuffled":
            orders = draws.orders(len(items), times, *key).tolist()
        symbols = [s for order in orders for i in order for s in items[i]]
        if block.order == "walk":
            steps = times * len({node for edge in items for node in edge})
            symbols = draws.walk(block.neighbours, steps, *key, index)
        study += chain(*spell(symbols, "block", index))
    return study, [spell(test, "test", index) for index, test in enumerate(design.tests)]


def plain_target(design: Design, binding: Binding) -> list[int]:
    _, tests = plain_parts(design, binding, 1)
    return tests[-1][_compared_places(design)[1]]


def plain_lag(design: Design, binding: Binding, repetition: int, cue: str, response: str) -> int:
    """0 unless both are in the design's list."""
    if design.listed_block is None:
        return 0
    block = design.study[design.listed_block]
    order = list(range(len(block.items)))
    if block.order == "shuffled":
        passes = max(1, int(block.times or repetition - 1))
        order = draws.orders(len(order), passes, binding.seed, binding.pair_id)[-1].tolist()
    listed = [block.items[index] for index in order]
    return listed.index(response) - listed.index(cue) if {cue, response} <= set(listed) else 0


def _compared_places(design: Design) -> list[int]:
    """Counted from the end of a test."""
    if design.compare is None:
        return [-2, -1]
    return [-1 - design.tests[0][::-1].index(symbol) for symbol in parse_item(design.compare)]


def _continuations(
    response: tuple[int, ...], probed: Sequence[tuple[int, ...]]
) -> set[tuple[int, ...]]:
    """For each item that begins with the response, its shortest longer start that is probed."""
    found = set()
    for item in probed:
        if item != response and item[: len(response)] == response:
            starts = [item[:length] for length in range(len(response) + 1, len(item) + 1)]
            found.add(next(start for start in starts if start in probed))
    return found


class _Item(NamedTuple):
    """An item in a prompt: its state, and the log-probabilities before each of its tokens."""

    position: Position
    before: list[Floats]


class PlainTrials:
    def __init__(self, passes: PlainPasses, metric: str, scales: Sequence[LayerScale]) -> None:
        self.passes = passes
        self._metric_name = metric
        self._metric = METRICS[metric](scales)
        self._scales = [
            (np.frombuffer(scale.mean, "<f4"), np.frombuffer(scale.deviation, "<f4"))
            for scale in scales
        ]

    def trial(
        self,
        design: Design,
        binding: Binding,
        repetition: int,
        measures: Sequence[str] = (),
        lesion: Mapping[Head, Floats] | None = None,
        jitter: int = 0,
    ) -> dict[str, Floats]:
        """Each value by layer; and `logprobs`, of every token before each of the target's."""
        target = plain_target(design, binding)

        def read(point: int) -> tuple[Compared, list[Floats]]:
            study, tests = plain_parts(design, binding, point)
            items = partial(
                self._items, study, readout=binding.readout, lesion=lesion, jitter=jitter
            )
            if len(tests) == 1:
                found = items(tests[0])
                x, y = (found[place] for place in _compared_places(design))
                return (x.position, y.position), y.before
            *_, x, following = items([*tests[0], target], with_last_token=False)
            return (x.position, items(tests[1])[-1].position), following.before

        now, logprobs = read(repetition)
        values = {"similarity": self._similarities(*now), "logprobs": np.array(logprobs)}
        start = read(1)[0] if measures and repetition > 1 else now
        for name in measures:
            values |= zip(MEASURES[name].values, self._measure(name, now, start), strict=True)
        return values

    def cue(
        self,
        design: Design,
        binding: Binding,
        repetition: int,
        cue: int,
        lesion: Mapping[Head, Floats] | None = None,
        jitter: int = 0,
    ) -> dict[str, Floats]:
        """For each other probed item: its `logprobs` after the cue, and `similarity` by layer."""
        study, tests = plain_parts(design, binding, repetition)
        items = partial(self._items, study, readout=binding.readout, lesion=lesion, jitter=jitter)
        place, given = split_symbols(design.cue).index("_"), items(tests[cue])

        def logprobs_of(response: list[int]) -> list[float]:
            before = [given[-1].position.logprobs]
            if len(response) > 1:
                before += items([*tests[cue], response], with_last_token=False)[-1].before[1:]
            return [row[token] for row, token in zip(before, response, strict=True)]

        probed, logprobs, similarities = [tuple(test[place]) for test in tests], [], []
        for test in tests[:cue] + tests[cue + 1 :]:
            response = tuple(test[place])
            left = 1.0  # the chance that the response does not go on to be a longer probed item
            for longer in _continuations(response, probed):
                left -= math.exp(sum(logprobs_of(list(longer))[len(response) :]))
            logprobs.append(sum(logprobs_of(list(response))) + math.log(max(left, LEAST_LEFT)))
            as_cue = items(test)[place]
            similarities.append(self._similarities(given[place].position, as_cue.position))
        return {"logprobs": np.array(logprobs), "similarity": np.array(similarities)}

    def interference(self, binding: Binding, repetition: int, sample: Sequence[int]) -> Floats:
        """Each layer's interference for a pair's target."""
        study, ((x, y),) = plain_parts(PAIRED, binding, repetition)

        def in_place(tokens: list[int]) -> Position:
            return self._items(study + x, [tokens], readout=binding.readout)[0].position

        target = in_place(y)
        by_token = [self._similarities(target, in_place([t])) for t in sample if [t] != y]
        return np.array([statistics.median(layer) for layer in zip(*by_token, strict=True)])

    def _items(
        self,
        start: list[int],
        items: Sequence[list[int]],
        *,
        readout: str,
        lesion: Mapping[Head, Floats] | None = None,
        jitter: int = 0,
        with_last_token: bool = True,
    ) -> list[_Item]:
        """One pass over `start` and the items. To predict the last token, it need not be there."""
        tokens = list(chain(*items))[: None if with_last_token else -1]
        read = self.passes.read(start + tokens, lesion, jitter, len(tokens) + 1)
        found, first = [], 0
        for item in items:
            own = read[first + 1 : first + 1 + len(item)] or read[-1:]
            states = own[-1].states
            if readout == "mean":
                states = [np.mean(h, axis=0) for h in zip(*(p.states for p in own), strict=True)]
            before = [position.logprobs for position in read[first : first + len(item)]]
            found.append(_Item(Position(states, own[-1].logprobs), before))
            first += len(item)
        return found

    def _similarities(self, first: Position, second: Position) -> Floats:
        both = enumerate(zip(first.states, second.states, strict=True))
        return np.array([_cosine(self._changed(n, a), self._changed(n, b)) for n, (a, b) in both])

    def _changed(self, layer: int, state: Floats) -> Floats:
        if self._metric_name == "cosine":
            return state
        if self._metric_name == "standardized":
            mean, deviation = self._scales[layer]
            return np.asarray((state - mean) / deviation)
        return np.asarray(self._metric.transform(layer, _tensor(state)).flatten().double())

    def _measure(self, name: str, now: Compared, start: Compared) -> list[Floats]:
        (x, y), (x_first, y_first), similarity = now, start, self._similarities
        match name:
            case "drift":
                return [1 - similarity(x, x_first), 1 - similarity(y, y_first)]
            case "approach":
                initial = similarity(x_first, y_first)
                return [similarity(x, y_first) - initial, similarity(y, x_first) - initial]
            case "norm":
                return [np.array([np.linalg.norm(h) for h in token.states]) for token in now]
            case "correlation":
                both = zip(x.states, y.states, strict=True)
                return [np.array([_cosine(a - a.mean(), b - b.mean()) for a, b in both])]
            case "prediction":
                middle = np.logaddexp(x.logprobs, y.logprobs) - np.log(2)
                nats = sum(np.exp(token.logprobs) @ (token.logprobs - middle) for token in now) / 2
                return [np.array([1 - nats / np.log(2)])]
        measure = MEASURES[name]
        if measure.reads == "logits":
            by_layer = [measure.function(Logits(_tensor(x.logprobs), _tensor(y.logprobs)))]
        else:
            by_layer = []
            for layer in range(len(x.states)):
                a, b, c, d = (_tensor(token.states[layer]) for token in (*now, *start))
                metric = partial(self._metric.similarity, layer)
                by_layer.append(measure.function(States(a, b, c, d, metric)))
        return list(np.array([[float(value) for value in values] for values in by_layer]).T)


def _tensor(vector: Floats) -> torch.Tensor:
    return torch.tensor(vector, dtype=torch.float32)[None, None]


def _cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-24))


def plain_heads(lesion: Lesion, scores: Sequence[HeadScore], seed: int) -> set[Head]:
    real = list(lesion.heads)
    if lesion.score:
        value = {Head(row.block, row.head): getattr(row, lesion.score) for row in scores}
        highest_first = sorted(value, key=lambda head: (-value[head], head))
        real = sorted(highest_first[: lesion.count])
    if not lesion.sham:
        return set(real)
    queue = []  # each block's other heads, in the order of this sham's draw
    for block in sorted({row.block for row in scores}):
        key = (block,) if lesion.sham == 1 else (block, lesion.sham)
        count = sum(row.block == block for row in scores)
        in_turn = draws.shuffled(np.arange(count), seed, "sham", *key).tolist()
        queue += [Head(block, head) for head in in_turn if Head(block, head) not in real]
    others = set(queue)
    for reach in (0, len(scores)):  # heads of the same block, and then of the nearest one
        for head in list(real):
            distances = [abs(other.block - head.block) for other in queue]
            if min(distances) <= reach:
                del queue[distances.index(min(distances))]
                real.remove(head)
    return others - set(queue)
