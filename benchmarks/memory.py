"""Peak memory of a runner's process (Linux), above what it holds once the model is loaded."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nmph_db
from benchmarks.harness import row
from tests import tiny


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def extra_memory(bench, model, pairs, repetitions):
    db = nmph_db.connect(bench.folder / "store.db")
    options = {"interference_sample": 0, "device": bench.device, "progress": False}
    db.run(model, f"loading {model}", pairs=[(300, 301)], repetitions=1, **options).activations(0)
    loaded = megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    ids = [(300 + n // 300, 300 + n % 300) for n in range(pairs)]
    run = db.run(
        model, f"{model} {pairs} {repetitions}", pairs=ids, repetitions=repetitions, **options
    )
    peak = megabytes("VmHWM")
    assert len(run.trials()) == pairs * len(run.config.repetitions)
    return peak - loaded


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(extra_memory, *arguments).result()


def measure(bench):
    extra = in_new_process(bench, bench.model, 1, "long")
    yield row(
        "memory above the weights, `long` grid",
        f"{extra:.0f} MB",
        "",
        extra / 1000,
        2,
        " GB",
        at_most=True,
    )
    for name in ("llama", "gemma2"):
        model = tiny.make_model(bench.folder / name, name, max_position_embeddings=40_001)
        long, short = (in_new_process(bench, model, 1, r) for r in (20_000, 5_000))
        work = f"memory at 40,000 tokens against 10,000, tiny {name}"
        yield row(work, f"{long:.0f} MB", f"{short:.0f} MB", long / short, 4, at_most=True)
    many, few = (in_new_process(bench, model, pairs, "1-10") for pairs in (20_000, 2_000))
    yield (
        "memory for 20,000 pairs against 2,000, tiny gemma2",
        f"{many:.0f} MB",
        f"{few:.0f} MB",
        "",
        "",
        "",
    )
