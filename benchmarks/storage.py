"""Writing and reading a default run's similarities, idle time, size, and a cold `nmph ls`."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import nmph_db
from benchmarks import idle_worker, synthetic
from benchmarks.harness import both_databases, race, row, speedup, timed
from benchmarks.trackers import Mlflow, Optuna
from nmph_db.store.access.schema import open_store

PAIRS = 204
ROUNDS = 2
WRITING_TARGETS = {"SQLite": 25, "PostgreSQL": 20}


def measure(bench):
    values = synthetic.similarities(PAIRS)
    with both_databases(bench.folder) as databases:
        for kind, new_url in databases.items():
            yield from against_trackers(bench, kind, new_url, values)
            yield idle_worker.against_inline_commits(kind, new_url)
    path = bench.folder / "sized.db"
    store = open_store(path)
    synthetic.writer(store, "run", values)()
    store.close()
    size = path.stat().st_size
    work = "bytes a similarity in SQLite, counting the whole file"
    yield row(work, f"{size / 1e6:.2f} MB", "", size / values.size, 40, "", at_most=True)

    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    (ours, listing), (theirs, _) = race(
        partial(output, Path(sys.executable).with_name("nmph"), "ls", "--db", path),
        partial(output, sys.executable, "-c", "import pandas, sqlalchemy"),
        rounds=7,
    )
    assert "complete" in listing
    times = (f"{value:.3g} s" for value in (ours, theirs))
    yield row("`nmph ls` from a cold start", *times, ours / theirs, 1.5, at_most=True)


def against_trackers(bench, kind, new_url, values):
    laps = []
    for _ in range(ROUNDS):
        url, mlflow = new_url(), Mlflow(new_url(), bench.folder)
        writes = synthetic.writer(open_store(url), "run", values), partial(mlflow.write, values)
        laps.append([timed(write)[0] for write in writes])
    work = f"writing {values.size:,} similarities, {kind}"
    yield speedup(work, *np.min(laps, axis=0), WRITING_TARGETS[kind])

    optuna = Optuna(new_url())
    optuna.write(values)
    run = nmph_db.connect(url)["run"]
    (ours, frame), *others = race(run.similarities, mlflow.read, optuna.read, rounds=5)
    for table in (frame, *(found.sort_values(["trial", "place"]) for _, found in others)):
        np.testing.assert_array_equal(table.similarity, values.ravel())
    yield speedup(f"reading them into a DataFrame, {kind}", ours, min(t for t, _ in others), 15)
