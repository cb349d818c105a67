"""One pair through every layer and repetition, and the steps of one search."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.checks import check_whole
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import heat_map
from nmph_db.analysis.core.drawing.styles import COLOURS, Style
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.values import VALUES, require_values
from nmph_db.errors import InputError

_ACCEPTED: Style = {"color": COLOURS[0], "marker": "o"}
_REJECTED: Style = {"color": COLOURS[1], "marker": "x", "linestyle": "none"}
_TARGET = "#F3D9A0"
_MAX_LABELS = 16


def _pair(runs: Sequence[Snapshot], choices: Choices, pair_id: int) -> Result:
    (run,), pair_id = runs, check_whole("pair_id", pair_id, least=0)
    value, condition = choices.value, choices.condition
    if not choices.has_layer:
        raise InputError(f"{value} does not differ by layer: see run.trials(pair_id={pair_id}).")
    require_values(run, [value])
    lacks.require_conditions(run, [condition])
    if condition in run.relations:
        raise InputError(f"{condition} has probes: see run.probes(pair_id={pair_id}).")
    if pair_id not in set(run.pairs["pair_id"]):
        raise InputError(f"The run {run.name!r} has no pair {pair_id}: see run.pairs().")
    if value in VALUES:
        rows = run.run.similarities(condition=condition, pair_id=pair_id).dropna(subset=value)
    else:
        rows = run.run.measures(value, condition=condition, pair_id=pair_id)
        rows = rows.drop(columns="measure").rename(columns={"value": value})
    if rows.empty:
        raise lacks.no_rows(run, f"{value} of pair {pair_id} in {condition}")
    return Result.start(runs, choices).of(rows)


def _draw_pair(canvas: Canvas, result: Result) -> None:
    """One pair's change, or another value that differs by layer, at every layer and repetition.

    >>> figure = analysis.plot_pair(run, run.pairs().pair_id[0])
    """
    (run,), value, pair_id = result.runs, result.choices.value, result.table["pair_id"].iloc[0]
    values = result.table.pivot(index="layer", columns="repetition", values=value)
    x, y = run.pairs.set_index("pair_id").loc[pair_id, ["x", "y"]]
    (ax,) = canvas.panels([f"{run.name}: pair {pair_id} ({x}, {y}), {result.choices.condition}"])
    cells = np.arange(values.shape[1]), values.index.to_numpy(), values.to_numpy()
    heat_map(canvas, ax, *cells, value)
    every = math.ceil(values.shape[1] / _MAX_LABELS)
    ax.set_xticks(cells[0][::every], [str(r) for r in values.columns[::every]])
    styles.whole_ticks(ax.yaxis)
    styles.label(ax, "Repetitions (one column per grid point)", "Layer")


def _steps(runs: Sequence[Snapshot], choices: Choices, search_id: int) -> Result:
    (run,), search_id = runs, check_whole("search_id", search_id, least=0)
    result, searches = Result.start(runs, choices), run.run.searches()
    result.rows = searches[searches["search_id"] == search_id]
    if result.rows.empty:
        raise InputError(f"The run {run.name!r} has no search {search_id}: see run.searches().")
    return result.of(run.run.trajectory(search_id))


def _draw_steps(canvas: Canvas, result: Result) -> None:
    """The similarity at each step of one search attempt, against the group that it aimed for.

    >>> figure = analysis.plot_trajectory(run, run.searches().search_id[0])
    """
    (run,), search, steps = result.runs, result.rows.iloc[0], result.table
    heading = f"{run.name}: search {search['search_id']} for {search['x']} ({search['outcome']})"
    (ax,), low = canvas.panels([heading]), search["similarity_group"]
    ax.axhspan(low, low + float(run.config.similarity_groups.width), color=_TARGET, zorder=0)
    accepted, rejected = steps[steps["accepted"]], steps[~steps["accepted"]]
    ax.plot(accepted["step"], accepted["similarity"], **_ACCEPTED)
    ax.plot(rejected["step"], rejected["similarity"], **_REJECTED)
    named = accepted if len(accepted) <= _MAX_LABELS else accepted.iloc[[0, -1]]
    for step, similarity, token in zip(named["step"], named["similarity"], named["y"], strict=True):
        ax.annotate(str(token), (step, similarity), (5, 5), textcoords="offset points", size=8)
    styles.whole_ticks(ax.xaxis)
    ax.margins(0.12)
    styles.label(ax, "Step", captions.grouping_axis(result))
    canvas.legend = {"step and its target": _ACCEPTED, "group": {"color": _TARGET, "linewidth": 7}}
    canvas.legend |= {"rejected step": _REJECTED} if len(rejected) else {}


PAIR = Analysis(
    name="pair",
    title="Through layers and repetitions",
    section="Models and pairs",
    compute=_pair,
    draw=_draw_pair,
    takes=("value", "condition"),
    entries=(),
    one_run=True,
)
TRAJECTORY = Analysis(
    name="trajectory",
    title="How the search found it",
    section="Models and pairs",
    compute=_steps,
    draw=_draw_steps,
    entries=(),
    one_run=True,
)
