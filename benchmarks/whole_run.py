"""A run's trials from submission to the last commit: their rate, and the database's share."""

import threading
from contextlib import contextmanager
from unittest.mock import patch

import torch

import nmph_db
from benchmarks import arithmetic, harness
from benchmarks.harness import row, timed, warm_up
from nmph_db.runner.models import Placement, using_model
from nmph_db.store.access.connection import Store

PAIRS = [(2000 + n, 3000 + n) for n in range(105)]


@contextmanager
def transaction_times():
    """The length of each transaction but the heartbeats, whether or not the model waits for it."""
    seconds = []

    def timing(transaction):
        @contextmanager
        def wrapped(*arguments, **options):
            start = harness.clock()
            with transaction(*arguments, **options) as connection:
                yield connection
            if threading.current_thread().name != "nmph heartbeat":
                seconds.append(harness.clock() - start)

        return wrapped

    with patch.multiple(Store, read=timing(Store.read), write=timing(Store.write)):
        yield seconds


def measure(bench):
    db = nmph_db.connect(bench.folder / "store.db")
    warm_up(db, bench.model, bench.device)
    options = {"pairs": PAIRS, "interference_sample": 0, "device": bench.device, "progress": False}
    before = arithmetic.best_rate(torch.device(bench.device))
    with transaction_times() as waits:
        whole, run = timed(lambda: db.run(bench.model, "run", **options))
    best = max(before, arithmetic.best_rate(torch.device(bench.device)))
    grid = run.config.repetitions
    assert len(run.trials()) == len(PAIRS) * len(grid)
    with using_model(run.model, "float32", Placement(bench.device)) as model:
        rate = len(PAIRS) * arithmetic.of_trials(model, grid) / whole
    rates = (f"{value / 1e9:.1f} GFLOP/s" for value in (rate, best))
    yield row(f"arithmetic in a run of {len(PAIRS)} pairs", *rates, 100 * rate / best, 70, "%")
    times = (f"{value:.3g} s" for value in (sum(waits), whole))
    yield row("the database's share of it", *times, 100 * sum(waits) / whole, 3, "%", at_most=True)
