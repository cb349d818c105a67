"""The figures of contrasts, comparisons, regressions and the U."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import names_in
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.kinds import intervals, scatter
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import FIT, GREY, PHASE_STYLES, Axes, Style
from nmph_db.analysis.layers import layer_name
from nmph_db.analysis.observe import observe
from nmph_db.analysis.result import in_order
from nmph_db.analysis.selection import CHOICES, Selection, check_keywords, select
from nmph_db.analysis.snapshot import PAIRED, Runs
from nmph_db.analysis.tables.compare import compared
from nmph_db.analysis.tables.contrasts import contrast_tests
from nmph_db.analysis.tables.regress import slope_tests, terms
from nmph_db.analysis.tables.u_shape import u_tests
from nmph_db.analysis.text import capital, coverage, q_text, signed
from nmph_db.analysis.values import called

_UNSPLIT = [name for name in CHOICES if name != "by"]
_UNADJUSTED: Style = {"color": GREY, "linewidth": 1.2, "linestyle": "--"}
_TROUGH: Style = {"color": "#F8E8C6", "linewidth": 7}


def plot_contrasts(
    runs: Runs,
    *,
    condition: str | None = None,
    baseline: str | None = None,
    figsize: Size = None,
    **choices: Any,
) -> Figure:
    """The table of `contrasts`: each one's mean and interval in each phase, in one panel per run.

    >>> figure = analysis.plot_contrasts(run, value="correct")
    """
    check_keywords(choices, _UNSPLIT)
    with Sheet(*contrast_tests(runs, condition, baseline, choices), figsize) as sheet:
        table = sheet.table
        names = table["condition"] + " − " + table["baseline"]
        labels = names.map(_wrapped) + "\n" + table["question"].map(_wrapped)
        parts = [own for _, own in table.groupby("run", sort=False)]
        _draw_intervals(sheet, labels, parts, [sheet.heading(own) for own in parts])
        what = " − ".join(map(called, sheet.selection.values))
        for ax in sheet.figure.axes:
            ax.set_xlabel(textwrap.fill(f"Difference in {what}", 44))
        for ax in sheet.figure.axes[1:] if sheet.shares_scale else ():
            ax.sharex(sheet.figure.axes[0])
            ax.autoscale(axis="x")
        sheet.note_shams([*table["condition"], *table["baseline"]])
        sheet.notes.append("Each contrast uses the repetitions that its two conditions share.")
    return sheet.figure


def plot_compare(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """The table of `compare`: each run's difference from its baseline run, with its interval.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> again = db.run(run.config.model, "again", pairs=pairs, repetitions="1-3", progress=False)
    >>> figure = analysis.plot_compare([run, again], value="accuracy")
    """
    check_keywords(choices, _UNSPLIT)
    with Sheet(*compared(runs, choices), figsize) as sheet:
        table = sheet.table
        labels = table["run"].map(_wrapped) + "\n" + ("− " + table["baseline_run"]).map(_wrapped)
        _draw_intervals(sheet, labels, [table], ["Difference between runs"])
        what = sheet.heading(table, sheet.selection.label)
        sheet.figure.axes[0].set_xlabel(textwrap.fill(what, 44))
        sheet.notes.append("Each uses the pairs and the repetitions that its two runs share.")
    return sheet.figure


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 38)


def _draw_intervals(
    sheet: Sheet, labels: pd.Series[str], parts: Sequence[pd.DataFrame], titles: Sequence[str]
) -> None:
    place, names = pd.factorize(labels)
    lines = sum(name.count("\n") + 2 for name in names)
    across = 2 if len(parts) == 4 else min(len(parts), 3)
    size = max(6.4, 2.6 + 3.3 * across), math.ceil(len(parts) / across) * (0.16 * lines + 0.9) + 0.8
    titles = list(map(_wrapped, titles))  # the labels take part of their room
    for ax, own in zip(sheet.panels(titles, share_y=True, size=size), parts, strict=True):
        own = own.assign(place=place[own.index], filled=own["q"] < sheet.selection.alpha)
        phases = in_order(own, ["phase"]).groupby("phase", sort=False)
        intervals(ax, [(rows, sheet.phase_style(phase)) for phase, rows in phases], list(names))
    if sheet.table["ci_low"].notna().any():
        sheet.notes.append(f"Lines are uncorrected {coverage(sheet.selection.alpha)} intervals.")
    if "shams" in sheet.table:
        sheet.notes.append("Against shams, the interval is that of their spread.")
    sheet.note_identical()
    sheet.note_tests(sheet.table)


def plot_u_shape(runs: Runs, *, figsize: Size = None, **choices: Any) -> Figure:
    """Every pair's change, with the two lines that `u_shape` fits, in one panel per run and phase.

    >>> figure = analysis.plot_u_shape(run)
    """
    result = observe(*select(runs, choices, _UNSPLIT))
    with Sheet(result, u_tests(result), figsize) as sheet:
        for ax, fits in sheet.by_run_and("phase"):
            heading, (fit,) = sheet.heading(fits), fits.to_dict("records")
            verdict = f"U {fit['verdict']}"
            if fit["is_u"]:
                verdict = f"a U ({q_text(fit['q'], result.selection.alpha)})"
            phase = f"{fit['phase']}: " if result.selection.by_phase else ""
            sheet.title(ax, heading, phase + verdict)
            draw_u(sheet, ax, _rows_of(result.rows, fit), fit, result.selection)
    return sheet.figure


def plot_regress(
    runs: Runs,
    predictors: str | Iterable[str],
    *,
    adjust: bool = True,
    figsize: Size = None,
    **choices: Any,
) -> Figure:
    """The pairs and the lines of `regress`, in one panel per run, phase and term.

    >>> figure = analysis.plot_regress(run, "initial_similarity", value="accuracy")
    """
    result, names = observe(*select(runs, choices, _UNSPLIT)), names_in("predictors", predictors)
    with Sheet(result, slope_tests(result, names, adjust), figsize) as sheet:
        fits, titles = sheet.table.to_dict("records"), []
        for fit in fits:
            test = f"{signed(fit['estimate'])}, {q_text(fit['q'], result.selection.alpha)}"
            heading = sheet.heading(sheet.table[sheet.table["run"] == fit["run"]])
            what = "slope" if fit["phase"] == "all" else fit["phase"]
            titles.append(f"{heading}\n{what}: {'untested' if np.isnan(fit['q']) else test}")
        for ax, fit in zip(sheet.panels(titles, share_y=sheet.shares_scale), fits, strict=True):
            draw_slope(sheet, ax, _rows_of(result.rows, fit), fit, names, result.selection)
    return sheet.figure


def _rows_of(rows: pd.DataFrame, fit: dict[Any, Any]) -> pd.DataFrame:
    in_cell: pd.Series[bool] = (rows["run"] == fit["run"]) & (rows["phase"] == fit["phase"])
    return rows[rows["counted"] & in_cell]


def _draw_pairs(
    sheet: Sheet, ax: Axes, x: Any, rows: pd.DataFrame, phase: str, selection: Selection
) -> None:
    in_phase = selection.but(phase=phase) if selection.by_phase else selection
    scatter(sheet, ax, x, rows, PHASE_STYLES[phase], in_phase)
    sheet.notes.append(f"One point per {sheet.result.runs[0].unit}.")
    sheet.note_identical()


def draw_u(
    sheet: Sheet, ax: Axes, rows: pd.DataFrame, fit: dict[Any, Any], selection: Selection
) -> None:
    """Unlike a group, a pair's start here is that of the layer and the condition shown."""
    _draw_pairs(sheet, ax, rows["initial"], rows, fit["phase"], selection)
    if not np.isnan(point := fit["breakpoint"]):
        for side, end in (("low", rows["initial"].min()), ("high", rows["initial"].max())):
            start = fit[f"start_{side}"]
            ax.plot([point, end], [start, start + fit[f"slope_{side}"] * (end - point)], **FIT)
        ax.axvspan(fit["trough_from"], fit["trough_to"], color=_TROUGH["color"], zorder=0)
        sheet.legend |= {"two-lines fit": FIT, "pairs taken as the trough": _TROUGH}
        sheet.notes.append("A U needs a significant fall, then a significant rise.")
    if selection.pool:
        sheet.notes.append("Lines allow for each run's own level.")
    styles.zero_line(ax)
    design = "" if selection.condition == PAIRED else f" of {selection.condition}"
    sheet.label(ax, f"Initial similarity{design} ({layer_name(fit['layer'])})", selection.label)


def draw_slope(
    sheet: Sheet,
    ax: Axes,
    rows: pd.DataFrame,
    fit: dict[Any, Any],
    names: Sequence[str],
    selection: Selection,
) -> None:
    """The points are the pairs' real values, and the lines pass through their mean."""
    sheet.label(ax, capital(fit["term"].replace("_", " ")), selection.label)
    x = terms(rows, names)[fit["term"]]
    _draw_pairs(sheet, ax, x, rows, fit["phase"], selection)
    if np.isnan(fit["estimate"]):
        return
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, rows["value"].mean() + fit["estimate"] * (ends - x.mean()), **FIT)
    if fit["unadjusted"] != fit["estimate"]:
        heights = rows["value"].mean() + fit["unadjusted"] * (ends - x.mean())
        ax.plot(ends, heights, **_UNADJUSTED)
        sheet.legend |= {"at equal initial similarity": FIT, "without that": _UNADJUSTED}
    if len(names) > 1:
        sheet.notes.append("Lines hold the other predictors equal.")
