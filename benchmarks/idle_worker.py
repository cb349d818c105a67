"""A worker's idle time when a fixed wait, as short as a GPU's task, stands in for the model."""

import time
from types import SimpleNamespace

import nmph_db
from benchmarks import synthetic
from benchmarks.harness import row, timed
from nmph_db.runner.working.progress import Progress
from nmph_db.runner.working.worker import Assignment, Worker
from nmph_db.store.access.schema import open_store
from nmph_db.store.queue.leases import Commit, NewTask

TASKS = 25
WAIT_SECONDS = 0.4
VALUES = synthetic.similarities(synthetic.PAIRS_PER_TASK)


class QuietProgress(Progress):
    def begin(self, context, stage):
        """There is no search to warn about."""


class TrialsWorker(Worker):
    """Every task is a full one of trials, the stage with the most rows."""

    waited = 0.0

    def device_label(self):
        return "none"

    def prepare(self, front):
        return SimpleNamespace(run=SimpleNamespace(name=front.run_name))

    def perform(self, context, claim):
        self.waited += timed(lambda: time.sleep(WAIT_SECONDS))[0]
        return Commit([synthetic.trial_batch(claim.number * len(VALUES), VALUES)])


class InlineWorker(TrialsWorker):
    """The baseline, which commits each task before it claims the next."""

    def _attempt(self, context, claim):
        self.queue.commit(claim, self.perform(context, claim))
        return self.queue.claim(claim.run_id, claim.wave)


def idle_percent(kind, url):
    store = open_store(url)
    synthetic.queue_run(store, "run", TASKS * len(VALUES), [NewTask("trials", {})] * TASKS)
    worker = kind(store, Assignment(), QuietProgress(enabled=False))
    seconds, _ = timed(worker.work)
    stored = nmph_db.connect(url).sql("select count(*) from similarities").iloc[0, 0]
    assert stored == TASKS * VALUES.size
    return 100 * (1 - worker.waited / seconds)


def against_inline_commits(database, new_url):
    ours, inline = (idle_percent(kind, new_url()) for kind in (TrialsWorker, InlineWorker))
    work = f"a worker's idle time, {WAIT_SECONDS:g} s and {VALUES.size:,} rows a task, {database}"
    return row(work, f"{ours:.3g}%", f"{inline:.3g}%", ours, 10, "%", at_most=True)
