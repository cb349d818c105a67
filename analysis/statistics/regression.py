"""Do the columns of supplied pairs predict learning or change, beyond initial similarity?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_flags, names_in, takes
from nmph_db.analysis.data.layers import Layers, layer_sets
from nmph_db.analysis.data.measures import measure_for
from nmph_db.analysis.data.outcome import VALUE_LABELS, Outcome
from nmph_db.analysis.data.pooling import repeated, require_poolable, require_same_designs
from nmph_db.analysis.data.predictors import INITIAL, predictor, terms_of
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.data.words import with_words
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import POOLED, counted, entry_point, in_order
from nmph_db.analysis.statistics.estimates import Criteria, start_correlation
from nmph_db.analysis.statistics.learning_speed import SPEEDS, speed_timelines
from nmph_db.analysis.statistics.observations import Observations, layer_details, observe
from nmph_db.analysis.statistics.selection import By, Selection, split_by, with_users_names
from nmph_db.analysis.statistics.speed_rows import (
    censoring_warnings,
    check_speed,
    speed_rows,
)
from nmph_db.analysis.statistics.word_clusters import (
    STATISTICS,
    cluster_warnings,
    clustered_fit,
    corrected,
    least_squares,
)
from nmph_db.config.grid import format_grid
from nmph_db.errors import InputError

_COLUMNS = ["term", *STATISTICS, "q", "unadjusted", "n", "cues", "targets", "q_by_word"]
_COLUMNS += ["start_correlation"]


class Regression(NamedTuple):
    """For each row of the table, `points` has each pair's term and its partial residual."""

    table: pd.DataFrame
    points: list[pd.DataFrame]


@entry_point
@takes(Outcome, Phasing)
def regress(
    runs: Runs,
    predictors: str | Iterable[str],
    outcome: str = "delta",
    adjust: bool = True,
    *,
    layer: Layers = None,
    by: By = None,
    baseline: str | None = None,
    separately: bool = False,
    identical: bool = False,
    correct_only: bool = False,
    pool: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Regress an outcome on columns of the supplied pairs: one row a run, phase and term.

    `predictors` are fitted together, or with `separately=True` one at a time. A text column gives a
    term for each category. `outcome` is any `value`, or from `learning_speed` `"accuracy"` or
    `"to_criterion"`, whose phase is `all`. `estimate` is the change for one unit of the predictor,
    at equal initial similarity unless `adjust=False`; `unadjusted` is the same without that. Errors
    are clustered by cue and by target; `q_by_word` is a stricter test, which also allows for a word
    that is on both sides. Other arguments are as in `change`.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> pairs["rating"] = pairs.index % 7
    >>> rated = db.run(run.config.model, pairs=pairs, repetitions="1-3", progress=False)
    >>> analysis.regress(rated, "rating", outcome="accuracy")[["phase", "term"]]
      phase    term
    0   all  rating
    """
    return regression(
        runs,
        predictors,
        outcome,
        adjust,
        layer=layer,
        by=by,
        baseline=baseline,
        separately=separately,
        identical=identical,
        correct_only=correct_only,
        pool=pool,
        alpha=alpha,
        family=family,
        **shared,
    ).table


def regression(
    runs: Runs,
    predictors: str | Iterable[str],
    outcome: str = "delta",
    adjust: bool = True,
    *,
    by: By = None,
    value: str = "delta",
    separately: bool = False,
    identical: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **choices: Any,
) -> Regression:
    check_flags(adjust=adjust, separately=separately, identical=identical)
    if "delta" not in (outcome, value) and outcome != value:
        raise InputError("outcome and value are two names for one argument. Give only one.")
    criteria, snapshots = Criteria(alpha, family=family), read(runs)
    names = names_in("predictors", predictors)
    chosen = value if outcome == "delta" else outcome
    selection = Selection(by=split_by(by, snapshots), value=chosen, **choices)
    known = {
        name: pd.concat({s.name: predictor(s, name) for s in snapshots})
        for name in names
        if name != INITIAL
    }
    rows, basis, details = _observe(snapshots, selection)
    rows = with_words(rows, snapshots)
    left_out = not identical and bool(rows["identical"].any())
    usable = rows["value"].notna() & (identical | ~rows["identical"])
    places = pd.MultiIndex.from_frame(rows[["run", "pair_id"]])
    columns = pd.DataFrame(
        {n: known[n].reindex(places).to_numpy() if n in known else rows["initial"] for n in names}
    )
    basis.warn(_missing_warnings(rows[usable], columns[usable]))
    if chosen == "to_criterion":
        basis.warn(censoring_warnings(rows[usable]))
    labels = rows.assign(run=POOLED) if selection.pool else rows
    parts, points = [], []
    for key, cell in labels.groupby(selection.keys, sort=False, dropna=False):
        named: dict[str, Any] = dict(zip(selection.keys, key, strict=True))
        named["repetitions"] = "; ".join(map(format_grid, cell["points"].unique()))
        for together in [[name] for name in names] if separately else [names]:
            kept = cell.index[
                usable[cell.index] & columns.loc[cell.index, together].notna().all(axis=1)
            ]
            terms = [terms_of(name, columns.loc[kept, name]) for name in together]
            adjusted = adjust and INITIAL not in together
            fit = fit_terms(rows.loc[kept], pd.concat(terms, axis=1), adjusted, alpha)
            parts.append(fit.table.assign(**named))
            points += fit.points
    table = in_order(pd.concat(parts, ignore_index=True).reset_index(), selection.keys)
    table = corrected(table, criteria)
    basis.warn([*cluster_warnings(table, alpha), *_untested_warnings(table)])
    details |= {"alpha": alpha, "family": family, "adjust": adjust, "separately": separately}
    shown = with_users_names(table[[*selection.keys, *_COLUMNS, "repetitions"]])
    shown = basis.attach(shown, **details, identical=identical, left_out=left_out)
    return Regression(shown, [points[place] for place in table["index"]])


def fit_terms(rows: pd.DataFrame, terms: pd.DataFrame, adjust: bool, alpha: float) -> Regression:
    """Each run has its own constant, and its own slope on initial similarity."""
    value, count = rows["value"].to_numpy(), terms.shape[1]
    runs = pd.get_dummies(rows["run"], dtype=float).to_numpy()
    # Standard units keep the rank of the design from depending on a column's own.
    spread = terms.std().where(lambda sd: sd > 0, 1.0).to_numpy()
    centred = (terms - terms.mean()).to_numpy()
    plain = np.column_stack([centred / spread, runs])
    start = (rows["initial"] - rows["initial"].mean()).to_numpy()
    design = np.column_stack([plain, runs * start[:, None]]) if adjust else plain
    fit = clustered_fit(value, design, rows, alpha)
    residual = value - design @ fit["estimate"].to_numpy()
    table = fit[:count].assign(unadjusted=least_squares(value, plain)[:count])
    scaled = ["estimate", "se", "ci_low", "ci_high", "unadjusted"]
    table[scaled] = table[scaled].div(spread, axis=0)
    partial = (residual + rows["value"].mean())[:, None] + centred * table["estimate"].to_numpy()
    table = table.assign(
        term=terms.columns,
        n=len(rows),
        cues=rows["x_word"].nunique(),
        targets=rows["y_word"].nunique(),
        start_correlation=start_correlation(rows),
    )
    points = [pd.DataFrame({"x": terms.iloc[:, i], "y": partial[:, i]}) for i in range(count)]
    return Regression(table, points)


def _observe(snapshots: Sequence[Snapshot], selection: Selection) -> Observations:
    if selection.value not in SPEEDS:
        if not measure_for(selection.value):
            known = [*VALUE_LABELS, *SPEEDS, *snapshots[0].measure_values]
            check_choice("outcome", selection.value, known)
        return observe(snapshots, selection)
    check_speed(selection)
    if unknown := {"level", "band"} & set(selection.by):
        raise InputError(f"{selection.value} cannot be split by {unknown.pop()}.")
    found, basis = speed_timelines(snapshots, selection, selection.condition)
    sets = layer_sets(
        snapshots, selection.layer, split="layer" in selection.by, pool=selection.pool
    )
    parts = [
        speed_rows(timeline, own, selection) for timeline, own in zip(found, sets, strict=True)
    ]
    rows = pd.concat(parts, ignore_index=True)
    if selection.pool:
        require_poolable(snapshots, sets)
        require_same_designs(snapshots, selection.conditions)
        rows = rows[~repeated(rows, ["layer"])].reset_index(drop=True)
    details = {"condition": selection.condition, "value": selection.value}
    return Observations(rows, basis, {**details, "layers": layer_details(snapshots, sets)})


def _missing_warnings(rows: pd.DataFrame, columns: pd.DataFrame) -> Iterator[str]:
    for name, values in columns.items():
        for run, count in rows[values.isna()].groupby("run")["pair_id"].nunique().items():
            yield f"{run}: this leaves out {counted(count, 'pair')} with no {name}."


def _untested_warnings(table: pd.DataFrame) -> Iterator[str]:
    for run, terms in table[table["p"].isna()].groupby("run", sort=False)["term"].unique().items():
        yield (
            f"{run}: a regression on {', '.join(terms)} is untested. It needs more cues and "
            "targets than terms, an outcome that varies, and predictors that vary independently."
        )
