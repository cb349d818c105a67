"""Differences between runs."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import (
    identical_note,
    layer_title,
    marker_note,
    phase_legend,
    value_label,
)
from nmph_db.analysis.figures.change_by_group import in_phase, one_layer, refuse
from nmph_db.analysis.figures.contrasts import draw_intervals
from nmph_db.analysis.figures.layout import GREY, PLAIN_TEXT, figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.statistics.comparison import compare

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SPREAD = 0.2


@figure_function
@takes(Outcome, Phasing)
def plot_compare(
    runs: Runs,
    along: str | None = None,
    *,
    phase: str | None = None,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """Each run's difference from its baseline, with its interval.

    `phase` shows one phase alone. It takes the options of `compare`.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> again = db.run(run.config.model, pairs=pairs, repetitions="1-3", progress=False)
    >>> figure = analysis.plot_compare([run, again], value="accuracy")
    """
    refuse(options, ["by"], "compare")
    canvas = Canvas(figsize, ax)
    table = in_phase(one_layer(compare(runs, along, **options)), phase)
    table["place"] = pd.factorize(table["run"])[0]
    labels = [_label(row, along) for _, row in table.drop_duplicates("run").iterrows()]
    (panel,) = canvas.panels([layer_title("Runs compared", table)])
    legend = phase_legend(table)
    styles = legend or {table["phase"].iloc[0]: layout.marked_style(0)}
    for index, (name, style) in enumerate(styles.items()):
        offset = (index - (len(styles) - 1) / 2) * _SPREAD
        draw_intervals(panel, table[table["phase"] == name], offset, style)
    panel.axvline(0, color=GREY, linewidth=0.7, zorder=0)
    panel.set_xlabel(f"{value_label(table.attrs)}: difference between runs", **PLAIN_TEXT)
    panel.set_yticks(range(len(labels)), labels, size=7.5, **PLAIN_TEXT)
    panel.set_ylim(len(labels) - 0.5, -0.5)
    canvas.at_least(6.4, 0.6 * len(labels) + 1.5)
    alpha = table.attrs["alpha"]
    note = (
        "Means over the pairs of words and the repetitions that two runs share, with uncorrected "
        f"{1 - alpha:.0%} intervals, clustered by cue and by target."
    )
    left_out = identical_note(False) if table.attrs["left_out"] else ""
    return canvas.finish(table.attrs, legend, note, marker_note(table, alpha), left_out)


def _label(row: pd.Series[Any], along: str | None) -> str:
    def named(run: str, level: str) -> str:
        if along is None:
            return str(row[run])
        detail = f"{row[level]:,} parameters" if along == "size" else row[level]
        return f"{row[run]} ({detail})"

    lines = [named("run", str(along)), f"− {named('baseline_run', f'baseline_{along}')}"]
    return "\n".join(textwrap.fill(line, 44, max_lines=2) for line in lines)
