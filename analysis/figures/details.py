"""One pair through every layer, the steps of one search, and the attention heads."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_whole
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.groups import grouping_axis
from nmph_db.analysis.figures.kinds import colours_for, curve, heat_map
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import COLOURS, Axes, Style
from nmph_db.analysis.result import Result
from nmph_db.analysis.scores import members
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import PAIRED, OneRun, Runs, Snapshot, read, read_one
from nmph_db.analysis.text import capital
from nmph_db.analysis.values import called, has_layer
from nmph_db.config.values import OF_LAYERS
from nmph_db.errors import InputError

_ACCEPTED: Style = {"color": COLOURS[0], "marker": "o"}
_REJECTED: Style = {"color": COLOURS[1], "marker": "x", "linestyle": "none"}
_GROUP: Style = {"color": "#F3D9A0", "linewidth": 7}
_MOST_NAMED = 16
_SCORES = {
    "induction": "to the token after the earlier occurrence",
    "previous_token": "to the token before",
}


def plot_pair(
    run: OneRun,
    pair_id: int,
    *,
    value: str = "delta",
    condition: str = PAIRED,
    figsize: Size = None,
) -> Figure:
    """One pair's change, or another value that differs by layer, at every layer and repetition.

    >>> figure = analysis.plot_pair(run, run.pairs().pair_id[0])
    """
    own, pair_id = read_one(run), check_whole("pair_id", pair_id, least=0)
    result = Result([own], Selection(value=value, condition=condition))
    lacks.require_conditions(own, [condition])
    lacks.require_values(own, [value], [condition])
    if own.conditions.is_relation(condition) or not has_layer(value):
        raise InputError("This needs a design with trials, and a value that differs by layer.")
    if pair_id not in own.all_pairs.index:
        raise InputError(f"The run {own.name!r} has no pair {pair_id}: see run.pairs().")
    stored = members(own, condition)
    if value in OF_LAYERS:
        rows = own.view.similarities(condition=stored, pair_id=pair_id).dropna(subset=value)
    else:
        rows = own.view.measures(value, condition=stored, pair_id=pair_id)
        rows = rows.rename(columns={"value": value})
    if rows.empty:
        raise lacks.no_rows(own, f"{value} of pair {pair_id} in {condition}")
    with Sheet(result, rows, figsize) as sheet:
        x, y = own.all_pairs[["x", "y"]].loc[pair_id]
        (ax,) = sheet.panels([f"{own.name}: pair {pair_id} ({x}, {y}), {condition}"])
        cells = rows.pivot_table(index="layer", columns="repetition", values=value)
        heat_map(sheet, ax, cells, capital(called(value)), **colours_for(value, cells))
        sheet.label(ax, "Repetitions (one column per grid point)", "Layer")
    return sheet.figure


def plot_trajectory(run: OneRun, search_id: int, *, figsize: Size = None) -> Figure:
    """The similarity at each step of one search attempt, against the group that it aimed for.

    >>> figure = analysis.plot_trajectory(run, run.searches().search_id[0])
    """
    own, search_id = read_one(run), check_whole("search_id", search_id, least=0)
    searches = own.view.searches().set_index("search_id")
    if search_id not in searches.index:
        raise InputError(f"The run {own.name!r} has no search {search_id}: see run.searches().")
    search = searches.to_dict("index")[search_id]
    cue, outcome, low = search["x"], search["outcome"], search["similarity_group"]
    with Sheet(Result([own]), own.view.trajectory(search_id), figsize) as sheet:
        (ax,) = sheet.panels([f"{own.name}: search {search_id} for {cue} ({outcome})"])
        width = float(own.config.similarity_groups.width)
        ax.axhspan(low, low + width, color=_GROUP["color"], zorder=0)
        sheet.legend = {"step and its target": _ACCEPTED, "group": _GROUP}
        steps = sheet.table
        accepted, rejected = steps[steps["accepted"]], steps[~steps["accepted"]]
        curve(sheet, ax, accepted["step"], accepted["similarity"], _ACCEPTED)
        if len(rejected):
            curve(sheet, ax, rejected["step"], rejected["similarity"], _REJECTED)
            sheet.legend["rejected step"] = _REJECTED
        named = accepted if len(accepted) <= _MOST_NAMED else accepted.iloc[[0, -1]]
        for step, similarity, token in named[["step", "similarity", "y"]].to_numpy():
            ax.annotate(str(token), (step, similarity), (5, 5), textcoords="offset points", size=8)
        styles.whole_ticks(ax.xaxis)
        ax.margins(0.12)
        sheet.label(ax, "Step", grouping_axis(sheet.result))
    return sheet.figure


def plot_heads(runs: Runs, *, figsize: Size = None) -> Figure:
    """Block × head heat maps of both scores, with the heads that lesions silence marked.

    >>> figure = analysis.plot_heads(run.extend(head_scores=True, progress=False))
    """
    result, scores = Result(read(runs)), {}
    for run in result.runs:
        if not run.config.scores_heads:
            raise lacks.not_asked_for(run, "head scores", head_scores=True)
        scores[run.name] = run.view.head_scores()
        if scores[run.name].empty:
            raise lacks.no_rows(run, "head scores")
    table = pd.concat(scores, names=["run"]).reset_index(level="run")
    size = 7.1, len(scores) * max(2.7, 0.11 * table["block"].nunique() + 0.9) + 0.9
    with Sheet(result, table, figsize) as sheet:
        for run, axes in zip(result.runs, sheet.grid(len(scores), 2, size=size), strict=True):
            for ax, (score, meaning) in zip(axes, _SCORES.items(), strict=True):
                cells = scores[run.name].pivot(index="block", columns="head", values=score)
                heat_map(sheet, ax, cells, "Mean attention", cmap="Blues", vmin=0, vmax=1)
                name = f"{score.replace('_', '-')} score"
                sheet.title(ax, run.name, name)
                sheet.label(ax, "Head", "Block")
                sheet.notes.append(f"{capital(name)}: attention {meaning}.")
                _mark_lesions(sheet, ax, run)
        sheet.notes.append("Both are taken in the second copy of a list.")
    return sheet.figure


def _mark_lesions(sheet: Sheet, ax: Axes, run: Snapshot) -> None:
    marked: list[set[str]] = []
    for design in (name for name in run.conditions.listed if name in run.lesions):
        draws = run.conditions.members(design)
        heads = {head for each in draws for head in run.lesions.get(each, [])}
        # The option `lesion` silences the same heads in a design that probes as in `paired`.
        if heads not in marked:
            marked.append(heads)
            look = styles.condition_style(run, design) | {"linestyle": "none", "fillstyle": "none"}
            look["markersize"] = 3 if run.conditions.is_sham(design) else 6.5
            blocks, places = np.array([head.split(".") for head in sorted(heads)], int).T
            ax.plot(places, blocks, **sheet.legend.setdefault(f"silenced in {design}", look))
