"""Does vocabulary interference matter, beyond initial similarity?"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, takes
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import POOLED, entry_point, in_order
from nmph_db.analysis.statistics.estimates import NO_VARIANCE, Criteria, start_correlation
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection
from nmph_db.config.grid import format_grid

TERMS = ("intercept", "similarity", "interference", "similarity:interference")
_STATISTICS = ["estimate", "se", "ci_low", "ci_high", "t", "p"]


@entry_point
@takes(Outcome, Phasing)
def interference_regression(
    runs: Runs,
    layer: Layers = None,
    baseline: str | None = None,
    *,
    identical: bool = False,
    pool: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Regress change on initial similarity, interference and their product, in each phase.

    One point a pair, balanced pairs included, with errors clustered by cue. Both predictors are
    centred, so each main effect is the slope at the other's mean. `q` leaves intercepts out.
    `start_correlation` is that of later with initial similarity. Arguments are as in `change`.

    >>> analysis.interference_regression(run).term.unique().tolist()
    ['intercept', 'similarity', 'interference', 'similarity:interference']
    """
    check_flags(identical=identical)
    criteria = Criteria(alpha, family=family)
    selection = Selection(
        layer=layer,
        baseline=baseline,
        pool=pool,
        with_interference=True,
        **shared,
    )
    rows, basis, details = observe(read(runs), selection)
    labels = rows.assign(run=POOLED) if pool else rows
    parts = []
    for key, cell in labels.groupby(selection.keys, sort=False):
        own = rows.loc[cell.index]
        own = own if identical else own[~own["identical"]]
        fitted = _fit(own, alpha).reset_index(names="term")
        named = pd.DataFrame(dict(zip(selection.keys, key, strict=True)), fitted.index)
        parts.append(
            named.join(fitted).assign(
                n=len(own),
                cues=own["cue"].nunique(),
                start_correlation=start_correlation(own),
                repetitions="; ".join(map(format_grid, cell["points"].unique())),
            )
        )
    table = in_order(pd.concat(parts), selection.keys)
    q = criteria.corrected(table["p"].mask(table["term"] == "intercept"), table["run"])
    table.insert(list(table.columns).index("p") + 1, "q", q)
    return basis.attach(table, **details, alpha=alpha, family=family, identical=identical)


def _fit(rows: pd.DataFrame, alpha: float) -> pd.DataFrame:
    from statsmodels.regression.linear_model import OLS

    untested = pd.DataFrame(np.nan, pd.Index(TERMS), _STATISTICS)
    runs = pd.get_dummies(rows["run"], dtype=float).to_numpy()
    if rows["cue"].nunique() <= len(TERMS) + runs.shape[1]:
        return untested
    similarity, interference = (rows[n] - rows[n].mean() for n in ("initial", "interference"))
    terms = [np.ones(len(rows)), similarity, interference, similarity * interference]
    design = np.column_stack([*terms, runs[:, 1:] - runs[:, :1]])
    if np.ptp(rows["value"]) <= NO_VARIANCE or np.linalg.matrix_rank(design) < design.shape[1]:
        return untested
    fit = OLS(rows["value"].to_numpy(), design).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(rows["cue"])[0]}, use_t=True
    )
    values = np.column_stack([fit.params, fit.bse, fit.conf_int(alpha), fit.tvalues, fit.pvalues])
    return pd.DataFrame(values[: len(TERMS)], pd.Index(TERMS), _STATISTICS)
