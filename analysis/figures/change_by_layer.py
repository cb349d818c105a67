"""Change through the depth of a model (the paper's Fig. 15)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import NO_TRIALS, change_note, phase_legend
from nmph_db.analysis.figures.change_by_group import cells_for, in_phase
from nmph_db.analysis.figures.curves import change_axes, draw_change
from nmph_db.analysis.figures.layout import Style, figure_function
from nmph_db.analysis.phases.timeline import Phasing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DEPTHS = ("10%", "30%", "50%", "70%", "90%", "100%")
_MAX_LEGEND = 12


@figure_function
@takes(Outcome, Grouping, Phasing)
def plot_change_by_layer(
    runs: Runs,
    layer: Layers = DEPTHS,
    *,
    phase: str | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """The paper's Fig. 15b: the same pairs measured at several depths, in one panel a phase.

    Pairs keep the group of the run's own layer. `phase` shows one phase alone. It takes the options
    of `change`.

    >>> figure = analysis.plot_change_by_layer(run, layer="all")
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    table = cells_for(snapshots, options, layer=layer)
    note = "Pairs are grouped by their similarity at the run's own layer."
    return _draw(canvas, snapshots, in_phase(table, phase), "layer", note)


@figure_function
@takes(Outcome, Grouping, Phasing)
def plot_change_by_band(
    runs: Runs,
    *,
    phase: str | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """The paper's Fig. 15a: runs searched at different layers, each measured at its own.

    Runs of one band (early, mid, late, last) are pooled. `phase` shows one phase alone. It takes
    the options of `change`.

    >>> figure = analysis.plot_change_by_band([run])
    """
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    table = cells_for(snapshots, options, layer=None, by="band", pool=True)
    note = "Each pair is grouped and measured at its run's own layer."
    return _draw(canvas, snapshots, in_phase(table, phase), "band", note)


def _draw(
    canvas: Canvas, snapshots: list[Snapshot], table: pd.DataFrame, column: str, note: str
) -> Figure:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    last = max(snapshot.model.layers for snapshot in snapshots)
    layers = {label: table.attrs["layers"][str(label)] for label in table[column].unique()}
    labels = sorted(layers, key=lambda label: layers[label]["depth"])
    shades = layout.shades()
    few = len(labels) <= _MAX_LEGEND
    styles: dict[Any, Style] = {
        label: {
            "color": shades(layers[label]["depth"]),
            "marker": layout.MARKERS[index % len(layout.MARKERS)] if few else "o",
            "markersize": 3.5 if few else 2,
            "linewidth": 1.2 if few else 0.8,
        }
        for index, label in enumerate(labels)
    }
    names, phases = table["run"].unique(), list(phase_legend(table))
    rows = canvas.grid(len(names), len(phases), share_y=True)
    for name, axes in zip(names, rows, strict=True):
        groups = table.attrs["groups"][name]
        for ax, phase in zip(axes, phases, strict=True):
            own = table[(table["run"] == name) & (table["phase"] == phase)]
            for label, cells in own.groupby(column, sort=False):
                draw_change(ax, cells, groups, styles[label], band=few)
            if own.empty:
                layout.say(ax, NO_TRIALS)
            layout.title(ax, name, phase)
            change_axes(ax, groups, table.attrs)
    if not few:
        numbered = pd.api.types.is_numeric_dtype(table[column])
        scale = ScalarMappable(Normalize(0, last if numbered else 100), shades)
        canvas.figure.colorbar(
            scale, ax=[ax for row in rows for ax in row], label="Layer" if numbered else "Depth (%)"
        )
    legend = {layers[label]["name"]: style for label, style in styles.items()} if few else {}
    return canvas.finish(table.attrs, legend, change_note(table, band=few), note)
