"""Faster float32 arithmetic on a CPU.

torch's default matrix product, Intel's MKL, runs at under half the rate of the oneDNN library that
torch also ships on AMD processors with AVX-512. These replacements read the model's own weights, so
they need no more memory.
"""

import itertools
import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

ATTENTION_BLOCK = 128
KEY_BLOCKS = 8

Replacements = dict[nn.Module, Callable[..., Any]]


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


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    """`x @ weight.T + bias`, and then an activation."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, then, [], "")
    return result


class _DifferentiableProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return product(gradient.contiguous(), context.weight.T), None, None


def _linear(weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    compute: Any = _DifferentiableProduct.apply if x.requires_grad else product
    result: Tensor = compute(x, weight, bias)
    return result


def linear_layers(network: nn.Module) -> Replacements:
    found: Replacements = {}
    for module in network.modules():
        if type(module) is nn.Linear:
            found[module] = partial(_linear, module.weight, module.bias)
        elif type(module) is Conv1D:
            found[module] = partial(_linear, module.weight.T, module.bias)
    return found


def causal_attention(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Attention on batch × head × token × dimension, a block of queries at a time."""
    batch, _, length, _ = query.shape
    key_heads = key.shape[1]
    # The query heads that share a key head are multiplied with it together.
    queries = (query * scale).unflatten(1, (key_heads, -1)).transpose(2, 3).contiguous()
    key, value = key.contiguous(), value.contiguous()
    output = query.new_empty(batch, length, key_heads, queries.shape[3], value.shape[3])
    future = torch.full((ATTENTION_BLOCK, ATTENTION_BLOCK), -torch.inf).triu(1)[:, None]
    for start in range(0, length, ATTENTION_BLOCK):
        stop = min(length, start + ATTENTION_BLOCK)
        own_future = future[: stop - start, :, : stop - start]
        for row, head in itertools.product(range(batch), range(key_heads)):
            output[row, start:stop, head] = _attend_block(
                queries[row, head, start:stop],
                key[row, head, :stop],
                value[row, head, :stop],
                own_future,
            )
    return output.flatten(2, 3).transpose(1, 2)


def _attend_block(queries: Tensor, keys: Tensor, values: Tensor, future: Tensor) -> Tensor:
    """Keys go in spans, because oneDNN keeps memory for every shape that it has multiplied."""
    span = KEY_BLOCKS * ATTENTION_BLOCK
    outputs, tops = [], []
    for start in range(0, len(keys), span):
        scores = product(queries, keys[start : start + span])
        if start + span >= len(keys):
            scores[:, :, -len(future) :] += future
        weights = scores.softmax(-1)
        outputs.append(product(weights, values[start : start + span].T))
        if len(keys) > span:  # the top score has the top weight, which gives the softmax's divisor
            tops.append((scores.amax(-1), weights.amax(-1)))
    if not tops:
        return outputs[0]
    top_scores, top_weights = (torch.stack(part) for part in zip(*tops, strict=True))
    totals = (top_scores - top_scores.amax(0)).exp() / top_weights
    return (torch.stack(outputs) * (totals / totals.sum(0))[..., None]).sum(0)


def _gated_mlp(mlp: Any, x: Tensor) -> Tensor:
    gate = nn.functional.silu(mlp.gate_proj(x), inplace=True)
    result: Tensor = mlp.down_proj(gate.mul_(mlp.up_proj(x)))
    return result


def _gated_mlp_by_onednn(mlp: Any, x: Tensor) -> Tensor:
    gate = product(x, mlp.gate_proj.weight, mlp.gate_proj.bias, "swish")
    return product(
        gate.mul_(product(x, mlp.up_proj.weight, mlp.up_proj.bias)),
        mlp.down_proj.weight,
        mlp.down_proj.bias,
    )


def _rms_norm(norm: Any, x: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    scale = length.square_().div_(x.shape[-1]).add_(norm.variance_epsilon).rsqrt_()
    return (x * scale).mul_(norm.weight)


def fused_layers(network: Any, onednn: bool) -> Replacements:
    """Llama-style blocks with fewer trips through memory. Gradients take the model's own code."""
    config = network.config
    if config.model_type not in ("llama", "mistral", "qwen2") or config.hidden_act != "silu":
        return {}

    def unless_differentiating(fused: Callable[..., Tensor], module: Any, x: Tensor) -> Any:
        return type(module).forward(module, x) if x.requires_grad else fused(module, x)

    gated_mlp = _gated_mlp_by_onednn if onednn else _gated_mlp
    return {
        module: partial(unless_differentiating, fused, module)
        for module in network.modules()
        for suffix, fused in (("MLP", gated_mlp), ("RMSNorm", _rms_norm))
        if type(module).__name__.endswith(suffix)
    }
