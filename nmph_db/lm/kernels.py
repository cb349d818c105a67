"""Faster float32 linear layers on a CPU.

On AMD processors with AVX-512, torch's default matrix product, Intel's MKL, is slower than the
oneDNN library that torch also ships. oneDNN keeps memory for each shape of weight that it has seen,
so it is never given keys or values, whose shapes grow with the prompt.
"""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from nmph_db.lm import compact

_last_position_only = ContextVar("last_position_only", default=False)


def suits(network: Any) -> bool:
    return bool(network.device.type == "cpu" and network.dtype == torch.float32)


def prefers_onednn() -> bool:
    """Goes by the kind of processor. Timing both could pick another rounding at each start."""
    cpuinfo = Path("/proc/cpuinfo")
    processor = cpuinfo.read_text() if cpuinfo.exists() else platform.processor()
    mkl_is_faster = torch.backends.mkl.is_available() and (
        "GenuineIntel" in processor or torch.backends.cpu.get_cpu_capability() != "AVX512"
    )
    return bool(torch.backends.mkldnn.is_available() and not mkl_is_faster)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


@contextmanager
def last_position_only() -> Iterator[None]:
    """Let backward passes leave out earlier positions, which the last token cannot influence."""
    token = _last_position_only.set(True)
    try:
        yield
    finally:
        _last_position_only.reset(token)


class _Linear:
    """A linear layer's `forward`, by oneDNN. `weight` is outputs × inputs."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.is_compact = isinstance(weight, compact.CompactTensor)
        self.weight, self.bias = compact.as_stored(weight), bias

    def __call__(self, x: Tensor) -> Tensor:
        differentiable: Any = _Differentiable.apply
        result: Tensor = differentiable(x, self) if x.requires_grad else self.forward(x)
        return result

    def forward(self, x: Tensor) -> Tensor:
        if self.is_compact:
            return compact.linear(x, self.weight, self.bias, product)
        return product(x, self.weight, self.bias)

    def backward(self, gradient: Tensor) -> Tensor:
        if not self.is_compact:
            return gradient @ self.weight
        total = gradient.new_zeros(*gradient.shape[:-1], self.weight.shape[1])
        for part, rows in compact.widened_slices(self.weight):
            total += gradient[..., part] @ rows
        return total


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, layer: _Linear) -> Tensor:
        # Only batch × position × dimension says where the last position is.
        context.layer, context.last_only = layer, _last_position_only.get() and x.ndim == 3
        return layer.forward(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        if not context.last_only:
            return context.layer.backward(gradient), None
        last = context.layer.backward(gradient[:, -1])  # one row is twice as fast as three
        return nn.functional.pad(last[:, None], (0, 0, gradient.shape[1] - 1, 0)), None


def linear_layers(network: Any) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
    return {
        layer: _Linear(layer.weight.T if type(layer) is Conv1D else layer.weight, layer.bias)
        for layer in network.modules()
        if type(layer) in (nn.Linear, Conv1D)
    }
