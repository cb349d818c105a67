"""Change against initial similarity: by phase, repetition, interference level and condition."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_flags, takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import NO_TRIALS, change_note, layer_title, phase_legend
from nmph_db.analysis.figures.curves import change_axes, draw_change, over_groups
from nmph_db.analysis.figures.layout import GREY, PHASE_STYLES, Style, figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import LEVELS, PHASES, POOLED
from nmph_db.analysis.statistics.group_change import change, controls
from nmph_db.config.grid import format_grid
from nmph_db.errors import InputError, MissingDataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WITH_IDENTICAL: Style = {"linestyle": ":", "linewidth": 1.1, "marker": "x", "markersize": 3.5}
_CONTROL_STYLES: dict[str, Style] = {
    "unpaired": {"color": "#000000", "linestyle": "--", "marker": "D", "markersize": 3.5},
    "novel": {"color": "#999999", "linestyle": ":", "marker": "v", "markersize": 4},
}
_CURVES_PER_PANEL = 6
_MAX_POINTS_NAMED = 4


def one_layer(table: pd.DataFrame) -> pd.DataFrame:
    if (table.groupby("run")["layer"].nunique() > 1).any():
        raise InputError("This figure shows one layer or band. Use plot_change_by_layer for more.")
    return table


def in_phase(table: pd.DataFrame, phase: str | None) -> pd.DataFrame:
    """One phase's rows, which stay corrected over all phases."""
    if phase is None:
        return table
    check_choice("phase", phase, PHASES)
    if phase not in set(table["phase"]):
        found = ", ".join(phase_legend(table))
        raise MissingDataError(f"No trial to analyse lies in {phase}, only in {found}.")
    return table[table["phase"] == phase].copy()


def refuse(options: Mapping[str, Any], names: Iterable[str], table: str) -> None:
    if taken := sorted(set(names) & set(options)):
        raise InputError(f"This figure does not take {taken[0]}=. Use analysis.{table} for that.")


def cells_for(snapshots: list[Snapshot], options: dict[str, Any], **fixed: Any) -> pd.DataFrame:
    """`change` for a figure, which leads with the pairs of two different tokens."""
    refuse(options, ["by", "by_group", *fixed], "change")
    return change(snapshots, **{"identical": False, **options, **fixed})


@figure_function
@takes(Outcome, Grouping, Phasing)
def plot_change(
    runs: Runs,
    *,
    phase: str | None = None,
    overlay: bool = False,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """Change against initial similarity in each phase, with corrected significance.

    One panel a run, or one for all with `pool=True`. `overlay=True` shows the runs together, in one
    panel a phase, and `phase` shows one phase alone. It takes the options of `change`, but leaves
    out pairs of a token with itself unless `identical=True`; dotted lines show the means with them.

    >>> figure = analysis.plot_change(run)
    >>> in_quartiles = analysis.plot_change(run, baseline="unpaired", groups=4)
    """
    check_flags(overlay=overlay)
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    table = in_phase(one_layer(cells_for(snapshots, options)), phase)
    if overlay:
        return _overlaid(canvas, table)
    by_run = dict(list(table.groupby("run", sort=False)))
    axes = canvas.panels([layer_title(*item) for item in by_run.items()], share_y=True)
    legend, everything = phase_legend(table), table.iloc[:0]
    if not table.attrs["identical"] and table["identical_share"].any():
        everything = in_phase(cells_for(snapshots, {**options, "identical": True}), phase)
        legend["with x = y pairs"] = {"color": GREY, **_WITH_IDENTICAL}
    for panel, (name, own) in zip(axes, by_run.items(), strict=True):
        edges = table.attrs["groups"][name]
        for key, cells in own.groupby("phase", sort=False):
            draw_change(panel, cells, edges, PHASE_STYLES[str(key)])
        for key, cells in everything[everything["run"] == name].groupby("phase"):
            _with_identical(panel, over_groups(cells, edges), PHASE_STYLES[str(key)]["color"])
        change_axes(panel, edges, table.attrs)
    return canvas.finish(table.attrs, legend, change_note(table))


def _with_identical(ax: Axes, cells: pd.DataFrame, colour: str) -> None:
    differs = cells["identical_share"] > 0
    near = differs | differs.shift(1, fill_value=False) | differs.shift(-1, fill_value=False)
    style: Style = {"color": colour, **_WITH_IDENTICAL}
    ax.plot(cells.index, cells["mean"].where(near), **style, markevery=differs.tolist())


def _overlaid(canvas: Canvas, table: pd.DataFrame) -> Figure:
    phases, groups, legend = list(phase_legend(table)), table.attrs["groups"], {}
    axes = dict(zip(phases, canvas.panels(phases, share_y=True), strict=True))
    for index, (name, own) in enumerate(table.groupby("run", sort=False)):
        legend[layer_title(name, own)] = style = layout.marked_style(index)
        for phase, cells in own.groupby("phase", sort=False):
            draw_change(axes[str(phase)], cells, groups[name], style)
    for ax in axes.values():
        change_axes(ax, sorted(edge for edges in groups.values() for edge in edges), table.attrs)
    return canvas.finish(table.attrs, legend, change_note(table))


@figure_function
@takes(Outcome, Grouping, Phasing)
def plot_change_by_repetition(
    runs: Runs, *, ax: Axes | None = None, figsize: Size = None, **options: Any
) -> Figure:
    """The paper's Fig. 8: change at about six repetitions, spread evenly over the phases.

    It takes the options of `change`.

    >>> figure = analysis.plot_change_by_repetition(run)
    """
    if options.get("pool"):
        raise InputError("Runs reach a phase at different repetitions, so these are not pooled.")
    canvas = Canvas(figsize, ax)
    table = one_layer(cells_for(read(runs), options, by="repetition"))
    by_run = dict(list(table.groupby("run", sort=False)))
    axes = canvas.panels([layer_title(*item) for item in by_run.items()], share_y=True)
    for panel, (name, own) in zip(axes, by_run.items(), strict=True):
        edges, lines = table.attrs["groups"][name], {}
        count = min(_CURVES_PER_PANEL // own["phase"].nunique(), len(layout.LINE_STYLES))
        for phase, cells in own.groupby("phase", sort=False):
            points = cells["repetition"].unique()
            places = np.unique(np.linspace(0, len(points) - 1, count).round().astype(int))
            for point, dashes in zip(points[places][::-1], layout.LINE_STYLES, strict=False):
                style = {**PHASE_STYLES[str(phase)], "linestyle": dashes, "markersize": 3.5}
                curve = cells[cells["repetition"] == point]
                lines[point] = draw_change(panel, curve, edges, style, band=False)
        order = sorted(lines)
        labels = [f"r = {point:,}" for point in order]
        panel.legend([lines[r] for r in order], labels, ncols=2, fontsize=7, handlelength=4)
        change_axes(panel, edges, table.attrs)
    # On the user's axes, a second legend would replace the first.
    legend = phase_legend(table) if ax is None else {}
    return canvas.finish(table.attrs, legend, change_note(table, band=False))


@figure_function
@takes(Outcome, Grouping, Phasing)
def plot_change_by_level(runs: Runs, *, figsize: Size = None, **options: Any) -> Figure:
    """The paper's main result: change at low, mid and high vocabulary interference.

    Balanced pairs are included. It takes the options of `change`.

    >>> figure = analysis.plot_change_by_level(run)
    """
    canvas = Canvas(figsize)
    table = one_layer(cells_for(read(runs), options, by="level"))
    names, thresholds = table["run"].unique(), table.attrs["thresholds"]
    for name, axes in zip(names, canvas.grid(len(names), len(LEVELS), share_y=True), strict=True):
        edges = table.attrs["groups"][name]
        cuts = {tuple(pair) for run, pair in thresholds.items() if name in (run, POOLED)}
        ranges = ["", "", ""]
        if len(cuts) == 1:
            low, high = cuts.pop()
            ranges = [f" (≤ {low:.3f})", f" ({low:.3f}–{high:.3f})", f" (> {high:.3f})"]
        for ax, level, span in zip(axes, LEVELS, ranges, strict=True):
            own = table[(table["run"] == name) & (table["level"] == level)]
            for phase, cells in own.groupby("phase", sort=False):
                draw_change(ax, cells, edges, PHASE_STYLES[str(phase)])
            if own.empty:
                layout.say(ax, "No pair of this level lies in a group")
            layout.title(ax, name, f"{level} interference{span}")
            change_axes(ax, edges, table.attrs)
    return canvas.finish(table.attrs, phase_legend(table), change_note(table))


@figure_function
@takes(Outcome, Grouping, Phasing, without=["condition"])
def plot_controls(
    runs: Runs,
    *,
    phase: str | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """Change in each condition, in one panel a run and phase.

    `phase` shows one phase alone. It takes the options of `controls`.

    >>> figure = analysis.plot_controls(run)
    """
    refuse(options, ["by", "by_group"], "controls")
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    table = in_phase(one_layer(controls(snapshots, **options)), phase)
    names, phases = table["run"].unique(), list(phase_legend(table))
    conditions = table["condition"].unique()
    # The first of the marked styles is black, like unpaired.
    styles = {
        name: _CONTROL_STYLES.get(name) or layout.marked_style(index + 1)
        for index, name in enumerate(sorted(set(conditions) - {PAIRED}, key=_controls_last))
    }
    for name, axes in zip(names, canvas.grid(len(names), len(phases), share_y=True), strict=True):
        edges = table.attrs["groups"][name]
        for panel, key in zip(axes, phases, strict=True):
            own = table[(table["run"] == name) & (table["phase"] == key)]
            for condition, cells in own.groupby("condition"):
                draw_change(panel, cells, edges, styles.get(str(condition), PHASE_STYLES[key]))
            if own.empty:
                layout.say(panel, NO_TRIALS)
            layout.title(panel, name, key + _span(table.attrs["points"][name].get(key, [])))
            change_axes(panel, edges, table.attrs)
    legend = {f"paired, {key}": PHASE_STYLES[key] for key in phases if PAIRED in conditions}
    designs = [snapshots[0].conditions[name].design for name in styles]
    meanings = [f"{d.name}: {d.description}." for d in designs if d.description]
    return canvas.finish(table.attrs, legend | styles, change_note(table), *meanings)


def _controls_last(name: str) -> tuple[bool, str]:
    return name in _CONTROL_STYLES, name


def _span(points: Sequence[int]) -> str:
    if len(points) > _MAX_POINTS_NAMED:
        return f" (r from {points[0]} to {points[-1]})"
    return f" (r = {format_grid(points)})" if points else ""
