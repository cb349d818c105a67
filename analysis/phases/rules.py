"""The rules that cut an accuracy curve into phases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_share
from nmph_db.analysis.data.snapshot import Array
from nmph_db.analysis.results import PHASES, entry_point
from nmph_db.errors import InputError

Threshold: TypeAlias = float | Mapping[str, float]

THRESHOLD = 0.03
# Exactly 3% (97 of 100 after 100 of 100) must not depend on how floats round.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Rules:
    """Relative thresholds, and the peak accuracy below which phases mean little."""

    drop: float = THRESHOLD
    rise: float = THRESHOLD
    near_peak: float = THRESHOLD
    low_peak: float = 0.5

    @classmethod
    def of(cls, threshold: Threshold) -> Rules:
        if not isinstance(threshold, Mapping):
            share = check_share("threshold", threshold, zero=True)
            return cls(share, share, share)
        for name in threshold:
            check_choice("A threshold's name", name, [field.name for field in fields(cls)])
        return cls(**{name: check_share(name, v, zero=True) for name, v in threshold.items()})

    def starts(self, accuracy: Array) -> tuple[int, int]:
        """The positions where consolidation and forgetting start; equal, or the end, if absent."""
        end, peak = len(accuracy), accuracy.max()
        if peak == 0:
            return end, end
        last_peak = int(np.flatnonzero(accuracy >= peak - _ROUNDING)[-1])
        drops = (
            i
            for i in range(max(last_peak + 1, 2), end)
            if accuracy[i] < (1 - self.drop) * (accuracy[i - 2] + accuracy[i - 1]) / 2 - _ROUNDING
        )
        forgetting = next(drops, end)
        reached = int(np.argmax(accuracy >= (1 - self.near_peak) * peak - _ROUNDING))
        level = (
            i
            for i in range(max(reached, 1), forgetting)
            if accuracy[i] <= (1 + self.rise) * accuracy[i - 1] + _ROUNDING
        )
        return next(level, forgetting), forgetting

    def label(self, accuracy: Array) -> list[str]:
        consolidation, forgetting = self.starts(accuracy)
        return [PHASES[(i >= consolidation) + (i >= forgetting)] for i in range(len(accuracy))]

    def doubts(self, grid: Sequence[int], accuracy: Array) -> list[str]:
        """The ways in which a curve does not fit three clean phases."""
        peak, forgetting = accuracy.max(), self.starts(accuracy)[1]
        found = []
        if peak < self.low_peak:
            found.append(
                f"peak accuracy is only {peak:.2f}, under {self.low_peak:g}: few pairs were "
                "learned, so the phases mean little."
            )
        for i in range(int(accuracy.argmax()), forgetting):
            if accuracy[i] < (1 - self.drop) * peak - _ROUNDING:
                found.append(
                    f"accuracy drifts from its peak of {peak:.2f} to {accuracy[i]:.2f} at "
                    f"r = {grid[i]} without meeting the rule for forgetting."
                )
                break
        for i in range(forgetting + 1, len(accuracy)):
            lowest = accuracy[forgetting:i].min()
            back_at_peak = lowest < (1 - self.drop) * peak <= accuracy[i]
            if back_at_peak or accuracy[i] > lowest + self.drop * peak + _ROUNDING:
                found.append(
                    f"accuracy recovers during forgetting, from {lowest:.2f} to "
                    f"{accuracy[i]:.2f} at r = {grid[i]}."
                )
                break
        return found


def boundaries(grid: Sequence[int], labels: Sequence[str]) -> dict[str, int | None]:
    """The first repetition of consolidation and of forgetting."""
    return {
        phase: int(grid[labels.index(phase)]) if phase in labels else None for phase in PHASES[1:]
    }


@entry_point
def segment(accuracy: pd.Series[Any], threshold: Threshold = THRESHOLD) -> pd.Series[str]:
    """The phase of each point of an accuracy curve, which is a Series indexed by repetition.

    `threshold` is the relative 3% of the rules, or a dict of `drop`, `rise`, `near_peak` and
    `low_peak`.

    >>> curve = pd.Series([0, 0.7, 0.89, 0.9, 0.8], index=[1, 2, 3, 10, 50])
    >>> analysis.segment(curve).tolist()
    ['encoding', 'encoding', 'encoding', 'consolidation', 'forgetting']
    """
    rules = Rules.of(threshold)
    if not isinstance(accuracy, pd.Series):
        raise InputError("accuracy must be a pandas Series indexed by repetition.")
    if accuracy.empty:
        return pd.Series([], accuracy.index, dtype=str, name="phase")
    index = accuracy.index
    if not pd.api.types.is_numeric_dtype(index) or index.has_duplicates or index.hasnans:
        raise InputError("accuracy must be indexed by repetition, each number once.")
    curve = pd.to_numeric(accuracy.sort_index(), errors="coerce").astype(float)
    if not curve.between(0, 1).all():
        raise InputError("Every accuracy must be a number from 0 to 1, and none can be missing.")
    grid, values = curve.index.tolist(), np.asarray(curve, np.float64)
    labels = rules.label(values)
    result = pd.Series(labels, curve.index, name="phase")
    result.attrs = {
        "grid": grid,
        "boundaries": boundaries(grid, labels),
        "warnings": [doubt[0].upper() + doubt[1:] for doubt in rules.doubts(grid, values)],
    }
    return result
