"""The steps of one search."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nmph_db.analysis.arguments import check_whole
from nmph_db.analysis.data.snapshot import OneRun, basis_of, read_one
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.layout import GREY, Style, figure_function
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ACCEPTED: Style = {"color": "black", "marker": "o"}
_REJECTED: Style = {"color": GREY, "marker": "x", "linestyle": "none"}
_TARGET = "#F3D9A0"
_MAX_LABELS = 16


@figure_function
def plot_trajectory(
    run: OneRun, search_id: int, *, ax: Axes | None = None, figsize: Size = None
) -> Figure:
    """The similarity at each step of one search attempt, against the group that it aimed for.

    >>> figure = analysis.plot_trajectory(run, run.searches().search_id[0])
    """
    from matplotlib.ticker import MaxNLocator

    search_id, snapshot = check_whole("search_id", search_id, least=0), read_one(run)
    searches = snapshot.run.searches().set_index("search_id")
    if search_id not in searches.index:
        raise InputError(
            f"The run {snapshot.name!r} has no search {search_id}: see run.searches()."
        )
    search, steps = searches.loc[[search_id]].iloc[0], snapshot.run.trajectory(search_id)
    heading = f"{snapshot.name}: search {search_id} for {search['x']} ({search['outcome']})"
    canvas = Canvas(figsize, ax)
    (ax,) = canvas.panels([heading])
    low = search["similarity_group"]
    ax.axhspan(low, low + float(snapshot.config.similarity_groups.width), color=_TARGET, zorder=0)
    accepted, rejected = steps[steps["accepted"]], steps[~steps["accepted"]]
    ax.plot(accepted["step"], accepted["similarity"], **_ACCEPTED)
    ax.plot(rejected["step"], rejected["similarity"], **_REJECTED)
    named = accepted if len(accepted) <= _MAX_LABELS else accepted.iloc[[0, -1]]
    for step, similarity, token in zip(named["step"], named["similarity"], named["y"], strict=True):
        ax.annotate(str(token), (step, similarity), (5, 5), textcoords="offset points", size=8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.margins(0.12)
    layout.label(ax, "Step", layout.INITIAL)
    legend = {"step and its target": _ACCEPTED, "group": {"color": _TARGET, "linewidth": 7}}
    legend |= {"rejected step": _REJECTED} if len(rejected) else {}
    return canvas.finish(vars(basis_of([snapshot])), legend)
