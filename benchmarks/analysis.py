"""Figures and reports beside an earlier release, and how their cost grows with the rows.

Each is timed in CPU time, in a process of its own, on rows of a tiny model or on made-up ones. With
`--beside`, that release makes the store, and this checkout reads an upgraded copy.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[1]
USUAL = {"participants": 20, "repetitions": "1-3", "designs": "serial", "progress": False}
LESION = "0.0,1.1,2.2,3.3"


def listing(words):
    study = [{"items": [f"w{number}" for number in range(1, words + 1)]}]
    return {"designs": {"name": "words", "study": study, "probe": "all"}}


RUNS = {
    "20 words": listing(20),
    "64 words": listing(64),
    "1 sham": {"lesion": LESION, "shams": 1},
    "30 shams": {"lesion": LESION, "shams": 30},
    "20 participants": {},
    "200 participants": {"participants": 200},
}
# The work, the run, and how many times faster than the release it should be.
BESIDE = [("curve", "64 words", 10), ("report", "30 shams", 4), ("report", "demo", 1)]
GROWTH = [("20 words", "64 words"), ("1 sham", "30 shams"), ("20 participants", "200 participants")]
TITLES = {"curve": "the lag curve", "report": "a report"}


def measure(bench):
    from benchmarks.harness import figure, row, speedup
    from nmph_db.store.access.schema import upgrade
    from tests import tiny

    theirs, ours = bench.folder / "theirs.db", bench.folder / "ours.db"
    call(bench.beside or ROOT, "fill", theirs, tiny.make_model(bench.folder / "model"))
    upgrade(shutil.copyfile(theirs, ours))
    for work, name, target in BESIDE:
        title, seconds = f"{TITLES[work]}, {name}", call(ROOT, work, ours, name)
        if bench.beside:
            yield speedup(title, seconds, call(bench.beside, work, theirs, name), target)
        else:
            yield figure(title, f"{seconds:.3g} s")
    for names in GROWTH:
        small, large = (call(ROOT, "growth", ours, name) for name in names)
        rows = round(large["rows"] / small["rows"], 1)
        for unit in ("s", "MB"):
            title = f"the answers and the lag curve, {names[1]} against {names[0]}"
            sizes = f"{large[unit]:.3g} {unit}", f"{small[unit]:.3g} {unit}"
            yield row(title, *sizes, large[unit] / small[unit], rows, at_most=True)


def call(checkout, *arguments):
    """Run a function of this file with that checkout's code."""
    command = [sys.executable, "-P", __file__, *map(str, arguments)]
    settings = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def fill(db, model):
    from nmph_db.cli.demo import OPTIONS
    from nmph_db.store.access.schema import open_store
    from tests.analysis.synthetic import Synthetic

    for name, options in RUNS.items():
        db.run(model, name, **USUAL | options)
    options = {name: value for name, value in OPTIONS.items() if name != "questions"}
    accuracy = [0, 0.4, 0.7, 0.87, *[0.9] * 12, 0.8, 0.7]
    store = open_store(db.url)
    Synthetic(store, "demo", model={"layers": 30}, accuracy=accuracy, **options).fill()
    store.close()
    db["demo"].ask(*OPTIONS["questions"])


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def warm_up(db):
    """So that imports are not timed."""
    db["20 participants"].plot.answers()


def curve(db, name):
    warm_up(db)
    return min(cpu_seconds(lambda: db[name].plot.probes(show="curve")) for _ in range(2))


def report(db, name):
    from nmph_db import analysis

    warm_up(db)
    with tempfile.TemporaryDirectory() as folder:
        return cpu_seconds(lambda: analysis.report(db[name], folder))


def growth(db, name):
    from nmph_db import analysis

    def work():
        analysis.answers(db[name])
        db[name].plot.probes(show="curve")

    work()
    seconds = cpu_seconds(work)
    tracemalloc.start()
    work()
    rows = db.sql(f"select count(*) from probes where run_id = {db[name].id}").iloc[0, 0]
    return {"s": seconds, "MB": tracemalloc.get_traced_memory()[1] / 1e6, "rows": int(rows)}


if __name__ == "__main__":
    import nmph_db

    warnings.simplefilter("ignore")
    function, store, argument = sys.argv[1:]
    with nmph_db.connect(store) as database:
        print(json.dumps(globals()[function](database, argument)))
