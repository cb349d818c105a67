"""Each attention head's scores, and the heads that a run's lesions silence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import Analysis, Entry
from nmph_db.analysis.core.checks import check_choice
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import capital, listing

SCORES = {
    "induction": "to the token after the earlier occurrence",
    "previous_token": "to the token before",
}
_MARKS = [("#D55E00", "o"), ("#000000", "s"), ("#CC79A7", "D"), ("#E69F00", "^")]


def _has_scores(run: Snapshot) -> None:
    if not run.config.scores_heads:
        raise lacks.not_asked_for(run, "head scores", head_scores=True)
    if run.head_scores.empty:
        raise lacks.no_rows(run, "head scores")


def _scores(runs: Sequence[Snapshot], choices: Choices) -> Result:
    for run in runs:
        _has_scores(run)
    table = pd.concat({run.name: run.head_scores for run in runs}, names=["run"])
    return Result.start(runs, choices).of(table.reset_index(level="run"))


def _draw(canvas: Canvas, result: Result, *, score: str | None = None) -> None:
    """Block × head heat maps of both scores, with each condition's lesioned heads marked.

    `score` shows `"induction"` or `"previous_token"` alone.

    >>> figure = analysis.plot_heads(run.extend(head_scores=True, progress=False))
    """
    if score is not None:
        check_choice("score", score, list(SCORES))
    scores = list(SCORES) if score is None else [score]
    for run, axes in zip(result.runs, canvas.grid(len(result.runs), len(scores)), strict=True):
        lesions = run.lesions[run.lesions["condition"].isin(_distinct(run))]
        names = lesions["condition"].map(run.legend_name)
        for ax, name in zip(axes, scores, strict=True):
            values = run.head_scores.pivot(index="block", columns="head", values=name)
            cells = values.columns, values.index, values.to_numpy()
            mesh = ax.pcolormesh(*cells, shading="nearest", cmap="Blues", vmin=0, vmax=1)
            for condition, heads in lesions.groupby(names, sort=False):
                colour, marker = _MARKS[len(canvas.legend) % len(_MARKS)]
                size = 5.5 if condition in run.designs else 3
                look: styles.Style = {"color": colour, "marker": marker, "markersize": size}
                look |= {"linestyle": "none", "markerfacecolor": "none"}
                look = canvas.legend.setdefault(str(condition), look)
                ax.plot(heads["head"], heads["block"], **look)
            styles.whole_ticks(ax.xaxis)
            styles.whole_ticks(ax.yaxis)
            styles.title(ax, run.name, f"{name.replace('_', '-')} score")
            styles.label(ax, "Head", "Block")
            canvas.notes.append(
                capital(f"{name.replace('_', '-')} score: attention {SCORES[name]}, in the second ")
                + "copy of a list of words."
            )
        canvas.figure.colorbar(mesh, ax=axes, label="Mean attention")
    canvas.at_least(0, len(result.runs) * (0.11 * result.table["block"].nunique() + 0.9) + 0.6)
    canvas.notes.append("Marks show the heads that each condition silences." * bool(canvas.legend))


def _distinct(run: Snapshot) -> list[str]:
    """The option `lesion` silences the same heads in a design that probes as in `paired`."""
    again = run.config.lesion_designs()[1 + run.config.shams :]
    return [name for name, each in run.designs.items() if each.design not in again]


def _say(run: Snapshot) -> Iterator[str]:
    for name in _distinct(run):
        if name not in run.shams and (heads := run.heads(name)):
            yield f"In {name}, the silenced heads are {listing(heads)} (block.head, from 0)."


HEADS = Analysis(
    name="heads",
    title="Head scores",
    section="Heads and lesions",
    compute=_scores,
    draw=_draw,
    say=_say,
    needs=_has_scores,
    of_pairs=False,
    entries=lambda runs: [
        Entry("heads", "Head scores", among=[run for run in runs if run.config.scores_heads])
    ],
)
