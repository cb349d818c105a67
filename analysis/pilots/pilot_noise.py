"""A pilot run's residuals, from which new runs are drawn."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from nmph_db.analysis.core.snapshot import Array
from nmph_db.analysis.core.word_errors import NO_VARIANCE


class PilotNoise:
    """`values` has a row per pair, indexed by its group, and a column for each phase or contrast.

    A pair's whole row is drawn, so that its columns stay correlated. Draws have the shape
    run × group × pair × column, and no effect.
    """

    def __init__(self, values: pd.DataFrame) -> None:
        values = values.sort_index(kind="stable")
        grouped = values.groupby(level=0)
        means, sizes = grouped.mean(), grouped.size()
        self.columns = values.columns
        self.groups = means.index
        self._sizes = sizes.to_numpy()
        self._centred = (values - means.mean()).to_numpy()
        self._scales = np.column_stack(
            [
                _scales(variances.to_numpy(), self._sizes - 1)
                for _, variances in grouped.var().items()
            ]
        )
        # A group's own mean takes up one degree of freedom.
        unit = self._scales * np.sqrt((self._sizes - 1) / self._sizes)[:, None]
        residuals = (values - grouped.transform("mean")).to_numpy()
        self._standard = residuals / np.repeat(unit, self._sizes, axis=0)

    def around_each_group(self, random: np.random.Generator, runs: int, per_group: int) -> Array:
        """Every group has a true mean of 0. Its few residuals are too coarse, so all serve it."""
        drawn = random.integers(len(self._standard), size=(runs, len(self.groups), per_group))
        return np.asarray(self._standard[drawn] * self._scales[:, None, :])

    def around_all_groups(self, random: np.random.Generator, runs: int, per_group: int) -> Array:
        """Groups differ as in the pilot, and only their mean is 0."""
        sizes = self._sizes[:, None]
        drawn = random.integers(sizes, size=(runs, len(self.groups), per_group))
        return np.asarray(self._centred[sizes.cumsum()[:, None] - sizes + drawn])


def _scales(variances: Array, df: NDArray[np.integer[Any]]) -> Array:
    """Each group's relative spread, shrunk by as much as sampling explains their differences."""
    varies = variances > NO_VARIANCE**2
    scales = np.full(len(variances), NO_VARIANCE**2)
    if varies.sum() < 2:
        return np.where(varies, 1.0, scales)
    half = df[varies] / 2
    logs = np.log(variances[varies]) - scipy.special.digamma(half) + np.log(half)
    sampling = scipy.special.polygamma(1, half)
    between = max(logs.var(ddof=1) - sampling.mean(), 0)
    scales[varies] = np.exp(between / (between + sampling) * (logs - logs.mean()) / 2)
    return scales
