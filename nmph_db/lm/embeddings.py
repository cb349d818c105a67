"""The tables that a model looks its tokens up in, for gradients by a token's one-hot."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nmph_db.lm import compact
from nmph_db.lm.forward import Forward


class EmbeddingTable(NamedTuple):
    """Rows and a factor that give what an embedding module puts out. Gemma's scales."""

    rows: Tensor
    scale: Tensor

    def along(self, directions: Tensor) -> Tensor:
        """Each direction times every token's embedding."""
        return compact.linear(directions * self.scale, self.rows, None)


@torch.inference_mode()
def token_tables(forward: Forward) -> dict[Any, EmbeddingTable]:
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
