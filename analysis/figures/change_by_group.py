"""Change against initial similarity: by phase, repetition, interference level and condition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.curves import (
    change_axes,
    change_note,
    draw_change,
    groups_of,
    over_groups,
)
from nmph_db.analysis.figures.layout import GREY, PHASE_STYLES, Style, figure_function
from nmph_db.analysis.results import LEVELS, PHASES
from nmph_db.analysis.statistics.group_change import change, controls
from nmph_db.config.grid import parse_grid
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WITH_IDENTICAL: Style = {"linestyle": ":", "linewidth": 1.1, "marker": "x", "markersize": 3.5}
_CONTROL_STYLES: dict[str, Style] = {
    "unpaired": {"color": "#000000", "linestyle": "--", "marker": "D", "markersize": 3.5},
    "novel": {"color": "#999999", "linestyle": ":", "marker": "v", "markersize": 4},
}
_CURVES_PER_PANEL = 6


def one_layer(table: pd.DataFrame) -> pd.DataFrame:
    if (table.groupby("run")["layer"].nunique() > 1).any():
        raise InputError("This figure shows one layer or band. Use plot_change_by_layer for more.")
    return table


def cells_for(snapshots: list[Snapshot], options: dict[str, Any], **fixed: Any) -> pd.DataFrame:
    """`change` for a figure, which leads with the pairs of two different tokens."""
    if taken := sorted({"by", "by_group", *fixed} & set(options)):
        raise InputError(f"This figure does not take {taken[0]}=. Use analysis.change for that.")
    return change(snapshots, **{"identical": False, **options, **fixed})


def phase_legend(table: pd.DataFrame) -> dict[str, Style]:
    return {phase: PHASE_STYLES[phase] for phase in PHASES if phase in set(table["phase"])}


def layer_title(name: object, cells: pd.DataFrame) -> str:
    return f"{name} ({layout.layer_name(cells['layer'].iloc[0])})"


@figure_function
def plot_change(runs: Runs, **options: Any) -> Figure:
    """Change against initial similarity in each phase, with corrected significance.

    One panel a run, or one for all with `pool=True`. It takes the options of `change`, but leaves
    out pairs of a token with itself unless `identical=True`; dotted lines show the means with them.

    >>> figure = analysis.plot_change(run)
    >>> beyond_exposure = analysis.plot_change(run, baseline="unpaired")
    """
    snapshots = read(runs)
    table = one_layer(cells_for(snapshots, options))
    by_run = dict(list(table.groupby("run", sort=False)))
    figure, axes = layout.panels([layer_title(*item) for item in by_run.items()], share_y=True)
    legend, everything = phase_legend(table), table.iloc[:0]
    if not table.attrs["identical"] and table["identical_share"].any():
        everything = cells_for(snapshots, {**options, "identical": True})
        legend["with x = y pairs"] = {"color": GREY, **_WITH_IDENTICAL}
    for ax, (name, own) in zip(axes, by_run.items(), strict=True):
        groups = groups_of(snapshots, str(name))
        for phase, cells in own.groupby("phase", sort=False):
            draw_change(ax, cells, groups, PHASE_STYLES[str(phase)])
        for phase, cells in everything[everything["run"] == name].groupby("phase"):
            cells = over_groups(cells, groups)
            differs = cells["identical_share"] > 0
            near = (
                differs | differs.shift(1, fill_value=False) | differs.shift(-1, fill_value=False)
            )
            style: Style = {"color": PHASE_STYLES[str(phase)]["color"], **_WITH_IDENTICAL}
            ax.plot(cells.index, cells["mean"].where(near), **style, markevery=differs.tolist())
        change_axes(ax, groups, table.attrs)
    return layout.finish(figure, table.attrs, legend, change_note(table))


@figure_function
def plot_change_by_repetition(runs: Runs, **options: Any) -> Figure:
    """The paper's Fig. 8: change at about six repetitions, spread evenly over the phases.

    >>> figure = analysis.plot_change_by_repetition(run)
    """
    if options.get("pool"):
        raise InputError("Runs reach a phase at different repetitions, so these are not pooled.")
    snapshots = read(runs)
    table = one_layer(cells_for(snapshots, options, by="repetition"))
    by_run = dict(list(table.groupby("run", sort=False)))
    figure, axes = layout.panels([layer_title(*item) for item in by_run.items()], share_y=True)
    for ax, (name, own) in zip(axes, by_run.items(), strict=True):
        groups, count = groups_of(snapshots, str(name)), _CURVES_PER_PANEL // own["phase"].nunique()
        for phase, cells in own.groupby("phase", sort=False):
            points = cells["repetition"].unique()
            picked = np.unique(np.linspace(0, len(points) - 1, min(count, 4)).round().astype(int))
            for point, dashes in zip(points[picked][::-1], layout.LINE_STYLES, strict=False):
                style = {**PHASE_STYLES[str(phase)], "linestyle": dashes, "markersize": 3.5}
                draw_change(ax, cells[cells["repetition"] == point], groups, style, band=False)
                ax.lines[-2].set_label(f"r = {point:,}")
        lines, labels = ax.get_legend_handles_labels()
        order = np.argsort([int(text[4:].replace(",", "")) for text in labels])
        ax.legend(
            [lines[i] for i in order],
            [labels[i] for i in order],
            ncols=2,
            fontsize=7,
            handlelength=4,
        )
        change_axes(ax, groups, table.attrs)
    return layout.finish(figure, table.attrs, phase_legend(table), change_note(table, band=False))


@figure_function
def plot_change_by_level(runs: Runs, **options: Any) -> Figure:
    """The paper's main result: change at low, mid and high vocabulary interference.

    Balanced pairs are included. It takes the options of `change`.

    >>> figure = analysis.plot_change_by_level(run)
    """
    snapshots = read(runs)
    table = one_layer(cells_for(snapshots, options, by="level"))
    names = table["run"].unique()
    figure, rows = layout.grid(len(names), len(LEVELS), share_y=True)
    thresholds = table.attrs["thresholds"]
    for name, axes in zip(names, rows, strict=True):
        groups = groups_of(snapshots, name)
        cuts = {tuple(pair) for run, pair in thresholds.items() if name in (run, "pooled")}
        ranges = ["", "", ""]
        if len(cuts) == 1:
            low, high = cuts.pop()
            ranges = [f" (≤ {low:.3f})", f" ({low:.3f}–{high:.3f})", f" (> {high:.3f})"]
        for ax, level, span in zip(axes, LEVELS, ranges, strict=True):
            own = table[(table["run"] == name) & (table["level"] == level)]
            for phase, cells in own.groupby("phase", sort=False):
                draw_change(ax, cells, groups, PHASE_STYLES[str(phase)])
            if own.empty:
                layout.say(ax, "No pairs at this level")
            layout.title(ax, name, f"{level} interference{span}")
            change_axes(ax, groups, table.attrs)
    return layout.finish(figure, table.attrs, phase_legend(table), change_note(table))


@figure_function
def plot_controls(runs: Runs, **options: Any) -> Figure:
    """Change in the paired, unpaired and novel conditions, in one panel a run and phase.

    It takes the options of `controls`.

    >>> figure = analysis.plot_controls(run)
    """
    if "by" in options:
        raise InputError("This figure does not take by=. Use analysis.controls for that.")
    snapshots = read(runs)
    table = one_layer(controls(snapshots, **options))
    names, phases = table["run"].unique(), list(phase_legend(table))
    figure, rows = layout.grid(len(names), len(phases), share_y=True)
    for name, axes in zip(names, rows, strict=True):
        groups = groups_of(snapshots, name)
        for ax, phase in zip(axes, phases, strict=True):
            own = table[(table["run"] == name) & (table["phase"] == phase)]
            for condition, cells in own.groupby("condition"):
                draw_change(
                    ax, cells, groups, _CONTROL_STYLES.get(str(condition), PHASE_STYLES[phase])
                )
            if own.empty:
                layout.say(ax, "No control trials in this phase")
            layout.title(ax, name, phase + _span(own["repetitions"]))
            change_axes(ax, groups, table.attrs)
    legend = {f"paired, {phase}": PHASE_STYLES[phase] for phase in phases} | _CONTROL_STYLES
    meaning = (
        "Unpaired: the same exposure, but never together. Novel: the same position, but first "
        "seen. Only a gap between paired and unpaired speaks for association."
    )
    return layout.finish(figure, table.attrs, legend, change_note(table), meaning)


def _span(repetitions: pd.Series[str]) -> str:
    # Parsing adds the first repetition, which no change includes.
    points = parse_grid(",".join(["1", *repetitions.unique()]).replace(";", ","))[1:]
    ends = sorted({*points[:1], *points[-1:]})
    return f" (r = {'–'.join(map(str, ends))})" if ends else ""
