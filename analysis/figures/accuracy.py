"""Accuracy through the phases (the paper's Figs. 7, 11a, 13a and 14)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import check_flags, check_whole
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.curves import aligned_mean
from nmph_db.analysis.figures.layout import PHASE_STYLES, figure_function
from nmph_db.analysis.phases.phase_tables import phases
from nmph_db.analysis.results import PHASES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@figure_function
def plot_accuracy(
    runs: Runs, *, aligned: bool = False, up_to: int | None = None, **options: Any
) -> Figure:
    """Accuracy by repetition, coloured by phase, in one panel a run.

    `aligned=True` overlays the runs on an axis that gives each phase the same width. `up_to` shows
    only the first repetitions, without changing the phases. It takes the options of `phases`.

    >>> figure = analysis.plot_accuracy(run)
    >>> overlay = analysis.plot_accuracy([run], aligned=True)
    """
    check_flags(aligned=aligned)
    last = None if up_to is None else check_whole("up_to", up_to)
    table = phases(runs, **options)
    if aligned:
        return _overlay(table)
    shown = table if last is None else table[table["repetition"] <= last]
    curves = dict(list(shown.groupby("run", sort=False)))
    figure, axes = layout.panels(list(map(str, curves)), share_y=True)
    for ax, curve in zip(axes, curves.values(), strict=True):
        _by_repetition(ax, curve)
    legend = {phase: PHASE_STYLES[phase] for phase in PHASES if phase in set(shown["phase"])}
    counts = ", ".join(str(curve["n"].iloc[0]) for curve in curves.values())
    note = f"Share of pairs whose target is the top prediction, ± standard error (n = {counts})."
    return layout.finish(figure, table.attrs, legend, note)


def _by_repetition(ax: Axes, curve: pd.DataFrame) -> None:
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
    ax.set_ylim(-0.03, 1.03)
    layout.label(ax, "Repetitions", "Accuracy")


def _overlay(table: pd.DataFrame) -> Figure:
    curves = dict(list(table.groupby("run", sort=False)))
    several = len(curves) > 1
    figure, (ax,) = layout.panels([f"{len(curves)} runs" if several else table["run"].iloc[0]])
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
    ax.set_ylim(-0.03, 1.03)
    layout.label(ax, "Repetitions, with each phase stretched to the same width", "Accuracy")
    note = "Thick lines: mean ± standard error across the runs that have the phase."
    return layout.finish(figure, table.attrs, legend, note if several else "")
