"""The database's share of a run from end to end."""

import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

import nmph_db
from benchmarks.harness import row, timed, warm_up
from nmph_db.store.access.connection import Store

# Less computing for each row than a default run has, so the database's share is no lower.
SHORT_RUN = {"per_group": 2, "interference_sample": 100}


@contextmanager
def transaction_times():
    """The length of each transaction but the heartbeats, whether or not the model waits for it."""
    seconds = []

    def timing(transaction):
        @contextmanager
        def wrapped(*arguments, **options):
            start = time.perf_counter()
            with transaction(*arguments, **options) as connection:
                yield connection
            if threading.current_thread().name != "nmph heartbeat":
                seconds.append(time.perf_counter() - start)

        return wrapped

    with patch.multiple(Store, read=timing(Store.read), write=timing(Store.write)):
        yield seconds


def measure(bench):
    db = nmph_db.connect(bench.folder / "store.db")
    warm_up(db, bench.model, bench.device)
    with transaction_times() as waits:
        whole, run = timed(lambda: db.run(bench.model, "run", device=bench.device, **SHORT_RUN))
    assert run.status == "complete"
    times = (f"{value:.3g} s" for value in (sum(waits), whole))
    yield row("database time in a run", *times, 100 * sum(waits) / whole, 3, "%", at_most=True)
