"""Means with standard errors that respect recurring words, their tests, and the correction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core.checks import check_choice, check_share
from nmph_db.analysis.core.snapshot import Ints
from nmph_db.analysis.core.values import MOVEMENTS, Effects
from nmph_db.analysis.core.word_errors import NO_VARIANCE, mean_errors, t_tests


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
        df = (cells["units"].fillna(0).astype(int) - 1).where(cells["testable"])
        t = (cells["mean"] / cells["sem"]).where(cells["testable"])
        if self.alternative == "two-sided":
            p = 2 * scipy.stats.t.sf(t.abs(), df)
        else:
            p = scipy.stats.t.sf(t if self.alternative == "greater" else -t, df)
        margin = scipy.stats.t.isf(self.alpha / 2, df) * cells["sem"]
        low, high = cells["mean"] - margin, cells["mean"] + margin
        return self.judged(cells.assign(ci_low=low, ci_high=high, t=t, df=df, p=p), run, effects)


def cell_means(
    cell: pd.Series[int], value: pd.Series[float], words: Ints | None = None
) -> pd.DataFrame:
    """One row per cell. `units` counts what is independent: without `words`, every value."""
    values, known = value.groupby(cell), value.notna().to_numpy()
    n, mean = values.count(), values.mean()
    cells = pd.DataFrame({"n": n, "units": n, "mean": mean, "sem": values.sem()})
    if words is not None and known.any():
        place = n.index.get_indexer(pd.Index(cell[known]))
        influence = (value[known].to_numpy() - mean.to_numpy()[place]) / n.to_numpy()[place]
        sem, units = mean_errors(place, influence, known[known], words[known])
        found = pd.DataFrame({"sem": sem, "units": units}, n.index[: len(sem)])
        cells = cells.assign(sem=found["sem"], units=found["units"])
    varies = (values.max() - values.min() > NO_VARIANCE) & (cells["sem"] > NO_VARIANCE**2)
    return cells.assign(testable=varies)


def mean_fit(value: Any, words: Ints, alpha: float) -> pd.DataFrame:
    """The test of one mean, in the form of `clustered_fit`."""
    values = pd.Series(value)
    cells = cell_means(pd.Series(0, values.index), values, words).reindex([0])
    se = cells["sem"].where(cells["testable"].eq(True)).to_numpy()
    df = np.where(np.isnan(se), np.nan, cells["units"] - 1)
    return t_tests(cells["mean"].to_numpy(), se, se, df, alpha)


def against_shams(
    cells: pd.DataFrame, cell: pd.Series[int], differences: pd.DataFrame
) -> pd.DataFrame:
    """Test a lesion as one case against its shams (Crawford and Howell 1998).

    `differences` has a column per sham. One sham has no spread, and so gives no test.
    """
    means = differences.groupby(cell).mean()
    shams, spread = means.count(axis=1), means.std(axis=1)
    sem = spread * np.sqrt(1 + 1 / shams)
    own = cells.assign(units=shams, sem=sem, testable=(spread > NO_VARIANCE) & (cells["n"] > 1))
    return own.assign(shams=shams)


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
