"""Change against the similarity group: the paper's main result, and its Figs. 8, 10, 11 and 15."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.kinds import curve
from nmph_db.analysis.figures.learning import aligned_means
from nmph_db.analysis.figures.sheet import Figure, Mark, Sheet, Size
from nmph_db.analysis.figures.styles import Axes, Style
from nmph_db.analysis.layers import Layers, layer_name
from nmph_db.analysis.observe import observe
from nmph_db.analysis.paper.as_published import published_steps
from nmph_db.analysis.paper.categories import category_change
from nmph_db.analysis.result import LEVELS, Result
from nmph_db.analysis.selection import CHOICES, OF_TIME, check_keywords, select
from nmph_db.analysis.snapshot import PAIRED, Runs
from nmph_db.analysis.tables.change import mean_tests
from nmph_db.analysis.text import signed
from nmph_db.display import counted

DEPTHS = ("10%", "30%", "50%", "70%", "90%", "100%")
_CURVES_PER_PANEL = 6
_THIN: Style = {"marker": "o", "markersize": 2, "linewidth": 0.8}
_BAND_ORDER = {"early": 5, "mid": 50, "late": 95, "last": 101}


def plot_change(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """The table of `change`: a curve for each phase, in one panel per run (Figs. 11b and 13b).

    >>> figure = analysis.plot_change(run, baseline="unpaired", groups=4)
    """
    with _group_sheet(runs, choices, figsize) as sheet:
        for ax, own in sheet.by_run():
            for phase, cells in own.groupby("phase", sort=False):
                _draw_groups(sheet, ax, cells, sheet.phase_style(phase))
    return sheet.figure


def plot_change_by_repetition(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """The paper's Fig. 8: change at about six repetitions, spread evenly over the phases.

    >>> figure = analysis.plot_change_by_repetition(run)
    """
    with _group_sheet(runs, choices, figsize, by="repetition", pool=False) as sheet:
        for ax, own in sheet.by_run():
            count = min(_CURVES_PER_PANEL // own["phase"].nunique(), len(styles.LINE_STYLES))
            for phase, cells in own.groupby("phase", sort=False):
                points = cells["repetition"].unique()
                places = np.unique(np.linspace(0, len(points) - 1, count).round().astype(int))
                dashes = reversed(styles.LINE_STYLES[: len(places)])  # the last is solid
                for point, line in zip(points[places], dashes, strict=True):
                    style: Style = sheet.phase_style(phase) | {"linestyle": line, "markersize": 3.5}
                    ax.plot([], [], **style, label=f"r = {point:,}")
                    _draw_groups(sheet, ax, cells[cells["repetition"] == point], style, band=False)
            ax.legend(ncols=2, fontsize=7, handlelength=4)
    return sheet.figure


def plot_change_by_level(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """The paper's main result: change at low, mid and high interference, with balanced pairs.

    >>> figure = analysis.plot_change_by_level(run)
    """
    with _group_sheet(runs, choices, figsize, by="level") as sheet:
        for ax, own in sheet.by_run_and("level"):
            sheet.title(ax, sheet.heading(own), f"{own['level'].iloc[0]} interference")
            for phase, cells in own.groupby("phase", sort=False):
                _draw_groups(sheet, ax, cells, sheet.phase_style(phase))
    return sheet.figure


def plot_change_by_layer(
    runs: Runs, *, layer: Layers = DEPTHS, figsize: Size = None, **choices: Any
) -> Figure:
    """The paper's Fig. 15b: the same pairs measured at several depths, in one panel per phase.

    >>> figure = analysis.plot_change_by_layer(run, layer="all")
    """
    with _group_sheet(runs, choices, figsize, layer=layer) as sheet:
        _draw_depths(sheet, "layer", sheet.table["layer"].unique().tolist())
    return sheet.figure


def plot_change_by_band(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """The paper's Fig. 15a: runs searched at different layers, pooled within each band.

    >>> figure = analysis.plot_change_by_band([run])
    """
    with _group_sheet(runs, choices, figsize, by="band", pool=True, layer=None) as sheet:
        depths = {band: _BAND_ORDER.get(band) or int(band[:-1]) for band in sheet.table["band"]}
        _draw_depths(sheet, "band", sorted(depths, key=lambda band: depths[band]))
        sheet.notes.append("Each pair is grouped and measured at its run's own layer.")
    return sheet.figure


def plot_categories(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """The paper's Fig. 10: change of low, mid and high similarity pairs through the phases.

    One panel per run, or their mean with `pool=True`.

    >>> figure = analysis.plot_categories(run)
    """
    result = observe(*select(runs, choices, ("condition", "groups", "pool", "alpha", *OF_TIME)))
    # Change is 0 at the first repetition by definition.
    origin = pd.DataFrame({"position": [0.0], "mean": 0.0, "sem": 0.0, "phase": "encoding"})
    with Sheet(result, category_change(result), figsize) as sheet:
        table, pool = sheet.table, result.selection.pool
        names = list(dict.fromkeys(map(result.name_of, result.runs)))
        several = pool and table["run"].nunique() > 1
        for ax, name in zip(sheet.panels(names, share_y=True), names, strict=True):
            own = table if pool else table[table["run"] == name]
            if own.empty:
                sheet.say(ax, "No group differentiates significantly in consolidation")
            for category, cells in own.groupby("category", sort=False):
                look = {"color": styles.COLOURS[LEVELS.index(category)]}
                sheet.legend[f"{category} similarity"] = look
                curves = [pd.concat([origin, each]) for _, each in cells.groupby("run")]
                for part in aligned_means(curves).values() if several else curves:
                    curve(sheet, ax, part["position"], part["mean"], look, error=part["sem"])
            sheet.label(ax, styles.phase_axis(ax), result.selection.label)
            styles.zero_line(ax)
        sheet.band_note = f"Bands are ± one standard error across {'runs' if several else 'pairs'}."
        sheet.notes.append(
            "Mid is the groups that differentiate significantly in consolidation, so its dip there "
            "is by selection."
        )
    return sheet.figure


def plot_as_published(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """Change by group, in a panel for each row of `as_published`.

    >>> figure = analysis.plot_as_published(run)
    """
    result, table, groups = published_steps(runs, choices)
    with Sheet(result, table, figsize) as sheet:
        steps = table.to_dict("records")
        titles = [f"{step['run']}: {step['step']}\nU {step['verdict']}" for step in steps]
        for ax, step in zip(sheet.panels(titles, share_y=True), steps, strict=True):
            cells = groups[(groups["step"] == step["step"]) & (groups["run"] == step["run"])]
            if cells.empty:
                sheet.say(ax, "No pair lies in a group")
                continue
            _draw_groups(sheet, ax, cells, sheet.phase_style(step["phase"]))
            if step["step"].startswith("against"):
                sheet.label(ax, grouping_axis(result), f"Change, {step['step']}")
        sheet.marks.clear()  # the steps count other pairs and trials than a list of pairs would
        sheet.note_tests(groups)
        sheet.notes.append("The first panel is the paper's recipe as we read it, partly a guess.")
    return sheet.figure


def grouping_axis(result: Result) -> str:
    """Groups come from the run's own layer, whichever is shown."""
    layers = {run.layer for run in result.runs}
    where = f"layer {layers.pop()}" if len(layers) == 1 else "own layer"
    return f"Initial similarity ({where})"


def _group_sheet(runs: Runs, choices: dict[str, Any], figsize: Size, **fixed: Any) -> Sheet:
    """For a figure of `change` that has `fixed` some of its choices."""
    check_keywords(choices, set(CHOICES) - {"by", *fixed})
    result = observe(*select(runs, choices | fixed))
    sheet = Sheet(result, mean_tests(result, by_group=True), figsize)
    table, across = sheet.table, f"{result.selection.unit}s"
    if "runs" in table and table["runs"].max() > 1:
        across = f"runs, or across {across} in a curve from one run"
    elif "shams" in table:
        across = "shams"
    sheet.band_note = f"Bands are ± one standard error across {across}."
    sheet.notes.append("Points are group means.")
    if result.selection.condition != PAIRED:
        sheet.notes.append(f"Pairs keep their group from {PAIRED}.")
    sheet.notes += [each.with_run for each in result.notices if each.kind == "outside_groups"]
    sheet.note_identical()
    sheet.note_tests(table)
    return sheet


def _draw_depths(sheet: Sheet, column: str, labels: list[Any]) -> None:
    """A curve for each label, darker with depth."""
    few, shades = len(labels) <= 12, styles.shades()
    looks = {}
    for index, label in enumerate(labels):
        look = styles.series_style(index) if few else _THIN
        looks[label] = look | {"color": shades((index + 1) / len(labels) - 0.01)}
        if few or index % (len(labels) // 6) == 0:
            sheet.legend[layer_name(label)] = looks[label]
    for ax, own in sheet.by_run_and("phase"):
        for label, cells in own.groupby(column, sort=False):
            _draw_groups(sheet, ax, cells, looks[label], band=few)


def _draw_groups(
    sheet: Sheet, ax: Axes, cells: pd.DataFrame, style: Style, band: bool = True
) -> None:
    """One curve of group means, each at its group's midpoint. An empty group breaks the line."""
    result, selection = sheet.result, sheet.selection
    ranges = list(pairwise(result.run_called(cells["run"].iloc[0]).edges))
    cells = cells.set_index("similarity_group").reindex([low for low, _ in ranges])
    x = np.mean(ranges, axis=1)
    error = cells["sem_runs" if "runs" in cells and cells["runs"].max() > 1 else "sem"]
    filled = cells["q"] < selection.alpha
    curve(sheet, ax, x, cells["mean"], style, error=error if band else None, filled=filled)
    styles.zero_line(ax)
    sheet.label(ax, grouping_axis(result), selection.label)
    if selection.pool or "level" in selection.by:  # no list of one run's pairs gives these means
        return
    for place, group, row in zip(x, ranges, cells.to_dict("records"), strict=True):
        if row["n"] > 0:
            count = counted(int(row["n"]), selection.unit)
            text = f"{row['phase']}: {signed(row['mean'])} over {count}"
            phase = row["phase"] if selection.by_phase else None
            own = selection.but(layer=row["layer"], phase=phase)
            if "repetition" in row:
                only = (int(row["repetition"]),)
                own = own.but(by=(), repetitions=only, phases=False, phase=None)
            sheet.marks.append(Mark(ax, place, row["mean"], text, row["run"], own, group=group))
