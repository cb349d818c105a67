"""One unbatched Transformers pass for each prompt, sharing no code with the fast paths."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from nmph_db.config.lesion import Head
from nmph_db.errors import ComputeError
from nmph_db.lm.heads import attentions
from nmph_db.lm.model import is_out_of_memory
from nmph_db.lm.precision import full_precision
from nmph_db.records import Floats, ModelInfo

# Transformers' attention can take memory quadratic in a pass's length, so a longer prompt is fed in
# pieces, through the library's own key-value cache.
PIECE_TOKENS = 2048


class Position(NamedTuple):
    """One token's state at each layer, and the log-probability of every next token."""

    states: list[Floats]
    logprobs: Floats


class PlainPasses:
    def __init__(self, network: Any, info: ModelInfo) -> None:
        self._network = network
        self._info = info
        accepted = inspect.signature(network.forward).parameters
        self._trims_logits = "logits_to_keep" in accepted
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"  # its older name
        self._divisible = self._cache_name in accepted and _pieces_are_exact(network)

    def read(
        self,
        prompt: Sequence[int],
        lesion: Mapping[Head, Floats] | None = None,
        jitter: int = 0,
        last: int = 2,
    ) -> list[Position]:
        """The `last` tokens of a prompt.

        Each `jitter` other than 0 changes the embeddings' last bits in its own way. All later
        rounding then falls differently, which shows how large the model's rounding noise is.
        """
        network = self._network
        with ExitStack() as hooks:
            if jitter:
                embedding = network.get_input_embeddings()
                hooks.enter_context(embedding.register_forward_hook(partial(_jittered, jitter)))
            for (block, head), values in (lesion or {}).items():
                projection = attentions(network, self._info)[block].projection
                replace = partial(_with_head_replaced, head, values)
                hooks.enter_context(projection.register_forward_pre_hook(replace))
            output = self._guarded(prompt, last)
        states = [layer[0, -last:].cpu().double().numpy() for layer in output.hidden_states]
        logprobs = output.logits[0, -last:].cpu().double().log_softmax(-1).numpy()
        return [Position([h[i] for h in states], logprobs[i]) for i in range(last)]

    def head_scores(self, prompts: Sequence[Sequence[int]]) -> tuple[Floats, list[Floats]]:
        """Block × head × (induction, previous token), and each block's mean output."""
        network, blocks = self._network, attentions(self._network, self._info)
        scores: list[list[Floats]] = []
        outputs: dict[object, list[Floats]] = {block.projection: [] for block in blocks}

        def note(module: object, arguments: Any) -> None:
            outputs[module].append(arguments[0][0, 1:].cpu().double().numpy().mean(0))

        with ExitStack() as undo, full_precision(network.device), torch.inference_mode():
            undo.callback(network.set_attn_implementation, network.config._attn_implementation)
            network.set_attn_implementation("eager")
            for block in blocks:
                undo.enter_context(block.projection.register_forward_pre_hook(note))
            for prompt in prompts:
                ids = torch.tensor([prompt], device=network.device)
                weights = network(input_ids=ids, output_attentions=True, use_cache=False).attentions
                scores.append(
                    [_scores(block[0].cpu().double().numpy(), prompt) for block in weights]
                )
        return np.mean(scores, axis=0), [np.mean(each, axis=0) for each in outputs.values()]

    def _guarded(self, prompt: Sequence[int], last: int) -> Any:
        device = self._network.device
        try:
            with full_precision(device), torch.inference_mode():
                return self._pass(torch.tensor([prompt], device=device), last)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        raise ComputeError(
            f"Out of memory on {device} in a plain pass over {len(prompt):,} tokens. Use a device "
            "with more memory, such as cpu."
        )

    def _pass(self, ids: torch.Tensor, wanted: int) -> Any:
        count = math.ceil(ids.shape[1] / PIECE_TOKENS) if self._divisible else 1
        count = min(count, ids.shape[1] // wanted)  # the last piece holds all that is wanted
        *earlier, last = ids.tensor_split(count, dim=1)
        options: dict[str, Any] = {"use_cache": bool(earlier)}
        if self._trims_logits:  # by place, since for a count Gemma-4 drops the other states too
            options["logits_to_keep"] = torch.arange(-wanted, 0, device=ids.device)
        for piece in earlier:
            options[self._cache_name] = self._network(input_ids=piece, **options)[self._cache_name]
        return self._network(input_ids=last, output_hidden_states=True, **options)


def _jittered(seed: int, module: object, arguments: object, embedded: torch.Tensor) -> torch.Tensor:
    # With less, float32's large intermediate sums often round just as they did.
    most = 16 if embedded.dtype == torch.float32 else 1
    steps = np.random.default_rng(seed).integers(-most, most + 1, tuple(embedded.shape))
    return embedded * (1 + torch.finfo(embedded.dtype).eps * embedded.new_tensor(steps))


def _with_head_replaced(head: int, values: Floats, module: object, arguments: Any) -> torch.Tensor:
    outputs: torch.Tensor = arguments[0].clone()
    outputs[..., head * len(values) : (head + 1) * len(values)] = outputs.new_tensor(values.copy())
    return outputs


def _scores(weights: Floats, prompt: Sequence[int]) -> Floats:
    """Head × score, over the tokens that have occurred before."""
    attended = [
        (weights[:, place, prompt.index(prompt[place], 1) + 1], weights[:, place, place - 1])
        for place in range(len(prompt) // 2 + 1, len(prompt))
    ]
    return np.asarray(np.mean(attended, axis=0).T)


def _pieces_are_exact(network: Any) -> bool:
    """Not with a recurrent state, or with positions that depend on the length of the pass."""
    config = network.config.get_text_config()
    layer_kinds = set(getattr(config, "layer_types", None) or ())
    return not (
        getattr(network, "_is_stateful", False)
        or layer_kinds - {"full_attention", "sliding_attention"}
        or re.search("dynamic|longrope", str(getattr(config, "rope_parameters", "")))
    )
