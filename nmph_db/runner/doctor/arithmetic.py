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
from nmph_db.lm.loading import choose_device, load_network, with_fast_paths
from nmph_db.lm.model import LanguageModel
from nmph_db.lm.precision import full_precision
from nmph_db.lm.source import locate
from nmph_db.records import Floats, ModelInfo
from nmph_db.runner.doctor import tiny_models

# What `verify` always allows a similarity. On a CPU these models round by a fiftieth of it.
TOLERANCE = 1e-4
# Float32 holds a score of 70,000 only to 0.008. So that model is checked for a gross fault alone.
HUGE_SCORES_TOLERANCE = 2e-2
X, Y = 11, 12
CASTS = [
    Binding(n, {"x": X + 4 * n, "y": Y + 4 * n, "x2": 40 + n, "y2": 50, "f": 60}, [0])
    for n in (0, 1)
]
# The longest prompts are many times the sliding window, and over one block of its attention.
GRIDS = {"paired": (1, 2, 10, 300), "random_apart": (1, 3, 20)}
SEARCHED = [(X, Y), (X + 4, X + 4), (X + 8, Y + 8)]
SAMPLE = np.arange(100, 125)
INTERFERENCE_AT = tiny_models.WINDOW
LESION = {Head(0, 1): np.linspace(-1, 1, 64, dtype=np.float32)}
TEXT_TWICE = [[0, *range(200, 220), *range(200, 220)]]

GRADIENTS = "the search's gradients"

Values = dict[str, Floats]


class Comparison:
    """Of one architecture's tiny model, which is saved in `folder` when first needed."""

    def __init__(self, name: str, folder: Path, device: str | None) -> None:
        self._name, self._folder, self._device = name, folder, choose_device(device)
        self._gradient_only = name == tiny_models.HUGE_SCORES
        self._tolerance = HUGE_SCORES_TOLERANCE if self._gradient_only else TOLERANCE

    def make(self, weights: str) -> str:
        """Says what agreed, or raises what did not."""
        network = load_network(self._info, "float32", self._device, weights)
        if self._gradient_only:  # huge scores round too coarsely to pass the fast paths' check
            model = LanguageModel(network, self._info)
        else:
            model = with_fast_paths(network, self._info)
        try:
            _require_as_asked(model, self._device, weights)
            with full_precision(self._device):
                scorer = Scorer(model, Cosine(), model.info.layers)
                found = {GRADIENTS: scorer.gradients(SEARCHED)[1]}
                if not self._gradient_only:
                    _require_fast_paths(model)
                    found |= _fast_values(model)
        finally:
            model.release()
        errors = {name: np.abs(found[name] - plain).max() for name, plain in self._plain.items()}
        # `not <=` also catches NaN.
        wrong = [f"{n} by {e:.1e}" for n, e in errors.items() if not e <= self._tolerance]
        if wrong:
            raise ComputeError(
                f"{self._device} differs from plain CPU passes in {', '.join(wrong)}, where "
                f"{self._tolerance:.0e} is allowed. Do not compute runs on it."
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
        network.eval().requires_grad_(False)
        values = {} if self._gradient_only else _plain_values(network, self._info)
        return values | {GRADIENTS: np.stack([_plain_gradient(network, *p) for p in SEARCHED])}


def _require_as_asked(model: LanguageModel, device: torch.device, weights: str) -> None:
    if (model.device.type, model.weights) != (device.type, weights):
        raise ComputeError(f"The model was loaded on {model.device} with {model.weights} weights.")


def _require_fast_paths(model: LanguageModel) -> None:
    """Loading turns off a fast path that is wrong, which would hide it from the comparison."""
    wanted = ["reading layers by hooks", "sharing prefixes"]
    if kernels.suits(model.network) and kernels.prefers_onednn():
        wanted.append("oneDNN products")
    if lacking := [path for path in wanted if path not in model.fast_paths]:
        raise ComputeError(
            f"On {model.device}, {' and '.join(lacking)} failed or differed from a plain pass. "
            "Runs would go without, and be slower."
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

    scores = [(row.induction, row.previous_token) for row in score_heads(model, TEXT_TWICE)]
    interference = measure_interference(model, Cosine(), CASTS[:1], INTERFERENCE_AT, SAMPLE)
    return {
        "trials": trials(),
        "interference": interference.interference[0],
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
        "head scores": plain.passes.head_scores(TEXT_TWICE)[0].ravel(),
        "a lesion": trials(LESION),
    }


def _plain_gradient(network: Any, x: int, y: int) -> Floats:
    """Of the last layer's similarity by `y`'s one-hot, minus its value at `y`."""
    table = network.get_input_embeddings()(torch.arange(tiny_models.VOCABULARY))
    one_hot = torch.eye(len(table), dtype=table.dtype)[[0, x, y]].requires_grad_()
    output = network(inputs_embeds=(one_hot @ table)[None], output_hidden_states=True)
    _, cue, target = output.hidden_states[-1][0]
    (gradient,) = torch.autograd.grad(torch.cosine_similarity(cue, target, dim=0), one_hot)
    return np.asarray(gradient[2] - gradient[2, y])
