"""Similarities. Each is the cosine of hidden states after a transformation of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np

from nmph_db.config.registry import METRICS, MetricTraits
from nmph_db.records import LayerScale

if TYPE_CHECKING:
    import torch
    from torch import Tensor


class Metric:
    """States are float32, whatever the model's dtype, with dimensions on their last axis."""

    traits: ClassVar[MetricTraits]

    def __init__(
        self, scales: Sequence[LayerScale] = (), device: torch.device | None = None
    ) -> None:
        import torch

        def vector(data: bytes) -> Tensor:
            return torch.tensor(np.frombuffer(data, "<f4"), device=device)

        self.scales = {s.layer: (vector(s.mean), vector(s.deviation)) for s in scales}

    def transform(self, layer: int, states: Tensor) -> Tensor:
        """Change each vector on its own, in a way that gradients can pass through."""
        return states

    def unit(self, layer: int, states: Tensor) -> Tensor:
        """Vectors of length one, whose dot products are the similarities."""
        states = self.transform(layer, states)
        length: Tensor = states.norm(dim=-1, keepdim=True)
        # Adding 0 × length turns a length that overflowed into NaN, which is refused later.
        return states / (length.clamp_min(1e-12) + 0 * length)

    def similarity(self, layer: int, first: Tensor, second: Tensor) -> Tensor:
        return (self.unit(layer, first) * self.unit(layer, second)).sum(-1).clamp(-1, 1)

    def within_pairs(self, layer: int, states: Tensor) -> Tensor:
        """Similarities of positions 0 and 1, 2 and 3, and so on."""
        unit = self.unit(layer, states)
        return (unit[..., 0::2, :] * unit[..., 1::2, :]).sum(-1).clamp(-1, 1)

    def between(self, layer: int, states: Tensor, first: int) -> Tensor:
        """Similarities of each of the `first` positions to each later one."""
        unit = self.unit(layer, states)
        return (unit[..., :first, :] @ unit[..., first:, :].mT).clamp(-1, 1)


Chosen = TypeVar("Chosen", bound=type[Metric])


def register_metric(name: str) -> Callable[[Chosen], Chosen]:
    """A class decorator, after which `metric=name` selects the class."""

    def register(metric: Chosen) -> Chosen:
        METRICS.add(name, metric)
        return metric

    return register


@register_metric("cosine")
class Cosine(Metric):
    traits = MetricTraits("the cosine of their hidden states")


@register_metric("standardized")
class Standardized(Metric):
    traits = MetricTraits("the cosine of their z-scored hidden states", uses_scales=True)

    def transform(self, layer: int, states: Tensor) -> Tensor:
        mean, deviation = self.scales[layer]
        return (states - mean) / deviation
