"""Float32 weights that are kept in half precision, and widened as they are used.

Widening is exact, so the arithmetic and the values are those of full weights. It happens below
autograd, which therefore keeps only the compact weight for the backward pass.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from nmph_db.lm.source import first_line

aten = torch.ops.aten

# The values widened at once. On a CPU they stay in its cache until they are multiplied.
CPU_SLICE = 2**21
GPU_SLICE = 2**26

_LOOKUPS = {aten.embedding, aten.index, aten.index_select}

Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]


class _Scratch(threading.local):
    buffer = torch.empty(0)


_scratch = _Scratch()


class CompactTensor(Tensor):
    """A read-only float32 tensor, as far as any model can tell."""

    stored: Tensor

    def __new__(cls, stored: Tensor) -> CompactTensor:
        with torch.inference_mode(False):  # a view must be of the same kind as its base
            tensor: CompactTensor = Tensor._make_wrapper_subclass(
                cls, stored.shape, stored.stride(), dtype=torch.float32, device=stored.device
            )
        tensor.stored = stored
        return tensor

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options, kind = options or {}, function.overloadpacket
        if (result := function.decompose(*arguments, **options)) is not NotImplemented:
            return result
        first, *rest = arguments
        if isinstance(first, cls):
            if kind.__name__.endswith("_"):  # torch's mark of an operation in place
                raise NotImplementedError("the model changes its weights, so it needs full ones")
            if function.is_view and function is not aten.view.dtype:
                return _each(Tensor, cls, function(first.stored, *rest, **options))
            if kind in _LOOKUPS:
                return function(first.stored, *rest, **options).float()
        elif kind is aten.mm and not options:
            return linear(first, rest[0].stored.T, None)
        elif kind is aten.addmm and first.ndim == 1 and isinstance(rest[1], cls) and not options:
            return linear(rest[0], rest[1].stored.T, first)
        arguments, options = _each(cls, lambda t: t.stored.float(), (arguments, options))
        return function(*arguments, **options)


def _each(kind: type, change: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with everything of one kind in its lists and dictionaries changed."""
    if isinstance(value, dict):
        return {key: _each(kind, change, part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_each(kind, change, part) for part in value)
    return change(value) if isinstance(value, kind) else value


def obstacle() -> str | None:
    """Why this version of torch cannot have compact weights, if it cannot.

    Torch has no public way to make a tensor with no storage of its own, so the way may change.
    """
    try:
        identity = torch.eye(2, dtype=torch.float32, device="cpu")
        stored = (identity + 1).bfloat16()
        with torch.autocast("cpu", enabled=False):
            product = nn.functional.linear(identity, CompactTensor(stored))
        return None if product.tolist() == stored.tolist() else "it gives a wrong product"
    except Exception as error:
        return first_line(error)


def linear(
    x: Tensor, stored: Tensor, bias: Tensor | None, multiply: Linear = nn.functional.linear
) -> Tensor:
    """`x @ stored.T + bias` in float32, a slice of the outputs at a time."""
    output = x.new_empty(*x.shape[:-1], len(stored))
    for part, rows in widened_slices(stored):
        output[..., part] = multiply(x, rows, None if bias is None else bias[part])
    return output


def widened_slices(stored: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Stretches of a matrix's rows, with their values in float32. Each overwrites the last."""
    values = CPU_SLICE if stored.is_cpu else GPU_SLICE
    count = 64 * max(1, values // (64 * stored.shape[1]))  # whole tiles of a matrix product
    for start in range(0, len(stored), count):
        rows = stored[start : start + count]
        yield slice(start, start + count), _widened(rows)


def _widened(rows: Tensor) -> Tensor:
    """On a CPU it reuses one buffer, since a new one for each slice fragments the heap."""
    if rows.dtype == torch.float32 or not rows.is_cpu:
        return rows.float()
    if rows.stride(0) == 1 and rows.stride(1) != 1:  # copy in the order of memory
        return _widened(rows.T).T
    if len(_scratch.buffer) < rows.numel():
        with torch.inference_mode(False):
            _scratch.buffer = torch.empty(rows.numel(), dtype=torch.float32, device="cpu")
    return _scratch.buffer[: rows.numel()].view(rows.shape).copy_(rows)


def as_stored(weight: Tensor) -> Tensor:
    return weight.stored if isinstance(weight, CompactTensor) else weight


def is_compact(network: nn.Module) -> bool:
    return any(isinstance(weight, CompactTensor) for weight in network.parameters())


def widen_on_use(network: nn.Module) -> None:
    """Make every half-precision weight a compact one. Tied weights stay tied."""
    compact = {
        weight: nn.Parameter(CompactTensor(weight.data), requires_grad=False)
        for weight in network.parameters()
        if weight.dtype in (torch.float16, torch.bfloat16)
    }
    for module in network.modules():
        for name, weight in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            setattr(module, name, compact.get(weight, weight))


def widen_now(network: nn.Module) -> None:
    """One weight at a time, so that both copies of the whole are never held."""
    for weight in network.parameters():
        if weight.dtype in (torch.float16, torch.bfloat16):
            weight.data = weight.data.float()
