"""A measure's values side by side, through the repetitions or through the layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_whole, names_in, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.measures import measures_of, usual_layer
from nmph_db.analysis.data.outcome import VALUE_LABELS
from nmph_db.analysis.data.snapshot import PAIRED, Runs, Snapshot, basis_of, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import identical_note, layer_title
from nmph_db.analysis.figures.change_by_group import one_layer
from nmph_db.analysis.figures.courses import draw_courses
from nmph_db.analysis.figures.layout import figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.statistics.means import means
from nmph_db.config import MEASURES
from nmph_db.config.grid import format_grid
from nmph_db.errors import InputError, MissingDataError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@figure_function
@takes(Phasing, without=["phases", "threshold"])
def plot_measures(
    runs: Runs,
    measure: str | Iterable[str] | None = None,
    *,
    by: str = "repetition",
    layer: int | str | None = None,
    at: int | None = None,
    condition: str | Iterable[str] = PAIRED,
    identical: bool = False,
    ax: Axes | None = None,
    figsize: Size = None,
    **shared: Any,
) -> Figure:
    """A measure's mean values, such as `x_drift` beside `y_drift`, in one panel a run and measure.

    `measure` names measures or single values, and is all of the run's if left out. They are shown
    by repetition at one `layer`; or with `by="layer"`, at the repetition `at` (the last by
    default). `condition` can list several. Pairs of a token with itself are left out unless
    `identical=True`. To test which item moved, use `change(value="x_drift", minus="y_drift")`.

    >>> run = run.extend(measures=["drift"], progress=False)
    >>> figure = analysis.plot_measures(run, "drift", by="layer", at=3)
    """
    from matplotlib.lines import Line2D

    check_choice("by", by, ("repetition", "layer"))
    if by == "layer" and layer is not None:
        raise InputError('by="layer" shows every layer, so leave layer out.')
    if by == "repetition" and at is not None:
        raise InputError('at chooses the repetition for by="layer".')
    canvas, snapshots = Canvas(figsize, ax), read(runs)
    conditions, basis = names_in("condition", condition), basis_of(snapshots)
    shown = [(s, *item) for s in snapshots for item in _asked(s, measure).items()]
    axes, left_out = canvas.panels([name for _, name, _ in shown]), False
    colours: dict[str, layout.Style] = {
        name: {"color": layout.series_style(i)["color"]} for i, name in enumerate(conditions)
    }
    colours = {} if conditions == [PAIRED] else colours
    for panel, (snapshot, name, values) in zip(axes, shown, strict=True):
        layers = usual_layer(snapshot, values[0]) if layer is None else layer
        options = {"value": values, "condition": conditions, "identical": identical, **shared}
        table = means(snapshot, "all" if by == "layer" else layers, **options)
        basis.warn(table.attrs["warnings"])
        left_out |= table.attrs["left_out"]
        if by == "layer":
            table = _at_repetition(table, at)
            title = f"{snapshot.name} (r = {table['repetition'].iloc[0]:,})"
        else:
            title = layer_title(snapshot.name, one_layer(table))
        lines = (
            table["value"] if conditions == [PAIRED] else table["value"] + ", " + table["condition"]
        )
        # A condition keeps its colour in every panel, and dashes tell a measure's values apart.
        dashes = {value: layout.marked_style(index) for index, value in enumerate(values)}
        styles = {
            line: dashes[value] | colours.get(own, {})
            for line, value, own in zip(lines, table["value"], table["condition"], strict=True)
        }
        draw_courses(panel, table.assign(line=lines), by, styles)
        if len(values) > 1:
            neutral: layout.Style = {"color": layout.GREY} if colours else {}
            panel.legend([Line2D([], [], **style | neutral) for style in dashes.values()], values)
        layout.title(panel, title, f"{name}, n = {table['n'].iloc[0]:,}")
        label = VALUE_LABELS.get(values[0], values[0]) if len(values) == 1 else name
        layout.label(panel, "Layer" if by == "layer" else "Repetitions", label)
    names = dict.fromkeys(name for _, name, _ in shown)
    notes = ["Means ± standard error across pairs.", identical_note(False) if left_out else ""]
    notes += [f"{name}: {MEASURES[name].description}." for name in names if name in MEASURES]
    return canvas.finish(vars(basis), colours, *notes)


def _asked(snapshot: Snapshot, measure: str | Iterable[str] | None) -> dict[str, Sequence[str]]:
    """Each panel's name and values."""
    if measure is not None:
        names = names_in("measure", measure)
        return {name: MEASURES[name].values if name in MEASURES else [name] for name in names}
    if not (own := measures_of(snapshot)):
        raise missing_data.no_measure(snapshot, "drift", "measures")
    return dict(own)


def _at_repetition(table: pd.DataFrame, at: int | None) -> pd.DataFrame:
    """The rows at a repetition that every condition has."""
    counts = table.groupby("repetition")["condition"].nunique()
    points = counts.index[counts == counts.max()].tolist()
    point = points[-1] if at is None else check_whole("at", at)
    if point not in points:
        raise MissingDataError(f"There are values at r = {format_grid(points)}, not at {point}.")
    return table[table["repetition"] == point]
