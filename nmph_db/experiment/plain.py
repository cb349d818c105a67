"""Values from one unbatched Transformers pass each, sharing no code with the fast paths."""

import inspect
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from nmph_db.records import Floats, LayerScale


class PlainPasses:
    def __init__(self, network: Any, bos_id: int, scales: Sequence[LayerScale]) -> None:
        self._network = network
        self._bos_id = bos_id
        self._scales = [
            (np.frombuffer(scale.mean, "<f4"), np.frombuffer(scale.deviation, "<f4"))
            for scale in scales
        ]
        trims = "logits_to_keep" in inspect.signature(network.forward).parameters
        self._options = {"logits_to_keep": 2} if trims else {}

    def trial(
        self, x: int, y: int, repetition: int = 1, condition: str = "paired", u: int = 0, v: int = 0
    ) -> tuple[Floats, Floats]:
        """Each layer's similarity, and every token's log-probability at the last cue."""
        before = {"paired": [x, y], "novel": [u, v], "unpaired": [x, u, y, v]}[condition]
        cue, target, logprobs = self._read([*before * (repetition - 1), x, y])
        return _cosines(cue, target), logprobs

    def interference(self, x: int, y: int, repetition: int, sample: Sequence[int]) -> Floats:
        """Each layer's interference."""
        prefix = [*[x, y] * (repetition - 1), x]
        target = self._read([*prefix, y])[1]
        cosines = [_cosines(target, self._read([*prefix, t])[1]) for t in sample if t != y]
        return np.array([statistics.median(layer) for layer in zip(*cosines, strict=True)])

    def _read(self, tokens: list[int]) -> tuple[list[Floats], list[Floats], Floats]:
        ids = torch.tensor([[self._bos_id, *tokens]], device=self._network.device)
        with torch.inference_mode():
            output = self._network(
                input_ids=ids, output_hidden_states=True, use_cache=False, **self._options
            )
        states = [layer[0, -2:].cpu().double().numpy() for layer in output.hidden_states]
        if self._scales:
            states = [(h - mean) / sd for h, (mean, sd) in zip(states, self._scales, strict=True)]
        logprobs = output.logits[0, -2].cpu().double().log_softmax(-1).numpy()
        return [h[0] for h in states], [h[1] for h in states], logprobs


def _cosines(first: Sequence[Floats], second: Sequence[Floats]) -> Floats:
    return np.array(
        [
            a @ b / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-24)
            for a, b in zip(first, second, strict=True)
        ]
    )
