"""One forward pass that keeps only the chosen positions of the chosen layers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmph_db.lm.attention import Layout, branching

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


class Forward:
    """Without `taps` it reads `output_hidden_states`, which runs and keeps everything."""

    def __init__(self, network: Any, depth: int) -> None:
        self.network = network
        self.depth = depth
        self.taps: list[torch.nn.Module] | None = None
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
        # An explicit mask stops Transformers from taking repeated positions for packed texts.
        inputs: dict[str, Any] = {"attention_mask": torch.ones_like(tokens), "use_cache": False}
        if layout is not None:
            inputs["position_ids"] = layout.positions[None]
        pieces = [] if logits_at is None else self._pieces(len(logits_at))
        if self._trims_logits:
            # Never a count, for which Gemma-4 would drop the other positions from its last blocks.
            first = tokens.new_zeros(1) if logits_at is None else logits_at[pieces[0]]
            inputs["logits_to_keep"] = first
        kept: dict[int, Tensor] = {}

        def keep(layer: int, states: Tensor) -> None:
            kept[layer] = reduce(layer, states[:, at].float())

        def tap(layer: int, states: Tensor) -> None:
            keep(layer, states)
            if logits_at is None and layer == max(layers):
                raise _DeepEnoughError

        decoded: list[Any] = []
        with ExitStack() as hooks, branching(layout), suppress(_DeepEnoughError):
            for layer in layers if self.taps else ():
                hooks.enter_context(self._hook(layer, partial(tap, layer)))
            if self.taps and len(pieces) > 1:
                keep_output = self.taps[-1].register_forward_hook
                hooks.enter_context(keep_output(lambda _, __, output: decoded.append(output)))
            output = self.network(input_ids=tokens, output_hidden_states=not self.taps, **inputs)
            for layer in () if self.taps else layers:
                keep(layer, output.hidden_states[layer])
        states = [kept[layer] for layer in layers]
        if logits_at is None:
            return Reading(states, None)
        logits = output.logits if self._trims_logits else output.logits[:, logits_at]
        judged = [judge(pieces[0], logits)]
        for piece in pieces[1:]:
            inputs["logits_to_keep"] = logits_at[piece]
            with self._decoder_returning(decoded[0]):
                judged.append(judge(piece, self.network(input_ids=tokens, **inputs).logits))
        return Reading(states, torch.cat(judged, 1))

    def _pieces(self, count: int) -> list[slice]:
        size = PREDICTIONS_AT_ONCE if self.taps and self._trims_logits else count
        return [slice(start, min(count, start + size)) for start in range(0, count, size)]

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
