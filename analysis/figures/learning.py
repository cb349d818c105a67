"""Accuracy and other means through the repetitions (the paper's Figs. 7, 11a, 13a and 14)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import check_flags, check_whole, names_in
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.kinds import curve
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import PHASE_STYLES, Axes, Style
from nmph_db.analysis.paper.phases import PHASE_CHOICES, accuracy_curves
from nmph_db.analysis.phase_rules import PHASES
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import PAIRED, Runs
from nmph_db.analysis.tables.means import Names, mean_curves
from nmph_db.analysis.text import capital
from nmph_db.analysis.values import called
from nmph_db.display import counted
from nmph_db.errors import InputError

_SHARES = (-0.03, 1.03)


def plot_accuracy(
    runs: Runs,
    *,
    condition: Names = PAIRED,
    aligned: bool = False,
    up_to: int | None = None,
    figsize: Size = None,
    **choices: Any,
) -> Figure:
    """Accuracy by repetition, coloured by phase, in one panel per run.

    `condition` is another design, or a list of them to overlay. `aligned=True` puts the runs in one
    panel, on an axis that gives each phase the same width. `up_to` shows only the first
    repetitions, without changing the phases. `choices` are as in `phases`.

    >>> figure = analysis.plot_accuracy(run)
    >>> with_control = analysis.plot_accuracy(run, condition=["paired", "unpaired"])
    """
    check_flags(aligned=aligned)
    first, *others = names_in("condition", condition or PAIRED)
    last = np.inf if up_to is None else check_whole("up_to", up_to)
    if others and aligned:
        raise InputError("aligned=True shows one condition, on that condition's own phases.")
    if others:
        result, table = mean_curves(runs, "correct", condition, {"phases": False} | choices)
        return _draw_means(Sheet(result, table[table["repetition"] <= last], figsize))
    result = Result(*select(runs, choices | {"condition": first}, PHASE_CHOICES))
    result.selection = result.selection.but(value="correct")
    table = accuracy_curves(result).rename(columns={"accuracy": "mean"})
    with Sheet(result, table[table["repetition"] <= last], figsize) as sheet:
        (_draw_aligned if aligned else _draw_phases)(sheet)
        counts = ", ".join(map(str, table.groupby("run", sort=False)["n"].first()))
        sheet.notes.append(f"Share of pairs whose target is the top prediction (n = {counts}).")
        sheet.note_identical()
    return sheet.figure


def plot_means(
    runs: Runs,
    *,
    value: Names = None,
    condition: Names = PAIRED,
    figsize: Size = None,
    **choices: Any,
) -> Figure:
    """The table of `means`: a line for each condition, in one panel per run and value.

    >>> figure = analysis.plot_means(run, value=["correct", "delta"], condition=None)
    """
    usual = {} if "phase" in choices else {"phases": False}
    result, table = mean_curves(runs, value, condition, usual | choices)
    return _draw_means(Sheet(result, table, figsize))


def _draw_means(sheet: Sheet) -> Figure:
    with sheet:
        parts = [own for _, own in sheet.table.groupby(["run", "value"], sort=False)]
        share_y = sheet.shares_scale and sheet.table["value"].nunique() == 1
        axes = sheet.panels([sheet.heading(own) for own in parts], share_y=share_y)
        for ax, own in zip(axes, parts, strict=True):
            run, value = sheet.result.run_called(own["run"].iloc[0]), own["value"].iloc[0]
            for name, line in own.groupby("condition", sort=False):
                style = sheet.legend.setdefault(str(name), styles.condition_style(run, str(name)))
                curve(sheet, ax, line["repetition"], line["mean"], style, error=line["sem"])
            across = styles.repetition_axis(ax, own["repetition"].max())
            sheet.label(ax, across, capital(called(value)))
            if value == "correct":
                ax.set_ylim(*_SHARES)
            sheet.note_count(run, counted(own["n"].iloc[0], run.unit))
        sheet.note_shams(sheet.table["condition"])
        sheet.note_identical()
    return sheet.figure


def _draw_phases(sheet: Sheet) -> None:
    for ax, own in sheet.by_run():
        for phase, points in own.groupby("phase", sort=False):
            style = sheet.phase_style(phase)
            # The step that leads into a phase takes its colour.
            led = own[(own["phase"] == phase) | (own["phase"].shift(-1) == phase)]
            line = {"color": style["color"]}
            curve(sheet, ax, led["repetition"], led["mean"], line, error=led["sem"])
            ax.plot(points["repetition"], points["mean"], **style, linestyle="none", zorder=3)
            if phase != PHASES[0]:
                _mark_start(ax, points["repetition"].iloc[0], style["color"])
        sheet.label(ax, styles.repetition_axis(ax, own["repetition"].max()), sheet.selection.label)
        ax.set_ylim(*_SHARES)


def _mark_start(ax: Axes, start: int, colour: str) -> None:
    ax.axvline(start, color=colour, linewidth=0.7, linestyle=":", zorder=0)
    look: Style = {"color": colour, "size": 8, "ha": "right", "rotation": 90}
    ax.annotate(f"r = {start:,}", (start, 0.02), (-2, 0), textcoords="offset points", **look)


def _draw_aligned(sheet: Sheet) -> None:
    curves = {str(name): own for name, own in sheet.table.groupby("run", sort=False)}
    (ax,) = sheet.panels([f"{len(curves)} runs" if len(curves) > 1 else next(iter(curves))])
    if len(curves) > 1:
        for index, (name, own) in enumerate(curves.items()):
            sheet.legend[name] = {"color": styles.series_style(index)["color"], "linewidth": 0.9}
            curve(sheet, ax, own["position"], own["mean"], sheet.legend[name] | {"zorder": 3})
        sheet.notes.append("Thick lines are the mean of the runs that have the phase.")
    for phase, part in aligned_means(list(curves.values())).items():
        look = {"color": PHASE_STYLES[phase]["color"], "linewidth": 2.8}
        curve(sheet, ax, part["position"], part["mean"], look, error=part["sem"])
    sheet.band_note = "Bands are ± one standard error across runs."
    sheet.label(ax, styles.phase_axis(ax), sheet.selection.label)
    ax.set_ylim(*_SHARES)


def aligned_means(curves: Sequence[pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """For each phase, the `mean` and `sem` at each `position`, across the curves that have it."""
    found = {}
    corners = [position for each in curves for position in each["position"]]
    for index, phase in enumerate(PHASES):
        x = np.unique(np.clip([index, *corners], index, index + 1))
        having = [each for each in curves if (each["phase"] == phase).any()]
        if having:
            values = pd.DataFrame(np.interp(x, each["position"], each["mean"]) for each in having)
            found[phase] = pd.DataFrame({"position": x, "mean": values.mean(), "sem": values.sem()})
    return found
