"""The viewer on 1,000 runs and 30 million similarities.

python -m benchmarks.viewer [SQLite] [PostgreSQL]

The first screen and the report of a run of 306 pairs, beside a checkout of an earlier release:

python -m benchmarks.viewer --beside PATH
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

import numpy as np
import psutil
import sqlalchemy as sa

import nmph_db
from benchmarks.harness import both_databases, row, speedup, timed
from benchmarks.synthetic import MODEL
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.store.columns import Base
from nmph_db.store.models import Run
from nmph_db.store.writing.inserts import insert_numbered
from tests.analysis.synthetic import Synthetic

RUNS = 1000
# 51 pairs, with both controls at r = 1 only: 30,039 similarities.
SMALL = {"per_group": 3, "control_repetitions": 1}
# The paper's 204 pairs, with both controls on the whole grid: 322,524 similarities.
LARGE = {"per_group": 12}
LARGE_RUNS = 5
HERE = Path(__file__).parents[1]
LAPS = 5
# Each checkout runs its own copy of this, with the same seeds: a release cannot read a later store.
MAKE_RUNS = """
import sys, nmph_db
from benchmarks.viewer import made, multiply

kinds = {"searched": {}, "rated": {"extras": lambda pair: {"rating": pair.pair_id * 7 % 11}}}
with nmph_db.connect(sys.argv[1]) as db:
    for kind, options in kinds.items():
        first = made(db.store, f"{kind} 0", {"per_group": 18, **options})
        multiply(db.store, first, [f"{kind} {n}" for n in range(1, int(sys.argv[2]) + 1)])
"""
TIME_REPORT = """
import sys, time, nmph_db
from nmph_db import analysis

run = nmph_db.connect(sys.argv[1])[sys.argv[2]]
wall, cpu = time.perf_counter(), time.process_time()
assert "306" in analysis.report(run, sys.argv[3]).read_text()
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def made(store, name, options):
    accuracy = np.interp(DEFAULT_GRID, [1, 5, 40, 100], [0, 0.9, 0.9, 0.5])
    shape = {"model": {"layers": MODEL.layers}, "repetitions": DEFAULT_GRID, "accuracy": accuracy}
    run = Synthetic(store, name, control=True, interference_sample=0, **shape, **options)
    run.fill()
    return run.id


def multiply(store, run_id, names):
    """Copy a run within the database, in one statement a table."""
    with store.write() as connection:
        header = connection.execute(sa.select(Run).filter_by(id=run_id)).one()._asdict()
        del header["id"]
        copies = [
            insert_numbered(connection, Run, **header | {"name": name, "uuid": str(uuid4())})
            for name in names
        ]
        for table in Base.metadata.sorted_tables:
            if "run_id" in table.c:
                others = [column for column in table.c if column.name != "run_id"]
                for copy in copies:
                    rows = sa.select(sa.literal(copy), *others).where(table.c.run_id == run_id)
                    connection.execute(table.insert().from_select(["run_id", *others], rows))


def fill(db):
    store = db.store
    if not store.is_sqlite:
        # The copied rows met their foreign keys once, and checking each again takes minutes.
        db.sql("ALTER ROLE CURRENT_USER SET session_replication_role = replica", write=True)
        db.close()
    multiply(store, made(store, "large 0", LARGE), [f"large {n}" for n in range(1, LARGE_RUNS)])
    multiply(
        store, made(store, "small 0", SMALL), [f"small {n}" for n in range(1, RUNS - LARGE_RUNS)]
    )
    if not store.is_sqlite:
        db.sql("ANALYZE", write=True)  # as autovacuum would within a minute


def within(checkout):
    """Arguments for a process that imports the package from that checkout."""
    return {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout)}, "text": True}


@contextmanager
def viewer(url, checkout=HERE):
    """Gives a function from a path to wall seconds, the viewer's CPU seconds, and the page."""
    command = [sys.executable, "-m", "nmph_db", "ui", "--db", url, "--port", "0"]
    if checkout == HERE:  # the release asks for no token on loopback
        command.append("--no-token")
    with subprocess.Popen(command, stdout=subprocess.PIPE, **within(checkout)) as server:
        try:
            link = next(line.strip() for line in server.stdout if line.startswith("http"))
            process, opener = psutil.Process(server.pid), build_opener(ProxyHandler({}))

            def fetch(path):
                before = sum(process.cpu_times()[:2])
                seconds, page = timed(lambda: opener.open(link + path).read().decode())
                return seconds, sum(process.cpu_times()[:2]) - before, page

            yield fetch
        finally:
            server.terminate()


def measure_on(kind, url):
    with nmph_db.connect(url) as db:
        fill(db)
        runs, count = len(db.runs()), db.sql("select count(*) as n from similarities").n[0]
        large = [f"run?name=large+{n}" for n in range(LARGE_RUNS)]
        with viewer(url) as fetch:
            laps = {
                f"the list of {runs:,} runs ({count / 1e6:.1f} million similarities)": (
                    [fetch("") for _ in range(9)],
                    f"{RUNS:,} runs",
                    0.3,
                ),
                "the first run opened, of 204 pairs": ([fetch(large[0])], "204 searched", 2),
                "another run's first screen": (
                    [fetch(path) for path in large[1:]],
                    "204 searched",
                    2,
                ),
                "a repeated view": ([fetch(path) for path in large], "204 searched", 0.2),
            }
            db["large 0"].note("written since")
            assert "written since" in fetch(large[0])[2]
    for work, (results, expected, target) in laps.items():
        walls, cpus, pages = zip(*results, strict=True)
        assert all(expected in page for page in pages)
        wall = statistics.median(walls)
        ours = f"{wall:.3g} s ({statistics.median(cpus):.2f} s of the viewer's CPU)"
        yield row(f"viewer, {work}, {kind}", ours, "", wall, target, " s", at_most=True)


def measure_in(folder, kinds=()):
    with both_databases(folder) as databases:
        for kind in kinds or databases:
            yield from measure_on(kind, databases[kind]())


def measure(bench):
    return measure_in(bench.folder)


def measure_beside(release, folder):
    """The two take turns. A viewer's first page of each kind is not timed, as it loads modules."""
    urls = {HERE: str(folder / "ours.db"), release: str(folder / "release.db")}

    def python(checkout, code, *arguments):
        command = [sys.executable, "-c", code, urls[checkout], *map(str, arguments)]
        return subprocess.check_output(command, **within(checkout))

    def rows(work, ours, theirs, target):
        for clock, now, then in zip(("wall", "CPU"), ours, theirs, strict=True):
            yield speedup(f"{work}, {clock} time, beside the release", now, then, target)

    for checkout in urls:
        python(checkout, "from benchmarks.viewer import MAKE_RUNS; exec(MAKE_RUNS)", LAPS)
    with ExitStack() as stack:
        viewers = [stack.enter_context(viewer(url, checkout)) for checkout, url in urls.items()]
        for kind in ("searched", "rated"):
            laps = [[fetch(f"run?name={kind}+{n}") for fetch in viewers] for n in range(LAPS + 1)]
            assert all("306" in page and "<image" in page for lap in laps for *_, page in lap)
            medians = np.median([[times for *times, _ in lap] for lap in laps[1:]], axis=0)
            yield from rows(f"the first screen of 306 {kind} pairs", *medians, 1)
    for kind in ("searched", "rated"):
        said = [python(each, TIME_REPORT, f"{kind} 0", f"{urls[each]} {kind}") for each in urls]
        times = [map(float, text.split()) for text in said]
        yield from rows(f"the report of 306 {kind} pairs", *times, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kinds", nargs="*")
    parser.add_argument("--beside", type=lambda path: Path(path).resolve())
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.beside:
            results = measure_beside(given.beside, Path(scratch))
        else:
            results = measure_in(Path(scratch), given.kinds)
        for cells in results:
            print(f"| {' | '.join(cells)} |", flush=True)
