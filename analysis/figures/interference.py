"""Distributions of vocabulary interference (the paper's Figs. 6, 9, 12 and 16)."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.arguments import check_flags, takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.interference_levels import interference_levels, interference_of
from nmph_db.analysis.data.pooling import require_same_groups, require_same_metric
from nmph_db.analysis.data.snapshot import Runs, Snapshot, basis_of, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.heat_maps import count_bar, draw_counts
from nmph_db.analysis.figures.layout import GREY, INTERFERENCE, Style, figure_function
from nmph_db.analysis.results import LEVELS, counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_THRESHOLD: Style = {"color": "black", "linestyle": "--", "linewidth": 0.9}


def draw_density(ax: Axes, sample: Iterable[float], style: Style) -> None:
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


@figure_function
@takes(Grouping)
def plot_interference(
    runs: Runs, *, per_run: bool = False, figsize: Size = None, **shared: Any
) -> Figure:
    """The paper's Fig. 6: the density of interference with its tertiles, and counts by level.

    The runs are taken together, unless `per_run`.

    >>> figure = analysis.plot_interference(run)
    """
    check_flags(per_run=per_run)
    canvas = Canvas(figsize)
    snapshots = Grouping(**shared).applied(read(runs), together=not per_run)
    if not per_run:
        require_same_groups(snapshots, "Pass per_run=True.")
    table = interference_levels(snapshots, per_run=per_run)
    parts = [[snapshot] for snapshot in snapshots] if per_run else [snapshots]
    rows = canvas.grid(len(parts), 2)
    for part, (left, right) in zip(parts, rows, strict=True):
        own = table[table["run"].isin([snapshot.name for snapshot in part])]
        name = part[0].name if len(part) == 1 else f"{len(part)} runs"
        low, high = table.attrs["thresholds"][part[0].name]
        draw_density(left, own["interference"], {"color": GREY})
        for cut in (low, high):
            left.axvline(cut, **_THRESHOLD)
        layout.title(left, name, f"thresholds {low:.3f} and {high:.3f}")
        layout.label(left, INTERFERENCE, "Density")
        edges = part[0].edges
        counts = pd.crosstab(own["level"], own["similarity_group"])
        values = counts.reindex(index=LEVELS, columns=edges[:-1], fill_value=0).to_numpy()
        count_bar(canvas.figure, draw_counts(right, edges, range(4), values, values.max()), [right])
        right.set_yticks([0.5, 1.5, 2.5], LEVELS)
        right.set(xlabel=layout.INITIAL, ylabel="Interference level")
        layout.title(right, f"{counted(int(values.sum()), 'pair')} in the groups")
    return canvas.finish(table.attrs, {"tertiles": _THRESHOLD}, "White cells are empty.")


@figure_function
def plot_interference_by_vocabulary(
    runs: Runs, *, ax: Axes | None = None, figsize: Size = None
) -> Figure:
    """The paper's Fig. 12: interference of pairs from each vocabulary, in one panel a model.

    Runs of one model, layer and vocabulary are taken together, without their balanced pairs.

    >>> figure = analysis.plot_interference_by_vocabulary([run])
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    require_same_metric(snapshots, "Draw them in separate figures.")
    table = pd.concat(
        snapshot.pairs[["x_id", "y_id"]].assign(
            panel=f"{PurePath(snapshot.model.name).name} (layer {snapshot.layer})",
            weights=snapshot.model.commit_hash,
            vocabulary=vocabulary_of(snapshot),
            interference=interference_of(snapshot, [snapshot.layer])[:, 0],
        )[snapshot.own]
        for snapshot in snapshots
    ).drop_duplicates(["panel", "weights", "vocabulary", "x_id", "y_id"])
    parts = list(table.groupby(["panel", "weights"], sort=False))
    axes = canvas.panels([str(own["panel"].iloc[0]) for _, own in parts])
    styles = {name: layout.series_style(i) for i, name in enumerate(table["vocabulary"].unique())}
    for ax, (_, own) in zip(axes, parts, strict=True):
        for name, pairs in own.groupby("vocabulary", sort=False):
            draw_density(ax, pairs["interference"], styles[name])
        layout.label(ax, INTERFERENCE, "Density")
    return canvas.finish(vars(basis_of(snapshots)), styles, _own_pairs(snapshots))


def vocabulary_of(snapshot: Snapshot) -> str:
    return snapshot.config.pairs or snapshot.config.vocabulary


@figure_function
def plot_interference_by_layer(
    runs: Runs, *, ax: Axes | None = None, figsize: Size = None
) -> Figure:
    """The paper's Fig. 16: the distribution of interference at each layer, in one panel a run.

    >>> figure = analysis.plot_interference_by_layer(run)
    """
    from matplotlib.ticker import MaxNLocator

    canvas, snapshots = Canvas(figsize, ax), read(runs)
    axes = canvas.panels([snapshot.name for snapshot in snapshots], share_y=True)
    median: Style = {"color": "black", "marker": "o", "markersize": 2.5}
    legend: dict[str, Any] = {"median": median}
    for ax, snapshot in zip(axes, snapshots, strict=True):
        layers = range(snapshot.model.layers + 1)
        values = pd.DataFrame(interference_of(snapshot, layers)[snapshot.own])
        for text, tail, colour in (
            ("middle 90%", 0.05, "#DDDDDD"),
            ("middle 50%", 0.25, "#AAAAAA"),
        ):
            band = values.quantile(tail), values.quantile(1 - tail)
            ax.fill_between(layers, *band, color=colour, linewidth=0)
            legend[text] = {"color": colour, "linewidth": 7}
        ax.plot(layers, values.median(), **median)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        layout.label(ax, "Layer", INTERFERENCE)
    return canvas.finish(vars(basis_of(snapshots)), legend, _own_pairs(snapshots))


def _own_pairs(snapshots: Iterable[Snapshot]) -> str:
    if all(snapshot.own.all() for snapshot in snapshots):
        return "Interference before learning."
    return "Interference before learning. Balanced pairs are left out."
