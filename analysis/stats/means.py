"""The mean of each cell of observations, with its standard error and degrees of freedom.

Rows have a `value`, which is NaN for one that does not count, and the words `x_word` and `y_word`.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.stats.estimate import NO_VARIANCE, Estimate, rounding, t_test
from nmph_db.analysis.stats.words import PART, list_variance, mean_errors, numbered

# This starts the name of a column with the difference from one sham.
EACH_SHAM = "minus sham: "


def cell_means(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.DataFrame:
    """`n`, `mean`, `sem` and `df` for each number in `cell`. Without a test, `df` is NaN."""
    return _with_list_words(_plain_means(rows, cell), rows, cell)


def mean_of(rows: pd.DataFrame, alpha: float) -> Estimate:
    """Of all the rows together, and against shams if they have any."""
    cell = pd.Series(0, rows.index)
    row = against_shams(cell_means(rows, cell), rows, cell).reindex([0]).iloc[0]
    return t_test(row["mean"], row["sem"], row["df"], alpha)


def sham_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows.columns if name.startswith(EACH_SHAM)]


def against_shams(cells: pd.DataFrame, rows: pd.DataFrame, cell: pd.Series[int]) -> pd.DataFrame:
    """Test a lesion as one case against its shams (Crawford and Howell 1998), if it has any.

    Each set of heads has an effect of its own. One sham cannot show how large, and gives no test.
    """
    if not sham_columns(rows):
        return cells
    means = rows[sham_columns(rows)].where(rows["value"].notna(), axis=0).groupby(cell).mean()
    shams, spread = means.count(axis=1), means.std(axis=1)
    df = (shams - 1).where((spread > rounding(rows)) & (cells["n"] > 1))
    return cells.assign(sem=spread * np.sqrt(1 + 1 / shams), df=df, shams=shams)


def pooled_means(rows: pd.DataFrame, cell: pd.Series[int], curve: pd.Series[int]) -> pd.DataFrame:
    """Fit `value = cell + of_run` along each curve, with run effects that sum to zero.

    Raw means would jump wherever a run's groups begin or end, and such a jump can look like a U.
    A cell is `complete` if it has every run of its curve.
    """
    cells = _plain_means(rows, cell)
    known = rows.assign(cell=cell, curve=curve).dropna(subset="value")
    run_means = known.groupby(["cell", "of_run"])["value"].mean().groupby(level=0)
    cells["runs"] = run_means.size().reindex(cells.index, fill_value=0)
    cells = cells.assign(raw_mean=cells["mean"], sem_runs=run_means.sem(), complete=True)
    for _, own in known.groupby("curve"):
        for part in _linked_parts(own):
            fitted = _with_run_effects(part)
            cells.loc[fitted.index, ["mean", "sem"]] = fitted
        index = pd.Index(own["cell"].unique())
        cells.loc[index, "complete"] = cells.loc[index, "runs"] == own["of_run"].nunique()
    # Where a run is absent the mean is extrapolated, which must not overrule the data's own sign.
    agrees = cells["complete"] | (np.sign(cells["mean"]) == np.sign(cells["raw_mean"]))
    cells["df"] = cells["df"].where(agrees & (cells["sem"] > NO_VARIANCE**2))
    return _with_list_words(cells, rows, cell)


def _plain_means(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.DataFrame:
    values, known = rows["value"].groupby(cell), rows["value"].notna().to_numpy()
    n, mean = values.count(), values.mean()
    cells = pd.DataFrame({"n": n, "mean": mean, "sem": np.nan, "df": np.nan})
    if not known.any():
        return cells
    place = n.index.get_indexer(pd.Index(cell[known]))
    influence = (rows["value"].to_numpy()[known] - mean.to_numpy()[place]) / n.to_numpy()[place]
    sem, words = mean_errors(place, influence, known[known], numbered(rows)[known])
    found = pd.DataFrame({"sem": sem, "df": words - 1}, n.index[: len(sem)]).reindex(n.index)
    varies = (values.max() - values.min() > rounding(rows)) & (found["sem"] > rounding(rows) ** 2)
    return cells.assign(sem=found["sem"], df=found["df"].where(varies))


def _with_list_words(cells: pd.DataFrame, rows: pd.DataFrame, cell: pd.Series[int]) -> pd.DataFrame:
    """Widen each `sem`, and keep `df` within the number of words."""
    if not any(name.startswith(PART) for name in rows.columns):
        return cells
    known = rows["value"].notna()
    added = list_variance(rows[known], cell[known]).reindex(cells.index, fill_value=0)
    is_fewer = (added["variance"] > 0) & (added["words"] - 1 < cells["df"])
    sem = np.sqrt(cells["sem"] ** 2 + added["variance"])
    return cells.assign(sem=sem, df=cells["df"].mask(is_fewer, added["words"] - 1))


def _linked_parts(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Runs can be compared only through cells that they share."""
    run = pd.factorize(rows["of_run"])[0]
    present = pd.crosstab(run, rows["cell"].to_numpy()).to_numpy()
    _, part = scipy.sparse.csgraph.connected_components(present @ present.T)
    for _, linked in rows.groupby(part[run]):
        yield linked


def _with_run_effects(rows: pd.DataFrame) -> pd.DataFrame:
    cells = pd.get_dummies(rows["cell"], dtype=float)
    runs = pd.get_dummies(rows["of_run"], dtype=float).to_numpy()
    design = np.column_stack([cells, runs[:, 1:] - runs[:, :1]])
    weights = np.linalg.pinv(design)
    estimates = weights @ rows["value"].to_numpy()
    residuals = rows["value"].to_numpy() - design @ estimates
    count, spare = cells.shape[1], len(rows) - design.shape[1]
    influence = weights[:count] * residuals
    cell = np.repeat(np.arange(count), len(rows))
    words = np.tile(numbered(rows), (count, 1))
    sem, _ = mean_errors(cell, influence.ravel(), cells.to_numpy(bool).T.ravel(), words)
    # This factor makes one run's result the ordinary t-test.
    sem *= np.sqrt((len(rows) - count) / spare) if spare else np.nan
    return pd.DataFrame({"mean": estimates[:count], "sem": sem}, cells.columns)
