"""Cosine similarity, plain or after z-scoring each dimension."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nmph_db.records import LayerScale


class Metric:
    """Standardised if it has `scales`. States are float32 whatever the model's dtype."""

    def __init__(
        self, scales: Sequence[LayerScale] = (), device: torch.device | None = None
    ) -> None:
        def vector(data: bytes) -> Tensor:
            return torch.tensor(np.frombuffer(data, "<f4"), device=device)

        self._scales = {s.layer: (vector(s.mean), vector(s.deviation)) for s in scales}

    def unit(self, layer: int, states: Tensor) -> Tensor:
        """Vectors of length one, whose dot products are the similarities."""
        if self._scales:
            mean, deviation = self._scales[layer]
            states = (states - mean) / deviation
        length: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        # Adding 0 × length turns a length that overflowed into NaN, which is refused later.
        return states / (length.clamp_min(1e-12) + 0 * length)

    def within_pairs(self, layer: int, states: Tensor) -> Tensor:
        """Similarities of positions 0 and 1, 2 and 3, and so on."""
        unit = self.unit(layer, states)
        return (unit[..., 0::2, :] * unit[..., 1::2, :]).sum(-1).clamp(-1, 1)

    def between(self, layer: int, states: Tensor, first: int) -> Tensor:
        """Similarities of each of the `first` positions to each later one."""
        unit = self.unit(layer, states)
        return (unit[..., :first, :] @ unit[..., first:, :].mT).clamp(-1, 1)
