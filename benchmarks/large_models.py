"""Float32 runs on the shapes of the paper's largest models.

python -m benchmarks.large_models Llama-2-7B [--blocks 2] [--device cuda]

A CPU does a few search steps and short trials, with compact weights. A GPU does longer work, with
full weights too. The checkpoint, of up to 19 GB, is written to a temporary folder.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from psutil import Process

import nmph_db
from benchmarks.harness import extra_memory, figure, race, timed
from benchmarks.shapes import PAPERS_SHAPES, SHAPES, write_checkpoint
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.lm.identity import identify
from nmph_db.lm.source import locate
from nmph_db.runner.models import Placement, preload, using_model

PAIRS = [(300 + n, 400 + n) for n in range(42)]
SEARCH = {"groups": "0.3:0.35:0.05", "per_group": 1, "max_steps": 3, "patience": 1}


def measure(bench):
    if not bench.device.startswith("cuda"):
        print("large_models is left out, as it needs --device cuda.", file=sys.stderr)
        return
    for name in PAPERS_SHAPES:
        yield from one_shape(name, bench.device)


def work_for(name, on_gpu):
    search = {"a few `gcg` steps": SEARCH | {"candidates": 32, "repetitions": 1}}
    if not on_gpu:
        return search | {"2 pairs up to `r` = 10": {"pairs": PAIRS[:2], "repetitions": "1,2,5,10"}}
    most = SHAPES[name].most_repetitions
    interference = {"pairs": PAIRS[:8], "repetitions": 1, "interference_sample": 1000}
    return search | {
        f"{len(PAIRS)} pairs, default grid": {"pairs": PAIRS},
        "interference of 8 pairs": interference,
        f"one pair at `r` = {most:,}": {"pairs": PAIRS[:1], "repetitions": [1, most]},
    }


def one_shape(name, device, blocks=None):
    on_gpu = device.startswith("cuda")
    with tempfile.TemporaryDirectory() as folder, nmph_db.connect(Path(folder, "store.db")) as db:
        model = write_checkpoint(name, Path(folder), device, blocks)
        info, work = identify(locate(model)).info, work_for(name, on_gpu)
        for weights in ("full", "compact") if on_gpu else ("compact",):
            placement = Placement(device, weights)
            preload(info, "float32", placement)
            yield search_step(info, placement, f"{name}, {weights}: a `gcg` step")
            for index, (label, options) in enumerate(work.items()):
                options = {"interference_sample": 0, "device": device, "weights": weights} | options
                yield one_run(
                    db, model, f"{weights} {index}", options, f"{name}, {weights}: {label}"
                )
        for index, label in enumerate(work):
            compact = db[f"compact {index}"]
            if compact.pairs().empty:  # so short a search may find none
                continue
            checked = compact.verify(samples=1, interference=0, device=device)
            assert checked.passed, checked
            if on_gpu:
                yield against_full(compact, db[f"full {index}"], f"{name}: {label}")


def search_step(info, placement, label):
    with using_model(info, "float32", placement) as model:
        scorer, candidates = Scorer(model, Metric(), info.layers), np.arange(400, 656)[None]
        (gradient, _), (scoring, _) = race(
            lambda: scorer.gradient(*PAIRS[0]), lambda: scorer.candidates([300], candidates)
        )
    whole = gradient + scoring
    return figure(label, f"{whole:.3g} s", result=f"{gradient / whole:.0%} in the gradient")


def one_run(db, model, name, options, label):
    """The model is already loaded, so the time leaves that out."""
    device = options["device"]
    (planned,) = nmph_db.plan(model, **options).planned
    on_gpu = device.startswith("cuda")
    with extra_memory(device) as extra:
        before = torch.cuda.memory_allocated(device) if on_gpu else Process().memory_info().rss
        seconds, run = timed(lambda: db.run(model, name, progress=False, **options))
    peak = before / 1e9 + extra[0] / 1e3
    done = f"{len(run.trajectory())} steps, {len(run.trials())} trials"
    memory = f"peak {peak:.1f} GB, planned {planned.memory_bytes / 1e9:.1f}"
    return figure(label, f"{seconds:.3g} s", result=f"{done}; {memory}")


def against_full(compact, full, label):
    largest = (compact.similarities().similarity - full.similarities().similarity).abs().max()
    assert largest < 1e-4
    return figure(label, "verified", result=f"compact and full differ by {largest:.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--blocks", type=int, help="fewer than the model has, for a trial")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for row in one_shape(arguments.shape, arguments.device, arguments.blocks):
        print(" | ".join(filter(None, row)), flush=True)


if __name__ == "__main__":
    main()
