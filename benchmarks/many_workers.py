"""64 worker processes on one PostgreSQL, with a fixed wait in place of the model."""

import multiprocessing
import time
from types import SimpleNamespace

import numpy as np

import nmph_db
from benchmarks import synthetic
from benchmarks.harness import figure, postgres_server, row
from nmph_db.records import InterferenceBatch
from nmph_db.runner.working.progress import Progress
from nmph_db.runner.working.worker import Assignment, Worker
from nmph_db.store.access.schema import open_store
from nmph_db.store.queue.leases import Commit, NewTask

WORKERS = 64
TASKS = 9 * WORKERS
WAIT_SECONDS = 3.0
# A default run has five interference tasks, of eight pairs each, for each task of trials.
CYCLE, INTERFERENCE_PAIRS = 6, 8
VALUES = synthetic.similarities(synthetic.PAIRS_PER_TASK)


class QuietProgress(Progress):
    def begin(self, context, stage):
        """There is no search to warn about."""


class WaitingWorker(Worker):
    def device_label(self):
        return "none"

    def prepare(self, front):
        return SimpleNamespace(run=SimpleNamespace(name=front.run_name))

    def perform(self, context, claim):
        time.sleep(claim.payload["wait"])
        cycle, place = divmod(claim.number, CYCLE)
        first = cycle * len(VALUES)
        if place:
            ids = [first + INTERFERENCE_PAIRS * (place - 1) + n for n in range(INTERFERENCE_PAIRS)]
            batch = InterferenceBatch(ids, 1, np.full((len(ids), VALUES.shape[-1]), 0.5))
        else:
            batch = synthetic.trial_batch(first, VALUES)
        return Commit([batch])


def work(url, ready):
    worker = WaitingWorker(open_store(url), Assignment(), QuietProgress(enabled=False))
    ready.wait()
    worker.work()


def seconds_to_finish(url, wait):
    store, pairs = open_store(url), TASKS // CYCLE * len(VALUES)
    synthetic.queue_run(store, "run", pairs, [NewTask("trials", {"wait": wait})] * TASKS)
    store.close()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "psycopg"])
    ready = context.Barrier(WORKERS + 1)
    workers = [context.Process(target=work, args=(url, ready)) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    ready.wait()
    db = nmph_db.connect(url)
    start = db.sql("select now()").iloc[0, 0]
    for worker in workers:
        worker.join()
    assert db["run"].status == "complete"
    assert db.sql("select count(*) from similarities").iloc[0, 0] == pairs * VALUES[0].size
    return (db.sql("select max(committed_at) from work_log").iloc[0, 0] - start).total_seconds()


def measure(bench):
    with postgres_server() as server:
        waiting, flat_out = (
            seconds_to_finish(server.url(server.new_database()), wait) for wait in (WAIT_SECONDS, 0)
        )
    ideal = TASKS * WAIT_SECONDS / WORKERS
    work = f"efficiency of {WORKERS} workers, {WAIT_SECONDS:g} s a task"
    yield row(work, f"{waiting:.3g} s", f"{ideal:.3g} s", 100 * ideal / waiting, 90, "%")
    rate = f"{TASKS / flat_out:.0f} a second"
    yield figure("the same tasks with no wait", f"{flat_out:.3g} s", result=rate)
