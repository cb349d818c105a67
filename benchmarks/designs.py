"""`list` and `list_apart` from shared passes, against a plain pass for each prompt."""

import numpy as np
import torch

from benchmarks.baselines import cosine, load_both
from benchmarks.harness import race, speedup
from nmph_db.config import built_in_design
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment import draws
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.prompts import Binding, prompts
from nmph_db.experiment.trials import run_trials

SYMBOLS = ("x", "y", "x2", "y2", "x3", "y3", "x4", "y4", "f")


def measure(bench):
    model, plain, words = load_both(bench)
    designs = [built_in_design(name) for name in ("list", "list_apart")]
    tokens = draws.sample(words, len(SYMBOLS), 0, "benchmark").tolist()
    binding = Binding(0, dict(zip(SYMBOLS, tokens, strict=True)), [model.info.bos_id])

    @torch.inference_mode()
    def similarities(design, repetition):
        compared = []
        for prompt in prompts(design, binding, repetition):
            output = plain.network(plain.ids([prompt[1:]]), output_hidden_states=True)
            compared.append(torch.stack([layer[0, -2:] for layer in output.hidden_states], 1))
        x, y = compared[0] if len(compared) == 1 else (states[1] for states in compared)
        return cosine(x, y).tolist()

    (ours, batches), (theirs, expected) = race(
        lambda: run_trials(model, Metric(), designs, [binding], DEFAULT_GRID),
        lambda: [[similarities(design, r) for r in DEFAULT_GRID] for design in designs],
        rounds=2,
    )
    np.testing.assert_allclose([batch.similarity[0] for batch in batches], expected, atol=1e-4)
    yield speedup("`list` and `list_apart`, default grid, one pair", ours, theirs, 7)
