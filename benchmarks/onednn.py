"""Trials and a search's steps with oneDNN's matrix product, against torch's default one."""

from functools import partial
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.harness import race, speedup
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.lm import kernels
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load
from nmph_db.lm.source import locate
from tests.compute.plain import trials_of

PAIRS = [[n, 200 + n, 300 + n] for n in range(8)]


def trials(model):
    return np.concatenate([batch.similarity for batch in trials_of(model, PAIRS, range(1, 31))])


def step(model):
    """Of two searches."""
    scorer = Scorer(model, Metric(), model.info.layers)
    scorer.gradients([(x, y) for _, x, y in PAIRS[:2]])
    return scorer.candidates([x for _, x, _ in PAIRS[:2]], np.arange(512).reshape(2, 256))


def measure(bench):
    if bench.device != "cpu" or not torch.backends.mkldnn.is_available():
        return
    info, models = identify(locate(bench.model)).info, []
    for choice in (True, False):
        with patch.object(kernels, "prefers_onednn", return_value=choice):
            models.append(load(info, "float32", torch.device("cpu")))
    for name, work in (("trials", trials), ("a step of `gcg`", step)):
        (ours, values), (default, expected) = race(*(partial(work, m) for m in models), rounds=3)
        np.testing.assert_allclose(values, expected, atol=1e-4, rtol=0)
        yield speedup(f"{name}, by oneDNN", ours, default, 1.1)
