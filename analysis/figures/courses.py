"""Lines of mean values, by repetition or by layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.curves import draw_band
from nmph_db.analysis.figures.layout import Style

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_courses(ax: Axes, table: pd.DataFrame, by: str, styles: Mapping[str, Style]) -> None:
    """`mean` ± `sem` against the column `by`, in one curve for each `line`."""
    from matplotlib.ticker import MaxNLocator

    for line, curve in table.groupby("line", sort=False):
        x, mean, error = (curve[column].to_numpy(float) for column in (by, "mean", "sem"))
        draw_band(ax, x, mean, error, styles[str(line)]["color"])
        ax.plot(x, mean, **styles[str(line)], label=str(line))
    if by == "repetition":
        layout.repetition_axis(ax, int(table["repetition"].max()))
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
