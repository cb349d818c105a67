"""Answers as a table, and as figures that show the pairs behind each."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_pairs
from nmph_db.analysis.core.drawing.styles import COLOURS, GREY, PLAIN_TEXT, Axes, Figure, Style
from nmph_db.analysis.core.result import EACH_SHAM, Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import capital, coverage
from nmph_db.analysis.core.values import called
from nmph_db.analysis.questions.answers import Answer, answered
from nmph_db.analysis.topics.regression import draw_slope
from nmph_db.analysis.topics.u_shape import draw_shape, start_axis
from nmph_db.errors import InputError, did_you_mean

_COLUMNS = ["run", "name", "outcome", "estimate", "ci_low", "ci_high", "q", "n", "declared"]
_COLUMNS += ["sentence", "ask", "test", "p", "repetitions"]
_MEAN: Style = {"color": "black", "marker": "o", "markersize": 3.5, "linestyle": "none"}
_SHAM: Style = {"color": GREY, "marker": "_", "markersize": 7, "linestyle": "none"}


def answers(runs: Sequence[Snapshot], choices: Choices, question: str | None = None) -> Result:
    """The answer to each question: one row per question and run.

    `outcome` is `supported`, `contradicted`, `found`, `negligible`, `inconclusive` or `untested`.
    `declared` is `before` or `after` the trials, or `default` for a run with no stored question.
    For a U, `estimate` is the trough. Naming a `question` keeps its rows, corrected as before.

    With several runs, each answers the others' questions too. The `difference` columns then give
    each run minus its `baseline_run`.

    >>> analysis.answers(run).name[0]
    'u_shape'
    """
    every = [answer for group in answered(runs, choices.alpha) for answer in group]
    names = list(dict.fromkeys(answer.question.name for answer in every))
    if question is not None and question not in names:
        hint = did_you_mean(str(question), names)
        raise InputError(f"There is no question {question!r}, only {names}.{hint}")
    return result_of(
        runs, [each for each in every if question in (None, each.question.name)], choices
    )


def result_of(runs: Sequence[Snapshot], every: Sequence[Answer], choices: Choices) -> Result:
    result = Result.start(runs, choices)
    result.tell(*(notice for answer in every for notice in answer.caveats))
    result.rows = pd.DataFrame({"answer": every})
    rows = [_row(answer) for answer in every]
    return result.of(pd.DataFrame(rows) if rows else pd.DataFrame(columns=_COLUMNS))


def _row(answer: Answer) -> dict[str, Any]:
    found, question = answer.found, answer.question
    low, high = found.interval(answer.alpha)
    values = [answer.run.name, question.name, answer.outcome, found.value, low, high, answer.q]
    values += [found.n, answer.declared, answer.sentence, answer.ask, question.test, found.p]
    row = dict(zip(_COLUMNS, [*values, found.fit.get("repetitions", "")], strict=True))
    if gap := answer.difference:
        row |= {"baseline_run": gap.baseline, "difference": gap.value}
        row |= {f"difference_{name}": getattr(gap, name) for name in ("low", "high", "q")}
        row["difference_sentence"] = answer.difference_sentence
    return row


def _draw(canvas: Canvas, result: Result) -> None:
    """The pairs behind each answer, in one panel per question and run. `question` names one.

    >>> figure = analysis.plot_answers(run, "u_shape")
    """
    every: list[Answer] = result.rows["answer"].tolist()
    if not every:
        raise lacks.lack(result.runs[0], "question")
    several = len({each.ask for each in every}) > 1
    titles = [each.run.name + f"\n{each.ask}" * several for each in every]
    for ax, answer in zip(canvas.panels(titles), every, strict=True):
        _draw_answer(canvas, ax, answer)


def figures_of(group: Sequence[Answer], figsize: tuple[float, float]) -> list[Figure | None]:
    """For a page: a figure of each run's answer to one question, on one scale if they share it."""
    figures: list[Any] = [
        ANSWERS.figure(result_of([each.run], [each], Choices()), figsize=figsize)
        if each.found.n
        else None
        for each in group
    ]
    axes = [figure.axes[0] for figure in figures if figure]
    drawn = [each for each in group if each.found.n]
    has_layer = any(each.found.result and each.found.result.choices.has_layer for each in drawn)
    if not has_layer or len({each.run.config.metric for each in drawn}) == 1:
        ends = [end for ax in axes for end in ax.get_ylim()]
        for ax in axes:
            ax.set_ylim(min(ends), max(ends))
    return figures


def _draw_answer(canvas: Canvas, ax: Axes, answer: Answer) -> None:
    found, look = answer.found, {"color": COLOURS[0]}
    if not found.n or found.result is None:
        styles.say(ax, "There is nothing to draw")
        ax.set_axis_off()
    elif answer.question.test == "regress":
        draw_slope(canvas, ax, found.result, found.fit, look)
    elif answer.question.test == "u_shape":
        draw_shape(canvas, ax, found.result, found.pairs, found.fit, look)
        styles.label(ax, start_axis(found.result, found.run.name), found.result.choices.label)
    else:
        _draw_means(canvas, ax, answer)


def _draw_means(canvas: Canvas, ax: Axes, answer: Answer) -> None:
    """A strip of pairs for each design, and one for their difference."""
    found, question = answer.found, answer.question
    pairs = found.pairs[~found.pairs["identical"]].dropna(subset="value")
    strips = [(question.condition, pairs["value"])]
    origin = 0.0
    if question.baseline:
        against = f"mean of {found.shams} shams" if found.shams else question.baseline
        strips = [(question.condition, pairs["value"] + pairs["base"]), (against, pairs["base"])]
        strips.append(("difference", pairs["value"]))
        origin = _origin_of_difference(pairs)
    # The spread only keeps points apart, and is the same each time.
    spread = np.random.default_rng(0).uniform(-0.22, 0.1, len(pairs))
    for place, (_, values) in enumerate(strips):
        zero = origin if place == len(strips) - 1 else 0
        draw_pairs(canvas, ax, place + spread, values, pairs, {"color": COLOURS[place]}, zero)
        ax.plot(place + 0.24, zero + values.mean(), **_MEAN)
    if origin:
        to_and_fro = (lambda y: np.subtract(y, origin), lambda y: np.add(y, origin))
        ax.secondary_yaxis("right", functions=to_and_fro).set_ylabel("Difference")
    bar, ends = len(strips) - 0.76, origin + np.array(found.interval(answer.alpha))
    ax.vlines(bar, *ends, color="black", linewidth=1.2)
    ax.hlines(ends, bar - 0.06, bar + 0.06, color="black", linewidth=1.2)
    canvas.legend["mean"] = _MEAN
    if found.shams:
        each = strips[0][1].mean() - pairs.loc[:, pairs.columns.str.startswith(EACH_SHAM)].mean()
        ax.plot(np.full(len(each), 1.38), each, **_SHAM)
        canvas.legend["each sham's mean"] = _SHAM
    names = [
        name.replace(":", ":\n") if name in found.run.relations else textwrap.fill(name, 16)
        for name, _ in strips
    ]
    ax.set_xticks(range(len(strips)), names, **PLAIN_TEXT)
    ax.set_xlim(-0.5, len(strips) - 0.5)
    if "logprob" not in question.value or question.baseline:
        styles.zero_line(ax, origin)
    styles.label(ax, "", capital(called(question.value)))
    note = "" if np.isnan(found.p) else f" The bar is the {coverage(answer.alpha)} interval."
    canvas.notes.append(f"One point per {found.run.unit}.{note}")


def _origin_of_difference(pairs: pd.DataFrame) -> float:
    """The height at which a difference of 0 is drawn.

    Values far from 0, such as similarities near 1, would be flattened by an axis that reaches it.
    Their difference then has an axis of its own, which starts at the baseline's mean.
    """
    values = pd.concat([pairs["base"], pairs["base"] + pairs["value"]])
    is_far_from_zero = values.abs().min() > values.max() - values.min()
    return float(pairs["base"].mean()) if is_far_from_zero else 0.0


ANSWERS = Analysis(
    name="answers",
    table="answers",
    title="Answers",
    section="Answers",
    compute=answers,
    draw=_draw,
    needs=id,
    takes=("alpha",),
    entries=(),
)
