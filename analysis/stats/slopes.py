"""Least squares, with one rule for the test of every slope."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nmph_db.analysis.stats.estimate import NO_VARIANCE, Array, Ints, t_tests
from nmph_db.analysis.stats.words import effective_words, fewest, slope_errors


def least_squares(value: Array, design: Array) -> Array:
    """All NaN if the design's columns cannot be told apart."""
    estimates, _, rank, _ = np.linalg.lstsq(design, value, rcond=None)
    # Adding zero turns -0.0, which would print as a negative effect, into 0.0.
    return np.asarray(estimates + 0.0 if rank == len(estimates) else estimates * np.nan)


def fit_slopes(value: Array, design: Array, words: Ints, alpha: float) -> pd.DataFrame:
    """One row per column of the design, with the fields of `Estimate`.

    The error comes from leaving out each word in turn. The degrees of freedom are the effective
    number of words, minus 1. A slope that rests on under two words has no test.
    """
    estimate = least_squares(value, design)
    residual = value - design @ estimate
    se = df = np.full(len(estimate), np.nan)
    if fewest(words) > len(estimate) and np.ptp(residual) > NO_VARIANCE:
        carriers = effective_words(design, words)
        df = np.where(carriers < 2, np.nan, carriers - 1)
        se = np.where(carriers < 2, np.nan, slope_errors(design, residual, words))
    return pd.DataFrame({"estimate": estimate, "se": se, **t_tests(estimate, se, df, alpha)})


def start_correlation(rows: pd.DataFrame) -> float:
    """Pearson's correlation of `later` with `initial` similarity, within runs.

    Near 0, a slope of change near -1 says only that the start is forgotten.
    """
    both = rows[["initial", "later"]].dropna()
    centred = both - both.groupby(rows["of_run"]).transform("mean")
    if len(both) < 3 or (centred.max() - centred.min()).min() <= NO_VARIANCE:
        return np.nan
    return float(centred["initial"].corr(centred["later"]))
