"""What comes to mind after a study: the matrix, the curves and the map."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import check_choice
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.kinds import colours_for, curve, heat_map
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import GREY, Axes, Style
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import Runs, Snapshot, word_of
from nmph_db.analysis.tables.probes import PANELS, probe_table
from nmph_db.analysis.text import capital
from nmph_db.analysis.values import called
from nmph_db.config.values import OF_LAYERS, OF_PROBES
from nmph_db.display import counted

_CHANCE: Style = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
_MOST_CURVES, _MOST_MAPS = 5, 4
_AXES = {"lag": "Lag (response's place − cue's)", "distance": "Distance in the graph (edges)"}


def plot_probes(
    runs: Runs,
    condition: str | Iterable[str] | None = None,
    *,
    show: str | None = None,
    value: str | None = None,
    at: int | None = None,
    figsize: Size = None,
    **choices: Any,
) -> Figure:
    """What each cue brings to mind in a design that probes, in a row of panels for each run.

    `condition` is the design; by default the run's first. The figure has its cue × response matrix,
    and its curve by lag or distance, or else its own relations by repetition. `show` picks one of
    `"matrix"`, `"curve"`, `"relations"` and, for a walk, `"map"`: the items placed by their
    similarity, with the graph's edges. A list of designs, or one with factors, overlays their
    curves or relations.

    `value` is `share`, `logprob`, `similarity` or `delta`. The matrix is at the last repetition,
    and curves and maps at a few from the first to the last, unless `at` names one. `choices` are
    `layer` and `repetitions`.

    >>> options = {"participants": 3, "designs": "ring", "repetitions": "1,3", "progress": False}
    >>> walked = db.run(run.config.model, "walked", **options)
    >>> figure = analysis.plot_probes(walked, "ring", show="map")
    """
    if show is not None:
        check_choice("show", show, list(PANELS))
    values = ["similarity"] if show == "map" else [*OF_PROBES, *OF_LAYERS]
    check_choice("value", value := value or values[0], values)
    result = Result(*select(runs, choices | {"value": value}, ("value", "layer", "repetitions")))
    with Sheet(result, probe_table(result, condition, show, at), figsize) as sheet:
        rows = {run: _parts(sheet.table[sheet.table["run"] == run.name]) for run in result.runs}
        columns = max(map(len, rows.values()))
        width, height = (4.6, 3.6) if columns == 1 else (1.8, 2.0) if show == "map" else (3.6, 2.9)
        grid = sheet.grid(len(rows), columns, size=(width * columns, height * len(rows) + 0.4))
        for (run, parts), axes in zip(rows.items(), grid, strict=True):
            low, high = pd.concat(parts)["n"].agg(["min", "max"])
            count = f"{low} to {counted(high, run.unit)}" if low < high else counted(high, run.unit)
            sheet.note_count(run, count)
            for ax in axes[len(parts) :]:
                ax.remove()
            for ax, part in zip(axes, parts, strict=False):
                _DRAW[part["panel"].iloc[0]](sheet, ax, run, part)
        sheet.note_shams(sheet.table["condition"])
    return sheet.figure


def _parts(table: pd.DataFrame) -> list[pd.DataFrame]:
    if "item" in table:
        points = _spread(table["repetition"].unique().tolist(), _MOST_MAPS)
        return [table[table["repetition"] == point] for point in points]
    return [part for _, part in table.groupby("panel", sort=False)][::-1]


def _spread(points: Sequence[int], most: int) -> list[int]:
    """The first two, where most changes, and then evenly to the last."""
    places = np.linspace(1, len(points) - 1, most - 1).round().astype(int)
    return list(points) if len(points) <= most else [points[n] for n in (0, *places)]


def _names(run: Snapshot, design: str) -> dict[str, str]:
    """A symbol goes by its word if that is the same for every pair."""
    names = {symbol: symbol for symbol in run.conditions.design(design).probed}
    for symbol in names.keys() & set(run.symbol_texts):
        words = word_of(run.symbol_texts[symbol].dropna().astype(str)).unique()
        if len(words) == 1:
            names[symbol] = words[0]
    return names


def _title(sheet: Sheet, ax: Axes, part: pd.DataFrame, name: str) -> None:
    points = part["repetition"].unique()
    sheet.title(ax, sheet.heading(part, f"{name}, r = {points[0]:,}" if len(points) == 1 else name))


def _matrix(sheet: Sheet, ax: Axes, run: Snapshot, part: pd.DataFrame) -> None:
    design, value = part["condition"].iloc[0], sheet.selection.value
    names = _names(run, design)
    cells = part.pivot(index="cue", columns="response", values="mean").loc[[*names], [*names]]
    cells = cells.rename(index=names, columns=names)
    # Beside a curve, that panel's label also serves the scale.
    label = capital(called(value)) if sheet.table["panel"].nunique() == 1 else ""
    heat_map(sheet, ax, cells, label, **colours_for(value, cells))
    ax.set(ylim=(len(names) - 0.5, -0.5), facecolor="#DDDDDD")
    _title(sheet, ax, part, design)
    sheet.label(ax, "Response", "Cue")


def _curve(sheet: Sheet, ax: Axes, run: Snapshot, part: pd.DataFrame) -> None:
    by = "lag" if "lag" in part and part["lag"].notna().any() else "distance"
    part, several = part.dropna(subset=by), part["condition"].nunique() > 1
    points, lines = _spread(sorted(part["repetition"].unique()), _MOST_CURVES), {}
    shown = part[part["repetition"].isin(points)]
    for (name, point), line in shown.groupby(["condition", "repetition"], sort=False):
        place = points.index(line["repetition"].iloc[0])
        shade = styles.shades()((place + 1) / (len(points) + 0.3))
        style = styles.series_style(place) | {"color": shade}
        if several:
            style = styles.condition_style(run, str(name))
        lines[str(name) if several else f"r = {point:,}"] = style
        for _, side in line.sort_values(by).groupby(line[by] > 0):  # no line crosses lag 0
            curve(sheet, ax, side[by], side["mean"], style, error=side["sem"])
    design = run.conditions.design(part["condition"].iloc[0])
    if by == "lag" and design.listed_block is not None:
        block = design.study[design.listed_block]
        repeats = block.order == "fixed" and block.passes(points[-1]) > 1
        if repeats and part[by].min() == 1 - len(block.items):
            lag = len(block.items) - 1
            sheet.notes.append(f"As the list repeats, its first item follows its last: lag −{lag}.")
    styles.whole_ticks(ax.xaxis)
    _finish(sheet, ax, run, part, lines, _AXES[by])


def _relations(sheet: Sheet, ax: Axes, run: Snapshot, part: pd.DataFrame) -> None:
    names, several, lines = part["relation"].unique().tolist(), part["condition"].nunique() > 1, {}
    for (design, relation), line in part.groupby(["condition", "relation"], sort=False):
        name = f"{design}:{relation}"
        dashes = styles.LINE_STYLES[names.index(relation) % len(styles.LINE_STYLES)]
        style = styles.condition_style(run, name) | {"linestyle": dashes if several else "-"}
        lines[name if several else str(relation)] = style
        curve(sheet, ax, line["repetition"], line["mean"], style, error=line["sem"])
    _finish(sheet, ax, run, part, lines, styles.repetition_axis(ax, part["repetition"].max()))


def _finish(
    sheet: Sheet, ax: Axes, run: Snapshot, part: pd.DataFrame, lines: dict[str, Style], across: str
) -> None:
    from matplotlib.lines import Line2D

    designs = part["condition"].unique()
    if sheet.selection.value == "share":
        for size in {len(run.conditions.design(name).probed) for name in designs}:
            ax.axhline(1 / (size - 1), **lines.setdefault("chance", _CHANCE), zorder=0)
        ax.set_ylim(bottom=0)
    ax.legend([Line2D([], [], **style) for style in lines.values()], lines, fontsize=7)
    _title(sheet, ax, part, designs[0] if len(designs) == 1 else run.name)
    sheet.label(ax, across, capital(called(sheet.selection.value)))


def _map(sheet: Sheet, ax: Axes, run: Snapshot, part: pd.DataFrame) -> None:
    from matplotlib import colormaps

    name, point, explained = part[["condition", "repetition", "explained"]].iloc[0]
    names = _names(run, name)
    places = dict(zip(part["item"], part[["across", "up"]].to_numpy(), strict=True))
    for (one, other), distance in run.conditions.design(name).distances.items():
        if distance == 1 and one < other:
            ax.plot(*np.transpose([places[one], places[other]]), color="#999999", linewidth=0.7)
    for index, (item, (x, y)) in enumerate(places.items()):
        text = names[item].removeprefix("w") if names[item] == item else names[item]
        colour = 0.55 + 0.45 * np.array(colormaps["hsv"](index / len(places))[:3])
        shape = "circle" if len(text) < 3 else "round"
        box = {"boxstyle": f"{shape},pad=0.2", "facecolor": colour, "edgecolor": GREY, "lw": 0.4}
        ax.text(x, y, text, ha="center", va="center", size=6.5, bbox=box)
    reach = 1.15 * max(float(np.abs(list(places.values())).max()), 1e-6)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    sheet.title(ax, f"r = {point:,} ({explained:.0%})")
    sheet.notes.append(
        f"The items of {sheet.heading(part, name)}, placed by classical scaling of their mean "
        "similarity, with the graph's edges. Each map has its own scale, and keeps the share of "
        "the variance that is given above it."
    )


_DRAW = {"matrix": _matrix, "curve": _curve, "relations": _relations, "map": _map}
