"""A few short prompts that a model's fast paths must answer as its plain passes do."""

from typing import Any

import torch
from torch import Tensor

from nmph_db.errors import NOT_FINITE, ModelError
from nmph_db.lm.identity import several_streams
from nmph_db.lm.model import LanguageModel

# The largest error of a hidden state, relative to its length, that any fast path may show.
TOLERANCES = {torch.float32: 2e-4, torch.float16: 0.02, torch.bfloat16: 0.1}
# In float32 it may also show this multiple of the model's own rounding noise, up to a ceiling.
NOISE_MULTIPLE = 8
NOISE_CEILING = 2e-3


class Probe:
    """Making one refuses a model that the experiment cannot use."""

    FORKS = (2, 6, 6)

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        info, dtype = model.info, model.network.dtype
        tokens = [(info.vocab_size * step) // 13 for step in range(1, 12)]
        self.trunk = model.ids([[info.bos_id, *tokens[:5]]])
        self.branches = model.ids(tokens[5:]).view(1, 3, 2)
        plain = self._plain_passes()
        if len(plain[0].hidden_states) != info.layers + 1:
            raise ModelError(f"{info.name} does not report one hidden state for each layer.")
        if any(states.ndim != 3 for states in plain[0].hidden_states):
            raise several_streams(info.name)
        self.expected = _endings(plain)
        if not all(values.isfinite().all() for values in self.expected):
            raise ModelError(f"{NOT_FINITE} in {dtype}. Start a run in another dtype.")
        self.tolerance = TOLERANCES[dtype]
        if dtype == torch.float32:
            self.tolerance = max(self.tolerance, min(NOISE_MULTIPLE * self._noise(), NOISE_CEILING))
        first, second = ([output.hidden_states[-1][:, :6]] for output in plain[1:])
        if not _error(first, second) <= self.tolerance:
            raise ModelError(f"{info.name} is not causal: later tokens change earlier states.")

    def check(self) -> None:
        """As the prompts are, and with their first token as the past of a prefix."""
        model = self.model
        for known in (0, 1):
            model.open_with(self.trunk[0, : known + 1].tolist())
            forks = [fork - known for fork in self.FORKS]
            try:
                states, logits = model.read_branches(
                    self.trunk[:, known:],
                    self.branches,
                    forks,
                    model.all_layers,
                    logits_at=(0, 2, 4),
                )
            finally:
                model.open_with([model.info.bos_id])
            assert logits is not None
            if not _error([*states, logits], self.expected) <= self.tolerance:
                raise ArithmeticError("it differs from a plain pass")

    @torch.inference_mode()
    def _plain_passes(self) -> list[Any]:
        return [
            self.model.network(
                input_ids=torch.cat([self.trunk[:, :fork], self.branches[:, index]], 1),
                output_hidden_states=True,
                use_cache=False,
            )
            for index, fork in enumerate(self.FORKS)
        ]

    def _noise(self) -> float:
        """How far plain passes move when embeddings change in their last bit, as rounding does."""

        def nudge(module: object, arguments: object, embedded: Tensor) -> Tensor:
            return embedded * (1 + torch.finfo(torch.float32).eps)

        with self.model.network.get_input_embeddings().register_forward_hook(nudge):
            return _error(_endings(self._plain_passes()), self.expected)


def _endings(plain: list[Any]) -> list[Tensor]:
    """Each layer's states at every prompt's last two tokens, and then the logits between them."""
    by_layer = zip(*(output.hidden_states for output in plain), strict=True)
    states = [torch.cat([states[:, -2:] for states in layer], 1) for layer in by_layer]
    return [*states, torch.stack([output.logits[:, -2] for output in plain], 1)]


def _error(found: list[Tensor], expected: list[Tensor]) -> float:
    """The largest distance between two vectors, relative to the expected one's length."""
    errors = [
        ((a.float() - b.float()).norm(dim=-1) / b.float().norm(dim=-1).clamp_min(1e-30)).max()
        for a, b in zip(found, expected, strict=True)
    ]
    return float(torch.stack(errors).max())
