"""Attention over prompts that start alike, in memory linear in the length.

Such prompts form a tree:

- the *trunk* is the longest start that any of them has, and is read once;
- a *branch* is the few tokens with which one prompt ends;
- a branch's *fork* is the number of trunk tokens that come before it.

So `BOS x y` and `BOS x a x y` are the trunk `BOS x a` and two branches `x y`, with forks 1 and 3.

A pass holds the trunk's tokens and then each branch's. A branch sees the trunk up to its fork, and
itself. The model's own mask rule, such as a sliding window, is applied to true positions, so each
branch computes what a plain pass over its prompt would.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import causal_mask_function

NAME = "nmph_branches"
_SCORES_PER_HEAD = 2**20


@dataclass(frozen=True)
class Layout:
    """`forks[i]` is the number of trunk tokens before branch `i`, which has `width` tokens."""

    trunk: int
    forks: Tensor
    width: int

    @cached_property
    def branch_positions(self) -> Tensor:
        return self.forks[:, None] + torch.arange(self.width, device=self.forks.device)

    @cached_property
    def positions(self) -> Tensor:
        trunk = torch.arange(self.trunk, device=self.forks.device)
        return torch.cat([trunk, self.branch_positions.flatten()])


_layout: ContextVar[Layout | None] = ContextVar("layout", default=None)


@contextmanager
def branching(layout: Layout | None) -> Iterator[None]:
    token = _layout.set(layout)
    try:
        yield
    finally:
        _layout.reset(token)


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
        self.rule, self.window, self.layout = mask_function, local_size, _layout.get()
        self._branch_bias: dict[int, Tensor] = {}

    def is_causal(self, length: int) -> bool:
        return self.rule is causal_mask_function or length <= (self.window or 0)

    def allows(self, query: Tensor, key: Tensor) -> Tensor:
        zero = query.new_zeros(())
        allowed: Tensor = self.rule(zero, zero, query, key)
        return allowed

    def branch_bias(self, layout: Layout, part: slice) -> Tensor:
        """Branch × width × (trunk + width): 0 where a key is seen, else minus infinity."""
        if part.start not in self._branch_bias:
            own = layout.branch_positions[part]
            trunk = layout.positions[: layout.trunk]
            before_fork = trunk < layout.forks[part, None, None]
            seen = [
                self.allows(own[:, :, None], trunk) & before_fork,
                self.allows(own[:, :, None], own[:, None, :]),
            ]
            self._branch_bias = {part.start: torch.cat(seen, -1).float().log()}
        return self._branch_bias[part.start]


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
    layout = attention_mask.layout
    split = query.shape[2] if layout is None else layout.trunk
    q, k, v = (tensor[:, :, :split] for tensor in (query, key, value))
    parts = [_attend_trunk(q, k, v, attention_mask, scale, softcap)]
    if layout is not None:
        parts += _attend_branches(query, key, value, attention_mask, layout, scale, softcap)
    parts = [part.transpose(1, 2) for part in parts]
    return (torch.cat(parts, 1) if len(parts) > 1 else parts[0].contiguous()), None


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
    length, sharing = query.shape[2], query.shape[1] // key.shape[1]
    # On a GPU, shared key heads in float32 would select a kernel of quadratic memory.
    if sharing > 1 and (softcap is not None or not query.is_cpu):
        key, value = key.repeat_interleave(sharing, 1), value.repeat_interleave(sharing, 1)
    options: dict[str, Any] = {"scale": scale, "enable_gqa": query.shape[1] != key.shape[1]}
    if softcap is None and visible.is_causal(length):
        return scaled_dot_product_attention(query, key, value, is_causal=True, **options)
    positions = torch.arange(length, device=query.device)
    rows = max(16, min(512, _SCORES_PER_HEAD // min(length, visible.window or length)))
    output = query.new_empty(*query.shape[:3], value.shape[3])
    for start in range(0, length, rows):
        asking = slice(start, start + rows)
        near = slice(max(0, start - (visible.window or start)), start + rows)
        seen = visible.allows(positions[asking, None], positions[None, near])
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
    scale: float,
    softcap: float | None,
) -> list[Tensor]:
    trunk, width, key_heads = layout.trunk, layout.width, key.shape[1]
    # Axes: batch, key head, query head that shares it, branch, token of the branch, dimension.
    queries, keys, values = (
        tensor[:, :, trunk:].unflatten(2, (-1, width)).unflatten(1, (key_heads, -1))
        for tensor in (query, key, value)
    )
    count = max(1, _SCORES_PER_HEAD // (trunk * width))
    outputs = []
    for start in range(0, len(layout.forks), count):
        part = slice(start, start + count)
        q, k, v = queries[:, :, :, part], keys[:, :, :, part], values[:, :, :, part]
        to_trunk = (q.flatten(2, 4) @ key[:, :, :trunk].mT).unflatten(2, q.shape[2:5])
        to_own = (q.unsqueeze(-2) * k.unsqueeze(-3)).sum(-1)
        scores = _capped(torch.cat([to_trunk, to_own], -1) * scale, softcap)
        weights = (scores + visible.branch_bias(layout, part)).softmax(-1).to(value.dtype)
        output = weights[..., :trunk].flatten(2, 4) @ value[:, :, :trunk]
        output = output.unflatten(2, q.shape[2:5])
        for token in range(width):
            output.addcmul_(weights[..., trunk + token, None], v[..., token, None, :])
        outputs.append(output.flatten(3, 4).flatten(1, 2))
    return outputs


AttentionInterface.register(NAME, attend)
AttentionMaskInterface.register(NAME, Visibility)
