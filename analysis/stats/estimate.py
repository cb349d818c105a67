"""`Estimate`: a number with its test. Also the correction for several tests."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

# A spread this small is float32 rounding, on which a t-test could come out significant.
NO_VARIANCE = 1e-6


def rounding(rows: pd.DataFrame) -> float:
    """The same for observations, whose `gain` is small if they are slopes over large levels."""
    return NO_VARIANCE * float(rows["gain"].min()) if "gain" in rows else NO_VARIANCE


class Estimate(NamedTuple):
    """A value, its standard error, its two-sided t-test against 0, and its interval.

    `df`, and all that follows from it, is NaN when no test could be made.
    """

    value: float = np.nan
    se: float = np.nan
    t: float = np.nan
    df: float = np.nan
    p: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan

    @property
    def margin(self) -> float:
        return (self.ci_high - self.ci_low) / 2


def t_tests(value: Any, se: Any, df: Any, alpha: float) -> dict[str, Any]:
    """The fields of `Estimate` from `t` on, for single numbers or for columns of them."""
    t = value / np.where(np.isnan(df), np.nan, se)
    margin = scipy.stats.t.isf(alpha / 2, df) * se
    p = 2 * scipy.stats.t.sf(np.abs(t), df)
    return {"t": t, "df": df, "p": p, "ci_low": value - margin, "ci_high": value + margin}


def t_test(value: float, se: float, df: float, alpha: float) -> Estimate:
    return Estimate(*map(float, [value, se, *t_tests(value, se, df, alpha).values()]))


def welch_test(first: Estimate, second: Estimate, alpha: float) -> Estimate:
    """`second` minus `first`, as two independent samples."""
    se = float(np.hypot(first.se, second.se))
    df = se**4 / (first.se**4 / first.df + second.se**4 / second.df) if se > 0 else np.nan
    return t_test(second.value - first.value, se, df, alpha)


def corrected(p: Iterable[float]) -> Array:
    """Benjamini and Yekutieli's q for one family. An untested member is NaN, and not counted."""
    q = np.array(list(p), float)
    tested = ~np.isnan(q)
    if tested.any():
        q[tested] = scipy.stats.false_discovery_control(q[tested], method="by")
    return q
