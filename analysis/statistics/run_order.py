"""Which run is compared with which."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nmph_db.analysis.arguments import check_choice
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.errors import InputError

_COMMIT = re.compile("[0-9a-f]{7,40}")
_DTYPES = ("float32", "float16", "bfloat16")


class Axis(NamedTuple):
    """`level` is a run's place on the axis. Only runs with the same `fixed` are compared."""

    level: Callable[[Snapshot], int | str]
    rank: Callable[[Snapshot], Any]
    fixed: Callable[[Snapshot], object]
    needs: str


def _revision(snapshot: Snapshot) -> str:
    return snapshot.config.revision or "main"


def _training_order(snapshot: Snapshot) -> list[float]:
    """By the numbers in a name such as `step1000`. Commits and `main` come last."""
    name = _revision(snapshot)
    numbers = [] if _COMMIT.fullmatch(name) else re.findall("[0-9]+", name)
    return [float(number) for number in numbers] or [math.inf]


AXES = {
    "size": Axis(
        lambda s: s.model.parameters,
        lambda s: s.model.parameters,
        lambda s: s.config.dtype,
        "models of different sizes, in one dtype",
    ),
    "revision": Axis(
        _revision,
        _training_order,
        lambda s: (s.model.name, s.config.dtype),
        "different revisions of one model, in one dtype",
    ),
    "dtype": Axis(
        lambda s: s.config.dtype,
        lambda s: _DTYPES.index(s.config.dtype),
        lambda s: s.model.commit_hash,
        "the same weights in different dtypes",
    ),
}


def series_of(snapshots: Sequence[Snapshot], along: str | None) -> list[list[Snapshot]]:
    """Lists of runs, each of which starts with its baseline."""
    if len(snapshots) < 2:
        raise InputError("compare takes two runs or more, as in analysis.compare([first, second]).")
    if along is None:
        return [list(snapshots)]
    check_choice("along", along, list(AXES))
    axis = AXES[along]
    series = _sorted_along(snapshots, axis)
    for runs in series:
        if not _spans(runs, axis):
            problem = "has no counterpart" if len(runs) == 1 else f"repeat a {along}"
            raise InputError(
                f"along={along!r} compares {axis.needs}, one run each, but "
                f"{', '.join(repr(s.name) for s in runs)} {problem}. Leave runs out, or leave "
                "along out to compare each run with the first."
            )
    return series


def sole_axis(snapshots: Sequence[Snapshot]) -> str | None:
    """An axis along which all these runs make one series."""
    for name, axis in AXES.items():
        if len(series := _sorted_along(snapshots, axis)) == 1 and _spans(series[0], axis):
            return name
    return None


def _sorted_along(snapshots: Sequence[Snapshot], axis: Axis) -> list[list[Snapshot]]:
    alike: dict[object, list[Snapshot]] = {}
    for snapshot in sorted(snapshots, key=axis.rank):
        alike.setdefault(axis.fixed(snapshot), []).append(snapshot)
    return list(alike.values())


def _spans(runs: Sequence[Snapshot], axis: Axis) -> bool:
    return 1 < len(runs) == len({axis.level(snapshot) for snapshot in runs})
