"""Means against the levels of a factor, and what the model said at each."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import names_in
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.kinds import curve
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import GREY, Axes, Style
from nmph_db.analysis.observe import observe
from nmph_db.analysis.questions.finding import observed, selection_of
from nmph_db.analysis.questions.trend import Over, on_common_ground, trend_question
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import Runs, Snapshot, read
from nmph_db.analysis.tables.cells import level_means, with_fit
from nmph_db.analysis.tables.means import Names
from nmph_db.analysis.text import capital, coverage, listing
from nmph_db.analysis.values import called
from nmph_db.config.trends import ACROSS_RUNS, NUMBERS, REPETITION, positions
from nmph_db.config.values import SAID
from nmph_db.display import counted

_FIT: Style = {"color": GREY, "linewidth": 1, "linestyle": "--"}
_ROLE_COLOURS = ("#117733", "#CC6677", "#DDAA33", "#88CCEE", "#BBBBBB")
_MOST_TICKS, _MOST_BARS = 12, 24
_OF_SAID = ("condition", "value", "at", "repetitions", "identical")


def plot_trend(
    runs: Runs, over: Over, *, alpha: float = 0.05, figsize: Size = None, **keys: Any
) -> Figure:
    """The means behind `trend`, against the first of `over`, with a line per level of a second.

    >>> figure = analysis.plot_trend(run, "repetition", value="correct", baseline="novel")
    """
    snapshots = read(runs)
    question, numbers = trend_question(snapshots, over, keys)
    # The means need no slope, so they can also be drawn for three labels or more.
    of_means = question.model_copy(update={"over": ()})
    selection = selection_of(of_means, alpha).at(snapshots[0], question.at)
    over_names = numbers_first(snapshots[0], selection.condition, question.over)
    within = [name for name in over_names if name not in ACROSS_RUNS]
    result, parts = Result(snapshots, selection), []
    if numbers is None:
        results = [observed(run, of_means, alpha) for run in snapshots]
    else:
        results = on_common_ground(snapshots, of_means, alpha)
    for run, own in zip(snapshots, results, strict=True):
        result.absorb(own)
        parts.append(level_means(own, run, within, selection.value))
    if numbers is not None:
        parts = [_against_numbers(parts, numbers, selection.scale)]
    with Sheet(result, pd.concat(parts), figsize) as sheet:
        axes = sheet.panels([part["run"].iloc[0] for part in parts], share_y=sheet.shares_scale)
        for ax, part in zip(axes, parts, strict=True):
            draw_trend(sheet, ax, sheet.result.run_called(part["run"].iloc[0]), part, over_names)
    return sheet.figure


def numbers_first(run: Snapshot, condition: str, over: Sequence[str]) -> list[str]:
    """In the order of a figure, which has the runs or else numbers across, and labels as lines."""
    factors = run.conditions.factors(condition)
    labelled = [name for name, levels in factors.items() if isinstance(levels[0], str)]
    return sorted(over, key=lambda name: (name not in ACROSS_RUNS, name in labelled))


def _against_numbers(
    parts: Sequence[pd.DataFrame], numbers: Sequence[float], scale: str
) -> pd.DataFrame:
    """The runs' means in one table, whose levels are their numbers."""
    table = pd.concat(
        part.rename(columns={"level": "second_level"}).assign(level=number, of_run=part["run"])
        for part, number in zip(parts, numbers, strict=True)
    )
    table = table.assign(run=counted(len(parts), "run")).reset_index(drop=True)
    return with_fit(table, NUMBERS, scale)


def draw_trend(
    sheet: Sheet, ax: Axes, run: Snapshot, table: pd.DataFrame, over: Sequence[str]
) -> None:
    """For one run's rows of `level_means`."""
    selection, levels = sheet.selection, table["level"].unique().tolist()
    is_labelled = isinstance(levels[0], str)
    lines = ["condition", "second_level"] if len(over) > 1 else ["condition"]
    for index, (key, line) in enumerate(table.groupby(lines, sort=False)):
        line = line if is_labelled else line.sort_values("level")
        x = line["level"].map(levels.index) if is_labelled else line["level"]
        names = [key[0]] if selection.baseline else []
        if len(over) > 1:
            style = styles.series_style(index)
            names.append(f"{over[1]} = {key[1]}")
        else:
            style = styles.condition_style(run, str(key[0]))
        if names:
            sheet.legend[", ".join(map(str, names))] = style
        curve(sheet, ax, x, line["mean"], style, error=line["ci_high"] - line["mean"])
        if line["fit"].notna().all() and len(line) > 2:
            ax.plot(x, line["fit"], **_FIT | {"color": style["color"]})
    if table["fit"].notna().any() and len(levels) > 2:
        sheet.legend["least-squares fit"] = _FIT
    across = "repetitions" if over[0] == REPETITION else over[0]
    if selection.scale == "log2" and not is_labelled:
        positions(over[0], levels, "log2")
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
        across += " (log scale)"
    ax.minorticks_off()
    if is_labelled:
        ax.set_xticks(range(len(levels)), levels)
    elif len(levels) <= _MOST_TICKS:
        ax.set_xticks(levels, list(map(_tick_text, levels)))
    sheet.label(ax, across, capital(called(selection.value)))
    sheet.band_note = f"Bands are {coverage(selection.alpha)} intervals of each mean."
    sheet.notes.append(f"Means over {counted(table['n'].max(), run.unit)}.")


def _tick_text(level: float) -> str:
    return f"{level / 1e6:,.0f}M" if level >= 1e7 else f"{level:,.10g}"


def plot_said(
    runs: Runs, condition: Names = None, *, figsize: Size = None, **choices: Any
) -> Figure:
    """The share of each role among the top predictions: a bar per condition, or per cell of one.

    `condition` names designs with trials; by default, all. A design of many cells gets a bar for
    each level of its first factor. `choices` are `at`, `repetitions` and `identical`.

    >>> figure = analysis.plot_said(run, ["paired", "unpaired"])
    """
    result, parts = Result(read(runs)), []
    for run in result.runs:
        names = run.conditions.listed_with_trials if condition is None else condition
        for name in names_in("condition", names):
            given = choices | {"condition": name, "value": "accuracy"}
            observations = observe(*select(run, given, _OF_SAID))
            result.absorb(observations)
            parts.append(_roles(observations, run))
    table = pd.concat(parts, ignore_index=True)
    columns, rows = min(len(result.runs), 3), math.ceil(len(result.runs) / 3)
    size = (4 + 2.4 * columns, 1 + rows * (0.8 + 0.28 * table["bar"].nunique()))
    with Sheet(result, table, figsize) as sheet:
        axes = sheet.panels([run.name for run in result.runs], size=size)
        for ax, (_, own) in zip(axes, table.groupby("run", sort=False), strict=True):
            left, bars = np.zeros(len(own)), range(len(own))
            for (role, meaning), colour in zip(SAID.items(), _ROLE_COLOURS, strict=True):
                ax.barh(bars, own[role], left=left, color=colour)
                left += own[role].to_numpy()
                label = role if role == "target" else f"{role}: {meaning}"
                sheet.legend[label] = {"color": colour, "linewidth": 7}
            ax.set_yticks(bars, [textwrap.fill(text, 36) for text in own["bar"]], size=7.5)
            ax.set(xlim=(0, 1), ylim=(len(own) - 0.5, -0.5))
            sheet.label(ax, "Share of top predictions", "")
        sheet.notes.append(f"At r = {listing(table['repetitions'].unique(), 'or')}.")
    return sheet.figure


def _roles(result: Result, run: Snapshot) -> pd.DataFrame:
    name = result.selection.condition
    over = [factor for factor, levels in run.conditions.factors(name).items() if len(levels) > 1]
    over = over[:2] if len(run.conditions.members(name)) <= _MOST_BARS else over[:1]
    shares = {role: level_means(result, run, over, f"said_{role}") for role in SAID}
    first = shares["target"]
    levels = first[["level", "second_level"][: len(over)]].to_numpy()
    bars = [
        " ".join([name, *(f"{k}={v}" for k, v in zip(over, own, strict=True))]) for own in levels
    ]
    table = first[["run", "condition", "n"]].assign(
        bar=bars, repetitions=result.rows["repetitions"].iloc[0]
    )
    table = table.assign(**{role: own["mean"] for role, own in shares.items()})
    if len(over) < 2:
        return table
    # The first factor's levels stand together, within each level of the second.
    return table.iloc[np.argsort(pd.factorize(levels[:, 1])[0], kind="stable")]
