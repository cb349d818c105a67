"""Attention heads: where they are, what they attend to, and passes with some of them silenced."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import torch
from torch import Tensor, nn

from nmph_db.config.lesion import Head
from nmph_db.errors import ModelError
from nmph_db.lm.forward import Forward
from nmph_db.lm.identity import Identity, loading, outline
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Floats, HeadScore, ModelInfo

# A block's attention and its output projection, whose input is the heads' outputs side by side.
_PLACES = (
    ("self_attn", "o_proj"),
    ("self_attn", "out_proj"),
    ("self_attn", "dense"),
    ("attn", "c_proj"),
    ("attention", "dense"),
)
Result = TypeVar("Result")


class Attention(NamedTuple):
    module: nn.Module
    projection: nn.Module
    heads: int


def attentions(network: Any, info: ModelInfo) -> list[Attention]:
    """Each block's attention. A model that lacks it in any block is refused."""
    refusal = ModelError(
        f"{info.name} ({info.architecture}) has no attention heads that nmph-db can score or "
        "lesion. Every block needs attention laid out as in Llama, GPT-2 or Pythia."
    )
    heads = getattr(network.config.get_text_config(), "num_attention_heads", None)
    try:
        blocks = Forward(network, info.layers).find_taps()[:-1]
    except LookupError:
        raise refusal from None
    found = []
    for block in blocks:
        for name, projection in _PLACES:
            module = getattr(block, name, None)
            if module is not None and hasattr(module, projection) and isinstance(heads, int):
                found.append(Attention(module, getattr(module, projection), heads))
                break
        else:
            raise refusal
    return found


def heads_per_block(identity: Identity) -> int:
    """Found without the weights."""
    with loading(identity.info.name):
        modules = outline(identity.config)
    return attentions(modules, identity.info)[0].heads


def score_heads(model: LanguageModel, prompts: Sequence[Sequence[int]]) -> list[HeadScore]:
    """From prompts of BOS and a text twice. Each block's attention is summed up as it is made."""
    blocks, tokens = attentions(model.network, model.info), model.ids(prompts)
    length = tokens.shape[1]
    span = length // 2
    second_copy = model.ids(range(span + 1, length))

    def sums(rows: slice) -> list[Tensor]:
        """For each block, head × (the two scores, then the output's dimensions)."""
        scores, outputs = [], []

        def note_scores(module: object, arguments: object, output: Sequence[Tensor]) -> None:
            weights = output[1]
            attended = [weights[:, :, second_copy, second_copy - back] for back in (span - 1, 1)]
            scores.append(torch.stack(attended, -1).float().mean(2).sum(0))

        def note_outputs(heads: int, module: object, arguments: Sequence[Tensor]) -> None:
            outputs.append(arguments[0][:, 1:].float().mean(1).sum(0).view(heads, -1))

        with ExitStack() as hooks:
            for module, projection, heads in blocks:
                hooks.enter_context(module.register_forward_hook(note_scores))
                hooks.enter_context(
                    projection.register_forward_pre_hook(partial(note_outputs, heads))
                )
            model.read_positions(tokens[rows], [0], [model.info.layers])
        return [torch.cat(parts, 1) for parts in zip(scores, outputs, strict=True)]

    config = model.network.config
    usual = config._attn_implementation
    try:
        config._attn_implementation = "eager"  # no other makes the weights
        batches = model.in_batches(len(tokens), length, sums)
    finally:
        config._attn_implementation = usual
    return [
        HeadScore(block, head, float(row[0]), float(row[1]), row[2:].astype("<f4").tobytes())
        for block, parts in enumerate(zip(*batches, strict=True))
        for head, row in enumerate(finite_array(torch.stack(parts).sum(0) / len(tokens)))
    ]


# For each lesioned projection: which of its inputs are replaced, and by what.
_lesion: ContextVar[Mapping[nn.Module, tuple[Tensor, Tensor]] | None] = ContextVar(
    "lesion", default=None
)
_hooked: WeakSet[nn.Module] = WeakSet()


def with_lesion(
    model: LanguageModel, outputs: Mapping[Head, Floats], compute: Callable[[], Result]
) -> Result:
    """Call `compute` with the output of some heads replaced at every position.

    The lesion lives in a context that ends with the call, so no interrupt can leave it behind.
    """
    if not outputs:
        return compute()
    blocks, lesion = attentions(model.network, model.info), {}
    for block in {head.block for head in outputs}:
        own = {head.head: values for head, values in outputs.items() if head.block == block}
        _, projection, heads = blocks[block]
        replacement = torch.zeros(heads, len(next(iter(own.values()))))
        silenced = torch.zeros_like(replacement, dtype=torch.bool)
        for head, values in own.items():
            replacement[head], silenced[head] = torch.tensor(values), True
        lesion[projection] = (
            silenced.flatten().to(model.device),
            replacement.flatten().to(model.device),
        )
        if projection not in _hooked:
            projection.register_forward_pre_hook(_replace_heads)
            _hooked.add(projection)
    context = copy_context()
    context.run(_lesion.set, lesion)
    model.forward.start_after(model.forward.past)  # the lesion changes the prefix's states too
    try:
        return context.run(compute)
    finally:
        model.forward.start_after(model.forward.past)


def _replace_heads(projection: nn.Module, arguments: Sequence[Tensor]) -> tuple[Tensor] | None:
    lesion = _lesion.get()
    if lesion is None or projection not in lesion:
        return None
    silenced, replacement = lesion[projection]
    return (torch.where(silenced, replacement.to(arguments[0].dtype), arguments[0]),)
