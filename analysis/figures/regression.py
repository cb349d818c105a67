"""An outcome against the columns of supplied pairs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import identical_note, layer_title, value_label
from nmph_db.analysis.figures.change_by_group import in_phase, one_layer, refuse
from nmph_db.analysis.figures.layout import GREY, PHASE_STYLES, Style, figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.statistics.regression import regression

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ESTIMATE: Style = {"color": "black", "linewidth": 1.6}
_UNADJUSTED: Style = {"color": GREY, "linewidth": 1.2, "linestyle": "--"}


@figure_function
@takes(Outcome, Phasing)
def plot_regress(
    runs: Runs,
    predictors: str | Iterable[str],
    outcome: str = "delta",
    adjust: bool = True,
    *,
    phase: str | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """The pairs and the lines of `regress`, whose options it takes: a panel a run, phase and term.

    Each point is a pair's outcome less what the other terms explain. `phase` shows one phase alone.

    >>> figure = analysis.plot_regress(run, "initial_similarity", outcome="accuracy")
    """
    refuse(options, ["by"], "regress")
    canvas = Canvas(figsize, ax)
    table, points = regression(runs, predictors, outcome, adjust, **options)
    table = in_phase(one_layer(table), phase)
    titles = [layer_title(run, table[table["run"] == run]) for run in table["run"]]
    for panel, title, (place, row) in zip(
        canvas.panels(titles), titles, table.iterrows(), strict=True
    ):
        _draw(panel, points[int(str(place))], row)
        layout.title(panel, title, _result(row))
        layout.label(panel, row["term"], value_label(table.attrs))
    adjusted = not table["estimate"].equals(table["unadjusted"])
    legend = {"adjusted for initial similarity": _ESTIMATE, "unadjusted": _UNADJUSTED}
    notes = [
        "Each point is a pair, less what any other terms explain. Errors are clustered by cue and "
        "by target, and q is Benjamini–Yekutieli's.",
        "Pairs that never reach the criterion count at the last repetition."
        if table.attrs["value"] == "to_criterion"
        else "",
        identical_note(False) if table.attrs["left_out"] else "",
    ]
    return canvas.finish(table.attrs, legend if adjusted else {}, *notes)


def _draw(ax: Axes, points: pd.DataFrame, row: pd.Series[Any]) -> None:
    if np.isnan(row["estimate"]):
        layout.say(ax, "This term cannot be estimated")
        return
    colour = PHASE_STYLES.get(row["phase"], {"color": GREY})["color"]
    ax.scatter(points["x"], points["y"], s=7, color=colour, alpha=0.45, linewidths=0)
    ends = np.array([points["x"].min(), points["x"].max()])
    for slope, style in ((row["estimate"], _ESTIMATE), (row["unadjusted"], _UNADJUSTED)):
        if style is _ESTIMATE or slope != row["estimate"]:
            ax.plot(ends, points["y"].mean() + slope * (ends - points["x"].mean()), **style)


def _result(row: pd.Series[Any]) -> str:
    test = "untested" if np.isnan(row["q"]) else f"{row['estimate']:+.2g}, q = {row['q']:.2g}"
    return f"{row['phase']}: {test}" if row["phase"] in PHASE_STYLES else f"slope: {test}"
