"""The four kinds of figure: curve, intervals, scatter and heat map. They know no statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.figures.sheet import Mark, Sheet
from nmph_db.analysis.figures.styles import GREY, Axes, Style
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.text import number

_OPEN: Style = {"markerfacecolor": "white", "markeredgewidth": 0.9}
_MOST_LABELS = 20


def curve(
    sheet: Sheet, ax: Axes, x: Any, y: Any, style: Style, *, error: Any = None, filled: Any = None
) -> None:
    """A line, with a band of ± `error`. Given `filled`, only those points get a filled marker."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if error is not None and (np.asarray(error, float) > 0).any():
        low, high = y - np.asarray(error, float), y + np.asarray(error, float)
        ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
        # A band needs two points in a row.
        known = np.pad(~np.isnan(low), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]
        ax.vlines(x[alone], low[alone], high[alone], color=style["color"], alpha=0.3, linewidth=4)
        sheet.has_band = True
    if filled is None:
        ax.plot(x, y, **style)
    else:
        _markers(ax, x, y, style, np.asarray(filled, bool))


def intervals(
    ax: Axes, series: Sequence[tuple[pd.DataFrame, Style]], labels: Sequence[str]
) -> None:
    """Rows with `mean`, `ci_low`, `ci_high` and `filled`, each at its `place` among the labels."""
    for index, (rows, style) in enumerate(series):
        y = rows["place"] + (index - (len(series) - 1) / 2) * min(0.2, 0.7 / len(series))
        ax.hlines(y, rows["ci_low"], rows["ci_high"], color=style["color"], linewidth=1.2)
        _markers(ax, rows["mean"], y, style | {"linestyle": "none"}, rows["filled"])
    ax.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    ax.set_yticks(range(len(labels)), labels, size=7.5)
    ax.set_ylim(len(labels) - 0.5, -0.5)


def _markers(ax: Axes, x: Any, y: Any, style: Style, filled: Any) -> None:
    ax.plot(x, y, **style, **_OPEN)
    on_top: Style = style | {"linestyle": "none", "zorder": 3}
    ax.plot(x[filled], y[filled], **on_top)


def scatter(
    sheet: Sheet,
    ax: Axes,
    x: Any,
    rows: pd.DataFrame,
    style: Style,
    selection: Selection,
    origin: float = 0,
) -> None:
    """One point per pair, at the height of its `value` above `origin`."""
    look: Style = {"marker": "o", "markersize": 3.6 if len(rows) < 150 else 2.6, "alpha": 0.5}
    look |= {"markeredgewidth": 0, "color": style["color"], "linestyle": "none"}
    ax.plot(np.asarray(x), origin + rows["value"].to_numpy(), **look)
    run = sheet.result.run_called(rows["of_run"].iloc[0] if len(rows) else None)
    has_words = run.conditions.reads_pair(selection.conditions)
    points = rows[["value", "of_run", "pair_id", "x", "y"]].itertuples(index=False)
    for across, (value, name, pair_id, cue, target) in zip(x, points, strict=True):
        pair = f"{cue} {target}" if has_words else f"number {pair_id}"
        text = f"{pair}: {number(value)}"
        sheet.marks.append(Mark(ax, across, origin + value, text, name, selection, pair_id))


def heat_map(sheet: Sheet, ax: Axes, cells: pd.DataFrame, label: str, **look: Any) -> None:
    """The index runs up and the columns across, each at an equal step, with the scale beside."""
    up, across = (np.arange(count + 1) - 0.5 for count in cells.shape)  # the cells' edges
    mesh = ax.pcolormesh(across, up, cells.to_numpy(float), **look)
    for axis, names in ((ax.xaxis, cells.columns), (ax.yaxis, cells.index)):
        every = math.ceil(len(names) / _MOST_LABELS)
        texts = [f"{name:g}" if isinstance(name, float) else str(name) for name in names[::every]]
        axis.set_ticks(range(0, len(names), every), texts, size=7)
    if max(len(text.get_text()) for text in ax.get_xticklabels()) > 2:
        ax.tick_params(axis="x", labelrotation=90)
    bar = sheet.figure.colorbar(mesh, ax=ax, label=sheet.fitted(label, upright=True), format="%g")
    bar.minorticks_off()  # on a log scale their labels are formulas, which are not typeset here


def colours_for(value: str, cells: pd.DataFrame) -> Style:
    """A heat map's scale. A change has white for 0."""
    if value == "delta":
        reach = max(float(cells.abs().max().max()), 1e-6)
        return {"cmap": "PuOr_r", "vmin": -reach, "vmax": reach}
    return {"cmap": "Blues", "vmin": 0} if value == "share" else {"cmap": "viridis"}
