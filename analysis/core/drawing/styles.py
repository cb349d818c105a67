"""Colours, titles and axes that all figures share."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nmph_db.analysis.core.snapshot import Snapshot

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure as Figure
else:
    Axes = Figure = Any

Style = dict[str, Any]

# Colours of Okabe and Ito, and of Tol, which colour-blind readers can tell apart.
PHASE_STYLES: dict[str, Style] = {
    "encoding": {"color": "#0072B2", "marker": "o"},
    "consolidation": {"color": "#D55E00", "marker": "s"},
    "forgetting": {"color": "#009E73", "marker": "^"},
    "all": {"color": "#332288", "marker": "o"},
}
COLOURS = (
    *("#332288", "#CC6677", "#44AA99", "#DDAA33", "#AA4499"),
    *("#33BBEE", "#117733", "#EE7733", "#882255", "#999933"),
)
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = "ov^sDP*"
GREY = "#666666"
INTERFERENCE = "Vocabulary interference"

# The user's own axes were made outside our style, in which `$` stays text.
PLAIN_TEXT: Style = {"parse_math": False, "usetex": False}


def series_style(index: int) -> Style:
    """A look for the nth line. Colours and markers repeat at different lengths."""
    marker = MARKERS[index % len(MARKERS)]
    return {"color": COLOURS[index % len(COLOURS)], "marker": marker, "markersize": 3.8}


def run_styles(runs: Iterable[Snapshot]) -> dict[str, Style]:
    """A run's look follows from its place in its store, whichever runs are beside it."""
    styles: dict[str, Style] = {}
    for run in runs:
        style = series_style(run.run.id - 1)
        twins = sum(other["color"] == style["color"] for other in styles.values())
        styles[run.name] = style | {"linestyle": LINE_STYLES[twins % len(LINE_STYLES)]}
    return styles


def condition_style(run: Snapshot, name: str) -> Style:
    """The same in every figure of a run. Its shams all look alike."""
    if name in run.shams:
        return {"color": "#8FA8B8", "marker": "D", "markersize": 2.5, "linewidth": 0.9}
    return series_style(
        [each for each in (*run.designs, *run.relations) if each not in run.shams].index(name)
    )


def shades() -> Colormap:
    """Light to dark, for lines that are ordered. The palest shades would vanish on white."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    return ListedColormap(colormaps["magma_r"](range(40, 256)))


def title(ax: Axes, *lines: str) -> None:
    width = 70 if len(ax.figure.axes) == 1 else 36
    ax.set_title("\n".join(textwrap.fill(line, width) for line in lines), loc="left", **PLAIN_TEXT)


def label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(textwrap.fill(x, 70 if len(ax.figure.axes) == 1 else 44), **PLAIN_TEXT)
    lines = y.replace(", ", ",\n", 1).splitlines() if len(y) > 36 else [y]
    ax.set_ylabel("\n".join(textwrap.fill(line, 36) for line in lines), **PLAIN_TEXT)


def zero_line(ax: Axes, origin: float = 0) -> None:
    ax.axhline(origin, color=GREY, linewidth=0.7, zorder=0)


def say(ax: Axes, text: str) -> None:
    """Explain an empty panel."""
    look: Style = {"ha": "center", "va": "center", "color": GREY, "backgroundcolor": "white"}
    ax.text(0.5, 0.6, textwrap.fill(text, 32), transform=ax.transAxes, **look, **PLAIN_TEXT)


def whole_ticks(axis: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def repetition_axis(ax: Axes, last: int, y: str) -> None:
    """A long grid gets a log axis, with plain numbers."""
    if last <= 12:
        whole_ticks(ax.xaxis)
        label(ax, "Repetitions", y)
        return
    steps = (1, 2, 5) if last <= 1000 else (1,)
    ticks = [step * 10**power for power in range(7) for step in steps if step * 10**power <= last]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.minorticks_off()
    label(ax, "Repetitions (log scale)", y)


def phase_axis(ax: Axes, y: str) -> None:
    """The axis on which each phase has the same width."""
    phases = list(PHASE_STYLES)[:3]
    for index, phase in enumerate(phases):
        ax.axvspan(index, index + 1, color=PHASE_STYLES[phase]["color"], alpha=0.07, linewidth=0)
    ax.set_xticks([0.5, 1.5, 2.5], phases)
    ax.tick_params(axis="x", length=0)
    ax.set_xlim(-0.03, 3.03)
    label(ax, "Repetitions, each phase at the same width", y)
