"""Vocabulary interference: its levels, whether it matters to change, and the survey."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_whole
from nmph_db.analysis.layers import Layers
from nmph_db.analysis.levels import interference_of, levels_of
from nmph_db.analysis.notices import LackError, Notice
from nmph_db.analysis.observe import observe, selected_layers
from nmph_db.analysis.pooling import require_poolable, require_same
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.scores import scores
from nmph_db.analysis.selection import OF_VALUE, regrouped, select
from nmph_db.analysis.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.stats.estimate import Array, Estimate, corrected
from nmph_db.analysis.stats.slopes import fit_slopes, start_correlation
from nmph_db.analysis.stats.words import numbered
from nmph_db.analysis.tables.change import cells_of, repetitions_of, sham_notices
from nmph_db.analysis.tables.regress import untested_slopes
from nmph_db.config import Groups
from nmph_db.errors import InputError

TERMS = ("intercept", "similarity", "interference", "similarity:interference")
_CELL = ["run", "similarity_group", "interference_bin"]


def interference_levels(
    runs: Runs, *, layer: Layers = None, groups: str | int | None = None
) -> pd.DataFrame:
    """Each pair's interference before learning, and its tertile: low, mid or high.

    Tertiles are taken over all the runs together. A value on a threshold goes to the level below.

    >>> sorted(analysis.interference_levels(run).level.unique())
    ['high', 'low', 'mid']
    """
    result = Result(regrouped(read(runs), groups, together=True))
    return result.publish(levels_of(result, layer))


def interference_regression(runs: Runs, **choices: Any) -> pd.DataFrame:
    """Regress change on initial similarity, interference and their product, in each phase.

    One point per pair, balanced pairs included, with errors as in `regress`. Both predictors are
    centred, so each main effect is the slope at the other's mean. `q` leaves intercepts out.
    `choices` are as in `change`.

    >>> analysis.interference_regression(run).term.unique().tolist()
    ['intercept', 'similarity', 'interference', 'similarity:interference']
    """
    snapshots, selection = select(runs, choices, (*OF_VALUE, "pool", "alpha"))
    result = observe([run.with_balanced() for run in snapshots], selection)
    result.tell(*sham_notices(result, over_pairs=True))
    sets = selected_layers(result.runs, selection, matched=selection.pool)
    interference = {
        (run.name, label): interference_of(run, layers).mean(axis=1)
        for run, own in zip(result.runs, sets, strict=True)
        for label, layers in own
    }
    column = pd.concat(interference).rename("interference")
    rows = result.rows.join(column, on=["of_run", "layer", "pair_id"]).dropna(subset="interference")
    cell, cells = cells_of(rows, selection.keys)
    fits = {
        number: _fit(own[own["counted"]], selection.alpha) for number, own in rows.groupby(cell)
    }
    table = cells.join(pd.concat(fits).droplevel(1)).assign(repetitions=repetitions_of(rows, cell))
    table = in_order(table, selection.keys)
    is_slope = table["term"] != "intercept"
    result.tell(*untested_slopes(table[is_slope]))
    table.insert(table.columns.tolist().index("n"), "q", corrected(table["p"].where(is_slope)))
    return result.publish(table)


def _fit(rows: pd.DataFrame, alpha: float) -> pd.DataFrame:
    runs = pd.get_dummies(rows["of_run"], dtype=float).to_numpy()
    fit = pd.DataFrame([Estimate()] * len(TERMS)).rename(columns={"value": "estimate"})
    if rows["x_word"].nunique() > len(TERMS) + runs.shape[1]:
        similarity, interference = (rows[n] - rows[n].mean() for n in ("initial", "interference"))
        terms = [np.ones(len(rows)), similarity, interference, similarity * interference]
        design = np.column_stack([*terms, runs[:, 1:] - runs[:, :1]])
        fit = fit_slopes(rows["value"].to_numpy(), design, numbered(rows), alpha)[: len(TERMS)]
        fit = fit.where(fit["se"].notna(), axis=0)
    fit.insert(0, "term", TERMS)
    cues = rows["x_word"].nunique()
    return fit.assign(n=len(rows), cues=cues, start_correlation=start_correlation(rows))


def survey_counts(result: Result, balanced: bool) -> pd.DataFrame:
    """Pairs in each cell of similarity × interference, of the survey or of the balanced run."""
    runs = result.runs
    if result.selection.pool:
        require_poolable(runs, across_bands=True)
        bins = {run.name: run.config.interference_bin for run in runs}
        require_same("interference bins", bins, "Count them without pool=True.")
    cells = pd.concat(_surveyed(run, balanced).assign(run=result.name_of(run)) for run in runs)
    if balanced:  # a pair that pooled runs of one model share counts once
        cells = cells.drop_duplicates(["run", "weights", "tokens"])
    return in_order(cells.groupby(_CELL, sort=False).size().reset_index(name="pairs"), _CELL)


def _surveyed(run: Snapshot, balanced: bool) -> pd.DataFrame:
    config = run.config
    if not config.survey:
        sample = {} if config.interference_sample else {"interference_sample": 1000}
        raise lacks.not_asked_for(run, "survey", **sample, survey=True)
    if balanced:
        if run.partial and len(run.pairs) == len(run.all_pairs):
            raise lacks.no_rows(run, "balanced set")
        pairs = run.all_pairs.assign(interference=interference_of(run, [run.layer])[run.layer])
        pairs = pairs.dropna(subset=["similarity_group", "interference"])
        pairs = pairs.assign(similarity=pairs["initial_similarity"], weights=run.model.commit_hash)
    elif (pairs := run.view.survey()).empty:
        raise lacks.no_rows(run, "survey")
    return pairs.assign(
        similarity_group=_lower_edges(pairs["similarity"], config.similarity_groups),
        interference_bin=_lower_edges(pairs["interference"], config.interference_bins),
    )


def _lower_edges(values: pd.Series[float], groups: Groups) -> Array:
    """Edges are exact decimals, continued to cover -1 to 1. The top cell includes 1."""
    below, above = (int((end - groups.start) / groups.width) for end in (-1, 1))
    edges = np.array([float(groups.start + i * groups.width) for i in range(below - 1, above + 1)])
    edges = edges[edges < 1]
    return np.asarray(edges[(np.searchsorted(edges, values, side="right") - 1).clip(0)])


def around_forgetting(result: Result, run: Snapshot, at: Sequence[int] | None) -> pd.DataFrame:
    """Each pair's similarity and interference on either side of the start of forgetting."""
    timeline = result.timeline(run)
    start = result.boundaries[run.name]["forgetting"]
    if at is not None:
        points = [check_whole("A repetition in at", point) for point in np.atleast_1d(at)]
        if len(points) != 2 or len(set(points) & set(timeline.grid)) != 2:
            raise InputError(f"at takes two repetitions of the grid, as in (30, 40), not {at!r}.")
    elif start is None or start == 1:
        raise lacks.no_longer_grid(run, "forgetting phase")
    else:
        points = [timeline.grid[timeline.grid.index(start) - 1], start]
    try:
        interference, later = [interference_of(run, [run.layer], r) for r in points], True
    except LackError:
        interference, later = [interference_of(run, [run.layer])] * 2, False
        missing = lacks.no_interference(run, points).notice
        text = f"{missing.text} So it is shown as it was before learning."
        result.tell(Notice("before_learning", text, run.name, missing.remedy))
    pairs = run.pairs.loc[timeline.pairs]
    pairs = pairs.loc[result.selection.identical | ~pairs["identical"], ["similarity_group"]]
    similarity = scores(run, [PAIRED], ["similarity"], [run.layer])["similarity"][PAIRED].unstack()
    table = pd.concat(
        pairs.assign(
            run=run.name,
            repetition=point,
            phase=timeline.phases[point],
            similarity=similarity[point],
            interference=values[run.layer],
        )
        for point, values in zip(points, interference, strict=True)
    )
    return table.assign(after_learning=later).reset_index()
