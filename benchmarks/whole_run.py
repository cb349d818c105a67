"""A run from end to end: the database's share of it, and `screen` against `gcg`."""

import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

import nmph_db
from benchmarks.harness import row, speedup, timed
from nmph_db.store.connection import Store

# A tenth of the default. The same rows are written for less computing, so the share is no lower.
INTERFERENCE_SAMPLE = 100


@contextmanager
def transaction_times():
    """The length of each transaction that the computing thread waits for."""
    seconds = []

    def timing(transaction):
        @contextmanager
        def wrapped(*arguments):
            start = time.perf_counter()
            with transaction(*arguments) as connection:
                yield connection
            if threading.current_thread() is threading.main_thread():
                seconds.append(time.perf_counter() - start)

        return wrapped

    with patch.multiple(Store, read=timing(Store.read), write=timing(Store.write)):
        yield seconds


def measure(bench):
    db = nmph_db.connect(bench.folder / "store.db")
    options = {"device": bench.device, "repetitions": 1, "interference_sample": 0}
    screen = db.run(bench.model, "screen", strategy="screen", **options)
    options = {"device": bench.device, "interference_sample": INTERFERENCE_SAMPLE}
    with transaction_times() as waits:
        whole, gcg = timed(lambda: db.run(bench.model, "gcg", **options))
    searching = []
    for run in (screen, gcg):
        assert run.groups().shortfall.sum() == 0
        stages = [w for w in run.provenance["work"] if w["stage"] in ("search", "screen")]
        searching.append(sum(stage["seconds"] for stage in stages))
    yield speedup("filling 17 × 12 with `screen`, against our `gcg`", *searching, 5)
    times = (f"{value:.3g} s" for value in (sum(waits), whole))
    yield row("database time in a run", *times, 100 * sum(waits) / whole, 3, "%", at_most=True)
