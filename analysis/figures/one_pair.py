"""One pair through every layer and repetition."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from nmph_db.analysis.arguments import check_whole
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.outcome import VALUE_LABELS, require_values
from nmph_db.analysis.data.snapshot import TRIAL_VALUES, OneRun, basis_of, read_one
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import value_label
from nmph_db.analysis.figures.layout import figure_function
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LABELS = 16


@figure_function
def plot_pair(
    run: OneRun,
    pair_id: int,
    *,
    value: str = "delta",
    condition: str = "paired",
    ax: Axes | None = None,
    figsize: Size = None,
) -> Figure:
    """One pair's change at every layer and repetition.

    `value` can also be `"similarity"` or a measure's value, and `condition` any of the run's.

    >>> figure = analysis.plot_pair(run, run.pairs().pair_id[0])
    """
    from matplotlib.ticker import MaxNLocator

    pair_id, snapshot = check_whole("pair_id", pair_id, least=0), read_one(run)
    if value in TRIAL_VALUES:
        raise InputError(f"{value} does not differ by layer: see run.trials(pair_id={pair_id}).")
    require_values(snapshot, [value])
    missing_data.require_conditions(snapshot, [condition])
    pair = snapshot.pairs[snapshot.pairs["pair_id"] == pair_id]
    if pair.empty:
        raise InputError(f"The run {snapshot.name!r} has no pair {pair_id}: see run.pairs().")
    if value in VALUE_LABELS:
        rows = snapshot.run.similarities(condition=condition, pair_id=pair_id).dropna(subset=value)
    else:
        rows = snapshot.run.measures(value, condition=condition, pair_id=pair_id)
        rows = rows.rename(columns={"value": value})
    if rows.empty:
        raise missing_data.no_rows(snapshot, f"{value} of pair {pair_id} in {condition}")
    values = rows.pivot(index="layer", columns="repetition", values=value)
    x, y = pair["x"].iloc[0], pair["y"].iloc[0]
    canvas = Canvas(figsize, ax)
    (ax,) = canvas.panels([f"{snapshot.name}: pair {pair_id} ({x}, {y}), {condition}"])
    cells = np.arange(values.shape[1]), values.index.to_numpy(), values.to_numpy()
    if value == "delta":
        reach = max(np.abs(cells[2]).max(), 1e-6)
        mesh = ax.pcolormesh(*cells, shading="nearest", cmap="PuOr_r", vmin=-reach, vmax=reach)
    else:
        mesh = ax.pcolormesh(*cells, shading="nearest", cmap="viridis")
    canvas.figure.colorbar(mesh, ax=ax, label=value_label({"value": value}))
    every = math.ceil(values.shape[1] / _MAX_LABELS)
    ax.set_xticks(cells[0][::every], [str(r) for r in values.columns[::every]])
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    layout.label(ax, "Repetitions (one column a grid point)", "Layer")
    return canvas.finish(vars(basis_of([snapshot])), {})
