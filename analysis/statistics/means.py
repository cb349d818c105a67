"""Mean values at each repetition, the first included, with no test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, names_in, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.layers import Layers, LayerSet, layer_sets
from nmph_db.analysis.data.outcome import VALUE_LABELS, fetch_values, read_value, require_values
from nmph_db.analysis.data.snapshot import PAIRED, Array, Mask, Runs, read
from nmph_db.analysis.phases.timeline import Phasing, Timeline, timelines
from nmph_db.analysis.results import entry_point
from nmph_db.analysis.statistics.estimates import cell_means
from nmph_db.analysis.statistics.observations import layer_details
from nmph_db.errors import MissingDataError


@entry_point
@takes(Phasing)
def means(
    runs: Runs,
    layer: Layers = None,
    *,
    value: str | Iterable[str] = "delta",
    condition: str | Iterable[str] | None = PAIRED,
    identical: bool = False,
    **shared: Any,
) -> pd.DataFrame:
    """Means over all groups: one row a run, condition, value, layer and repetition.

    `value` and `condition` each take one name or several, and `condition=None` all that have
    trials. Every row of a run has the same pairs, and `sem` is clustered by cue. Pairs of a token
    with itself are left out unless `identical=True`. `layer` is as in `change`.

    >>> table = analysis.means(run, value="correct", condition=["paired", "novel"])
    >>> accuracy = table.pivot(index="repetition", columns="condition", values="mean")
    """
    check_flags(identical=identical)
    snapshots, values = read(runs), names_in("value", value)
    asked = None if condition is None else names_in("condition", condition)
    for snapshot in snapshots:
        require_values(snapshot, values)
        missing_data.require_conditions(snapshot, asked or ())
    sets = layer_sets(snapshots, layer)
    found, basis = timelines(snapshots, Phasing(**shared))
    parts = [
        part
        for timeline, own in zip(found, sets, strict=True)
        for part in _of_run(timeline, own, values, asked or with_trials(timeline), identical)
    ]
    left_out = not identical and any((s.identical & s.own).any() for s in snapshots)
    layers = layer_details(snapshots, sets)
    return basis.attach(pd.concat(parts), identical=identical, left_out=left_out, layers=layers)


def with_trials(timeline: Timeline) -> list[str]:
    """The conditions that have trials so far."""
    snapshot = timeline.snapshot
    usable = timeline.whole & snapshot.own
    trials = {name: snapshot.trials(condition=name)[usable] for name in snapshot.conditions}
    return [name for name, correct in trials.items() if not np.isnan(correct).all()]


def shared_curves(
    timeline: Timeline,
    sets: list[LayerSet],
    values: Sequence[str],
    conditions: Sequence[str],
    identical: bool,
) -> tuple[dict[tuple[str, str, int | str], tuple[Array, Mask]], Mask]:
    """Each curve's values and the grid points that it has; and the pairs that have them all."""
    snapshot = timeline.snapshot
    usable = timeline.whole & snapshot.own & (identical | ~snapshot.identical)
    if not usable.any():
        raise MissingDataError(f"Every pair with trials in {snapshot.name!r} has x = y.")
    curves, kept, layers = {}, usable, [layer for own in sets for layer in own.layers]
    for condition in conditions:
        fetch_values(snapshot, values, layers, condition, balanced=False)
        for value in values:
            for chosen in sets:
                curve = read_value(snapshot, value, chosen.layers, condition)[:, timeline.columns]
                points = np.asarray(~np.isnan(curve[usable]).all(axis=0))
                if points.any():
                    curves[condition, value, chosen.label] = curve[:, points], points
                    kept = kept & ~np.isnan(curve[:, points]).any(axis=1)
            if not any(key[:2] == (condition, value) for key in curves):
                if value in VALUE_LABELS:
                    raise missing_data.no_rows(snapshot, f"{condition} trials")
                raise missing_data.no_values(snapshot, value, layers)
    if not kept.any():
        raise missing_data.no_rows(snapshot, f"pair with every trial of {', '.join(conditions)}")
    return curves, kept


def _of_run(
    timeline: Timeline,
    sets: list[LayerSet],
    values: Sequence[str],
    conditions: Sequence[str],
    identical: bool,
) -> Iterator[pd.DataFrame]:
    snapshot = timeline.snapshot
    curves, kept = shared_curves(timeline, sets, values, conditions, identical)
    cues = snapshot.pairs["x_id"].to_numpy()[kept]
    for (condition, value, label), (curve, points) in curves.items():
        repetition = pd.Series(np.tile(np.array(timeline.grid)[points], len(cues)))
        cue = pd.Series(np.repeat(cues, points.sum()))
        cells = cell_means(repetition, pd.Series(curve[kept].ravel()), cue)
        names = {"run": snapshot.name, "condition": condition, "value": value, "layer": label}
        course = {"repetition": cells.index, "phase": np.array(timeline.phases)[points]}
        yield pd.DataFrame({**names, **course}, cells.index).join(cells[["n", "mean", "sem"]])
