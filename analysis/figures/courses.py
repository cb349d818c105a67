"""Lines of mean values, by repetition or by layer."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas
from nmph_db.analysis.figures.curves import draw_band
from nmph_db.analysis.figures.layout import Style
from nmph_db.analysis.results import counted


def draw_courses(
    canvas: Canvas,
    table: pd.DataFrame,
    along: str,
    label: str,
    overlay: bool,
    limits: tuple[float, float] | None = None,
) -> dict[str, Style]:
    """One panel a run, or one for all, with a line a value and condition. Returns the legend."""
    from matplotlib.ticker import MaxNLocator

    runs = table["run"].unique().tolist()
    traits = ["run", "value", "condition"] if overlay else ["value", "condition"]
    traits = [name for name in traits if name in table]
    varying = [name for name in traits if table[name].nunique() > 1] or traits[:1]
    lines = table[varying].agg(", ".join, axis=1)
    legend = {name: layout.marked_style(i) for i, name in enumerate(lines.unique())}
    titles = [counted(len(runs), "run")] if overlay and len(runs) > 1 else runs
    for ax, name in zip(canvas.panels(titles, share_y=True), runs, strict=False):
        own = table if overlay else table[table["run"] == name]
        for line, curve in own.groupby(lines, sort=False):
            style: dict[str, Any] = legend[str(line)]
            x, mean, error = (curve[column].to_numpy(float) for column in (along, "mean", "sem"))
            draw_band(ax, x, mean, error, style["color"])
            ax.plot(x, mean, **style)
        if along == "repetition":
            layout.repetition_axis(ax, int(own["repetition"].max()))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if limits:
            ax.set_ylim(*limits)
        layout.label(ax, "Repetitions" if along == "repetition" else "Layer", label)
    return legend
