"""Gradients by the one-hot of a prompt's last token, for a batch of prompts in one pass."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from nmph_db.lm import compact, kernels
from nmph_db.lm.forward import Forward
from nmph_db.lm.model import LanguageModel


class EmbeddingTable(NamedTuple):
    """Rows and a factor that give what an embedding module puts out. Gemma's scales."""

    rows: Tensor
    scale: Tensor

    def along(self, directions: Tensor) -> Tensor:
        """Each direction times every token's embedding."""
        return compact.linear(directions * self.scale, self.rows, None)


def token_gradients(
    model: LanguageModel, prompts: Tensor, layer: int, measure: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Each prompt's number, and the prompt × token gradients of those numbers.

    `measure` turns a layer's prompt × position × dimension states into a number for each prompt.
    """
    if not model.token_tables:
        model.token_tables = _token_tables(model.forward)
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


@torch.inference_mode()
def _token_tables(forward: Forward) -> dict[Any, EmbeddingTable]:
    """The input embedding, and any other that is given the tokens, such as Gemma-4's per layer."""
    network = forward.network
    first = network.get_input_embeddings()
    size = len(first.weight)
    tokens = torch.tensor([[size // 2, size // 3, size // 5]], device=network.device)
    found = [first]

    def note(module: Any, arguments: tuple[Any, ...]) -> None:
        given = arguments[0] if arguments else None  # a prefix may stand before the tokens
        if torch.is_tensor(given) and torch.equal(given[..., -tokens.shape[1] :], tokens):
            found.append(module)

    others = [m for m in network.modules() if isinstance(m, torch.nn.Embedding) and m is not first]
    if others := [module for module in others if len(module.weight) == size]:
        with ExitStack() as hooks:
            for module in others:
                hooks.enter_context(module.register_forward_pre_hook(note))
            forward(tokens, slice(None), [forward.depth])
    return {module: _table_of(module) for module in found}


def _table_of(embedding: Any) -> EmbeddingTable:
    everything = torch.arange(len(embedding.weight), device=embedding.weight.device)
    probe = everything[:: max(1, len(everything) // 64)]
    put_out, stored = embedding(probe).float(), embedding.weight[probe].float()
    scale = put_out.norm() / stored.norm()
    tolerance = 8 * torch.finfo(embedding.weight.dtype).eps
    if (put_out - scale * stored).norm() <= tolerance * put_out.norm():
        return EmbeddingTable(compact.as_stored(embedding.weight), scale)
    return EmbeddingTable(embedding(everything), torch.ones_like(scale))
