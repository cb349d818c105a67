"""Timing, result rows, and throwaway databases."""

import re
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from tests.postgres import Postgres

clock = time.perf_counter  # `--cpu-time` replaces it


class Bench(NamedTuple):
    model: str
    device: str
    folder: Path
    beside: Path | None = None  # a checkout of an earlier release


def timed(work):
    """Seconds, and what `work` returned. Work on a GPU must end by bringing results back."""
    start = clock()
    result = work()
    return clock() - start, result


def race(*works, rounds=2):
    """Each work's best time and its result. They take turns, so that all meet the same noise."""
    laps = [[timed(work) for work in works] for _ in range(rounds)]
    return [min(times, key=lambda lap: lap[0]) for times in zip(*laps, strict=True)]


def warm_up(db, model, device):
    """Import and load all that a run of the model needs."""
    options = {"pairs": [(300, 301)], "repetitions": 1, "interference_sample": 0}
    db.run(model, f"warm-up {uuid4()}", device=device, progress=False, **options)


@contextmanager
def extra_memory(device):
    """Gives a list that ends up with the peak, in MB, above what was in use (Linux or CUDA)."""
    import torch

    def of_process(field):
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    peak = []
    if device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield peak
        peak.append((torch.cuda.max_memory_allocated(device) - before) / 1e6)
    else:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = of_process("VmRSS")
        yield peak
        peak.append((of_process("VmHWM") - before) / 1e6)


def figure(work, ours, baseline="", result=""):
    """A row with no target."""
    return work, ours, baseline, result, "", ""


def row(work, ours, baseline, value, target, unit="×", *, at_most=False):
    met = value <= target if at_most else value >= target
    wanted = f"{'≤' if at_most else '≥'} {target:g}{unit}"
    return work, ours, baseline, f"{value:.3g}{unit}", wanted, "yes" if met else "**no**"


def speedup(work, ours, baseline, target):
    return row(work, f"{ours:.3g} s", f"{baseline:.3g} s", baseline / ours, target)


@contextmanager
def postgres_server():
    """A server with PostgreSQL's default durability and memory."""
    server = Postgres(settings=("max_connections=200",))
    try:
        yield server
    finally:
        server.remove()


@contextmanager
def both_databases(folder):
    """Maps each database's name to a function that gives a new, empty one's URL."""
    with postgres_server() as server:
        yield {
            "SQLite": lambda: f"sqlite:///{folder}/{time.monotonic_ns()}.db",
            "PostgreSQL": lambda: server.url(server.new_database()),
        }
