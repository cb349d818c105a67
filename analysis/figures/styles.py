"""Colours and axes that all figures share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nmph_db.analysis.snapshot import Snapshot

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.colors import Colormap
else:
    Axes = Any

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
FIT: Style = {"color": "black", "linewidth": 1.6}


def series_style(index: int) -> Style:
    """A look for the nth line. Colours and markers repeat at different lengths."""
    marker = MARKERS[index % len(MARKERS)]
    return {"color": COLOURS[index % len(COLOURS)], "marker": marker, "markersize": 3.8}


def condition_style(run: Snapshot, name: str) -> Style:
    """The same in every figure of a run. A relation under a lesion looks like the lesion."""
    conditions, design = run.conditions, run.conditions.design(name)
    if conditions.is_sham(name):
        return {"color": "#7F98A8", "marker": "D", "markersize": 3}
    if name in conditions.relations and not design.lesion:
        intact = [each for each in conditions.relations if not conditions.design(each).lesion]
        return series_style(len(conditions.listed) + intact.index(name))
    own = name if name in conditions.listed else design.name
    return series_style([*conditions.listed, own].index(own))


def shades() -> Colormap:
    """Light to dark, for lines that are ordered. The palest shades would vanish on white."""
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap

    return ListedColormap(colormaps["magma_r"](range(40, 256)))


def zero_line(ax: Axes, origin: float = 0) -> None:
    ax.axhline(origin, color=GREY, linewidth=0.7, zorder=0)


def whole_ticks(axis: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def repetition_axis(ax: Axes, last: int) -> str:
    """Set the ticks, and give the label. A long grid gets a log axis, with plain numbers."""
    if last <= 12:
        whole_ticks(ax.xaxis)
        return "Repetitions"
    steps = (1, 2, 5) if last <= 1000 else (1,)
    ticks = [step * 10**power for power in range(7) for step in steps if step * 10**power <= last]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    ax.minorticks_off()
    return "Repetitions (log scale)"


def phase_axis(ax: Axes) -> str:
    """The same for the axis on which each phase has the same width."""
    phases = list(PHASE_STYLES)[:3]
    for index, phase in enumerate(phases):
        ax.axvspan(index, index + 1, color=PHASE_STYLES[phase]["color"], alpha=0.07, linewidth=0)
    ax.set_xticks([0.5, 1.5, 2.5], phases)
    ax.tick_params(axis="x", length=0)
    ax.set_xlim(-0.03, 3.03)
    return "Repetitions, each phase at the same width"
