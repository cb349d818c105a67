"""Power against the size of a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import value_label
from nmph_db.analysis.figures.layout import figure_function
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import counted
from nmph_db.analysis.statistics.power import power

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@figure_function
@takes(Outcome, Grouping, Phasing)
def plot_power(
    run: Runs,
    effect: float,
    per_group: int | Iterable[int] | None = (6, 12, 24, 48),
    *,
    ax: Axes | None = None,
    figsize: Size = None,
    **options: Any,
) -> Figure:
    """Power against the pairs in each group, a line a test. It takes the options of `power`.

    >>> figure = analysis.plot_power(run, effect=0.1, test="group", groups=2)
    """
    canvas, table = Canvas(figsize, ax), power(run, effect, per_group, **options)
    first, attrs = table.iloc[0], table.attrs
    (panel,) = canvas.panels([f"{attrs['run']}: an effect of {effect:g} in {first['phase']}"])
    legend = {}
    for index, (target, own) in enumerate(table.groupby("target", sort=False)):
        style = legend[str(target)] = layout.marked_style(index)
        panel.errorbar(own["per_group"], own["power"], own["se"], elinewidth=0.7, **style)
    panel.set_xticks(table["per_group"].unique())
    panel.set_ylim(-0.03, 1.03)
    layout.label(panel, f"Pairs in each of {counted(first['groups'], 'group')}", "Power")
    note = (
        f"{value_label(attrs)} is shifted. Share of {attrs['draws']:,} runs drawn from this "
        f"one's residuals that detect it at Benjamini–Yekutieli q < {attrs['alpha']:g}, ± the "
        "standard error of the draws."
    )
    return canvas.finish(attrs, legend, note)
