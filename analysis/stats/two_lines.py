"""Simonsohn's two-lines test for a U (2018), with its data-driven breakpoint."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from nmph_db.analysis.stats.estimate import NO_VARIANCE, Array, Ints, Mask
from nmph_db.analysis.stats.slopes import least_squares
from nmph_db.analysis.stats.words import fewest, mean_errors, slope_errors

MIN_PAIRS = 12
SPLINE_DF = 10
_PAIRS_PER_DF = 4
_PENALTIES = np.logspace(-4, 4, 33)
# A line through two points has no residual, and so no HC3 error.
_PER_SIDE = 3


class TwoLines(NamedTuple):
    """`start_*` are the lines' heights at the breakpoint. All is NaN when untested.

    The trough is the `trough_n` pairs that start between `trough_from` and `trough_to`.
    """

    breakpoint: float = np.nan
    slope_low: float = np.nan
    slope_high: float = np.nan
    p_low: float = np.nan
    p_high: float = np.nan
    start_low: float = np.nan
    start_high: float = np.nan
    trough_n: int = 0
    trough_mean: float = np.nan
    trough_low: float = np.nan
    trough_high: float = np.nan
    trough_from: float = np.nan
    trough_to: float = np.nan


class _Lines(NamedTuple):
    estimates: Array
    z: Array
    df: int


def two_lines(x: Array, y: Array, words: Ints, run: NDArray[Any], alpha: float = 0.05) -> TwoLines:
    """Each run gets its own intercept, so that only slopes within runs count."""
    values = np.unique(x)
    if len(values) < MIN_PAIRS or min(np.ptp(x), np.ptp(y)) <= NO_VARIANCE:
        return TwoLines()
    runs = pd.get_dummies(run, dtype=float).to_numpy()
    offsets = runs[:, 1:] - runs[:, :1]
    df = min(SPLINE_DF, len(values) // _PAIRS_PER_DF)
    low, high = np.quantile(x, [0.1, 0.9])
    middle = (x >= max(low, values[_PER_SIDE - 1])) & (x <= min(high, values[-_PER_SIDE - 1]))
    if not middle.any():
        return TwoLines()
    fitted, error = _spline(x, y, offsets, df, fewest(words))
    lowest = np.flatnonzero(middle)[fitted[middle].argmin()]
    flat = middle & (fitted - error <= fitted[lowest])
    first = _interrupted(x, y, words, offsets, float(np.median(x[flat])))
    if first is None:
        return TwoLines()
    point = float(np.quantile(x[flat], abs(first.z[1]) / np.abs(first.z).sum()))
    lines = _interrupted(x, y, words, offsets, point)
    spanning = np.minimum((x <= point) @ runs, (x > point) @ runs) >= _PER_SIDE
    if lines is None or not spanning.any():
        return TwoLines()
    slope_low, slope_high, start_low, start_high = lines.estimates
    p_low, p_high = 2 * scipy.stats.t.sf(np.abs(lines.z), lines.df)
    trough = flat.copy()
    trough[np.argsort(np.abs(x - x[lowest]), kind="stable")[: len(x) // df]] = True
    # The trough was picked as the lowest of about `df` stretches, so its interval allows for that.
    depth = _interval(y, words, trough, alpha / df)
    ends = x[trough].min(), x[trough].max()
    return TwoLines(
        point, slope_low, slope_high, p_low, p_high, start_low, start_high, *depth, *ends
    )


def _spline(x: Array, y: Array, offsets: Array, df: int, units: int) -> tuple[Array, Array]:
    """The fit and pointwise error of a natural cubic spline with knots at quantiles.

    Its curvature is penalised, by generalised cross-validation. Without that the minimum chases
    noise, and an L-shaped curve passes for a U too often. Only `units` points are independent.
    """
    knots = np.quantile(np.unique(x), np.linspace(0, 1, df))
    cardinal = scipy.interpolate.CubicSpline(knots, np.eye(df), bc_type="natural")
    basis = cardinal(x)
    design = np.column_stack([basis, offsets])
    # Two Gauss points in each interval integrate the squared second derivative exactly.
    widths = np.diff(knots)
    nodes = (knots[:-1] + widths / 2) + np.outer([-1, 1], widths) / 12**0.5
    bend = cardinal(nodes.ravel(), 2) * np.sqrt(np.tile(widths, 2))[:, None]
    penalty = np.pad(bend.T @ bend * (basis**2).sum() / (bend**2).sum(), (0, offsets.shape[1]))
    gram = design.T @ design
    inverses = np.linalg.pinv(gram + _PENALTIES[:, None, None] * penalty, hermitian=True)
    estimates = inverses @ (design.T @ y)
    squares = ((y - estimates @ design.T) ** 2).sum(axis=1)
    spare = np.maximum(units - (inverses * gram).sum(axis=(1, 2)), 1)
    best = np.argmin(squares / spare**2)
    covariance = inverses[best, :df, :df] * squares[best] / spare[best]
    return basis @ estimates[best, :df], np.sqrt(((basis @ covariance) * basis).sum(axis=1).clip(0))


def _interrupted(x: Array, y: Array, words: Ints, offsets: Array, point: float) -> _Lines | None:
    above = x > point
    sides = np.column_stack([~above, above]).astype(float)
    if min(fewest(words[above]), fewest(words[~above])) < _PER_SIDE:
        return None
    design = np.column_stack([sides * (x - point)[:, None], sides, offsets])
    spare = len(y) - design.shape[1]
    estimates = least_squares(y, design)
    if np.isnan(estimates).any() or spare < 1:
        return None
    error = slope_errors(design, y - design @ estimates, words)
    z = estimates[:2] / np.maximum(error[:2], NO_VARIANCE)
    return _Lines(estimates[:4], z, min(spare, fewest(words) - 1)) if z.any() else None


def _interval(y: Array, words: Ints, chosen: Mask, alpha: float) -> tuple[int, float, float, float]:
    count, mean = int(chosen.sum()), float(y[chosen].mean())
    one_cell, influence = np.zeros(count, np.intp), (y[chosen] - mean) / count
    (sem,), (units,) = mean_errors(one_cell, influence, chosen[chosen], words[chosen])
    margin = scipy.stats.t.isf(alpha / 2, units - 1) * sem
    return count, mean, mean - margin, mean + margin
