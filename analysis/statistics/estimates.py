"""Means with standard errors that respect shared cues, their tests, and the correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.arguments import check_choice, check_share
from nmph_db.analysis.data.outcome import MOVEMENTS, Effects

# A spread this small is float32 rounding, on which a t-test could come out significant.
NO_VARIANCE = 1e-6


@dataclass(frozen=True)
class Criteria:
    """`family` is what one correction covers: the whole table, or each run's rows."""

    alpha: float = 0.05
    alternative: str = "two-sided"
    family: str = "table"

    def __post_init__(self) -> None:
        check_share("alpha", self.alpha)
        check_choice("alternative", self.alternative, ("two-sided", "less", "greater"))
        check_choice("family", self.family, ("table", "run"))

    def corrected(self, p: pd.Series[float], run: pd.Series[Any]) -> pd.Series[float]:
        """Benjamini–Yekutieli over the tested rows."""
        q = pd.Series(np.nan, p.index)
        for _, tested in p.dropna().groupby(run if self.family == "run" else lambda _: 0):
            q[tested.index] = scipy.stats.false_discovery_control(tested, method="by")
        return q

    def judged(
        self, cells: pd.DataFrame, run: pd.Series[Any], effects: Effects = MOVEMENTS
    ) -> pd.DataFrame:
        """Add `q` and `effect` to cells with `mean` and `p`."""
        q = self.corrected(cells["p"], run)
        effect = np.select(
            [q.isna(), q >= self.alpha, cells["mean"] < 0],
            ["untested", "none", effects.negative],
            effects.positive,
        )
        return cells.assign(q=q, effect=effect)

    def tested(
        self, cells: pd.DataFrame, run: pd.Series[Any], effects: Effects = MOVEMENTS
    ) -> pd.DataFrame:
        """Add the interval, t-test, `q` and `effect` to cells with `mean`, `sem` and `testable`."""
        df = (cells["cues"] - 1).where(cells["testable"])
        t = (cells["mean"] / cells["sem"]).where(cells["testable"])
        if self.alternative == "two-sided":
            p = 2 * scipy.stats.t.sf(t.abs(), df)
        else:
            p = scipy.stats.t.sf(t if self.alternative == "greater" else -t, df)
        margin = scipy.stats.t.isf(self.alpha / 2, df) * cells["sem"]
        low, high = cells["mean"] - margin, cells["mean"] + margin
        return self.judged(cells.assign(ci_low=low, ci_high=high, t=t, df=df, p=p), run, effects)


def cell_means(cell: pd.Series[int], value: pd.Series[float], cue: pd.Series[Any]) -> pd.DataFrame:
    """One row a cell. With no cue repeated, the clustered error is the ordinary one."""
    values = value.groupby(cell)
    n, mean = values.count(), values.mean()
    totals = (value - cell.map(mean)).dropna().groupby([cell, cue]).sum()
    cues = totals.groupby(level=0).size().reindex(n.index, fill_value=0)
    squares = (totals**2).groupby(level=0).sum().reindex(n.index)
    sem = (squares * cues / (cues - 1).where(cues > 1)) ** 0.5 / n
    varies = (values.max() - values.min() > NO_VARIANCE) & (sem > NO_VARIANCE**2)
    return pd.DataFrame({"n": n, "cues": cues, "mean": mean, "sem": sem, "testable": varies})


def number_cells(rows: pd.DataFrame, keys: Sequence[str]) -> pd.Series[int]:
    return rows.groupby(list(keys), sort=False, dropna=False).ngroup()


def cell_names(rows: pd.DataFrame, keys: Sequence[str], cell: pd.Series[int]) -> pd.DataFrame:
    """One row a cell, with its `keys`."""
    return rows[list(keys)].groupby(cell).head(1).set_index(cell.drop_duplicates())


def start_correlation(rows: pd.DataFrame) -> float:
    """Pearson's correlation of later with initial similarity, within runs.

    Near 0, a slope of change near -1 says only that the start is forgotten.
    """
    both = rows[["initial", "later"]].dropna()
    centred = both - both.groupby(rows["run"]).transform("mean")
    if len(both) < 3 or (centred.max() - centred.min()).min() <= NO_VARIANCE:
        return np.nan
    return float(centred["initial"].corr(centred["later"]))
