"""One forward pass that keeps only the chosen positions of the chosen layers."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmph_db.lm.attention import Arrangement, Layout, Memory, arranged

# Takes a layer's number and its batch × position × dimension states, and returns what to keep.
Reduce = Callable[[int, Tensor], Tensor]
# Takes a stretch of the positions that predict and their batch × position × token logits.
Judge = Callable[[slice, Tensor], Tensor]

# Logits are a row of the whole vocabulary each, so only this many are held for a prompt at once.
PREDICTIONS_AT_ONCE = 256


class Reading(NamedTuple):
    """What was kept of each layer asked for, and of the logits."""

    layers: list[Tensor]
    predictions: Tensor | None


class _DeepEnoughError(Exception):
    """Leaves a pass once the last wanted layer has been read."""


def keep_all(which: object, values: Tensor) -> Tensor:
    return values


def _chosen(values: Tensor, at: Tensor | slice) -> Tensor:
    if isinstance(at, slice) or at.ndim == 1:
        return values[:, at]
    rows = torch.arange(len(values), device=values.device)
    return values[rows.view(-1, *[1] * (at.ndim - 1)), at]


class Forward:
    """Without `taps` it reads `output_hidden_states`, which runs and keeps everything."""

    def __init__(self, network: Any, depth: int) -> None:
        self.network = network
        self.depth = depth
        self.taps: list[torch.nn.Module] | None = None
        self.shares_prefixes = False
        self.past: Sequence[int] = ()  # the tokens that go before those of every pass
        self._memory: Memory | None = None
        self._trims_logits = "logits_to_keep" in inspect.signature(network.forward).parameters

    def find_taps(self) -> list[torch.nn.Module]:
        """The blocks, whose inputs are layers 0 to L-1, and the decoder, whose output is L."""
        decoder = self.network.get_decoder()
        if decoder is self.network:
            decoder = self.network.base_model
        for module in decoder.modules():
            if isinstance(module, torch.nn.ModuleList) and len(module) == self.depth:
                return [*module, decoder]
        raise LookupError("its blocks were not found")

    def start_after(self, past: Sequence[int]) -> None:
        """Also forgets what was read of the past, which a lesion changes."""
        self.past, self._memory = past, None

    def is_stable(self, length: int) -> bool:
        """Whether a prompt's states are the same in a pass with longer ones up to this length."""
        return len(self.past) + length <= self._stable_length

    @cached_property
    def _stable_length(self) -> float:
        """Beyond this length, dynamic and longrope positions depend on the length of the pass."""
        config = self.network.config.get_text_config()
        rope = getattr(config, "rope_parameters", None) or {}
        kinds = [rope, *(value for value in rope.values() if isinstance(value, dict))]
        return min(
            (
                kind.get("original_max_position_embeddings") or config.max_position_embeddings
                for kind in kinds
                if kind.get("rope_type") in ("dynamic", "longrope")
            ),
            default=math.inf,
        )

    def __call__(
        self,
        tokens: Tensor,
        at: Tensor | slice,
        layers: Sequence[int],
        reduce: Reduce = keep_all,
        logits_at: Tensor | None = None,
        layout: Layout | None = None,
        judge: Judge = keep_all,
    ) -> Reading:
        """Positions are a list for all rows, or have the row as the first of several axes."""
        known, (rows, length) = len(self.past), tokens.shape
        layout = layout.after(known) if layout and known else layout
        positions = None if layout is None else layout.positions
        arrangement, skipped = Arrangement(layout), 0
        if known and self.shares_prefixes and self._is_stable_pass(length, layout):
            arrangement = Arrangement(layout, iter(self._remembered(tokens.device)))
            if positions is None:
                positions = torch.arange(known + length, device=tokens.device).expand(rows, -1)
            positions = positions[:, known:]
        elif known:
            tokens = torch.cat([tokens.new_tensor(self.past).expand(rows, -1), tokens], 1)
            skipped, logits_at = known, None if logits_at is None else logits_at + known

        def reduce_chosen(layer: int, states: Tensor) -> Tensor:
            return reduce(layer, _chosen(states[:, skipped:], at).float())

        with arranged(arrangement):
            return self._read(tokens, positions, layers, reduce_chosen, logits_at, judge)

    def _is_stable_pass(self, length: int, layout: Layout | None) -> bool:
        if layout is None or self.is_stable(length):
            return self.is_stable(length)
        return int(layout.positions.max()) < self._stable_length

    def _remembered(self, device: torch.device) -> Memory:
        if self._memory is None:
            memory: Memory = []
            # A gradient cannot pass through tensors that were made in inference mode.
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                arranged(Arrangement(recording=memory)),
            ):
                past = torch.tensor([self.past], device=device)
                self._read(past, None, [self.depth], keep_all, None, keep_all)
            self._memory = memory
        return self._memory

    def _read(
        self,
        tokens: Tensor,
        positions: Tensor | None,
        layers: Sequence[int],
        reduce: Reduce,
        logits_at: Tensor | None,
        judge: Judge,
    ) -> Reading:
        # An explicit mask stops Transformers from taking repeated positions for packed texts.
        inputs: dict[str, Any] = {"attention_mask": torch.ones_like(tokens), "use_cache": False}
        if positions is not None:
            inputs["position_ids"] = positions
        if self._trims_logits:
            # Never a count, for which Gemma-4 would drop the other positions from its last blocks.
            inputs["logits_to_keep"] = tokens.new_zeros(1)
        if logits_at is not None and logits_at.ndim == 1:
            logits_at = logits_at[None]
        if not self.taps:
            return self._read_everything(tokens, inputs, layers, reduce, logits_at, judge)
        kept: dict[int, Tensor] = {}
        decoded: list[Any] = []

        def tap(layer: int, states: Tensor) -> None:
            kept[layer] = reduce(layer, states)
            if logits_at is None and layer == max(layers):
                raise _DeepEnoughError

        def stop_before_head(module: object, arguments: object, output: Any) -> None:
            decoded.append(output)
            raise _DeepEnoughError

        with ExitStack() as hooks, suppress(_DeepEnoughError):
            for layer in layers:
                hooks.enter_context(self._hook(layer, partial(tap, layer)))
            hooks.enter_context(self.taps[-1].register_forward_hook(stop_before_head))
            self.network(input_ids=tokens, output_hidden_states=False, **inputs)
        states = [kept[layer] for layer in layers]
        if logits_at is None:
            return Reading(states, None)
        return Reading(states, self._judged(tokens, inputs, decoded[0], logits_at, judge))

    def _judged(
        self, tokens: Tensor, inputs: dict[str, Any], decoded: Any, logits_at: Tensor, judge: Judge
    ) -> Tensor:
        """The head gets only the states at `logits_at`, a piece at a time."""
        last_layer, judged = decoded[0], []
        size = max(1, PREDICTIONS_AT_ONCE // math.prod(logits_at.shape[2:]))
        for start in range(0, logits_at.shape[1], size):
            piece = slice(start, min(start + size, logits_at.shape[1]))
            wanted = logits_at[:, piece].flatten(1)
            decoded.last_hidden_state = _chosen(last_layer, wanted)
            if self._trims_logits:
                inputs["logits_to_keep"] = torch.arange(wanted.shape[1], device=tokens.device)
            with self._decoder_returning(decoded):
                logits = self.network(input_ids=tokens, **inputs).logits
            judged.append(judge(piece, logits.unflatten(1, logits_at[:, piece].shape[1:])))
        return torch.cat(judged, 1)

    def _read_everything(
        self,
        tokens: Tensor,
        inputs: dict[str, Any],
        layers: Sequence[int],
        reduce: Reduce,
        logits_at: Tensor | None,
        judge: Judge,
    ) -> Reading:
        if logits_at is not None and self._trims_logits:
            inputs["logits_to_keep"], logits_at = logits_at.unique(return_inverse=True)
        output = self.network(input_ids=tokens, output_hidden_states=True, **inputs)
        states = [reduce(layer, output.hidden_states[layer]) for layer in layers]
        if logits_at is None:
            return Reading(states, None)
        every = slice(0, logits_at.shape[1])
        return Reading(states, judge(every, _chosen(output.logits, logits_at)))

    @contextmanager
    def _decoder_returning(self, output: Any) -> Iterator[None]:
        """Skip the blocks, so that a call runs only the model's own head, with any cap or scale."""
        assert self.taps
        decoder: Any = self.taps[-1]
        decoder.forward = lambda *arguments, **options: output
        try:
            yield
        finally:
            del decoder.forward

    def _hook(self, layer: int, receive: Callable[[Tensor], None]) -> Any:
        assert self.taps
        if layer == self.depth:
            return self.taps[layer].register_forward_hook(lambda _, __, output: receive(output[0]))
        return self.taps[layer].register_forward_pre_hook(
            lambda _, args, named: receive(args[0] if args else named["hidden_states"]),
            with_kwargs=True,
        )
