"""The share of pairs that have reached the criterion."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.predictors import is_continuous, predictor, require_few_categories
from nmph_db.analysis.data.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.layout import figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.statistics.learning_speed import learning_speed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@figure_function
@takes(Phasing, without=["phases", "threshold"])
def plot_learning_speed(
    runs: Runs,
    by: str | None = None,
    *,
    condition: str = PAIRED,
    ax: Axes | None = None,
    figsize: Size = None,
    **shared: Any,
) -> Figure:
    """The share of pairs that have reached the criterion of `learning_speed`, a line a run.

    `by` is a column of supplied pairs. Each run then has a panel, with a line for each of the
    column's values, or for each third of a continuous one.

    >>> figure = analysis.plot_learning_speed(run)
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    table = learning_speed(snapshots, condition=condition, **shared)
    if by is None:
        line = table["run"]
        axes = canvas.panels(["Learning speed"]) * len(snapshots)
    else:
        line = _categories(snapshots, table, by)
        axes = canvas.panels([snapshot.name for snapshot in snapshots], share_y=True)
    names = line.dropna().unique() if by is None else line.cat.categories
    legend = {str(name): layout.marked_style(index) for index, name in enumerate(names)}
    longest = max(grid[-1] for grid in table.attrs["grid"].values())
    for panel, snapshot in zip(axes, snapshots, strict=True):
        grid = table.attrs["grid"][snapshot.name]
        for name, own in table[table["run"] == snapshot.name].groupby(line, observed=True):
            reached = own["to_criterion"].mask(own["censored"])
            shares = [(reached <= point).mean() for point in grid]
            panel.plot(grid, shares, drawstyle="steps-post", **legend[str(name)])
        layout.repetition_axis(panel, longest)
        panel.set_ylim(-0.03, 1.03)
        subject = "pairs" if condition == PAIRED else f"pairs, {condition},"
        layout.label(panel, "Repetition", f"Share of {subject} at criterion")
    note = "The criterion is a correct prediction at two grid points in a row, or at the last."
    unknown = f"Pairs with no {by} are left out." if line.isna().any() else ""
    return canvas.finish(table.attrs, legend, note, unknown)


def _categories(snapshots: list[Snapshot], table: pd.DataFrame, by: str) -> pd.Series[Any]:
    known = pd.concat({snapshot.name: predictor(snapshot, by) for snapshot in snapshots})
    values = table.join(known.rename("own column"), on=["run", "pair_id"])["own column"]
    require_few_categories(by, values)
    parts = pd.qcut(values, 3, duplicates="drop") if is_continuous(values) else values
    ends = values.groupby(parts, observed=True).agg(["min", "max"])
    names = {
        part: f"{by}: " + " to ".join(dict.fromkeys(map(_short, (low, high))))
        for part, low, high in ends.itertuples()
    }
    return parts.astype(object).map(names).astype(pd.CategoricalDtype(list(names.values())))


def _short(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
