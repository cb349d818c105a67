"""Change through the depth of a model (the paper's Fig. 15)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pandas as pd

from nmph_db.analysis.core.alike import OF_INTERFERENCE, made_alike, search_band
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_groups
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.topics.change import BY_GROUP, group_means, has_groups
from nmph_db.analysis.topics.u_shape import DEPTHS

_MAX_LEGEND = 12


def _draw_layers(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 15b: the same pairs measured at several depths, in one panel per phase.

    >>> figure = analysis.plot_change_by_layer(run, layer="all")
    """
    _draw(canvas, result, "layer")


def _draw_bands(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 15a: runs searched at different layers, each measured at its own.

    Runs of one band (early, mid, late, last) are pooled.

    >>> figure = analysis.plot_change_by_band([run])
    """
    _draw(canvas, result, "band")
    canvas.notes.append("Each pair is grouped and measured at its run's own layer.")


def _draw(canvas: Canvas, result: Result, column: str) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    labels = sorted(result.table[column].unique(), key=lambda key: result.layers[str(key)].depth)
    shades, few = styles.shades(), len(labels) <= _MAX_LEGEND
    thin = {} if few else {"marker": "o", "markersize": 2, "linewidth": 0.8}
    looks = {
        key: styles.series_style(index) | thin | {"color": shades(result.layers[str(key)].depth)}
        for index, key in enumerate(labels)
    }
    for ax, _, _, own in canvas.facets(result):
        for key, cells in own.groupby(column, sort=False):
            draw_groups(canvas, ax, result, cells, looks[key], band=few)
    if few:
        canvas.legend = {result.layers[str(key)].name: look for key, look in looks.items()}
    else:
        numbered = pd.api.types.is_numeric_dtype(result.table[column])
        last = max(run.model.layers for run in result.runs) if numbered else 100
        scale, label = (
            ScalarMappable(Normalize(0, last), shades),
            "Layer" if numbered else "Depth (%)",
        )
        canvas.figure.colorbar(scale, ax=list({mark.ax: 0 for mark in canvas.marks}), label=label)
    canvas.notes.append(captions.group_note(result, band=few))


def _band_entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    for suffix, own in made_alike(runs, ("layer", *OF_INTERFERENCE)):
        if len(set(map(search_band, own))) > 1:
            name = f"change_by_band{suffix}"
            yield Entry(name, BY_BAND.title, {}, BOTH, own, "Fig. 15a", combines=True)


BY_LAYER = Analysis(
    name="change_by_layer",
    title="The same pairs at other depths",
    section="Layers",
    compute=group_means,
    draw=_draw_layers,
    needs=has_groups,
    takes=BY_GROUP,
    sets={"layer": DEPTHS},
    entries=[Entry("change_by_layer", "The same pairs at other depths", aside="Fig. 15b")],
)
BY_BAND: Analysis = Analysis(
    name="change_by_band",
    title="Runs at each band of layers",
    section="Layers",
    compute=group_means,
    draw=_draw_bands,
    needs=has_groups,
    takes=[name for name in BY_GROUP if name not in ("layer", "pool")],
    sets={"by": "band", "pool": True},
    entries=_band_entries,
    several_runs=True,
)
