"""The pairs behind each answer."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.estimates import draw_slope, draw_u
from nmph_db.analysis.figures.factors import draw_trend, numbers_first
from nmph_db.analysis.figures.kinds import scatter
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import GREY, Axes, Style
from nmph_db.analysis.questions.answers import Answer, answer_table, answered, named
from nmph_db.analysis.questions.finding import Finding
from nmph_db.analysis.snapshot import Runs, read
from nmph_db.analysis.stats.means import sham_columns
from nmph_db.analysis.tables.cells import level_means
from nmph_db.analysis.text import capital, coverage
from nmph_db.analysis.values import called

# In inches. Two answers fit side by side on a page, and one on a phone.
PAGE_SIZE = (4.6, 3.3)
# How far a mean stands to the right of its pairs.
_BESIDE = 0.24
_MEAN: Style = {"color": "black", "marker": "o", "markersize": 3.5, "linestyle": "none"}
_SHAM: Style = {"color": GREY, "marker": "_", "markersize": 7, "linestyle": "none"}


def plot_answers(
    runs: Runs, question: str | None = None, *, alpha: float = 0.05, figsize: Size = None
) -> Figure:
    """The pairs behind each answer, in one panel per question and run. `question` names one.

    >>> figure = analysis.plot_answers(run, "u_shape")
    """
    snapshots = read(runs)
    if not (groups := named(answered(snapshots, alpha), question)):
        raise lacks.lack(snapshots[0], "question")
    return answers_figure(groups, figsize)


def answers_figure(groups: Sequence[Sequence[Answer]], figsize: Size = None) -> Figure:
    every = [answer for group in groups for answer in group]
    runs = list(dict.fromkeys(answer.run for answer in every))
    with Sheet(*answer_table(runs, groups), figsize) as sheet:
        titles = [each.run.name + (f"\n{each.ask}" if len(groups) > 1 else "") for each in every]
        axes = iter(sheet.panels(titles))
        for group in groups:
            panels = [(next(axes), answer.finding) for answer in group]
            for ax, finding in panels:
                _draw(sheet, ax, finding)
            _share_axes([(ax, finding) for ax, finding in panels if finding.n])
    return sheet.figure


def page_figures(group: Sequence[Answer]) -> list[Figure | None]:
    """The panels of one question as figures of their own, which a narrow page can stack."""
    figures = [answers_figure([[each]], PAGE_SIZE) if each.finding.n else None for each in group]
    pairs = zip(figures, group, strict=True)
    _share_axes([(figure.axes[0], answer.finding) for figure, answer in pairs if figure])
    return figures


def _share_axes(panels: Sequence[tuple[Axes, Finding]]) -> None:
    """Runs' answers to one question get the same axes, unless their metrics differ."""
    metrics = {each.run.config.metric for _, each in panels if each.result.selection.has_layer}
    if len(panels) < 2 or len(metrics) > 1:
        return
    across = [end for ax, _ in panels for end in ax.get_xlim()]
    up = [end for ax, _ in panels for end in ax.get_ylim()]
    for ax, _ in panels:
        ax.set(xlim=(min(across), max(across)), ylim=(min(up), max(up)))


def _draw(sheet: Sheet, ax: Axes, finding: Finding) -> None:
    selection = sheet.selection = finding.result.selection
    if not finding.n:
        sheet.say(ax, "There is nothing to draw")
        ax.set_axis_off()
    elif finding.question.test == "regress":
        draw_slope(sheet, ax, finding.pairs, finding.row, finding.predictors, selection)
    elif finding.question.test == "trend":
        over = numbers_first(finding.run, selection.condition, selection.over)
        means = level_means(finding.result, finding.run, over, selection.value)
        draw_trend(sheet, ax, finding.run, means, over)
    elif finding.question.test == "u_shape":
        draw_u(sheet, ax, finding.pairs, finding.row, selection)
    else:
        _draw_strips(sheet, ax, finding)


def _draw_strips(sheet: Sheet, ax: Axes, finding: Finding) -> None:
    """A strip of pairs for each condition, and one for their difference."""
    run, pairs, selection = finding.run, finding.pairs, finding.result.selection
    # A condition alone may have more repetitions than the two share.
    shared = tuple(sorted(finding.result.trials["repetition"].unique().tolist()))
    selection, sides = selection.but(repetitions=shared, phases=False), [pairs["value"]]
    if selection.baseline:
        sides = [pairs["value"] + pairs["base"], pairs["base"]]
    # The spread only keeps points apart, and is the same each time.
    spread, labels, origin = np.random.default_rng(0).uniform(-0.22, 0.1, len(pairs)), [], 0.0
    for place, (name, values) in enumerate(zip(selection.conditions, sides, strict=True)):
        alone = selection.but(condition=name, baseline=None)
        look = styles.condition_style(run, name)
        scatter(sheet, ax, place + spread, pairs.assign(value=values), look, alone)
        ax.plot(place + _BESIDE, values.mean(), **_MEAN)
        if finding.shams > 1 and run.conditions.is_sham(name):
            _draw_each_sham(sheet, ax, place, pairs)
            name = f"mean of {finding.shams} shams"
        labels.append(textwrap.fill(name.replace(":", ": "), 16))
    if selection.baseline:
        origin = _origin_of_difference(ax, pd.concat(sides), pairs["base"].mean())
        scatter(sheet, ax, 2 + spread, pairs, {"color": GREY}, selection, origin)
        ax.plot(2 + _BESIDE, origin + finding.estimate.value, **_MEAN)
        labels.append("difference")
    sheet.legend["mean"] = _MEAN
    sheet.notes.append(f"One point per {run.unit}.")
    if not finding.untested:
        bar = len(labels) - 1 + _BESIDE
        ends = [origin + finding.estimate.ci_low, origin + finding.estimate.ci_high]
        ax.vlines(bar, ends[0], ends[1], color="black", linewidth=1.2)
        ax.hlines(ends, bar - 0.06, bar + 0.06, color="black", linewidth=1.2)
        sheet.notes.append(f"The bar is the {coverage(selection.alpha)} interval.")
    ax.set_xticks(range(len(labels)), labels)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    if "logprob" not in selection.value or selection.baseline:
        styles.zero_line(ax, origin)
    sheet.label(ax, "", capital(called(selection.value)))


def _draw_each_sham(sheet: Sheet, ax: Axes, place: int, pairs: pd.DataFrame) -> None:
    """The rows hold each sham as a difference, from which its own mean follows."""
    differences, base = pairs[sham_columns(pairs)].mean(), pairs["base"].mean()
    means = base + differences if place == 0 else base + pairs["value"].mean() - differences
    ax.plot(np.full(len(means), place + 0.38), means, **_SHAM)
    sheet.legend["each sham's mean"] = _SHAM


def _origin_of_difference(ax: Axes, values: pd.Series[float], base: float) -> float:
    """The height at which a difference of 0 is drawn.

    Values far from 0, such as similarities near 1, would be flattened by an axis that reaches it.
    Their difference then has an axis of its own, which starts at the baseline's mean.
    """
    if values.abs().min() <= values.max() - values.min():
        return 0.0
    to_and_fro = (lambda y: np.subtract(y, base), lambda y: np.add(y, base))
    ax.secondary_yaxis("right", functions=to_and_fro).set_ylabel("Difference")
    return base
