"""Values side by side, through the repetitions or through the layers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import sets_of
from nmph_db.analysis.core.analysis import FIGURE, TABLE, Analysis, Entry
from nmph_db.analysis.core.checks import check_choice, check_whole, names_in
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.captions import by_run, pairs_note, with_layer
from nmph_db.analysis.core.drawing.curves import draw_course
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import capital
from nmph_db.analysis.core.values import called, measures_of, usual_layer
from nmph_db.analysis.topics.means import means
from nmph_db.config import MEASURES
from nmph_db.config.grid import format_grid
from nmph_db.display import counted
from nmph_db.errors import InputError

SECTION = "Measures"


def _courses(
    runs: Sequence[Snapshot],
    choices: Choices,
    *,
    value: str | Iterable[str] | None = None,
    condition: str | Iterable[str] = PAIRED,
    by: str = "repetition",
    at: int | None = None,
) -> Result:
    check_choice("by", by, ("repetition", "layer"))
    if by == "layer" and choices.layer is not None:
        raise InputError('by="layer" shows every layer, so leave layer out.')
    if by == "repetition" and at is not None:
        raise InputError('at chooses the repetition for by="layer".')
    result, parts = Result.start(runs, choices), []
    for run in runs:
        for name, values in _asked(run, value).items():
            layer: Any = usual_layer(run, values[0]) if choices.layer is None else choices.layer
            layer = "all" if by == "layer" else layer
            own = means([run], choices.but(layer=layer), value=values, condition=condition)
            result.tell(*own.notices)
            result.layers |= own.layers
            table = _at(run, own.table, at) if by == "layer" else by_run(own)[run.name]
            parts.append(table.assign(measure=name))
    return result.of(pd.concat(parts), by=by)


def _asked(run: Snapshot, value: str | Iterable[str] | None) -> dict[str, Sequence[str]]:
    """Each panel's name and values."""
    if value is not None:
        return {n: MEASURES[n].values if n in MEASURES else [n] for n in names_in("value", value)}
    if not (own := measures_of(run)):
        raise lacks.not_asked_for(run, "measures", measures="drift")
    return dict(own)


def _at(run: Snapshot, table: pd.DataFrame, at: int | None) -> pd.DataFrame:
    """The rows at a repetition that every condition has."""
    counts = table.groupby("repetition")["condition"].nunique()
    points = counts.index[counts == counts.max()].tolist()
    point = points[-1] if at is None else check_whole("at", at)
    if point not in points:
        raise lacks.lack(run, f"values at r = {point}", f", only at {format_grid(points)}")
    return table[table["repetition"] == point]


def _draw(canvas: Canvas, result: Result) -> None:
    """Mean values, such as `x_drift` beside `y_drift`, in one panel per run and measure.

    `value` names measures or single values, and is all of the run's measures if left out. They are
    shown by repetition; or with `by="layer"`, at the repetition `at` (the last by default).
    `condition` can list several.

    >>> run = run.extend(measures=["drift"], progress=False)
    >>> figure = analysis.plot_measures(run, "drift", by="layer", at=3)
    """
    by, runs = result.more["by"], {run.name: run for run in result.runs}
    panels = list(result.table.groupby(["run", "measure"], sort=False))
    conditions = result.table["condition"].unique().tolist()
    canvas.notes += [f"Means ± standard error across {result.runs[0].unit}s.", pairs_note(result)]
    for ax, (_, table) in zip(canvas.panels([""] * len(panels)), panels, strict=True):
        first, values = table.iloc[0], table["value"].unique().tolist()
        name = first["measure"]
        lines: dict[str, Any] = {}
        for (condition, value), curve in table.groupby(["condition", "value"], sort=False):
            style = styles.series_style(values.index(value))
            # A condition keeps its colour in every panel, and then dashes tell the values apart.
            if conditions != [PAIRED]:
                colour = styles.condition_style(runs[first["run"]], str(condition))["color"]
                canvas.legend[str(condition)] = {"color": colour}
                style |= {"color": colour, "linestyle": styles.LINE_STYLES[values.index(value) % 4]}
            draw_course(ax, curve, by, style)
            lines.setdefault(called(str(value)), ax.lines[-1])
        if len(values) > 1:
            ax.legend(lines.values(), lines.keys())
        label = capital(called(values[0]) if len(values) == 1 else name)
        if by == "layer":
            styles.title(ax, f"{first['run']} (r = {first['repetition']:,})")
            styles.whole_ticks(ax.xaxis)
            styles.label(ax, "Layer", label)
        else:
            of_value = Result(result.runs, Choices(value=values[0]), layers=result.layers)
            styles.title(ax, with_layer(first["run"], table, of_value))
            styles.repetition_axis(ax, int(table["repetition"].max()), label)
        meaning = f": {MEASURES[name].description}" if name in MEASURES else ""
        canvas.notes.append(f"{label} ({counted(first['n'], result.runs[0].unit)}){meaning}.")


def each_measure(runs: Sequence[Snapshot]) -> Iterator[tuple[str, str, list[Snapshot]]]:
    """Each measure, with a name for files, and the runs that have it at the same layer."""
    every = {name: values for run in runs for name, values in measures_of(run).items()}
    for name, values in every.items():
        having = [run for run in runs if name in measures_of(run)]
        for suffix, own in sets_of(having, partial(usual_layer, value=values[0])):
            yield name, "measure_" + re.sub(r"\W", "_", name) + suffix, own


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    for name, file, own in each_measure(runs):
        title = f"The {name} measure"
        yield Entry(file, f"{title}, by repetition", {"value": name}, [FIGURE, TABLE], own)
        if len(own[0].layers_of(measures_of(own[0])[name][0])) > 1:
            options = {"value": name, "by": "layer"}
            yield Entry(f"{file}_by_layer", f"{title}, by layer", options, [FIGURE], own)


COURSES = Analysis(
    name="measures",
    title="Values by repetition",
    section=SECTION,
    compute=_courses,
    draw=_draw,
    takes=("layer", "identical", "repetitions"),
    table_only=(),
    entries=_entries,
)
