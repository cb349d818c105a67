"""Values from one unbatched Transformers pass each, sharing no code with the fast paths."""

import inspect
import math
import re
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from nmph_db.errors import ComputeError
from nmph_db.lm.precision import full_precision
from nmph_db.records import Floats, LayerScale

# Transformers' attention can take memory quadratic in a pass's length, so a longer prompt is fed in
# pieces, through the library's own key-value cache.
PIECE_TOKENS = 2048


class PlainPasses:
    def __init__(self, network: Any, bos_id: int, scales: Sequence[LayerScale]) -> None:
        self._network = network
        self._bos_id = bos_id
        self._scales = [
            (np.frombuffer(scale.mean, "<f4"), np.frombuffer(scale.deviation, "<f4"))
            for scale in scales
        ]
        accepted = inspect.signature(network.forward).parameters
        self._options = {"logits_to_keep": 2} if "logits_to_keep" in accepted else {}
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"  # its older name
        self._divisible = self._cache_name in accepted and _pieces_are_exact(network)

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
        device = self._network.device
        try:
            with torch.inference_mode(), full_precision(device):
                output = self._pass(torch.tensor([[self._bos_id, *tokens]], device=device))
        except torch.OutOfMemoryError:
            raise ComputeError(
                f"Out of memory on {device} in a plain pass over {len(tokens) + 1:,} tokens. Use a "
                "device with more memory, such as cpu."
            ) from None
        states = [layer[0, -2:].cpu().double().numpy() for layer in output.hidden_states]
        if self._scales:
            states = [(h - mean) / sd for h, (mean, sd) in zip(states, self._scales, strict=True)]
        logprobs = output.logits[0, -2].cpu().double().log_softmax(-1).numpy()
        return [h[0] for h in states], [h[1] for h in states], logprobs

    def _pass(self, ids: torch.Tensor) -> Any:
        count = math.ceil(ids.shape[1] / PIECE_TOKENS) if self._divisible else 1
        *earlier, last = ids.tensor_split(count, dim=1)
        options: dict[str, Any] = self._options | {"use_cache": bool(earlier)}
        for piece in earlier:
            options[self._cache_name] = self._network(input_ids=piece, **options)[self._cache_name]
        return self._network(input_ids=last, output_hidden_states=True, **options)


def _pieces_are_exact(network: Any) -> bool:
    """Not with a recurrent state, or with positions that depend on the length of the pass."""
    config = network.config.get_text_config()
    layer_kinds = set(getattr(config, "layer_types", None) or ())
    return not (
        getattr(network, "_is_stateful", False)
        or layer_kinds - {"full_attention", "sliding_attention"}
        or re.search("dynamic|longrope", str(getattr(config, "rope_parameters", "")))
    )


def _cosines(first: Sequence[Floats], second: Sequence[Floats]) -> Floats:
    return np.array(
        [
            a @ b / max(float(np.linalg.norm(a) * np.linalg.norm(b)), 1e-24)
            for a, b in zip(first, second, strict=True)
        ]
    )
