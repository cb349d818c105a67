"""Panels, colours, legends and footnotes that all figures share."""

from __future__ import annotations

import functools
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec

from nmph_db.analysis.results import PHASES, entry_point

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")
Style = dict[str, Any]

# Okabe and Ito's colour-blind safe palette. The first three mean phases, and nothing else.
PHASE_STYLES: dict[str, Style] = {
    "encoding": {"color": "#0072B2", "marker": "o"},
    "consolidation": {"color": "#D55E00", "marker": "s"},
    "forgetting": {"color": "#009E73", "marker": "^"},
}
OTHER_COLOURS = ("#000000", "#E69F00", "#CC79A7", "#56B4E9", "#777777")
LINE_STYLES = ("-", "--", ":", "-.")
GREY = "#666666"
CHANGE = "Change in similarity (ΔS)"
INITIAL = "Similarity before learning"
INTERFERENCE = "Vocabulary interference"

_MAX_COLUMNS = 3


def figure_function(function: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in the package's style, without changing the user's own Matplotlib settings."""

    @entry_point
    @functools.wraps(function)
    def draw(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        from nmph_db.analysis.figures.paper_figure import style

        with style():
            return function(*args, **kwargs)

    return draw


def grid(
    rows: int, columns: int, *, share_x: bool = False, share_y: bool | str = False
) -> tuple[Figure, list[list[Axes]]]:
    from nmph_db.analysis.figures.paper_figure import PaperFigure

    size = (6.4, 4.3) if rows * columns == 1 else (max(6.4, 3.3 * columns + 0.5), 2.7 * rows + 0.9)
    figure = PaperFigure(figsize=size, layout="constrained")
    sharing: dict[str, Any] = {"sharex": share_x, "sharey": share_y}
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing).tolist()


def panels(titles: Sequence[str], *, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 else min(len(titles), _MAX_COLUMNS)
    figure, rows = grid(math.ceil(len(titles) / columns), columns, share_y=share_y)
    axes = [ax for row in rows for ax in row]
    for ax in axes[len(titles) :]:
        ax.remove()
    for ax, text in zip(axes, titles, strict=False):
        title(ax, text)
    return figure, axes[: len(titles)]


def title(ax: Axes, *lines: str) -> None:
    width = 70 if len(ax.figure.axes) == 1 else 36
    ax.set_title("\n".join(textwrap.fill(line, width, max_lines=3) for line in lines), loc="left")


def label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x)
    place = ax.get_subplotspec()
    if place is None or place.is_first_col():
        ax.set_ylabel(y)


def layer_name(label: object) -> str:
    text = str(label)
    if text.isdigit():
        return f"layer {text}"
    if text.endswith("%"):
        return f"depth {text}"
    return "last layer" if text == "last" else f"{text} layers"


def say(ax: Axes, text: str) -> None:
    """Explain an empty panel."""
    wrapped = textwrap.fill(text, 32)
    ax.text(
        0.5,
        0.6,
        wrapped,
        transform=ax.transAxes,
        ha="center",
        va="center",
        color=GREY,
        backgroundcolor="white",
    )


def series_style(index: int) -> Style:
    """A look for the nth run or other series. Colours and dashes repeat at different lengths."""
    return {
        "color": OTHER_COLOURS[index % len(OTHER_COLOURS)],
        "linestyle": LINE_STYLES[index % len(LINE_STYLES)],
    }


def shades() -> Colormap:
    """Light to dark, for lines that are ordered. The palest shades would vanish on white."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    return ListedColormap(colormaps["magma_r"](range(40, 256)))


def repetition_axis(ax: Axes, last: int) -> None:
    """A log axis with plain numbers."""
    steps = (1, 2, 5) if last <= 1000 else (1,)
    ticks = [step * 10**power for power in range(7) for step in steps if step * 10**power <= last]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.minorticks_off()


def phase_axis(ax: Axes) -> None:
    """The axis on which each phase has the same width."""
    for index, phase in enumerate(PHASES):
        ax.axvspan(index, index + 1, color=PHASE_STYLES[phase]["color"], alpha=0.07, linewidth=0)
    ax.set_xticks([0.5, 1.5, 2.5], PHASES)
    ax.tick_params(axis="x", length=0)
    ax.set_xlim(-0.03, 3.03)


def finish(
    figure: Figure, attrs: Mapping[Any, Any], legend: Mapping[str, Style], *notes: str
) -> Figure:
    """Add the legend and the footnote, and keep what the figure rests on as its `attrs`."""
    from matplotlib.lines import Line2D

    width = figure.get_figwidth()
    if legend:
        labels = [textwrap.shorten(text, 60, placeholder="…") or text[:60] for text in legend]
        handles = [Line2D([], [], **style) for style in legend.values()]
        fit = max(1, int(width / (0.65 + 0.058 * max(map(len, labels)))))
        rows = math.ceil(len(labels) / fit)
        figure.legend(
            handles,
            labels,
            loc="outside upper center",
            handlelength=2.8,
            ncols=math.ceil(len(labels) / rows),
        )
        figure.set_figheight(figure.get_figheight() + 0.17 * (rows - 1))
    partial = attrs.get("partial")
    unfinished = f"PARTIAL RESULTS (unfinished: {', '.join(partial)})." if partial else ""
    if lines := textwrap.wrap(" ".join(filter(None, [unfinished, *notes])), int(width * 17.5)):
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7, color="#444444")
        figure.set_figheight(figure.get_figheight() + 0.12 * (len(lines) - 1))
    vars(figure)["attrs"] = dict(attrs)
    return figure
