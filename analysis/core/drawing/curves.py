"""The curves, intervals and densities that most figures are made of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas, Mark
from nmph_db.analysis.core.drawing.captions import grouping_axis
from nmph_db.analysis.core.drawing.styles import GREY, PLAIN_TEXT, Axes, Style
from nmph_db.analysis.core.list_errors import PART
from nmph_db.analysis.core.phase_rules import PHASES
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Array
from nmph_db.analysis.core.text import capital, signed
from nmph_db.analysis.core.values import called
from nmph_db.display import counted

_OPEN: Style = {"markerfacecolor": "white", "markeredgewidth": 0.9}


def over_groups(cells: pd.DataFrame, edges: Sequence[float]) -> pd.DataFrame:
    """Cells indexed by their group's midpoint. An empty group breaks the line."""
    spread = cells.set_index("similarity_group", drop=False).reindex(list(edges[:-1]))
    return spread.set_axis([(low + high) / 2 for low, high in pairwise(edges)])


def draw_groups(
    canvas: Canvas, ax: Axes, result: Result, cells: pd.DataFrame, style: Style, band: bool = True
) -> Any:
    """One run's group means, with their standard error. Significant ones get a filled marker."""
    cells = over_groups(cells, result.edges[cells["run"].iloc[0]])
    x, mean = cells.index.to_numpy(), cells["mean"].to_numpy()
    if band:
        several = "runs" in cells and cells["runs"].max() > 1
        draw_band(ax, x, mean, cells["sem_runs" if several else "sem"].to_numpy(), style["color"])
    (line,) = ax.plot(x, mean, **style, **_OPEN)
    filled = cells["mean"][cells["q"] < result.choices.alpha]
    ax.plot(filled.index, filled.to_numpy(), **{**style, "linestyle": "none"}, zorder=3)
    styles.zero_line(ax)
    styles.label(ax, grouping_axis(result), result.choices.label)
    for place, row in zip(x, cells.to_dict("records"), strict=True):
        if row["n"] > 0:
            text = f"{row['run']}, {row['phase']}: {signed(row['mean'])} over "
            shared = {name: row[name] for name in ("run", "phase", "similarity_group")}
            canvas.marks.append(
                Mark(ax, place, row["mean"], text + counted(int(row["n"]), "pair"), shared)
            )
    return line


def draw_pairs(
    canvas: Canvas, ax: Axes, x: Any, y: Any, pairs: pd.DataFrame, style: Style, origin: float = 0
) -> None:
    """One point per pair, at the height `y` above `origin`."""
    size = 3.6 if len(pairs) < 150 else 2.6
    look: Style = {"marker": "o", "markersize": size, "alpha": 0.5, "markeredgewidth": 0}
    look |= {**style, "linestyle": "none"}
    ax.plot(np.asarray(x), origin + np.asarray(y), **look)
    named = pairs[["run", "pair_id", "x", "y"]].to_numpy()
    has_words = not pairs.columns.str.startswith(PART).any()
    for across, up, (run, pair_id, cue, target) in zip(x, y, named, strict=True):
        if not np.isnan(up):
            text = f"{f'{cue} {target}' if has_words else f'number {pair_id}'}: {signed(up)}"
            link = {"run": run, "pair_id": pair_id}
            canvas.marks.append(Mark(ax, across, origin + up, text, link))


def draw_band(ax: Axes, x: Array, mean: Array, error: Array, colour: str) -> None:
    ax.fill_between(x, mean - error, mean + error, color=colour, alpha=0.18, linewidth=0)


def draw_course(ax: Axes, curve: pd.DataFrame, by: str, style: Style) -> None:
    """`mean` ± `sem` against a column."""
    x, mean, error = (curve[column].to_numpy(float) for column in (by, "mean", "sem"))
    draw_band(ax, x, mean, error, style["color"])
    ax.plot(x, mean, **style)


def heat_map(canvas: Canvas, ax: Axes, x: Any, y: Any, cells: Array, value: str) -> None:
    """With its scale beside it. A change has white for 0."""
    reach = max(np.nanmax(np.abs(cells)), 1e-6)
    looks: dict[str, Style] = {
        "delta": {"cmap": "PuOr_r", "vmin": -reach, "vmax": reach},
        "share": {"cmap": "Blues", "vmin": 0},
    }
    mesh = ax.pcolormesh(x, y, cells, shading="nearest", **looks.get(value, {"cmap": "viridis"}))
    canvas.figure.colorbar(mesh, ax=ax, label=capital(called(value)))


def draw_intervals(
    ax: Axes, series: Iterable[tuple[pd.DataFrame, Style]], labels: Sequence[str], alpha: float
) -> None:
    """Means and intervals across, each at its `place` among the labels."""
    series = list(series)
    for index, (cells, style) in enumerate(series):
        y = cells["place"] + (index - (len(series) - 1) / 2) * min(0.2, 0.7 / len(series))
        marker, significant = {**style, "linestyle": "none"}, cells["q"] < alpha
        ax.hlines(y, cells["ci_low"], cells["ci_high"], color=style["color"], linewidth=1.2)
        ax.plot(cells["mean"], y, **marker, **_OPEN)
        ax.plot(cells["mean"][significant], y[significant], **marker, zorder=3)
    ax.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    ax.set_yticks(range(len(labels)), labels, size=7.5, **PLAIN_TEXT)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def draw_density(ax: Axes, sample: Iterable[float], style: Mapping[str, Any]) -> None:
    """A Gaussian kernel density, or a single line for a sample without spread."""
    values = np.fromiter(sample, float)
    values = values[~np.isnan(values)]
    if len(values) > 1 and np.ptp(values) > 1e-9:
        density = scipy.stats.gaussian_kde(values)
        margin = 3 * density.factor * values.std()
        x = np.linspace(max(values.min() - margin, -1), min(values.max() + margin, 1), 300)
        height = density(x)
        ax.fill_between(x, height, color=style["color"], alpha=0.15, linewidth=0)
        ax.plot(x, height, **style)
    elif len(values):
        ax.axvline(values[0], **style)
    ax.margins(y=0.05)
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)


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
