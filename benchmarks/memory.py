"""A runner's peak memory, above what it holds once the model is loaded."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import nmph_db
from benchmarks.harness import extra_memory, row, warm_up
from tests import tiny


def work_on(bench, name):
    db = nmph_db.connect(bench.folder / "store.db")
    warm_up(db, db[name].model.name, bench.device)
    with extra_memory(bench.device) as peak:
        db[name].resume(device=bench.device, progress=False)
    return peak[0]


def megabytes(bench, model, repetitions):
    """Queue a run, and measure the new process that computes it."""
    run = nmph_db.connect(bench.folder / "store.db").submit(
        model,
        f"{model} {repetitions}",
        pairs=[(300, 301)],
        repetitions=repetitions,
        interference_sample=0,
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(work_on, bench, run.name).result()
    assert len(run.trials()) == len(run.config.repetitions)
    return peak


def measure(bench):
    extra = megabytes(bench, bench.model, "long")
    work = "memory above the weights, `long` grid"
    yield row(work, f"{extra:.0f} MB", "", extra / 1000, 2, " GB", at_most=True)
    model = tiny.make_model(bench.folder / "llama", max_position_embeddings=40_001)
    long, short = (megabytes(bench, model, r) for r in (20_000, 5_000))
    work = "memory at 40,000 tokens against 10,000, tiny Llama"
    yield row(work, f"{long:.0f} MB", f"{short:.0f} MB", long / short, 4, at_most=True)
