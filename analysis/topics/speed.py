"""How quickly each pair is learned."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core import columns
from nmph_db.analysis.core.alike import sets_of
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.observations import no_change
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.timeline import timelines
from nmph_db.analysis.core.values import to_criterion
from nmph_db.analysis.topics.change import has_change
from nmph_db.analysis.topics.regression import SECTION
from nmph_db.errors import InputError


def learning_speed(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """How quickly each pair is learned: one row per pair, with its own columns.

    `accuracy` is the mean over the repetitions after the first. `to_criterion` is the first
    repetition that is correct and is followed by a correct one, or is the last. A pair that never
    gets there is `censored`, and has the last repetition, as survival analysis expects.

    >>> speed = analysis.learning_speed(run)
    >>> never_learned = speed[speed.censored]
    """
    found, result = timelines(runs, choices.but(value="to_criterion"))
    parts = []
    for timeline in found:
        run, grid, correct = timeline.snapshot, np.array(timeline.grid), timeline.correct
        if len(grid) == 1 and choices.repetitions is not None:
            raise InputError("repetitions leaves no point after the first to learn from.")
        if len(grid) == 1:
            raise no_change(timeline, [choices.condition])
        pairs, (reached, censored) = (
            run.pairs[timeline.whole & run.own],
            to_criterion(correct, grid),
        )
        speeds = {"accuracy": correct[:, 1:].mean(axis=1), "to_criterion": reached}
        users = columns.split_by(run.run.extra_columns, [run])
        part = pairs[["pair_id", "x", "y"]].assign(**speeds, censored=censored)
        part = part.join(pairs[["similarity_group", "initial_similarity"]])
        part.insert(0, "run", run.name)
        parts.append(part.assign(**{name: columns.users_column(pairs, name) for name in users}))
    return result.of(pd.concat(parts))


def _draw(canvas: Canvas, result: Result, by: str | None = None) -> None:
    """The share of pairs that have reached the criterion of `learning_speed`, a line per run.

    `by` is a column of supplied pairs. Each run then has a panel, with a line for each of the
    column's values, or for each third of a continuous one.

    >>> figure = analysis.plot_learning_speed(run)
    """
    table, runs, condition = result.table, result.runs, result.choices.condition
    if by is None:
        line, canvas.legend = table["run"], styles.run_styles(runs)
        axes = canvas.panels(["Learning speed"]) * len(runs)
    else:
        line = _categories(runs, table, by)
        canvas.legend = {name: styles.series_style(i) for i, name in enumerate(line.cat.categories)}
        axes = canvas.panels([run.name for run in runs], share_y=True)
    for ax, (name, grid) in zip(axes, result.grid.items(), strict=True):
        for key, own in table[table["run"] == name].groupby(line, observed=True):
            reached = own["to_criterion"].mask(own["censored"])
            shares = [(reached <= point).mean() for point in grid]
            ax.plot(grid, shares, drawstyle="steps-post", **canvas.legend[str(key)])
        label = "Share of pairs at criterion" + ("" if condition == PAIRED else f", {condition}")
        styles.repetition_axis(ax, max(grid[-1] for grid in result.grid.values()), label)
        ax.set_ylim(-0.03, 1.03)
    canvas.notes += [
        "The criterion is a correct prediction at two grid points in a row, or at the last.",
        f"Pairs with no {by} are left out." if line.isna().any() else "",
    ]


def _categories(runs: Sequence[Snapshot], table: pd.DataFrame, by: str) -> pd.Series[Any]:
    known = pd.concat({run.name: columns.predictor(run, by) for run in runs})
    values = table.join(known.rename("own column"), on=["run", "pair_id"])["own column"]
    columns.require_few_categories(by, values)
    parts = pd.qcut(values, 3, duplicates="drop") if columns.is_continuous(values) else values
    ends = values.groupby(parts, observed=True).agg(["min", "max"])
    names = {
        part: f"{by}: " + " to ".join(dict.fromkeys(map(_short, (low, high))))
        for part, low, high in ends.itertuples()
    }
    return parts.astype(object).map(names).astype(pd.CategoricalDtype(list(names.values())))


def _short(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    for suffix, own in sets_of(runs, lambda run: tuple(columns.usable_predictors(run))):
        for by in columns.usable_predictors(own[0])[:1]:
            yield Entry(
                f"learning_speed{suffix}", f"Learning speed, by {by}", {"by": by}, BOTH, own
            )


SPEED = Analysis(
    name="learning_speed",
    table="learning_speed",
    title="Learning speed",
    section=SECTION,
    compute=learning_speed,
    draw=_draw,
    needs=has_change,
    takes=("condition", "repetitions"),
    table_only=(),
    entries=_entries,
)
