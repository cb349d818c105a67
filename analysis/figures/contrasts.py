"""A run's contrasts side by side, each under its question."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import check_flags, takes
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import (
    layer_title,
    phase_legend,
    significance_note,
    value_label,
)
from nmph_db.analysis.figures.change_by_group import in_phase, one_layer, refuse
from nmph_db.analysis.figures.layout import GREY, PLAIN_TEXT, Style, figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.statistics.contrasts import contrasts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CONTRAST = ["condition", "baseline", "question"]
_SPREAD = 0.2


@figure_function
@takes(Outcome, Phasing, without=["condition"])
def plot_contrasts(
    runs: Runs,
    *,
    phase: str | None = None,
    overlay: bool = False,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """Each contrast's mean and interval in each phase, in one panel a run.

    `phase` shows one phase alone. `overlay=True` shows the runs together, in one panel a phase. It
    takes the options of `contrasts`.

    >>> figure = analysis.plot_contrasts(run)
    >>> in_accuracy = analysis.plot_contrasts(run, value="correct")
    """
    check_flags(overlay=overlay)
    refuse(options, ["by"], "contrasts")
    canvas = Canvas(figsize, ax)
    table = in_phase(one_layer(contrasts(runs, **options)), phase)
    shown = list(table[_CONTRAST].drop_duplicates().itertuples(index=False, name=None))
    table["place"] = [shown.index(key) for key in table[_CONTRAST].itertuples(index=False)]
    by_run = dict(list(table.groupby("run", sort=False)))
    if overlay:
        panels = {name: table[table["phase"] == name] for name in phase_legend(table)}
        styles = {str(name): layout.marked_style(i) for i, name in enumerate(by_run)}
        legend = {layer_title(name, own): styles[str(name)] for name, own in by_run.items()}
    else:
        panels = {layer_title(name, own): own for name, own in by_run.items()}
        legend = styles = phase_legend(table)
    axes = canvas.panels(list(panels), share_y=True)
    for panel, own in zip(axes, panels.values(), strict=True):
        for index, (name, style) in enumerate(styles.items()):
            offset = (index - (len(styles) - 1) / 2) * min(_SPREAD, 0.7 / len(styles))
            draw_intervals(panel, own[own["run" if overlay else "phase"] == name], offset, style)
        panel.axvline(0, color=GREY, linewidth=0.7, zorder=0)
        panel.set_xlabel(f"Difference in {_lowered(value_label(table.attrs))}", **PLAIN_TEXT)
        labels = [f"{a} − {b}\n{textwrap.fill(question, 38)}" for a, b, question in shown]
        panel.set_yticks(range(len(shown)), labels, size=7.5, **PLAIN_TEXT)
        panel.set_ylim(len(shown) - 0.5, -0.5)
    rows = len({panel.get_position().y0 for panel in axes})
    canvas.at_least(2.6 + 3.3 * min(len(axes), 3), rows * (0.55 * len(shown) + 0.8) + 0.7)
    note = (
        f"Means over all groups, pair by pair, with uncorrected {1 - table.attrs['alpha']:.0%} "
        "intervals. Each contrast uses the repetitions that its two conditions share."
    )
    return canvas.finish(table.attrs, legend, note, significance_note(table))


def draw_intervals(ax: Axes, cells: pd.DataFrame, offset: float, style: Style) -> None:
    y, marker = cells["place"] + offset, {**style, "linestyle": "none"}
    ax.hlines(y, cells["ci_low"], cells["ci_high"], color=style["color"], linewidth=1.2)
    ax.plot(cells["mean"], y, **marker, markerfacecolor="white", markeredgewidth=0.9)
    significant = cells["q"] < cells.attrs["alpha"]
    ax.plot(cells["mean"][significant], y[significant], **marker, zorder=3)


def _lowered(label: str) -> str:
    return label[0].lower() + label[1:]
