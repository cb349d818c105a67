"""Mean values at each repetition, the first included, with no test."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.checks import names_in
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.estimates import cell_means
from nmph_db.analysis.core.layers import LayerSet, layer_sets
from nmph_db.analysis.core.observations import places_of
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.timeline import Timeline, timelines
from nmph_db.analysis.core.values import VALUES, fetch_values, read_value, require_values
from nmph_db.analysis.core.word_errors import numbered


def means(
    runs: Sequence[Snapshot],
    choices: Choices,
    *,
    value: str | Iterable[str] = "delta",
    condition: str | Iterable[str] | None = PAIRED,
) -> Result:
    """Means over all groups: one row per run, condition, value, layer and repetition.

    `value` and `condition` each take one name or several, and `condition=None` all that have
    trials. Every row of a run has the same pairs, and `sem` allows for words that recur.

    >>> table = analysis.means(run, value="correct", condition=["paired", "novel"])
    >>> accuracy = table.pivot(index="repetition", columns="condition", values="mean")
    """
    values = names_in("value", value)
    asked = None if condition is None else names_in("condition", condition)
    for run in runs:
        require_values(run, values)
        lacks.require_conditions(run, asked or ())
    sets = layer_sets(runs, choices.layer)
    found, result = timelines(runs, choices)
    result.layers, result.choices = places_of(runs, sets), choices.but(value=values[0])
    parts = [
        part
        for timeline, own in zip(found, sets, strict=True)
        for part in _of_run(timeline, own, values, asked or _with_trials(timeline), choices)
    ]
    return result.of(pd.concat(parts))


def _with_trials(timeline: Timeline) -> list[str]:
    run = timeline.snapshot
    trials = {name: run.trials(condition=name)[timeline.whole & run.own] for name in run.conditions}
    return [name for name, correct in trials.items() if not np.isnan(correct).all()]


def _of_run(
    timeline: Timeline,
    sets: list[LayerSet],
    values: Sequence[str],
    conditions: Sequence[str],
    choices: Choices,
) -> Iterator[pd.DataFrame]:
    run, layers = timeline.snapshot, [layer for own in sets for layer in own.layers]
    usable = timeline.whole & run.own & (choices.identical | ~run.identical)
    if not usable.any():
        raise lacks.lack(run, "pair of two different tokens with trials")
    curves, kept = {}, usable
    for condition in conditions:
        fetch_values(run, values, layers, condition, balanced=False)
        for value in values:
            for chosen in sets:
                curve = read_value(run, value, chosen.layers, condition, timeline.grid)
                points = np.asarray(~np.isnan(curve[usable]).all(axis=0))
                if points.any():
                    curves[condition, value, chosen.label] = curve[:, points], points
                    kept = kept & ~np.isnan(curve[:, points]).any(axis=1)
            if not any(key[:2] == (condition, value) for key in curves):
                if value in VALUES:
                    raise lacks.no_rows(run, f"{condition} trials")
                raise lacks.no_values(run, value, layers)
    if not kept.any():
        raise lacks.no_rows(run, f"pair with every trial of {', '.join(conditions)}")
    words = numbered(run.words[kept])
    for (condition, value, label), (curve, points) in curves.items():
        repetition = pd.Series(np.tile(np.array(timeline.grid)[points], len(words)))
        each = np.repeat(words, points.sum(), axis=0)
        cells = cell_means(repetition, pd.Series(curve[kept].ravel()), each)
        names = {"run": run.name, "condition": condition, "value": value, "layer": label}
        course = {"repetition": cells.index, "phase": np.array(timeline.phases)[points]}
        yield pd.DataFrame({**names, **course}, cells.index).join(cells[["n", "mean", "sem"]])


MEANS = Analysis(
    name="means",
    table="means",
    title="Means at each repetition",
    section="Measures",
    compute=means,
    takes=("layer", "identical", "phase", *TIME),
    entries=(),
)
