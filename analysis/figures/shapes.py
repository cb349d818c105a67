"""The two-lines test, and similarity categories through the phases (the paper's Fig. 10)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.change_by_group import one_layer, phase_legend
from nmph_db.analysis.figures.curves import aligned_mean, change_label
from nmph_db.analysis.figures.layout import GREY, PHASE_STYLES, Style, figure_function
from nmph_db.analysis.phases.pinned_phases import PinnedPhases
from nmph_db.analysis.phases.rules import THRESHOLD, Threshold
from nmph_db.analysis.phases.timeline import Repetitions
from nmph_db.analysis.results import LEVELS, POOLED
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection
from nmph_db.analysis.statistics.similarity_categories import category_change
from nmph_db.analysis.statistics.u_shape import u_shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LINES: Style = {"color": "black", "linewidth": 1.6}
_IDENTICAL: Style = {"color": GREY, "marker": "x", "markersize": 3.5, "linestyle": "none"}
_TROUGH: Style = {"color": GREY, "linestyle": ":", "linewidth": 0.9}


@figure_function
def plot_u_shape(
    runs: Runs,
    layer: int | str | None = None,
    baseline: str | None = None,
    *,
    identical: bool = False,
    repetitions: Repetitions = None,
    phases: PinnedPhases = None,
    threshold: Threshold = THRESHOLD,
    alpha: float = 0.05,
    family: str = "table",
) -> Figure:
    """Every pair's change, with the two lines that `u_shape` fits, in one panel a run and phase.

    >>> figure = analysis.plot_u_shape(run)
    """
    snapshots = read(runs)
    choices: dict[str, Any] = {"layer": layer, "baseline": baseline, "repetitions": repetitions}
    choices |= {"phases": phases, "threshold": threshold}
    table = one_layer(
        u_shape(snapshots, **choices, identical=identical, alpha=alpha, family=family)
    )
    pairs = observe(snapshots, Selection(**choices)).rows
    names, shown = table["run"].unique(), list(phase_legend(table))
    figure, rows = layout.grid(len(names), len(shown), share_y=True)
    for name, axes in zip(names, rows, strict=True):
        for ax, phase in zip(axes, shown, strict=True):
            fits = table[(table["run"] == name) & (table["phase"] == phase)]
            own = pairs[(pairs["run"] == name) & (pairs["phase"] == phase)]
            if fits.empty:
                layout.say(ax, "No trials in this phase")
                layout.title(ax, name, phase)
            else:
                _scatter(ax, own, fits.iloc[0], identical)
                layout.title(ax, name, f"{phase}: {_verdict(fits.iloc[0])}")
            ax.axhline(0, color=GREY, linewidth=0.7, zorder=0)
            layout.label(ax, layout.INITIAL, change_label(table.attrs))
    legend = {"two-lines fit": _LINES, "breakpoint": _TROUGH}
    if pairs["identical"].any():
        legend["x = y pair" if identical else "x = y pair (not fitted)"] = _IDENTICAL
    note = "One point a pair. A U needs a significant fall followed by a significant rise."
    return layout.finish(figure, table.attrs, legend, note)


def _scatter(ax: Axes, pairs: pd.DataFrame, fit: pd.Series[Any], identical: bool) -> None:
    distinct, same = pairs[~pairs["identical"]], pairs[pairs["identical"]]
    dots = {**PHASE_STYLES[fit["phase"]], "linestyle": "none", "markersize": 3, "alpha": 0.5}
    ax.plot(distinct["initial"], distinct["delta"], **dots, markeredgewidth=0)
    ax.plot(same["initial"], same["delta"], **_IDENTICAL)
    if np.isnan(point := fit["breakpoint"]):
        return
    fitted = (pairs if identical else distinct)["initial"]
    for side, end in (("low", fitted.min()), ("high", fitted.max())):
        start = fit[f"start_{side}"]
        ax.plot([point, end], [start, start + fit[f"slope_{side}"] * (end - point)], **_LINES)
    ax.axvline(point, **_TROUGH)


def _verdict(fit: pd.Series[Any]) -> str:
    if np.isnan(fit["q"]):
        return "untested"
    return f"a U (q = {fit['q']:.2g})" if fit["is_u"] else "no significant U"


@figure_function
def plot_categories(runs: Runs, **options: Any) -> Figure:
    """The paper's Fig. 10: change of low, mid and high similarity pairs through the phases.

    One panel a run, or their mean with `pool=True`. It takes the options of `categories`.

    >>> figure = analysis.plot_categories(run)
    """
    snapshots = read(runs)
    table = category_change(snapshots, **options)
    pool = options.get("pool", False)
    names = [POOLED] if pool else [snapshot.name for snapshot in snapshots]
    figure, axes = layout.panels(names, share_y=True)
    styles = {category: layout.series_style(i) for i, category in enumerate(LEVELS)}
    for ax, name in zip(axes, names, strict=True):
        own = table if pool else table[table["run"] == name]
        for category, cells in own.groupby("category", sort=False):
            _course(ax, cells, styles[str(category)], pool)
        if own.empty:
            layout.say(ax, "No categories: no group differentiates in consolidation")
        layout.phase_axis(ax)
        ax.axhline(0, color=GREY, linewidth=0.7, zorder=0)
        layout.label(ax, "Repetitions, by phase", layout.CHANGE)
    legend = {f"{c} similarity": styles[c] for c in LEVELS if c in set(table["category"])}
    note = (
        f"Means ± standard error across {'runs' if pool else 'pairs'}. Mid is the groups that "
        "differentiate significantly in consolidation, so its dip there is by selection."
    )
    return layout.finish(figure, table.attrs, legend, note)


def _course(ax: Axes, cells: pd.DataFrame, style: Style, pool: bool) -> None:
    # Change is 0 at the first repetition by definition.
    origin = pd.DataFrame({"position": [0.0], "mean": 0.0, "sem": 0.0, "phase": "encoding"})
    curves = [pd.concat([origin, curve]) for _, curve in cells.groupby("run")]
    if pool:
        pieces = list(aligned_mean(curves, "mean").values())
    else:
        pieces = [tuple(curves[0][name].to_numpy() for name in ("position", "mean", "sem"))]
    for x, mean, error in pieces:
        ax.fill_between(
            x, mean - error, mean + error, color=style["color"], alpha=0.18, linewidth=0
        )
        ax.plot(x, mean, **style)
