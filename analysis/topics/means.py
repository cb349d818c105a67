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
from nmph_db.analysis.core.list_errors import parts_of, with_shared_words, words_of
from nmph_db.analysis.core.observations import places_of
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Mask, Snapshot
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
    # Without phases, the first condition says which pairs have the whole grid.
    found, result = timelines(
        runs, choices.but(condition=asked[0]) if asked and choices.exactly == () else choices
    )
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
    identical = run.identical & run.reads_pair(conditions)
    usable = timeline.whole & run.own & (choices.identical | ~identical)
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
                    curves[condition, value, chosen] = points
                    kept = kept & ~np.isnan(curve[:, points]).any(axis=1)
            if not any(key[:2] == (condition, value) for key in curves):
                if value in VALUES:
                    raise lacks.no_rows(run, f"{condition} trials")
                raise lacks.no_values(run, value, layers)
    if not kept.any():
        raise lacks.no_rows(run, f"pair with every trial of {', '.join(conditions)}")
    for (condition, value, chosen), points in curves.items():
        grid, phases = np.array(timeline.grid), np.array(timeline.phases)
        cells = course(run, kept, condition, value, chosen.layers, grid[points].tolist())
        names = {"run": run.name, "condition": condition, "value": value, "layer": chosen.label}
        times = {"repetition": cells.index, "phase": phases[points]}
        yield pd.DataFrame({**names, **times}, cells.index).join(cells)


def course(
    run: Snapshot, pairs: Mask, condition: str, value: str, layers: Sequence[int], grid: list[int]
) -> pd.DataFrame:
    """`n`, `mean` and `sem` at each repetition."""
    units = run.units([condition]).join(words_of(run, [condition]))[pairs]
    columns = parts_of(run, {condition: 1}, {value: 1}, layers, grid)
    columns["value"] = read_value(run, value, layers, condition, grid)
    rows = units.iloc[np.repeat(np.arange(len(units)), len(grid))].reset_index()
    rows = rows.assign(**{name: each[pairs].ravel() for name, each in columns.items()})
    repetition = pd.Series(np.tile(grid, len(units)))
    cells = cell_means(repetition, rows["value"], numbered(rows))
    return with_shared_words(cells, repetition, rows.dropna(subset="value"))[["n", "mean", "sem"]]


MEANS = Analysis(
    name="means",
    table="means",
    title="Means at each repetition",
    section="Measures",
    compute=means,
    takes=("layer", "identical", "phase", *TIME),
    entries=(),
)
