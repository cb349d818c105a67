"""`nmph plan --measure` against real runs, each in a process of its own (Linux, on a CPU)."""

import json
import os
import subprocess
import sys
import time

from benchmarks.harness import figure, row

SCREEN = "--strategy=screen --groups=0.3:0.7:0.1 --per-group=8 --interference-sample=250"
DESIGNS = "--designs=random,spaced,list,list_apart --control --lesion=induction:4 --measures=drift"
SHORT = "--repetitions=1-10,20 --interference-sample=200 --metric=standardized"
# `nmph` with the planner's clock on CPU time, which other programs on the machine do not stretch.
ON_CPU_TIME = """
import time
from nmph_db import cli
from nmph_db.runner.costs import estimate
estimate.perf_counter = time.process_time
cli.main()
"""


def measure(bench):
    if bench.device != "cpu":
        print("planning is left out, as it measures the host's memory.", file=sys.stderr)
        return
    pairs = bench.folder / "pairs.csv"
    pairs.write_text("x_id,y_id\n" + "".join(f"{2000 + n},{3000 + n}\n" for n in range(32)))
    runs = {
        "`screen`": [bench.model, *SCREEN.split()],
        "designs on DistilGPT2": [
            *("distilbert/distilgpt2", f"--pairs={pairs}", *DESIGNS.split(), *SHORT.split())
        ],
    }
    for index, (name, arguments) in enumerate(runs.items()):
        yield from compared(name, arguments, bench.folder / f"{index}.db")


def compared(name, arguments, store):
    arguments = [*arguments, "--device=cpu", f"--db={store}"]
    by_clock = planned(["-m", "nmph_db"], arguments)
    by_cpu = planned(["-c", ON_CPU_TIME], arguments)
    start = time.perf_counter()
    with python(["-m", "nmph_db", "run", *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0
    memory, real = by_clock["memory_bytes"] / 1e9, usage.ru_maxrss * 1024 / 1e9
    sizes = f"{memory:.2f} GB", f"{real:.2f} GB"
    yield row(
        f"planned memory, {name}", *sizes, 100 * abs(memory / real - 1), 25, "%", at_most=True
    )
    cpu_seconds = usage.ru_utime + usage.ru_stime
    for kind, plan, real in (("time", by_clock, seconds), ("CPU time", by_cpu, cpu_seconds)):
        ours = plan["hours"] * 3600
        times, factor = (f"{ours:.0f} s", f"{real:.0f} s"), max(ours / real, real / ours)
        yield row(f"planned {kind}, {name}", *times, factor, 1.5, at_most=True)
    ours, real = by_clock["store_bytes"] / 1e6, store.stat().st_size / 1e6
    sizes = f"{ours:.2f} MB", f"{real:.2f} MB"
    yield figure(f"planned store, {name}", *sizes, f"{ours / real:.2f}×")


def planned(program, arguments):
    with python([*program, "plan", *arguments, "--measure", "--json"]) as process:
        (run,) = json.load(process.stdout)["runs"]
    return run


def python(arguments):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, env=one_thread)
