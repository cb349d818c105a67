"""Which run is compared with which."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nmph_db.analysis.core.alike import search_band
from nmph_db.analysis.core.checks import check_choice
from nmph_db.analysis.core.notices import LackError
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.timeline import usual_timeline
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


def _sole_axis(snapshots: Sequence[Snapshot]) -> str | None:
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


class _Traits(NamedTuple):
    """What must overlap or agree for two runs to be compared unasked."""

    words: set[tuple[str, ...]]
    points: dict[int, str]
    similarity: tuple[str, str]

    def suits(self, other: _Traits, value: str) -> bool:
        if not mostly_shared(self.words, other.words):
            return False
        if value == "accuracy":
            return bool(self.points.keys() & other.points.keys())
        in_step = bool(self.points.items() & other.points.items())
        return in_step and self.similarity == other.similarity


def mostly_shared(one: set[Any], other: set[Any]) -> bool:
    """Searches share a few pairs by chance, and those would not stand for either run."""
    return 2 * len(one & other) > min(len(one), len(other))


def comparisons(runs: Sequence[Snapshot]) -> Iterator[tuple[list[Snapshot], dict[str, Any]]]:
    """Sets of runs, with their options for `compare`. Each run joins the first that suits it."""
    traits = {}
    for run in runs:
        with suppress(LackError):
            timeline = usual_timeline(run)
            words = run.words[timeline.whole & run.own & ~run.identical]
            points = dict(zip(timeline.grid[1:], timeline.phases[1:], strict=True))
            similarity = run.config.metric, search_band(run)
            traits[run] = _Traits(set(words.itertuples(index=False, name=None)), points, similarity)
    for value in ("accuracy", "delta"):
        sets: list[list[Snapshot]] = []
        for run, own in traits.items():
            if suited := [each for each in sets if traits[each[0]].suits(own, value)]:
                suited[0].append(run)
            else:
                sets.append([run])
        for each in (each for each in sets if len(each) > 1):
            along = _sole_axis(each)
            ((first, *others),) = series_of(each, along)
            sorts = along and all(traits[first].suits(traits[other], value) for other in others)
            yield each, {"along": along, "value": value} if sorts else {"value": value}
