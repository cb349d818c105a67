"""Log-scale counts of pairs by similarity and interference (the paper's Figs. 4 and 5)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.layout import figure_function
from nmph_db.analysis.results import POOLED
from nmph_db.analysis.tables.interference_counts import survey_counts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.figure import Figure


@figure_function
def plot_survey(
    runs: Runs,
    *,
    balanced: bool = False,
    pool: bool = False,
    ax: Axes | None = None,
    figsize: Size = None,
) -> Figure:
    """The paper's Fig. 4, the survey; or with `balanced=True` its Fig. 5, the balanced set.

    One panel a run. `pool=True` adds one for their sum.

    >>> survey, balanced = analysis.plot_survey(run), analysis.plot_survey(run, balanced=True)
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    total = [survey_counts(snapshots, balanced=balanced, pool=pool)] if pool else []
    table = survey_counts(snapshots, balanced=balanced)
    parts = [(s.name, s.config, table[table["run"] == s.name]) for s in snapshots]
    parts += [(POOLED, snapshots[0].config, counts) for counts in total]
    titles = [f"{name} ({counts['pairs'].sum():,} pairs)" for name, _, counts in parts]
    axes = canvas.panels(titles)
    most = max(counts["pairs"].to_numpy().max(initial=1) for _, _, counts in parts)
    meshes = []
    for ax, (_, config, counts) in zip(axes, parts, strict=True):
        layout.label(ax, layout.INITIAL, layout.INTERFERENCE)
        if counts.empty:
            layout.say(ax, "No pair lies in a group")
            continue
        x, column = _edges(counts["similarity_group"], float(config.similarity_groups.width))
        y, row = _edges(counts["interference_bin"], config.interference_bin)
        values = np.zeros((len(y) - 1, len(x) - 1))
        values[row, column] = counts["pairs"]
        meshes.append(draw_counts(ax, x, y, values, most))
    if meshes:
        count_bar(canvas.figure, meshes[0], axes)
    what = (
        "The run's pairs in its groups, balanced ones included"
        if balanced
        else "The surveyed pairs of sampled tokens"
    )
    return canvas.finish(table.attrs, {}, f"{what}. White cells are empty.")


def _edges(lower: pd.Series[float], width: float) -> tuple[Any, Any]:
    """The edges that span the cells, and each cell's place among them."""
    place = ((lower - lower.min()) / width).round().astype(int).to_numpy()
    return lower.min() + width * np.arange(place.max() + 2), place


def draw_counts(ax: Axes, x: Any, y: Any, counts: Any, most: float) -> QuadMesh:
    from matplotlib.colors import LogNorm

    scale = LogNorm(1, max(most, 10))
    return ax.pcolormesh(x, y, np.ma.masked_equal(counts, 0), norm=scale, cmap="viridis")


def count_bar(figure: Figure, mesh: QuadMesh, axes: Sequence[Axes]) -> None:
    bar = figure.colorbar(mesh, ax=list(axes), label="Pairs (log scale)", format="{x:,.0f}")
    most = mesh.get_clim()[1]
    steps = (1, 2, 5) if most < 1000 else (1,)
    bar.set_ticks([s * 10**power for power in range(10) for s in steps if s * 10**power <= most])
    bar.minorticks_off()
