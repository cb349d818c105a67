"""`power` and its figure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Real

import numpy as np

from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.choices import VALUE, Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.pilots.pairs_needed import Asked, pairs_needed
from nmph_db.analysis.pilots.simulation import simulated_power
from nmph_db.config.question import Question
from nmph_db.display import counted
from nmph_db.errors import InputError


def power(
    runs: Sequence[Snapshot],
    choices: Choices,
    effect: float | Question | None = None,
    per_group: int | Iterable[int] | None = None,
    *,
    question: Asked | None = None,
    test: str | Iterable[str] | None = None,
    phase: str | None = None,
    group: float | None = None,
    draws: int = 200,
    seed: int = 0,
) -> Result:
    """With this run as the pilot: the pairs that a question needs, or the power of fixed sizes.

    `question` is a question, or the name of one of the run's. `pairs` is then the number that finds
    its `smallest` effect, or `effect`, in 80% of runs, after the correction for the run's other
    questions. For a U, the effect is how much lower a parabola is in the middle than at its ends.

    Without a question, it gives the share of `draws` new runs that detect `effect`, for each
    `per_group`. They are drawn from the pilot's residuals, and go through the real test and
    correction. `se` is the error of so many draws. The effect lies only in `phase`, by default
    consolidation. `test` is one or several of these, by default all that the pilot supports:

    - `"group"`: `change` finds a shift in the middle group, or that of the similarity `group`.
    - `"contrast"`: `contrasts` finds a shift in all pairs, for each contrast or that of `baseline`.
    - `"u_shape"`: `u_shape` finds the parabola, on top of the pilot's own slope.

    >>> question = nmph_db.Question(name="exposure", baseline="novel", smallest=0.05)
    >>> pairs = analysis.power(run, question=question).pairs[0]
    >>> analysis.power(run, 0.1, per_group=[12, 24], test="group", groups=2).per_group.tolist()
    [12, 24]
    """
    if isinstance(effect, Question) and question is None:
        question, effect = effect, None
    is_number = (
        isinstance(effect, Real) and not isinstance(effect, bool) and np.isfinite(float(effect))
    )
    if not is_number and (effect is not None or question is None):
        raise InputError(f"effect must be a number, such as 0.05, not {effect!r}.")
    size = float(effect) if isinstance(effect, Real) else 0.0
    if question is None:
        return simulated_power(runs[0], choices, size, per_group, test, phase, group, draws, seed)
    others = (per_group, test, phase, group, choices.phases, choices.repetitions)
    if any(each is not None for each in others) or choices.but(alpha=0.05) != Choices():
        raise InputError("A question says what it tests, so give only effect and alpha with it.")
    return pairs_needed(runs[0], question, size, choices.alpha, draws, seed)


def _draw(canvas: Canvas, result: Result) -> None:
    """Power against the pairs in each group, a line per test. Its arguments are those of `power`.

    >>> figure = analysis.plot_power(run, effect=0.1, test="group", groups=2)
    """
    table, first = result.table, result.table.iloc[0]
    where = "" if first["phase"] == "all" else f" in {first['phase']}"
    (ax,) = canvas.panels([f"{result.more['run']}: an effect of {first['effect']:g}{where}"])
    for index, (target, own) in enumerate(table.groupby("target", sort=False)):
        style = canvas.legend[str(target).replace(" less ", " − ")] = styles.series_style(index)
        ax.errorbar(own["per_group"], own["power"], own["se"], elinewidth=0.7, **style)
    ax.set_xticks(table["per_group"].unique())
    ax.set_ylim(-0.03, 1.03)
    styles.label(ax, f"Pairs in each of {counted(first['groups'], 'group')}", "Power")
    canvas.notes.append(
        f"{result.choices.label} is shifted. Share of {result.more['draws']:,} runs drawn from "
        f"this one's residuals that detect it at Benjamini–Yekutieli q < {result.choices.alpha:g}, "
        "± the standard error of the draws."
    )


POWER = Analysis(
    name="power",
    table="power",
    title="Power",
    section="Power",
    compute=power,
    draw=_draw,
    takes=(*VALUE, "groups", "alpha"),
    table_only=("question",),
    entries=(),
    one_run=True,
)
