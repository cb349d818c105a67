"""Attention over a tree of prompts (see `tree.py`), in memory linear in the length.

A pass holds the trunk's tokens and then the branches'. A branch sees the trunk up to its fork, and
itself. The model's own mask rule, such as a sliding window, is applied to true positions, so each
branch computes what a plain pass over its prompt would.

Tokens that come before every prompt, its *past*, are read once. Later passes get their keys and
values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import causal_mask_function

NAME = "nmph_branches"
_SCORES_PER_HEAD = 2**20
# Each row gets a copy of the past's keys, so only this many are held at once.
_PAST_KEYS_AT_ONCE = 2**15

# The keys and values of each call of attention in a pass, in the order of the calls.
Memory = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Layout:
    """The tensors are row × token, for the tokens that follow the trunk.

    A token sees `forks` tokens of the trunk, `depths` earlier tokens of its branch, and itself.
    The last axis of `earlier` says which those are.
    """

    trunk: int
    forks: Tensor
    depths: Tensor
    earlier: Tensor

    @cached_property
    def positions(self) -> Tensor:
        trunk = torch.arange(self.trunk, device=self.forks.device).expand(len(self.forks), -1)
        return torch.cat([trunk, self.forks + self.depths], 1)

    def after(self, tokens: int) -> Layout:
        """With more tokens at the start of the trunk."""
        return replace(self, trunk=self.trunk + tokens, forks=self.forks + tokens)


@dataclass(frozen=True)
class Arrangement:
    """How one pass attends. `layout` counts the past as part of its trunk."""

    layout: Layout | None = None
    past: Iterator[tuple[Tensor, Tensor]] | None = None
    recording: Memory | None = None


_arrangement: ContextVar[Arrangement | None] = ContextVar("arrangement", default=None)


@contextmanager
def arranged(arrangement: Arrangement) -> Iterator[None]:
    token = _arrangement.set(arrangement)
    try:
        yield
    finally:
        _arrangement.reset(token)


class Visibility:
    """Stands in for a mask. It keeps the model's rule and evaluates it a block at a time."""

    def __init__(
        self,
        mask_function: Callable[..., Any],
        local_size: int | None = None,
        use_vmap: bool = False,
        **_: Any,
    ) -> None:
        if use_vmap:
            raise NotImplementedError("the model has a mask rule of its own")
        self.rule, self.window = mask_function, local_size
        self.arrangement = _arrangement.get() or Arrangement()
        self._branch_bias: dict[tuple[int, int], Tensor] = {}

    def is_causal(self, length: int) -> bool:
        return self.rule is causal_mask_function or length <= (self.window or 0)

    def allows(self, query: Tensor, key: Tensor) -> Tensor:
        zero = query.new_zeros(())
        allowed: Tensor = self.rule(zero, zero, query, key)
        return allowed

    def branch_bias(self, layout: Layout, rows: slice, part: slice) -> Tensor:
        """Row × token × (trunk, earlier tokens, itself): 0 where seen, else minus infinity."""
        block = rows.start, part.start
        if block not in self._branch_bias:
            forks, depths = layout.forks[rows, part, None], layout.depths[rows, part, None]
            own, trunk = forks + depths, torch.arange(layout.trunk, device=forks.device)
            steps = torch.arange(layout.earlier.shape[2], device=forks.device)
            seen = [
                self.allows(own, trunk) & (trunk < forks),
                self.allows(own, forks + steps) & (steps < depths),
                torch.ones_like(own, dtype=torch.bool),
            ]
            self._branch_bias = {block: torch.cat(seen, -1).float().log()}
        return self._branch_bias[block]


def attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Visibility,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes batch × head × token × dimension; returns it with tokens before heads."""
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    visible, arrangement = attention_mask, attention_mask.arrangement
    if arrangement.recording is not None:
        arrangement.recording.append((key, value))

    def attend_rows(rows: slice, k: Tensor, v: Tensor) -> Tensor:
        layout, q = arrangement.layout, query[rows]
        trunk = k.shape[2] if layout is None else layout.trunk
        asking = trunk - (k.shape[2] - q.shape[2])  # the past has no queries
        own = q[:, :, :asking], k[:, :, :trunk], v[:, :, :trunk]
        parts = [_attend_trunk(*own, visible, scale, softcap)]
        if layout is not None:
            parts += _attend_branches(q[:, :, asking:], k, v, visible, layout, rows, scale, softcap)
        return _joined([part.transpose(1, 2) for part in parts], 1)

    if arrangement.past is None:
        return attend_rows(slice(0, len(query)), key, value), None
    past_key, past_value = next(arrangement.past)
    size = max(1, _PAST_KEYS_AT_ONCE // past_key.shape[2])
    outputs = [
        attend_rows(rows, _behind(past_key, key[rows]), _behind(past_value, value[rows]))
        for rows in (slice(start, start + size) for start in range(0, len(query), size))
    ]
    return _joined(outputs, 0), None


def _behind(past: Tensor, own: Tensor) -> Tensor:
    return torch.cat([past.expand(len(own), -1, -1, -1), own], 2)


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return torch.cat(parts, axis) if len(parts) > 1 else parts[0].contiguous()


def _capped(scores: Tensor, softcap: float | None) -> Tensor:
    return scores if softcap is None else torch.tanh(scores / softcap) * softcap


def _attend_trunk(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visible: Visibility,
    scale: float,
    softcap: float | None,
) -> Tensor:
    length, sharing = key.shape[2], query.shape[1] // key.shape[1]
    past = length - query.shape[2]
    # On a GPU, shared key heads in float32 would select a kernel of quadratic memory.
    if sharing > 1 and (softcap is not None or not query.is_cpu):
        key, value = key.repeat_interleave(sharing, 1), value.repeat_interleave(sharing, 1)
    options: dict[str, Any] = {"scale": scale, "enable_gqa": query.shape[1] != key.shape[1]}
    if softcap is None and not past and visible.is_causal(length):
        return scaled_dot_product_attention(query, key, value, is_causal=True, **options)
    positions = torch.arange(length, device=query.device)
    rows = max(16, min(512, _SCORES_PER_HEAD // min(length, visible.window or length)))
    output = query.new_empty(*query.shape[:3], value.shape[3])
    for start in range(past, length, rows):
        asking = slice(start - past, start - past + rows)
        near = slice(max(0, start - (visible.window or start)), start + rows)
        seen = visible.allows(positions[start : start + rows, None], positions[None, near])
        q, k, v = query[:, :, asking], key[:, :, near], value[:, :, near]
        if softcap is None:
            output[:, :, asking] = scaled_dot_product_attention(q, k, v, seen, **options)
        else:
            scores = _capped(q @ k.mT * scale, softcap).masked_fill(~seen, -torch.inf)
            output[:, :, asking] = scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v
    return output


def _attend_branches(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    visible: Visibility,
    layout: Layout,
    rows: slice,
    scale: float,
    softcap: float | None,
) -> list[Tensor]:
    """`query` has the branches' tokens only."""
    trunk, count = layout.trunk, query.shape[2]
    # Axes: row, key head, query head that shares it, token, dimension.
    queries = query.unflatten(1, (key.shape[1], -1))
    keys, values = key[:, :, None, trunk:], value[:, :, None, trunk:]
    size = max(1, _SCORES_PER_HEAD // trunk)
    outputs = []
    for part in (slice(start, start + size) for start in range(0, count, size)):
        q = queries[:, :, :, part]
        earlier = (
            layout.earlier[rows, None, None, part].split(1, -1) if layout.earlier.numel() else ()
        )
        to_trunk = (q.flatten(2, 3) @ key[:, :, :trunk].mT).unflatten(2, q.shape[2:4])
        to_own = [(q * k).sum(-1, keepdim=True) for k in _own(keys, earlier, part)]
        scores = _capped(torch.cat([to_trunk, *to_own], -1) * scale, softcap)
        bias = visible.branch_bias(layout, rows, part)[:, None, None]
        weights = (scores + bias).softmax(-1).to(value.dtype)
        output = weights[..., :trunk].flatten(2, 3) @ value[:, :, :trunk]
        output = output.unflatten(2, q.shape[2:4])
        for step, v in enumerate(_own(values, earlier, part)):
            output.addcmul_(weights[..., trunk + step, None], v)
        outputs.append(output.flatten(1, 2))
    return outputs


def _own(vectors: Tensor, earlier: Sequence[Tensor], part: slice) -> Iterator[Tensor]:
    """For each token of `part`: those of its branch's first token, its second, ..., and its own."""
    for index in earlier:
        yield vectors.gather(3, index.expand(-1, vectors.shape[1], 1, -1, vectors.shape[4]))
    yield vectors[:, :, :, part]


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, Visibility)
