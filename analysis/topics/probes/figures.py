"""The matrix, the curves and the map."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.captions import with_layer
from nmph_db.analysis.core.drawing.curves import draw_course, heat_map
from nmph_db.analysis.core.drawing.styles import GREY, PLAIN_TEXT, Axes, Style
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot, word_of
from nmph_db.analysis.core.text import capital
from nmph_db.analysis.core.values import called
from nmph_db.display import counted

_CHANCE: Style = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
_MOST_CURVES, _MOST_MAPS, _MOST_LABELS = 5, 4, 24


def draw(canvas: Canvas, result: Result) -> None:
    """What each cue brings to mind in a design that probes, in a row of panels for each run.

    `condition` is the design; by default the run's first. The figure has its cue × response matrix,
    and its curve by lag or distance, or else its own relations by repetition. `show` picks one of
    `"matrix"`, `"curve"`, `"relations"` and, for a walk, `"map"`: the items placed by their
    similarity, with the graph's edges. A list of designs overlays their curves or relations.

    `value` is `share`, `logprob`, `similarity` or `delta`. The matrix is at the last repetition,
    and curves and maps at a few from the first to the last, unless `at` names one.

    >>> options = {"participants": 3, "designs": "ring", "repetitions": "1,3", "progress": False}
    >>> walked = db.run(run.config.model, "walked", **options)
    >>> figure = analysis.plot_probes(walked, "ring", show="map")
    """
    rows = {run: _parts(result.table[result.table["run"] == run.name]) for run in result.runs}
    columns = max(map(len, rows.values()))
    width, height = (
        (4.6, 3.6) if columns == 1 else (1.8, 2.0) if "item" in result.table else (3.6, 2.9)
    )
    grid = canvas.grid(len(rows), columns, size=(width * columns, height * len(rows) + 0.3))
    for (run, parts), axes in zip(rows.items(), grid, strict=True):
        for ax in axes[len(parts) :]:
            ax.remove()
        for ax, part in zip(axes, parts, strict=False):
            _PANELS[part["panel"].iloc[0]](canvas, ax, run, part, result)
        low, high = result.table["n"][result.table["run"] == run.name].agg(["min", "max"])
        count = f"{low} to " * int(low < high) + counted(high, run.unit)
        bands = ", ± standard error" * bool("sem" in result.table and high > 1)
        canvas.notes.insert(0, f"{run.name}: means over {count}{bands}.")


def _parts(table: pd.DataFrame) -> list[pd.DataFrame]:
    if "item" in table:
        points = _spread(table["repetition"].unique().tolist(), _MOST_MAPS)
        return [table[table["repetition"] == point] for point in points]
    return [part for _, part in table.groupby("panel", sort=False)][::-1]


def _spread(points: Sequence[int], most: int) -> list[int]:
    """The first two, where most changes, and then evenly to the last."""
    places = np.linspace(1, len(points) - 1, most - 1).round().astype(int)
    return list(points) if len(points) <= most else [points[n] for n in (0, *places)]


def _names(run: Snapshot, design: str) -> pd.Series[str]:
    """A symbol goes by its word if that is the same for every pair."""
    words = run.probed[design].words
    return word_of(words.iloc[0]).where(words.nunique() == 1, words.columns.to_series())


def _heading(part: pd.DataFrame, result: Result, name: str) -> str:
    points = part["repetition"].unique()
    return with_layer(name + f", r = {points[0]:,}" * (len(points) == 1), part, result)


def _matrix(canvas: Canvas, ax: Axes, run: Snapshot, part: pd.DataFrame, result: Result) -> None:
    design = part["condition"].iloc[0]
    names, value = _names(run, design), result.choices.value
    cells = part.pivot(index="cue", columns="response", values="mean").loc[names.index, names.index]
    places, every = np.arange(len(names)), math.ceil(len(names) / _MOST_LABELS)
    heat_map(canvas, ax, places, places, cells.to_numpy(float), value)
    if result.table["panel"].nunique() > 1:  # the next panel's label stands beside the scale
        canvas.figure.axes[-1].set_ylabel("")
    look: Style = {"size": 7, **PLAIN_TEXT}
    ax.set_xticks(places[::every], names.iloc[::every], rotation=90, **look)
    ax.set_yticks(places[::every], names.iloc[::every], **look)
    ax.set(ylim=(len(names) - 0.5, -0.5), facecolor="#DDDDDD")
    styles.title(ax, _heading(part, result, design))
    styles.label(ax, "Response", "Cue")


def _curve(canvas: Canvas, ax: Axes, run: Snapshot, part: pd.DataFrame, result: Result) -> None:
    by = "lag" if "lag" in part and part["lag"].notna().any() else "distance"
    part, designs = part.dropna(subset=by), part["condition"].unique()
    points = _spread(sorted(part["repetition"].unique()), _MOST_CURVES)
    lines: dict[str, Style] = {}
    for (design, point), curve in part.groupby(["condition", "repetition"], sort=False):
        if point not in points:
            continue
        place, name = points.index(point), f"r = {point:,}"
        style = styles.series_style(place)
        style["color"] = styles.shades()((place + 1) / (len(points) + 0.3))
        if len(designs) > 1:
            name, style = run.legend_name(str(design)), styles.condition_style(run, str(design))
        lines[name] = style = style | {"zorder": 1.5 if design in run.shams else 2}
        for _, side in curve.sort_values(by).groupby(curve[by] > 0):  # no line crosses lag 0
            draw_course(ax, side, by, style)
    own = run.probed[designs[0]].design
    if (index := own.listed_block) is not None and by == "lag":
        block = own.study[index]
        if (
            block.order == "fixed"
            and block.passes(points[-1]) > 1
            and part[by].min() == 1 - len(block.items)
        ):
            canvas.notes.append(
                f"In a list that repeats, the first item follows the last, "
                f"at lag −{len(block.items) - 1}."
            )
    styles.whole_ticks(ax.xaxis)
    label = {"lag": "Lag (response's place − cue's)", "distance": "Distance in the graph (edges)"}
    styles.label(ax, label[by], capital(called(result.choices.value)))
    _finish(ax, run, part, result, lines)


def _relations(canvas: Canvas, ax: Axes, run: Snapshot, part: pd.DataFrame, result: Result) -> None:
    names, designs = part["relation"].unique().tolist(), part["condition"].unique()
    lines: dict[str, Style] = {}
    for (design, relation), curve in part.groupby(["condition", "relation"], sort=False):
        name, place = str(relation), names.index(relation)
        style = styles.series_style(place)
        if len(designs) > 1:  # colours then tell the designs apart
            name = f"{run.legend_name(str(design))}:{name}"
            style["color"] = styles.condition_style(run, str(design))["color"]
            style["linestyle"] = styles.LINE_STYLES[place % len(styles.LINE_STYLES)]
        draw_course(ax, curve, "repetition", lines.setdefault(name, style))
    styles.repetition_axis(ax, int(part["repetition"].max()), capital(called(result.choices.value)))
    _finish(ax, run, part, result, lines)


def _finish(
    ax: Axes, run: Snapshot, part: pd.DataFrame, result: Result, lines: dict[str, Style]
) -> None:
    from matplotlib.lines import Line2D

    designs = part["condition"].unique()
    if result.choices.value == "share":
        sizes = {len(run.probed[name].symbols) for name in designs}
        for size in sizes:
            ax.axhline(1 / (size - 1), **lines.setdefault("chance", _CHANCE), zorder=0)
        ax.set_ylim(bottom=0)
    ax.legend([Line2D([], [], **style) for style in lines.values()], lines, fontsize=7)
    styles.title(ax, _heading(part, result, designs[0] if len(designs) == 1 else run.name))


def _map(canvas: Canvas, ax: Axes, run: Snapshot, part: pd.DataFrame, result: Result) -> None:
    from matplotlib import colormaps

    first = part.iloc[0]
    design, names = run.probed[first["condition"]].design, _names(run, first["condition"])
    places = dict(zip(part["item"], part[["across", "up"]].to_numpy(), strict=True))
    for (one, other), distance in design.distances.items():
        if distance == 1 and one < other:
            ax.plot(*np.transpose([places[one], places[other]]), color="#999999", linewidth=0.7)
    for index, (item, (x, y)) in enumerate(places.items()):
        text = names[item].removeprefix("w") if names[item] == item else names[item]
        colour = 0.55 + 0.45 * np.array(colormaps["hsv"](index / len(places))[:3])
        shape = "circle" if len(text) < 3 else "round"
        box = {"boxstyle": f"{shape},pad=0.2", "facecolor": colour, "edgecolor": GREY, "lw": 0.4}
        ax.text(x, y, text, ha="center", va="center", size=6.5, bbox=box, **PLAIN_TEXT)
    reach = 1.15 * max(float(np.abs(list(places.values())).max()), 1e-6)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    styles.title(ax, f"r = {first['repetition']:,} ({first['explained']:.0%})")
    canvas.notes.append(
        f"The items of {with_layer(design.name, part, result)}, placed by classical scaling of "
        "their mean similarity, with the graph's edges. Each map has its own scale, and keeps the "
        "share of the variance that is given above it."
    )


_PANELS = {"matrix": _matrix, "curve": _curve, "relations": _relations, "map": _map}
