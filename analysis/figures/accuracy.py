"""Accuracy through the phases (the paper's Figs. 7, 11a, 13a and 14)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, check_whole, names_in, takes
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import phase_legend, value_label
from nmph_db.analysis.figures.courses import draw_courses
from nmph_db.analysis.figures.curves import aligned_mean
from nmph_db.analysis.figures.layout import PHASE_STYLES, Style, figure_function
from nmph_db.analysis.phases.phase_tables import phases
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import PHASES, counted
from nmph_db.analysis.statistics.means import means
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LIMITS = (-0.03, 1.03)


@figure_function
@takes(Phasing)
def plot_accuracy(
    runs: Runs,
    *,
    condition: str | Iterable[str] | None = None,
    aligned: bool = False,
    overlay: bool = False,
    up_to: int | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """Accuracy by repetition, coloured by phase, in one panel a run.

    `condition` is another design, or a list of them to overlay on the pairs that they share.
    `overlay=True` puts the runs in one panel, and `aligned=True` does so on an axis that gives each
    phase the same width. `up_to` shows only the first repetitions, without changing the phases.

    >>> figure = analysis.plot_accuracy(run)
    >>> with_control = analysis.plot_accuracy(run, condition=["paired", "unpaired"])
    """
    check_flags(aligned=aligned, overlay=overlay)
    last = np.inf if up_to is None else check_whole("up_to", up_to)
    names = [] if condition is None else names_in("condition", condition)
    canvas = Canvas(figsize, ax)
    if len(names) > 1:
        if aligned:
            raise InputError("aligned=True shows one condition, on that condition's own phases.")
        table = means(runs, value="correct", condition=names, identical=True, **options)
    else:
        table = phases(runs, condition=names[0] if names else None, **options)
        name = table.attrs["condition"]
        label = value_label({"value": "correct", "condition": name})
        if aligned:
            return _aligned(canvas, table, label)
        table = table.assign(condition=name, mean=table["accuracy"])
    table = table[table["repetition"] <= last]
    counts = ", ".join(map(str, table.groupby("run", sort=False)["n"].first()))
    note = f"Share of pairs whose target is the top prediction, ± standard error (n = {counts})."
    if overlay or len(names) > 1:
        label = "Accuracy" if len(names) > 1 else label
        return canvas.finish(table.attrs, _lines(canvas, table, label, overlay), note)
    curves = dict(list(table.groupby("run", sort=False)))
    axes = canvas.panels(list(map(str, curves)), share_y=True)
    for panel, curve in zip(axes, curves.values(), strict=True):
        _by_phase(panel, curve)
        layout.label(panel, "Repetitions", label)
    return canvas.finish(table.attrs, phase_legend(table), note)


def _lines(canvas: Canvas, table: pd.DataFrame, label: str, overlay: bool) -> dict[str, Style]:
    """A line for each condition, and if `overlay` for each run. Returns the legend."""
    runs = table["run"].unique().tolist()
    if not overlay:
        lines = table["condition"]
    elif table["condition"].nunique() > 1:
        lines = table["run"] + ", " + table["condition"]
    else:
        lines = table["run"]
    table = table.assign(line=lines)
    legend = {line: layout.marked_style(index) for index, line in enumerate(lines.unique())}
    panels = {counted(len(runs), "run"): table}
    if not overlay:
        panels = {name: table[table["run"] == name] for name in runs}
    for ax, own in zip(canvas.panels(list(panels), share_y=True), panels.values(), strict=True):
        draw_courses(ax, own, "repetition", legend)
        ax.set_ylim(*_LIMITS)
        layout.label(ax, "Repetitions", label)
    return legend


def _by_phase(ax: Axes, curve: pd.DataFrame) -> None:
    x, y, error = (curve[name].to_numpy() for name in ("repetition", "accuracy", "sem"))
    for phase, style in PHASE_STYLES.items():
        own = (curve["phase"] == phase).to_numpy()
        # The step that leads into a phase takes its colour.
        led = own | (curve["phase"].shift(-1) == phase).to_numpy()
        band = (y - error)[led], (y + error)[led]
        ax.fill_between(x[led], *band, color=style["color"], alpha=0.18, linewidth=0)
        ax.plot(x[led], y[led], color=style["color"])
        ax.plot(x[own], y[own], **style, linestyle="none", zorder=3)
        if own.any() and phase != PHASES[0]:
            start = x[own][0]
            ax.axvline(start, color=style["color"], linewidth=0.7, linestyle=":", zorder=0)
            look = {"color": style["color"], "size": 8, "ha": "right", "rotation": 90}
            ax.annotate(
                f"r = {start:,}", (start, 0.02), (-2, 0), textcoords="offset points", **look
            )
    layout.repetition_axis(ax, int(x[-1]))
    ax.set_ylim(*_LIMITS)


def _aligned(canvas: Canvas, table: pd.DataFrame, label: str) -> Figure:
    curves = dict(list(table.groupby("run", sort=False)))
    several = len(curves) > 1
    (ax,) = canvas.panels([f"{len(curves)} runs" if several else table["run"].iloc[0]])
    legend = {}
    for index, (name, curve) in enumerate(curves.items() if several else ()):
        legend[str(name)] = style = {**layout.series_style(index), "linewidth": 0.9}
        for x, y, _ in aligned_mean([curve], "accuracy").values():
            ax.plot(x, y, **style, zorder=3)
    for phase, (x, mean, error) in aligned_mean(list(curves.values()), "accuracy").items():
        colour = PHASE_STYLES[phase]["color"]
        ax.fill_between(x, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)
        ax.plot(x, mean, color=colour, linewidth=2.8)
    layout.phase_axis(ax)
    ax.set_ylim(*_LIMITS)
    layout.label(ax, "Repetitions, with each phase stretched to the same width", label)
    note = "Thick lines: mean ± standard error across the runs that have the phase."
    return canvas.finish(table.attrs, legend, note if several else "")
