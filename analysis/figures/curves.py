"""The two kinds of curve that most figures are made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Array
from nmph_db.analysis.figures.captions import value_label
from nmph_db.analysis.figures.layout import INITIAL, Style, label, zero_line
from nmph_db.analysis.results import PHASES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def over_groups(cells: pd.DataFrame, edges: Sequence[float]) -> pd.DataFrame:
    """Cells indexed by their group's midpoint. An empty group breaks the line."""
    spread = cells.set_index("similarity_group").reindex(list(edges[:-1]))
    return spread.set_axis([(low + high) / 2 for low, high in pairwise(edges)])


def draw_change(
    ax: Axes, cells: pd.DataFrame, edges: Sequence[float], style: Style, *, band: bool = True
) -> Line2D:
    """Means with their standard error. Significant ones get a filled marker."""
    significant = cells["q"] < cells.attrs["alpha"]
    cells = over_groups(cells.assign(filled=cells["mean"].where(significant)), edges)
    x, mean, colour = cells.index.to_numpy(), cells["mean"].to_numpy(), style["color"]
    if band:
        several = "runs" in cells and cells["runs"].max() > 1
        draw_band(ax, x, mean, cells["sem_runs" if several else "sem"].to_numpy(), colour)
    (line,) = ax.plot(x, mean, **style, markerfacecolor="white", markeredgewidth=0.9)
    filled = cells["filled"].dropna()
    ax.plot(filled.index, filled.to_numpy(), **{**style, "linestyle": "none"}, zorder=3)
    return line


def draw_band(ax: Axes, x: Array, mean: Array, error: Array, colour: str) -> None:
    ax.fill_between(x, mean - error, mean + error, color=colour, alpha=0.18, linewidth=0)


def change_axes(ax: Axes, edges: Sequence[float], attrs: Mapping[Any, Any]) -> None:
    zero_line(ax)
    ax.set_xlim(edges[0], edges[-1])
    label(ax, INITIAL, value_label(attrs))


def aligned_mean(curves: Sequence[pd.DataFrame], column: str) -> dict[str, tuple[Array, ...]]:
    """For each phase: positions, and the mean and standard error across the runs that have it."""
    found: dict[str, tuple[Array, ...]] = {}
    corners = [position for curve in curves for position in curve["position"]]
    for index, phase in enumerate(PHASES):
        x = np.unique(np.clip([index, *corners], index, index + 1))
        values = pd.DataFrame(
            np.interp(x, curve["position"], curve[column])
            for curve in curves
            if (curve["phase"] == phase).any()
        )
        if len(values):
            found[phase] = (x, values.mean().to_numpy(), values.sem().to_numpy())
    return found
