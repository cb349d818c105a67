"""The values that an analysis can be about, and the words that are true of each."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.checks import check_choice
from nmph_db.analysis.core.snapshot import Array, Ints, Mask, Snapshot
from nmph_db.config import MEASURES
from nmph_db.config.question_relations import OF_PROBES_ALONE


class Effects(NamedTuple):
    """What a significant mean is called."""

    negative: str
    positive: str


MOVEMENTS = Effects("differentiation", "integration")
DIRECTIONS = Effects("lower", "higher")

VALUES = {
    "delta": "change in similarity",
    "similarity": "similarity",
    "correct": "accuracy",
    "target_logprob": "log-probability of the target",
    "target_rank": "rank of the target",
    "accuracy": "accuracy",
    "to_criterion": "number of repetitions to criterion",
    "share": "share of the probability",
    "logprob": "log-probability of the response",
}
# These belong to a pair's whole grid, and need no phases.
SPEEDS = ("accuracy", "to_criterion")
WITHOUT_LAYER = ("correct", "target_logprob", "target_rank", *SPEEDS, *OF_PROBES_ALONE)
# These compare a repetition with the first.
CHANGES = ("delta", "x_drift", "y_drift", "x_toward_y", "y_toward_x")
_OF_MEASURES = {
    "x_drift": "drift of x",
    "y_drift": "drift of y",
    "x_toward_y": "approach of x to y",
    "y_toward_x": "approach of y to x",
    "x_norm": "length of x's state",
    "y_norm": "length of y's state",
    "correlation": "correlation of the two states",
    "prediction_overlap": "overlap of the predictions",
}


def called(value: str) -> str:
    """A value in words. That of a user's own measure keeps its name."""
    return (VALUES | _OF_MEASURES).get(value, value)


def measures_of(snapshot: Snapshot) -> dict[str, tuple[str, ...]]:
    """Each measure's values. A value whose measure only another program knows stands alone."""
    known = {name: MEASURES[name].values for name in snapshot.config.measures if name in MEASURES}
    placed = {value for values in known.values() for value in values}
    return known | {value: (value,) for value in snapshot.measure_values if value not in placed}


def usual_layer(snapshot: Snapshot, value: str, conditions: Iterable[object] = ()) -> int | None:
    """None, which is the run's own layer, unless the value is not stored there."""
    stored = [] if value in VALUES else snapshot.layers_of(value)
    if any(name in snapshot.relations for name in conditions):
        stored = sorted(snapshot.config.probed_layers)
    return stored[-1] if stored and snapshot.layer not in stored else None


def require_values(snapshot: Snapshot, values: Iterable[str]) -> None:
    for value in values:
        if value in list(VALUES) or value in snapshot.measure_values:
            continue
        for name, measure in MEASURES.items():
            if value in measure.values:
                raise lacks.not_asked_for(snapshot, value, measures=name)
        check_choice("value", value, [*VALUES, *snapshot.measure_values])


def fetch_values(
    snapshot: Snapshot, values: Iterable[str], layers: Sequence[int], condition: str, balanced: bool
) -> None:
    """Read all layers at once, which is quicker than one by one."""
    for value in values:
        if value not in WITHOUT_LAYER:
            snapshot.fetch("similarity" if value == "delta" else value, layers, condition, balanced)


def read_value(
    snapshot: Snapshot,
    value: str,
    layers: Sequence[int],
    condition: str,
    grid: Sequence[int],
    balanced: bool = False,
) -> Array:
    """Pair × repetition of `grid`. Change is from the same condition's own first repetition."""
    columns = np.searchsorted(snapshot.grid, grid)
    if value == "to_criterion":
        correct = snapshot.trials("correct", condition)[:, columns]
        measured = ~np.isnan(correct).all(axis=0)
        reached = np.full(len(correct), np.nan)
        if measured.any():
            reached[:] = to_criterion(correct[:, measured], np.array(grid)[measured])[0]
        return np.where(np.isnan(correct), np.nan, reached[:, None])
    if value in WITHOUT_LAYER:
        return snapshot.trials("correct" if value == "accuracy" else value, condition)[:, columns]
    if value != "delta":
        return snapshot.at_layers(value, layers, condition, balanced)[:, columns]
    similarity = snapshot.at_layers("similarity", layers, condition, balanced)
    return np.asarray(similarity[:, columns] - similarity[:, :1])


def to_criterion(correct: Array, grid: Ints) -> tuple[Ints, Mask]:
    """Each pair's first point that is correct and stays so at the next; and if it has none."""
    met = correct == 1
    met[:, :-1] &= correct[:, 1:] == 1
    reached = met.any(axis=1)
    return np.where(reached, grid[met.argmax(axis=1)], grid[-1]), np.asarray(~reached)
