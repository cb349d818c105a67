"""Gradients by the one-hot of a prompt's last token, for a batch of prompts in one pass."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from nmph_db.lm import kernels
from nmph_db.lm.model import LanguageModel


def token_gradients(
    model: LanguageModel, prompts: Tensor, layer: int, measure: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Each prompt's number, and the prompt × token gradients of those numbers.

    `measure` turns a layer's prompt × position × dimension states into a number for each prompt.
    """
    tables = model.token_tables
    leaves: dict[Any, Tensor] = {}

    def make_leaf(module: object, args: object, embedded: Tensor) -> Tensor:
        leaves[module] = embedded.detach().requires_grad_()
        return leaves[module].clone()  # some models go on to change it in place

    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as hooks:
        for embedding in tables:
            hooks.enter_context(embedding.register_forward_hook(make_leaf))
        hooks.enter_context(kernels.last_position_only())
        if model.device.type != "cpu":
            # CUDA's fused attention gives a wrong gradient for scores as large as Pythia's.
            # The CPU's is accurate, and stays: other rounding could change a seed's pairs.
            hooks.enter_context(sdpa_kernel(SDPBackend.MATH))
        values = measure(model.forward(prompts, slice(None), [layer]).layers[0])
        # No prompt sees another, so the gradient of the sum holds each one's own.
        gradients = torch.autograd.grad(values.sum(), list(leaves.values()), materialize_grads=True)
    by_table = [
        tables[embedding].along(gradient[:, -1].float())
        for embedding, gradient in zip(leaves, gradients, strict=True)
    ]
    return values.detach(), torch.stack(by_table).sum(0)
