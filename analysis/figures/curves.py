"""The two kinds of curve that most figures are made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Array, Snapshot
from nmph_db.analysis.figures.layout import CHANGE, GREY, INITIAL, Style, label
from nmph_db.analysis.results import PHASES
from nmph_db.config import Groups

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def groups_of(snapshots: Sequence[Snapshot], run: str) -> Groups:
    """The groups of a run, or those that pooled runs share."""
    return next((s for s in snapshots if s.name == run), snapshots[0]).config.similarity_groups


def over_groups(cells: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    """Cells indexed by their group's midpoint. An empty group breaks the line."""
    spread = cells.set_index("similarity_group").reindex(groups.lower_edges)
    return spread.set_axis([groups.midpoint(i) for i in range(len(groups))])


def draw_change(
    ax: Axes, cells: pd.DataFrame, groups: Groups, style: Style, *, band: bool = True
) -> None:
    """Means with their standard error. Significant ones get a filled marker."""
    cells = over_groups(cells, groups)
    x, mean, colour = cells.index.to_numpy(), cells["mean"].to_numpy(), style["color"]
    if band:
        several = "runs" in cells and cells["runs"].max() > 1
        error = cells["sem_runs" if several else "sem"].to_numpy()
        ax.fill_between(x, mean - error, mean + error, color=colour, alpha=0.18, linewidth=0)
    ax.plot(x, mean, **style, markerfacecolor="white", markeredgewidth=0.9)
    significant = cells["effect"].isin(["differentiation", "integration"]).to_numpy()
    ax.plot(x[significant], mean[significant], **{**style, "linestyle": "none"}, zorder=3)


def change_axes(ax: Axes, groups: Groups, attrs: Mapping[Any, Any]) -> None:
    ax.axhline(0, color=GREY, linewidth=0.7, zorder=0)
    ax.set_xlim(groups.edges[0], groups.edges[-1])
    label(ax, INITIAL, change_label(attrs))


def change_label(attrs: Mapping[Any, Any]) -> str:
    return f"ΔS, paired − {attrs['baseline']}" if attrs.get("baseline") else CHANGE


def change_note(table: pd.DataFrame, *, band: bool = True) -> str:
    attrs = table.attrs
    across = f"{attrs['unit']}s"
    if "runs" in table and table["runs"].max() > 1:
        across = f"runs (across {across} in a curve from one run)"
    return (
        f"Group means{f' ± standard error across {across}' if band else ''}, "
        f"{'with' if attrs['identical'] else 'without'} x = y pairs. "
        f"Filled markers differ from 0 (Benjamini–Yekutieli q < {attrs['alpha']:g})."
    )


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
