"""Count what the experiment's own code feeds to a model, with a stand-in that has no weights."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from nmph_db.lm.identity import outline
from nmph_db.lm.model import LanguageModel
from nmph_db.lm.precision import full_precision
from nmph_db.records import ModelInfo
from nmph_db.runner.costs.jobs import Perform
from nmph_db.runner.costs.memory import PassShape
from nmph_db.runner.costs.stand_ins import STAND_IN_TOKENS

_ATTENTION_ONLY = {"full_attention", "sliding_attention", "chunked_attention"}


class Rehearsal:
    """Batches and shares prefixes as the real model would."""

    def __init__(
        self, config: Any, info: ModelInfo, shares_prefixes: bool, batch_tokens: int
    ) -> None:
        self._network = _Recorder(config)
        self._model = LanguageModel(self._network, replace(info, layers=1, bos_id=0))
        self._model.shares_prefixes, self._model.batch_tokens = shares_prefixes, batch_tokens

    def passes(self, perform: Perform) -> list[PassShape]:
        self._network.passes = []
        with full_precision(self._network.device):
            perform(self._model)
        return self._network.passes


def should_share_prefixes(config: Any) -> bool:
    """By the architecture. Only loading the weights settles it."""
    text = config.get_text_config()
    network = outline(config)
    return bool(
        network._supports_attention_backend
        and not getattr(network, "_is_stateful", False)
        and set(getattr(text, "layer_types", None) or ()) <= _ATTENTION_ONLY
        and not getattr(text, "attn_temperature_tuning", False)
    )


class _Recorder(nn.Module):
    device = torch.device("cpu")

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.passes: list[PassShape] = []

    def forward(self, input_ids: Tensor, logits_to_keep: Tensor, **_: Any) -> Any:
        rows, length = input_ids.shape
        # A pass that wants no logits asks for those of position 0, and stops before them.
        self.passes.append(PassShape(rows, length, int(logits_to_keep.count_nonzero())))
        states = torch.ones(rows, length, 1)
        logits = torch.zeros(rows, len(logits_to_keep), STAND_IN_TOKENS)
        return SimpleNamespace(hidden_states=(states, states), logits=logits)
