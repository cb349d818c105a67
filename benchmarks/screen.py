"""Filling every group with `screen`, against our own `gcg`."""

import nmph_db
from benchmarks.harness import speedup


def measure(bench):
    db = nmph_db.connect(bench.folder / "store.db")
    options = {"device": bench.device, "repetitions": 1, "interference_sample": 0}
    seconds = []
    for strategy, stage in (("screen", "screen"), ("gcg", "search")):
        run = db.run(bench.model, strategy, strategy=strategy, **options)
        assert run.groups().shortfall.sum() == 0
        seconds.append(sum(w["seconds"] for w in run.provenance["work"] if w["stage"] == stage))
    yield speedup("filling 17 × 12 with `screen`, against our `gcg`", *seconds, 5)
