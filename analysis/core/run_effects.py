"""Pooled cell means that allow for each run's own level of change."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core.estimates import cell_means
from nmph_db.analysis.core.snapshot import Ints
from nmph_db.analysis.core.word_errors import NO_VARIANCE, WORDS, mean_errors


def pooled_means(
    cell: pd.Series[int],
    curve: pd.Series[int],
    run: pd.Series[Any],
    value: pd.Series[float],
    words: Ints,
) -> pd.DataFrame:
    """Fit `value = cell + run` along each curve, with run effects that sum to zero.

    Raw means would jump wherever a run's groups begin or end, and such a jump can look like a U.
    """
    cells = cell_means(cell, value, words)
    rows = pd.DataFrame({"cell": cell, "curve": curve, "run": run, "value": value})
    rows[WORDS] = words
    rows = rows.dropna(subset="value")
    run_means = rows.groupby(["cell", "run"])["value"].mean().groupby(level=0)
    cells = cells.assign(raw_mean=cells["mean"], sem_runs=run_means.sem(), complete=True)
    cells["runs"] = run_means.size().reindex(cells.index, fill_value=0)
    for _, own in rows.groupby("curve"):
        for part in _linked_parts(own):
            fitted = _fit(part)
            cells.loc[fitted.index, ["mean", "sem"]] = fitted
        index = pd.Index(own["cell"].unique())
        cells.loc[index, "complete"] = cells.loc[index, "runs"] == own["run"].nunique()
    # Where a run is absent the mean is extrapolated, which must not overrule the data's own sign.
    agrees = cells["complete"] | (np.sign(cells["mean"]) == np.sign(cells["raw_mean"]))
    cells["testable"] &= agrees & (cells["sem"] > NO_VARIANCE**2)
    return cells


def _linked_parts(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Runs can be compared only through cells that they share."""
    run = pd.factorize(rows["run"])[0]
    present = pd.crosstab(run, rows["cell"].to_numpy()).to_numpy()
    _, part = scipy.sparse.csgraph.connected_components(present @ present.T)
    for _, linked in rows.groupby(part[run]):
        yield linked


def _fit(rows: pd.DataFrame) -> pd.DataFrame:
    cells = pd.get_dummies(rows["cell"], dtype=float)
    runs = pd.get_dummies(rows["run"], dtype=float).to_numpy()
    design = np.column_stack([cells, runs[:, 1:] - runs[:, :1]])
    weights = np.linalg.pinv(design)
    estimates = weights @ rows["value"].to_numpy()
    residuals = rows["value"].to_numpy() - design @ estimates
    count, spare = cells.shape[1], len(rows) - design.shape[1]
    influence = weights[:count] * residuals
    cell = np.repeat(np.arange(count), len(rows))
    words = np.tile(rows[WORDS].to_numpy(), (count, 1))
    sem, _ = mean_errors(cell, influence.ravel(), cells.to_numpy(bool).T.ravel(), words)
    # This factor makes one run's result the ordinary t-test.
    sem *= np.sqrt((len(rows) - count) / spare) if spare else np.nan
    return pd.DataFrame({"mean": estimates[:count], "sem": sem}, cells.columns)
