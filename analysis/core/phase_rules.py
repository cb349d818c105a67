"""The rules that cut an accuracy curve into phases."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

import numpy as np

from nmph_db.analysis.core.checks import check_choice, check_share
from nmph_db.analysis.core.snapshot import Array

Threshold: TypeAlias = float | Mapping[str, float]

PHASES = ("encoding", "consolidation", "forgetting")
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

    def doubts(self, grid: Sequence[int], accuracy: Array) -> dict[str, str]:
        """The ways in which a curve does not fit three clean phases, by their kind."""
        peak, forgetting = accuracy.max(), self.starts(accuracy)[1]
        found = {}
        if peak < self.low_peak:
            found["low_peak"] = (
                f"Peak accuracy is only {peak:.2f}, under {self.low_peak:g}: few pairs were "
                "learned, so the phases mean little."
            )
        for i in range(int(accuracy.argmax()), forgetting):
            if accuracy[i] < (1 - self.drop) * peak - _ROUNDING:
                found["drift"] = (
                    f"Accuracy drifts from its peak of {peak:.2f} to {accuracy[i]:.2f} at "
                    f"r = {grid[i]} without meeting the rule for forgetting."
                )
                break
        for i in range(forgetting + 1, len(accuracy)):
            lowest = accuracy[forgetting:i].min()
            back_at_peak = lowest < (1 - self.drop) * peak <= accuracy[i]
            if back_at_peak or accuracy[i] > lowest + self.drop * peak + _ROUNDING:
                found["recovery"] = (
                    f"Accuracy recovers during forgetting, from {lowest:.2f} to "
                    f"{accuracy[i]:.2f} at r = {grid[i]}."
                )
                break
        return found


def boundaries(grid: Sequence[int], labels: Sequence[str]) -> dict[str, int | None]:
    """The first repetition of consolidation and of forgetting."""
    return {
        phase: int(grid[labels.index(phase)]) if phase in labels else None for phase in PHASES[1:]
    }


def main_phase(phases: Iterable[str]) -> str:
    """The hypothesis is about consolidation; without it, the first phase there is."""
    present = list(phases)
    return "consolidation" if "consolidation" in present else present[0]
