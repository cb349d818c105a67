"""Runs of SmolLM2-135M's shape with random values, written as a worker writes them."""

import numpy as np

from nmph_db import RunConfig
from nmph_db.config import PAIRED
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.records import ModelInfo, Pair, TrialBatch
from nmph_db.runner.planning.plan import TASK_TOKENS
from nmph_db.store.queue.leases import Commit, NewTask, Queue
from nmph_db.store.writing.runs import NewRun, create_run

MODEL = ModelInfo("synthetic", "none", "llama", 30, 576, 49152, 0, 8192, None, "none", 0, "config")
PAIRS_PER_TASK = TASK_TOKENS // PAIRED.length(max(DEFAULT_GRID))
VALUES_PER_PAIR = len(DEFAULT_GRID) * (MODEL.layers + 1)


def similarities(pairs):
    shape = (pairs, len(DEFAULT_GRID), MODEL.layers + 1)
    return np.random.default_rng(0).random(shape, dtype=np.float32)


def trial_batch(first_pair, values):
    ids, counts = list(range(first_pair, first_pair + len(values))), np.ones(values.shape[:2], int)
    logprobs = -values[..., 0]
    return TrialBatch(
        "paired", ids, list(DEFAULT_GRID), counts > 0, counts, logprobs, counts, values
    )


def queue_run(store, name, pairs, tasks):
    """Store a run with its pairs and one wave of tasks. Returns its key."""
    config = RunConfig.create(model=MODEL.name, layer=MODEL.layers, interference_sample=0)
    ids = np.arange(MODEL.vocab_size)
    texts = {index: f"▁w{index}" for index in ids.tolist()}
    with store.write() as connection:
        run_id = create_run(connection, NewRun(name, config, MODEL, texts, ids, ids))
    queue = Queue(store, "none", 60)
    rows = [Pair(index, index, index, 0.5, 0.5, "searched") for index in range(pairs)]
    queue.commit(queue.claim(run_id, 0), Commit(rows, then=[tasks]))
    queue.hand_back(sign_off=True)
    return run_id


def writer(store, name, values):
    """Queue a run's trials, and return the function that claims and commits them."""
    starts = range(0, len(values), PAIRS_PER_TASK)
    run_id = queue_run(store, name, len(values), [NewTask("trials", {"first": s}) for s in starts])
    queue = Queue(store, "none", 60)

    def write():
        while claim := queue.claim(run_id, 1):
            first = claim.payload["first"]
            queue.commit(
                claim, Commit([trial_batch(first, values[first : first + PAIRS_PER_TASK])])
            )
        queue.hand_back(sign_off=True)

    return write
