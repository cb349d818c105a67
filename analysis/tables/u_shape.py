"""Is change against initial similarity a U, and does its trough lie below zero?"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.notices import Notice
from nmph_db.analysis.observe import observe
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import Runs
from nmph_db.analysis.stats.estimate import corrected
from nmph_db.analysis.stats.slopes import start_correlation
from nmph_db.analysis.stats.two_lines import TwoLines, two_lines
from nmph_db.analysis.stats.words import numbered
from nmph_db.analysis.tables.change import cells_of, repetitions_of, sham_notices

_LEADING = ["n", "breakpoint", "slope_low", "slope_high", "p", "q", "is_u", "differentiates"]


def u_shape(runs: Runs, **choices: Any) -> pd.DataFrame:
    """The two-lines test of change against initial similarity: one row per run and phase.

    `is_u` needs a significant fall and then a significant rise. Without one, `verdict` says whether
    the test was `inconclusive` or `untested`: it can never show that there is no U.
    `differentiates` (for another `value`, `trough_below_zero`) says whether the trough lies below
    zero. `is_u_with_identical` gives the result with any pairs of a token with itself.

    Initial similarity is that of the layer and condition analysed, and `start_correlation` is its
    correlation with later similarity. `choices` are as in `change`.

    >>> table = analysis.u_shape(run)
    >>> supports_nmph = table.is_u & table.differentiates
    """
    result = observe(*select(runs, choices))
    return result.publish(u_tests(result))


def u_tests(result: Result) -> pd.DataFrame:
    rows, selection = result.rows, result.selection
    for run in result.runs:
        run.conditions.require_pair(selection.conditions)
    result.tell(*sham_notices(result, over_pairs=True))
    cell, table = cells_of(rows, selection.keys)

    def test(used: pd.Series[bool]) -> pd.DataFrame:
        parts = [part[used[part.index]] for _, part in rows.groupby(cell)]
        fits = pd.DataFrame(_fit(part, selection.alpha) for part in parts)
        fits = judged_shapes(fits, selection.alpha).assign(n=list(map(len, parts)))
        fits["start_correlation"] = list(map(start_correlation, parts))
        return fits[[*_LEADING, *fits.columns.drop(_LEADING)]]

    fits, known = test(rows["counted"]), rows["value"].notna()
    table = table.join(fits).assign(identical_share=rows["identical"].groupby(cell).mean())
    if not selection.identical:
        with_identical = test(known) if (known != rows["counted"]).any() else fits
        table = table.join(with_identical[["q", "is_u"]].add_suffix("_with_identical"))
    if selection.values != ["delta"]:
        table = table.rename(columns={"differentiates": "trough_below_zero"})
    table["repetitions"] = repetitions_of(rows, cell)
    if selection.pool and table["is_u"].any() and len(result.runs) > 1:
        text = "A pooled U describes the runs' average. Check that single runs show it too."
        result.tell(Notice("pooled_u", text))
    return in_order(table, selection.keys)


def _fit(rows: pd.DataFrame, alpha: float) -> TwoLines:
    x, y, run = (rows[name].to_numpy() for name in ("initial", "value", "of_run"))
    return two_lines(x, y, numbered(rows), run, alpha)


def judged_shapes(fits: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Add the corrected test and the verdicts to rows of `TwoLines`."""
    p = fits[["p_low", "p_high"]].max(axis=1, skipna=False)
    q = corrected(p)
    is_u = (q < alpha) & (fits["slope_low"] < 0) & (fits["slope_high"] > 0)
    verdict = np.select([is_u, np.isnan(q)], ["found", "untested"], "inconclusive")
    return fits.assign(p=p, q=q, is_u=is_u, differentiates=fits["trough_high"] < 0, verdict=verdict)
