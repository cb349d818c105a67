"""Each attention head's scores, and the heads that a run's lesions silence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nmph_db.analysis.arguments import check_choice
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.snapshot import Runs, basis_of, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.layout import Style, figure_function

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SCORES = {
    "induction": "to the token after the earlier occurrence",
    "previous_token": "to the token before",
}
_MARK_COLOURS = ("#D55E00", "#000000", "#CC79A7", "#E69F00")


@figure_function
def plot_heads(
    runs: Runs, *, score: str | None = None, ax: Axes | None = None, figsize: Size = None
) -> Figure:
    """Block × head heat maps of both scores, with each condition's lesioned heads marked.

    `score` shows `"induction"` or `"previous_token"` alone.

    >>> figure = analysis.plot_heads(run.extend(head_scores=True, progress=False))
    """
    from matplotlib.ticker import MaxNLocator

    if score is not None:
        check_choice("score", score, list(SCORES))
    scores = list(SCORES) if score is None else [score]
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    legend: dict[str, Style] = {}
    for snapshot, axes in zip(snapshots, canvas.grid(len(snapshots), len(scores)), strict=True):
        if snapshot.head_scores.empty:
            raise missing_data.no_head_scores(snapshot)
        for panel, name in zip(axes, scores, strict=True):
            values = snapshot.head_scores.pivot(index="block", columns="head", values=name)
            cells = values.columns, values.index, values.to_numpy()
            mesh = panel.pcolormesh(*cells, shading="nearest", cmap="Blues", vmin=0, vmax=1)
            for condition, heads in snapshot.lesions.groupby("condition", sort=False):
                style = legend.setdefault(str(condition), _mark(len(legend)))
                panel.plot(heads["head"], heads["block"], **style)
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            layout.title(panel, snapshot.name, f"{name} score")
            layout.label(panel, "Head", "Block")
        canvas.figure.colorbar(mesh, ax=axes, label="Mean attention")
    blocks = max(snapshot.head_scores["block"].nunique() for snapshot in snapshots)
    canvas.at_least(0, len(snapshots) * (0.11 * blocks + 0.9) + 0.6)
    meanings = "; ".join(f"{name} is attention {SCORES[name]}" for name in scores)
    notes = [f"In the second copy of a list of words, {meanings}."]
    if legend:
        notes.append("Marks show the heads that each condition silences.")
    return canvas.finish(vars(basis_of(snapshots)), legend, *notes)


def _mark(index: int) -> Style:
    return {
        "color": _MARK_COLOURS[index % len(_MARK_COLOURS)],
        "marker": "osD^v"[index % 5],
        "markersize": 5.5,
        "markerfacecolor": "none",
        "markeredgewidth": 1.2,
        "linestyle": "none",
    }
