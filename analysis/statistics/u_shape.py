"""Is change against initial similarity a U, and does its trough lie below zero?"""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_flags, takes
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import MOVEMENTS, Outcome
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import POOLED, entry_point, in_order
from nmph_db.analysis.statistics.estimates import (
    Criteria,
    cell_names,
    number_cells,
    start_correlation,
)
from nmph_db.analysis.statistics.group_change import repetitions_of
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import By, Selection, split_by, with_users_names
from nmph_db.analysis.statistics.two_lines import TwoLines, two_lines

_LEADING = ["n", "breakpoint", "slope_low", "slope_high", "p", "q", "is_u", "differentiates"]


@entry_point
@takes(Outcome, Phasing)
def u_shape(
    runs: Runs,
    layer: Layers = None,
    by: By = None,
    baseline: str | None = None,
    *,
    identical: bool = False,
    correct_only: bool = False,
    pool: bool = False,
    against: str = "layer",
    per_run: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """The two-lines test of change against initial similarity: one row a run and phase.

    `is_u` needs a significant fall and then a significant rise. `differentiates` says whether the
    curve's lowest stretch lies below zero; the hypothesis needs both. Pairs of a token with itself
    can make a U on their own, so they are left out unless `identical=True`; `is_u_with_identical`
    gives the result with them. Initial similarity is that of the layer and condition analysed, or
    with `against="search"` the one that defines the groups. `start_correlation` is its correlation
    with later similarity. For a `value` other than `delta`, `differentiates` is called
    `trough_below_zero`. Other arguments are as in `change`.

    >>> table = analysis.u_shape(run)
    >>> supports_nmph = table.is_u & table.differentiates
    >>> against_control = analysis.u_shape(run, baseline="unpaired")
    """
    check_flags(identical=identical)
    check_choice("against", against, ("layer", "search"))
    criteria = Criteria(alpha, family=family)
    snapshots = read(runs)
    selection = Selection(
        layer=layer,
        by=split_by(by, snapshots),
        baseline=baseline,
        pool=pool,
        correct_only=correct_only,
        per_run=per_run,
        **shared,
    )
    rows, basis, details = observe(snapshots, selection)
    if against == "search":
        rows["initial"] = rows["search_initial"]
    labels = rows.assign(run=POOLED) if pool else rows
    cell = number_cells(labels, selection.keys)
    table = cell_names(labels, selection.keys, cell)

    def test(value: pd.Series[float]) -> pd.DataFrame:
        fits = fit_shapes(rows.assign(value=value), cell, alpha)
        fits = judged_shapes(fits, table["run"], criteria)
        return fits[[*_LEADING, *fits.columns.drop(_LEADING)]]

    everything = test(rows["value"])
    same = identical or not rows["identical"].any()
    table = table.join(everything if same else test(rows["value"].mask(rows["identical"])))
    table["identical_share"] = rows["identical"].groupby(cell).mean()
    if not identical:
        table = table.join(everything[["q", "is_u"]].add_suffix("_with_identical"))
    fitted = rows if identical else rows[~rows["identical"]]
    correlations = {key: start_correlation(part) for key, part in fitted.groupby(cell)}
    table["start_correlation"] = pd.Series(correlations, dtype=float)
    if selection.effects != MOVEMENTS:
        table = table.rename(columns={"differentiates": "trough_below_zero"})
    table["repetitions"] = repetitions_of(rows, cell)
    if pool and table["is_u"].any() and len(snapshots) > 1:
        basis.warn(["A pooled U describes the runs' average. Check that single runs show it too."])
    details |= {"alpha": alpha, "family": family, "identical": identical, "against": against}
    return basis.attach(with_users_names(in_order(table, selection.keys)), **details)


def fit_shapes(rows: pd.DataFrame, cell: pd.Series[int], alpha: float) -> pd.DataFrame:
    fits = [_fit(part.dropna(subset="value"), alpha) for _, part in rows.groupby(cell)]
    return pd.DataFrame(fits).assign(n=rows["value"].groupby(cell).count())


def judged_shapes(fits: pd.DataFrame, run: pd.Series[Any], criteria: Criteria) -> pd.DataFrame:
    """Add the corrected test and the verdicts to rows of `TwoLines`."""
    p = fits[["p_low", "p_high"]].max(axis=1, skipna=False)
    q = criteria.corrected(p, run)
    is_u = (q < criteria.alpha) & (fits["slope_low"] < 0) & (fits["slope_high"] > 0)
    return fits.assign(p=p, q=q, is_u=is_u, differentiates=fits["trough_high"] < 0)


def _fit(rows: pd.DataFrame, alpha: float) -> TwoLines:
    x, y, cue, run = (rows[name].to_numpy() for name in ("initial", "value", "cue", "run"))
    return two_lines(x, y, cue, run, alpha)
