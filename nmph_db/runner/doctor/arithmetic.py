"""Compare the fast paths on a device with plain float64 passes on the CPU."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from nmph_db.config import Design, built_in_design
from nmph_db.config.lesion import Head
from nmph_db.errors import ComputeError
from nmph_db.experiment.interference import measure_interference
from nmph_db.experiment.metrics import Cosine
from nmph_db.experiment.plain import PlainPasses
from nmph_db.experiment.plain_trials import PlainTrials
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.trials import run_trials
from nmph_db.lm import kernels
from nmph_db.lm.heads import score_heads, with_lesion
from nmph_db.lm.identity import identify, loading
from nmph_db.lm.loading import choose_device, load
from nmph_db.lm.model import LanguageModel
from nmph_db.lm.precision import full_precision
from nmph_db.lm.source import locate
from nmph_db.records import Floats, ModelInfo
from nmph_db.runner.doctor import tiny_models

# What `verify` always allows a similarity. On a CPU these models round by a fiftieth of it.
TOLERANCE = 1e-4
X, Y = 11, 12
CASTS = [
    Binding(n, {"x": X + 4 * n, "y": Y + 4 * n, "x2": 40 + n, "y2": 50, "f": 60}, 0) for n in (0, 1)
]
# The longest prompts are many times the sliding window, and over one block of its attention.
GRIDS = {"paired": (1, 2, 10, 300), "random_apart": (1, 3, 20)}
SAMPLE = np.arange(100, 125)
INTERFERENCE_AT = tiny_models.WINDOW
LESION = {Head(0, 1): np.linspace(-1, 1, 64, dtype=np.float32)}
TEXT_TWICE = [[0, *range(200, 220), *range(200, 220)]]

Values = dict[str, Floats]


class Comparison:
    """Of one architecture's tiny model, which is saved in `folder` when first needed."""

    def __init__(self, name: str, folder: Path, device: str | None) -> None:
        self._name, self._folder, self._device = name, folder, choose_device(device)

    def make(self, weights: str) -> str:
        """Says what agreed, or raises what did not."""
        model = load(self._info, "float32", self._device, weights)
        try:
            _require_as_asked(model, self._device, weights)
            with full_precision(self._device):
                found = _fast_values(model)
        finally:
            model.release()
        errors = {name: np.abs(found[name] - plain).max() for name, plain in self._plain.items()}
        if wrong := [
            f"{n} by {error:.1e}" for n, error in errors.items() if not error <= TOLERANCE
        ]:
            raise ComputeError(
                f"{self._device} differs from plain CPU passes in {', '.join(wrong)}, where "
                f"{TOLERANCE:.0e} is allowed. Do not compute runs on it."
            )
        return f"{', '.join(errors)} agree within {max(errors.values()):.0e}"

    @cached_property
    def _info(self) -> ModelInfo:
        with loading(self._name):
            tiny_models.save(self._name, self._folder)
        return identify(locate(str(self._folder))).info

    @cached_property
    def _plain(self) -> Values:
        with loading(self._name):
            network: Any = AutoModelForCausalLM.from_pretrained(
                self._folder, dtype=torch.float64, attn_implementation="eager"
            )
        return _plain_values(network.eval().requires_grad_(False), self._info)


def _require_as_asked(model: LanguageModel, device: torch.device, weights: str) -> None:
    """Loading turns off a fast path that is wrong, which would hide it from the comparison."""
    if (model.device.type, model.weights) != (device.type, weights):
        raise ComputeError(f"The model was loaded on {model.device} with {model.weights} weights.")
    wanted = ["reading layers by hooks", "sharing prefixes"]
    if kernels.suits(model.network) and kernels.prefers_onednn():
        wanted.append("oneDNN products")
    if lacking := [path for path in wanted if path not in model.fast_paths]:
        raise ComputeError(
            f"On {device}, {' and '.join(lacking)} failed or differed from a plain pass. Runs "
            "would go without, and be slower."
        )


def _fast_values(model: LanguageModel) -> Values:
    def trials() -> Floats:
        """Every trial's similarity at each layer, and then its target's log-probability."""
        batches = [
            batch
            for name, grid in GRIDS.items()
            for batch in run_trials(model, Cosine(), [built_in_design(name)], CASTS, grid)
        ]
        by_design = [np.dstack([batch.similarity, batch.target_logprob]) for batch in batches]
        return np.concatenate([values.ravel() for values in by_design])

    _, gradient = Scorer(model, Cosine(), model.info.layers).gradient(X, Y)
    scores = [(row.induction, row.previous_token) for row in score_heads(model, TEXT_TWICE)]
    interference = measure_interference(model, Cosine(), CASTS[:1], INTERFERENCE_AT, SAMPLE)
    return {
        "trials": trials(),
        "interference": interference.interference[0],
        "the search's gradient": gradient,
        "head scores": np.ravel(scores),
        "a lesion": with_lesion(model, LESION, trials),
    }


def _plain_values(network: Any, info: ModelInfo) -> Values:
    plain = PlainTrials(PlainPasses(network, info), "cosine", [])

    def trial(design: Design, binding: Binding, r: int, lesion: Mapping[Head, Floats]) -> Floats:
        values = plain.trial(design, binding, r, lesion=lesion)
        return np.append(values["similarity"], values["logprobs"][0, binding.tokens["y"]])

    def trials(lesion: Mapping[Head, Floats]) -> Floats:
        return np.concatenate(
            [
                trial(built_in_design(name), binding, repetition, lesion)
                for name, grid in GRIDS.items()
                for binding in CASTS
                for repetition in grid
            ]
        )

    return {
        "trials": trials({}),
        "interference": plain.interference(CASTS[0], INTERFERENCE_AT, SAMPLE.tolist()),
        "the search's gradient": _plain_gradient(network),
        "head scores": plain.passes.head_scores(TEXT_TWICE)[0].ravel(),
        "a lesion": trials(LESION),
    }


def _plain_gradient(network: Any) -> Floats:
    """Of the last layer's similarity by `y`'s one-hot, minus its value at `y`."""
    table = network.get_input_embeddings()(torch.arange(tiny_models.VOCABULARY))
    one_hot = torch.eye(len(table), dtype=table.dtype)[[0, X, Y]].requires_grad_()
    output = network(inputs_embeds=(one_hot @ table)[None], output_hidden_states=True)
    _, x, y = output.hidden_states[-1][0]
    (gradient,) = torch.autograd.grad(torch.cosine_similarity(x, y, dim=0), one_hot)
    return np.asarray(gradient[2] - gradient[2, Y])
