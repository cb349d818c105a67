"""The curve of change at each step from the paper's recipe to ours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import marker_note
from nmph_db.analysis.figures.curves import change_axes, draw_change
from nmph_db.analysis.figures.layout import PHASE_STYLES, figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.statistics.as_published import published_steps

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@figure_function
@takes(Grouping, Phasing)
def plot_as_published(
    runs: Runs,
    layer: int | str | None = None,
    *,
    phase: str | None = None,
    alpha: float = 0.05,
    figsize: Size = None,
    **shared: Any,
) -> Figure:
    """Change by group, in a panel for each row of `as_published`, whose arguments it takes.

    >>> figure = analysis.plot_as_published(run)
    """
    canvas = Canvas(figsize)
    table, steps = published_steps(runs, layer, phase, alpha, **shared)
    phase = table["phase"].iloc[0]
    axes = canvas.panels(table["step"].tolist(), share_y=True)
    for panel, step, (_, row) in zip(axes, steps, table.iterrows(), strict=True):
        edges, cells = table.attrs["groups"][step.run], step.cells.copy()
        cells.attrs = {"alpha": alpha}
        if len(cells):
            draw_change(panel, cells, edges, PHASE_STYLES[phase])
        else:
            layout.say(panel, "No pair lies in a group")
        change_axes(panel, edges, {"value": "delta", "baseline": step.baseline})
        layout.title(panel, f"{step.run}: {step.name}", _verdict(row))
    notes = [
        "Group means ± standard error.",
        marker_note(pd.concat([step.cells[["mean", "q"]] for step in steps]), alpha),
        "A U is a significant fall and then a significant rise.",
    ]
    return canvas.finish(table.attrs, {phase: PHASE_STYLES[phase]}, *notes)


def _verdict(row: pd.Series[Any]) -> str:
    if pd.isna(row["q"]):
        return "U untested"
    return f"a U (q = {row['q']:.2g})" if row["is_u"] else "no U"
