"""Colours, titles and axes that all figures share."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable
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
MARKERS = "ov^sDP"
GREY = "#666666"
INITIAL = "Similarity before learning"
INTERFERENCE = "Vocabulary interference"

# The user's own axes were made outside our style, in which `$` stays text.
PLAIN_TEXT: Style = {"parse_math": False, "usetex": False}


def figure_function(function: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in the package's style, without changing the user's own Matplotlib settings."""

    @entry_point
    @functools.wraps(function)
    def draw(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        from nmph_db.analysis.figures.paper_figure import style

        with style():
            return function(*args, **kwargs)

    return draw


def title(ax: Axes, *lines: str) -> None:
    width = 70 if len(ax.figure.axes) == 1 else 36
    ax.set_title(
        "\n".join(textwrap.fill(line, width, max_lines=3) for line in lines),
        loc="left",
        **PLAIN_TEXT,
    )


def label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **PLAIN_TEXT)
    ax.set_ylabel(textwrap.fill(y, 40), **PLAIN_TEXT)


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.7, zorder=0)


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


def marked_style(index: int) -> Style:
    return {**series_style(index), "marker": MARKERS[index % len(MARKERS)], "markersize": 3.5}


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
