"""The two-lines test, and similarity categories through the phases (the paper's Fig. 10)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import PAIRED, Runs, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import NO_TRIALS, phase_legend, value_label
from nmph_db.analysis.figures.change_by_group import in_phase, one_layer
from nmph_db.analysis.figures.curves import aligned_mean, draw_band
from nmph_db.analysis.figures.layout import GREY, PHASE_STYLES, Style, figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import LEVELS, POOLED
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection
from nmph_db.analysis.statistics.similarity_categories import category_change, why_none
from nmph_db.analysis.statistics.u_shape import u_shape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LINES: Style = {"color": "black", "linewidth": 1.6}
_IDENTICAL: Style = {"color": GREY, "marker": "x", "markersize": 3.5, "linestyle": "none"}
_TROUGH: Style = {"color": GREY, "linestyle": ":", "linewidth": 0.9}


@figure_function
@takes(Outcome, Phasing)
def plot_u_shape(
    runs: Runs,
    layer: int | str | None = None,
    baseline: str | None = None,
    *,
    identical: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    against: str = "layer",
    phase: str | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **shared: Any,
) -> Figure:
    """Every pair's change, with the two lines that `u_shape` fits, in one panel a run and phase.

    `phase` shows one phase alone. Other arguments are as in `u_shape`.

    >>> figure = analysis.plot_u_shape(run)
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    choices: dict[str, Any] = {"layer": layer, "baseline": baseline, **shared}
    table = u_shape(
        snapshots, **choices, identical=identical, against=against, alpha=alpha, family=family
    )
    table, pairs = in_phase(one_layer(table), phase), observe(snapshots, Selection(**choices)).rows
    condition, start = table.attrs["condition"], layout.INITIAL
    if against == "search":
        pairs["initial"] = pairs["search_initial"]
    elif condition != PAIRED:
        start = f"Similarity at r = 1, {condition}"
    names, shown = table["run"].unique(), list(phase_legend(table))
    rows = canvas.grid(len(names), len(shown), share_y=True)
    for name, axes in zip(names, rows, strict=True):
        for ax, phase in zip(axes, shown, strict=True):
            fits = table[(table["run"] == name) & (table["phase"] == phase)]
            own = pairs[(pairs["run"] == name) & (pairs["phase"] == phase)]
            if fits.empty:
                layout.say(ax, NO_TRIALS)
                layout.title(ax, name, phase)
            else:
                _scatter(ax, own, fits.iloc[0], identical)
                layout.title(ax, name, f"{phase}: {_verdict(fits.iloc[0])}")
            layout.zero_line(ax)
            layout.label(ax, start, value_label(table.attrs))
    fitted = table["breakpoint"].notna().any()
    legend = {"two-lines fit": _LINES, "breakpoint": _TROUGH} if fitted else {}
    if pairs["identical"].any():
        legend["x = y pair" if identical else "x = y pair (not fitted)"] = _IDENTICAL
    notes = ["One point a pair. A U needs a significant fall followed by a significant rise."]
    if table["start_correlation"].notna().any():
        notes.append(
            f"corr is the correlation of later with initial similarity, in {condition}. Near 0, a "
            "fall in ΔS says only that the start is forgotten."
        )
    return canvas.finish(table.attrs, legend, *notes)


def _scatter(ax: Axes, pairs: pd.DataFrame, fit: pd.Series[Any], identical: bool) -> None:
    distinct, same = pairs[~pairs["identical"]], pairs[pairs["identical"]]
    dots = {**PHASE_STYLES[fit["phase"]], "linestyle": "none", "markersize": 3, "alpha": 0.5}
    ax.plot(distinct["initial"], distinct["value"], **dots, markeredgewidth=0)
    ax.plot(same["initial"], same["value"], **_IDENTICAL)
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
    verdict = f"a U (q = {fit['q']:.2g})" if fit["is_u"] else "no significant U"
    correlation = fit["start_correlation"]
    return verdict if np.isnan(correlation) else f"{verdict}, corr\u00a0{correlation:+.2f}"


@figure_function
@takes(Outcome, Grouping, Phasing, without=["value", "minus"])
def plot_categories(
    runs: Runs, *, ax: Axes | None = None, figsize: Size = None, **options: Any
) -> Figure:
    """The paper's Fig. 10: change of low, mid and high similarity pairs through the phases.

    One panel a run, or their mean with `pool=True`. It takes the options of `categories`.

    >>> figure = analysis.plot_categories(run)
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    table = category_change(snapshots, **options)
    pool = options.get("pool", False)
    several = table["run"].nunique() > 1 and pool
    names = [POOLED] if pool else [snapshot.name for snapshot in snapshots]
    axes = canvas.panels(names, share_y=True)
    styles = {category: layout.series_style(i) for i, category in enumerate(LEVELS)}
    for ax, name in zip(axes, names, strict=True):
        own = table if pool else table[table["run"] == name]
        for category, cells in own.groupby("category", sort=False):
            _course(ax, cells, styles[str(category)], several)
        if own.empty:
            layout.say(ax, f"No categories: {why_none(table.attrs['points'][name])}")
        layout.phase_axis(ax)
        layout.zero_line(ax)
        layout.label(ax, "Repetitions, by phase", value_label(table.attrs))
    legend = {f"{c} similarity": styles[c] for c in LEVELS if c in set(table["category"])}
    note = (
        f"Means ± standard error across {'runs' if several else 'pairs'}. Mid is the groups that "
        "differentiate significantly in consolidation, so its dip there is by selection."
    )
    return canvas.finish(table.attrs, legend, note if legend else "")


def _course(ax: Axes, cells: pd.DataFrame, style: Style, several: bool) -> None:
    # Change is 0 at the first repetition by definition.
    origin = pd.DataFrame({"position": [0.0], "mean": 0.0, "sem": 0.0, "phase": "encoding"})
    curves = [pd.concat([origin, curve]) for _, curve in cells.groupby("run")]
    if several:
        pieces = list(aligned_mean(curves, "mean").values())
    else:
        pieces = [tuple(curves[0][name].to_numpy() for name in ("position", "mean", "sem"))]
    for x, mean, error in pieces:
        draw_band(ax, x, mean, error, style["color"])
        ax.plot(x, mean, **style)
