"""Prompts, similarities and measures written out a second time, plainly, for `verify`.

Only the seeded draws are shared with the fast paths. A metric or a measure from another program
has no second version, so it is applied as it is to the plain states.
"""

import statistics
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import torch

from nmph_db.config import MEASURES, METRICS, Design
from nmph_db.config.lesion import Head
from nmph_db.experiment.measures import Logits, States
from nmph_db.experiment.plain import PlainPasses, Position
from nmph_db.experiment.prompts import Binding
from nmph_db.records import Floats, LayerScale

Compared = tuple[Position, Position]


def plain_prompts(design: Design, binding: Binding, repetition: int) -> list[list[int]]:
    def spell(symbols: Sequence[str], part: str, index: int) -> list[int]:
        fillers = iter(
            binding.fillers(design, symbols.count("?"), part, index) if "?" in symbols else ()
        )
        return [int(next(fillers)) if s == "?" else binding.tokens[s] for s in symbols]

    study = [binding.bos_id]
    for index, block in enumerate(design.study):
        items, times = block.symbols, block.times or repetition - 1
        orders = [list(range(len(items)))] * times
        if block.order == "shuffled":
            orders = binding.orders(len(items), times).tolist()
        study += spell([s for order in orders for i in order for s in items[i]], "block", index)
    return [study + spell(test, "test", index) for index, test in enumerate(design.tests)]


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
        """Each value by layer, and under `logprobs` every token's at the place that is judged."""

        def read(point: int) -> Compared:
            first, *second = (
                self.passes.read(prompt, lesion, jitter)
                for prompt in plain_prompts(design, binding, point)
            )
            return (first[1], second[0][1]) if second else first

        x, y = now = read(repetition)
        values = {"similarity": self._similarities(x, y), "logprobs": x.logprobs}
        start = read(1) if measures and repetition > 1 else now
        for name in measures:
            values |= zip(MEASURES[name].values, self._measure(name, now, start), strict=True)
        return values

    def interference(self, prompt: Sequence[int], sample: Sequence[int]) -> Floats:
        """Each layer's interference for the last token of a prompt."""
        *before, y = prompt
        _, target = self.passes.read(prompt)
        others = (self.passes.read([*before, token])[1] for token in sample if token != y)
        by_token = [self._similarities(target, other) for other in others]
        return np.array([statistics.median(layer) for layer in zip(*by_token, strict=True)])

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
            layers = zip(x.states, y.states, x_first.states, y_first.states, strict=True)
            by_layer = [
                measure.function(
                    States(
                        _tensor(a),
                        _tensor(b),
                        _tensor(c),
                        _tensor(d),
                        partial(self._metric.similarity, n),
                    )
                )
                for n, (a, b, c, d) in enumerate(layers)
            ]
        return list(np.array([[float(value) for value in values] for values in by_layer]).T)


def _tensor(vector: Floats) -> torch.Tensor:
    return torch.tensor(vector, dtype=torch.float32)[None, None]


def _cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-24))
