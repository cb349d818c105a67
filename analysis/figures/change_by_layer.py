"""Change through the depth of a model (the paper's Fig. 15)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.change_by_group import cells_for, phase_legend
from nmph_db.analysis.figures.curves import change_axes, change_note, draw_change, groups_of
from nmph_db.analysis.figures.layout import Style, figure_function

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEPTHS = ("10%", "30%", "50%", "70%", "90%", "100%")
_NAMED_DEPTHS = {"early": 0.05, "mid": 0.5, "late": 0.8, "last": 1.0}
_MARKERS = "ov^sDP"
_MAX_LEGEND = 12


@figure_function
def plot_change_by_layer(runs: Runs, layer: Layers = DEPTHS, **options: Any) -> Figure:
    """The paper's Fig. 15b: the same pairs measured at several depths, in one panel a phase.

    Pairs keep the group of the layer that they were searched at. It takes the options of `change`.

    >>> figure = analysis.plot_change_by_layer(run, layer="all")
    """
    snapshots = read(runs)
    table = cells_for(snapshots, options, layer=layer)
    note = "Pairs are grouped by their similarity at the layer that they were searched at."
    return _draw(snapshots, table, "layer", note)


@figure_function
def plot_change_by_band(runs: Runs, **options: Any) -> Figure:
    """The paper's Fig. 15a: runs searched at different layers, each measured at its own.

    Runs of one band (early, mid, late, last) are pooled. It takes the options of `change`.

    >>> figure = analysis.plot_change_by_band([run])
    """
    snapshots = read(runs)
    table = cells_for(snapshots, options, layer=None, by="band", pool=True)
    note = "Each pair is grouped and measured at the layer that it was searched at."
    return _draw(snapshots, table, "band", note)


def _draw(snapshots: list[Snapshot], table: pd.DataFrame, column: str, note: str) -> Figure:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    last = max(snapshot.model.layers for snapshot in snapshots)
    labels = sorted(table[column].unique(), key=lambda label: _depth(label, last))
    shades = layout.shades()
    few = len(labels) <= _MAX_LEGEND
    styles: dict[Any, Style] = {
        label: {
            "color": shades(_depth(label, last)),
            "marker": _MARKERS[index % len(_MARKERS)] if few else "o",
            "markersize": 3.5 if few else 2,
            "linewidth": 1.2 if few else 0.8,
        }
        for index, label in enumerate(labels)
    }
    names, phases = table["run"].unique(), list(phase_legend(table))
    figure, rows = layout.grid(len(names), len(phases), share_y=True)
    for name, axes in zip(names, rows, strict=True):
        groups = groups_of(snapshots, name)
        for ax, phase in zip(axes, phases, strict=True):
            own = table[(table["run"] == name) & (table["phase"] == phase)]
            for label, cells in own.groupby(column, sort=False):
                draw_change(ax, cells, groups, styles[label], band=few)
            if own.empty:
                layout.say(ax, "The run has no such phase")
            layout.title(ax, name, phase)
            change_axes(ax, groups, table.attrs)
    if not few:
        numbered = pd.api.types.is_numeric_dtype(table[column])
        scale = ScalarMappable(Normalize(0, last if numbered else 100), shades)
        figure.colorbar(scale, ax=figure.axes, label="Layer" if numbered else "Depth (%)")
    legend = {layout.layer_name(label): style for label, style in styles.items()} if few else {}
    return layout.finish(figure, table.attrs, legend, change_note(table, band=few), note)


def _depth(label: Any, last: int) -> float:
    text = str(label)
    if text in _NAMED_DEPTHS:
        return _NAMED_DEPTHS[text]
    return float(text[:-1]) / 100 if text.endswith("%") else int(text) / last
