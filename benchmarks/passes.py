"""Trials, interference and the survey, against plain passes."""

import numpy as np

from benchmarks.baselines import load_both
from benchmarks.harness import race, speedup
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment import draws
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Metric
from tests.compute.plain import casts_of, trials_of

PAIRS = 5
CLOSE = {"atol": 1e-4, "rtol": 0}


def measure(bench):
    model, plain, words = load_both(bench)
    tokens = draws.with_replacement(words, 2 * PAIRS, 0, "benchmark").reshape(-1, 2).tolist()
    pairs = [[index, *pair] for index, pair in enumerate(tokens)]

    def trials():
        return trials_of(model, pairs, DEFAULT_GRID)

    (ours, (batch,)), (theirs, expected) = race(
        trials, lambda: np.array([[plain.trial(x, y, r) for r in DEFAULT_GRID] for x, y in tokens])
    )
    np.testing.assert_allclose(batch.similarity, expected[..., :-1], **CLOSE)
    np.testing.assert_allclose(batch.target_logprob, expected[..., -1], atol=2e-3)
    yield speedup(f"trials, default grid, {PAIRS} pairs", ours, theirs, 12)

    sample, (x, y) = draws.sample(words, 1000, 0, "benchmark"), tokens[0]
    (ours, batch), (theirs, expected) = race(
        lambda: measure_interference(model, Metric(), casts_of(model, pairs[:1]), 1, sample),
        lambda: plain.interference(x, y, sample.tolist()),
    )
    np.testing.assert_allclose(batch.interference[0], expected, **CLOSE)
    yield speedup("interference, one pair", ours, theirs, 4)

    (ours, batch), (theirs, expected) = race(
        lambda: survey_cue(model, Metric(), model.info.layers, x, sample),
        lambda: plain.survey(x, sample.tolist()),
    )
    np.testing.assert_allclose([batch.similarity, batch.interference], expected, **CLOSE)
    yield speedup("survey, one cue", ours, theirs, 4)
