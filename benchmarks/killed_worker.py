"""Two workers share a run on PostgreSQL, and one is killed. Its rows must be an undisturbed run's.

The run has every stage of the paper's main experiment, with fewer pairs, steps and repetitions.
"""

import multiprocessing
import os
import signal
import time

import nmph_db
from benchmarks.harness import figure, postgres_server, timed
from nmph_db.runner.models import preload
from nmph_db.runner.working import stages
from nmph_db.runner.working.progress import Progress
from nmph_db.runner.working.worker import Assignment, Worker
from nmph_db.store.access.schema import open_store
from tests.helpers import assert_same_results

STUDY = {
    "groups": "-0.2:1:0.1",  # wide, since nobody knows where random weights put their pairs
    "per_group": 2,
    "max_steps": 3,
    "patience": 2,
    "repetitions": "1-10,15,20,30,40,50,75,100,200",
    "interference_sample": 100,
    "interference_repetitions": "30,40",
    "survey": True,
    "balanced_per_cell": 1,
}
WEIGHTS = "compact"  # so that two copies fit on one GPU
KILL_AT_TURN = 4
PATIENCE_SECONDS = 600


def work(url, info, device, ready, turns):
    """The worker that stores a certain turn of the search is killed, with its task unfinished."""
    stages.CHECKPOINT_SECONDS = 0
    assignment = Assignment(device, weights=WEIGHTS)
    preload(info, "float32", assignment.placement)
    worker = Worker(open_store(url), assignment, Progress(enabled=False))
    commit = worker.queue.commit

    def commit_and_count(claim, made):
        commit(claim, made)
        with turns.get_lock():
            turns.value += not made.done
            is_due = not made.done and turns.value == KILL_AT_TURN
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)

    worker.queue.commit = commit_and_count
    ready.wait(PATIENCE_SECONDS)
    worker.work()


def exit_codes_of_two_workers(url, info, device):
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    arguments = url, info, device, context.Barrier(2), context.Value("i")
    workers = [context.Process(target=work, args=arguments, daemon=True) for _ in range(2)]
    for worker in workers:
        worker.start()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while None in (codes := [worker.exitcode for worker in workers]):
        assert time.monotonic() < deadline and set(codes) <= {None, 0, -signal.SIGKILL}, codes
        time.sleep(0.2)
    return sorted(codes)


def measure(bench):
    with postgres_server() as server:
        url = server.url(server.new_database())
        db, placement = nmph_db.connect(url), {"device": bench.device, "weights": WEIGHTS}
        seconds, whole = timed(lambda: db.run(bench.model, "whole", **placement, **STUDY))
        nmph_db.free_model()
        shared = db.submit(bench.model, "shared", **STUDY)
        assert exit_codes_of_two_workers(url, shared.model, bench.device) == [-signal.SIGKILL, 0]
        assert shared.status == "complete" and len(shared.trials()) and len(shared.survey())
        assert_same_results(shared, whole, tolerance=0)
        assert db.check().problems == []
        rows = f"{len(shared.trajectory())} steps and {len(shared.pairs())} pairs, all rows equal"
        yield figure("two workers, one killed, against one alone", "", f"{seconds:.3g} s", rows)
        db.close()
