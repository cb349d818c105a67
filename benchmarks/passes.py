"""Trials, interference and the survey, and how near the model comes to the hardware's rate."""

import numpy as np
import torch

from benchmarks.baselines import load_both
from benchmarks.harness import race, row, speedup
from nmph_db.config import PAIRED
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment import draws
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Metric
from nmph_db.lm import kernels
from nmph_db.runner.planning.plan import TASK_TOKENS
from tests.compute.plain import trials_of

CLOSE = {"atol": 1e-4, "rtol": 0}


def measure(bench):
    model, plain, words = load_both(bench)
    # One batch of a CPU's, or all of one task, which a GPU takes in one batch.
    count = min(model.batch_tokens, TASK_TOKENS) // PAIRED.length(max(DEFAULT_GRID))
    tokens = draws.with_replacement(words, 2 * count, 0, "benchmark").reshape(-1, 2).tolist()
    pairs = [[index, *pair] for index, pair in enumerate(tokens)]

    def trials():
        return trials_of(model, pairs, DEFAULT_GRID)

    (ours, (batch,)), (theirs, expected) = race(
        trials, lambda: np.array([[plain.trial(x, y, r) for r in DEFAULT_GRID] for x, y in tokens])
    )
    np.testing.assert_allclose(batch.similarity, expected[..., :-1], **CLOSE)
    np.testing.assert_allclose(batch.target_logprob, expected[..., -1], atol=2e-3)
    yield speedup(f"trials, default grid, {count} pairs", ours, theirs, 12)

    sample, (x, y) = draws.sample(words, 1000, 0, "benchmark"), tokens[0]
    (ours, batch), (theirs, expected) = race(
        lambda: measure_interference(model, Metric(), pairs[:1], 1, sample),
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

    products = list(matrix_products(model))
    (ours, _), *others = race(trials, *(work for work, _ in products), rounds=7)
    rate = count * trial_operations(model) / ours / 1e9
    best = max(size / lap[0] / 1e9 for (_, size), lap in zip(products, others, strict=True))
    rates = (f"{value:.0f} GFLOP/s" for value in (rate, best))
    yield row("arithmetic during trials", *rates, 100 * rate / best, 80, "%")


def trial_operations(model):
    """The operations that one pair needs: in weights, causal attention and logits."""
    info, length = model.info, PAIRED.length(max(DEFAULT_GRID))
    weights = sum(w.numel() for block in model.forward.taps[:-1] for w in block.parameters())
    attention = info.layers * info.hidden_size * length * (length + 1)
    return 2 * (
        weights * length + attention + len(DEFAULT_GRID) * info.hidden_size * info.vocab_size
    )


def matrix_products(model):
    """Square float32 products in every library at hand, each with its count of operations."""
    sizes = (1024, 2048) if model.device.type == "cpu" else (4096, 8192)
    for size in sizes:
        a, b = torch.randn(2, size, size, device=model.device)
        ways = [lambda a=a, b=b: a @ b]
        if kernels.suits(model.network) and torch.backends.mkldnn.is_available():
            packed = torch.ops.mkldnn._reorder_linear_weight(b, size)
            ways.append(lambda a=a, b=packed: kernels.product(a, b))
            ways.append(lambda a=a, b=b: a.numpy() @ b.numpy())
        times = (
            8 * (max(sizes) // size) ** 3
        )  # as long as a lap of trials, so neither is a lucky burst
        for way in ways:
            yield (lambda w=way, n=times: [float(w()[0, 0]) for _ in range(n)]), 2 * size**3 * times
