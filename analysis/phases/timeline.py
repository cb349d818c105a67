"""A run's grid, accuracy and phases, as one analysis uses them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.snapshot import PAIRED, Array, Mask, Snapshot, basis_of
from nmph_db.analysis.phases.pinned_phases import Pin, PinnedPhases
from nmph_db.analysis.phases.rules import THRESHOLD, Rules, Threshold, boundaries
from nmph_db.analysis.results import PHASES, Basis
from nmph_db.config.grid import LONG_GRID, format_grid, parse_grid

Repetitions: TypeAlias = int | str | Iterable[int] | None


@dataclass(frozen=True, kw_only=True)
class Phasing:
    """How an analysis finds its phases.

    `repetitions` keeps only these grid points, as in `"1-10,20"`, and finds the phases on them.

    `phases` fixes the phases: by their starts, as in `{"consolidation": 8}`; by an earlier result
    of `analysis.phases`; or by naming the condition whose accuracy defines them.

    `threshold` is the relative change in accuracy that starts a phase, or a dict of `drop`, `rise`,
    `near_peak` and `low_peak`.
    """

    repetitions: Repetitions = None
    phases: PinnedPhases = None
    threshold: Threshold = THRESHOLD


@dataclass(frozen=True)
class Timeline:
    """`whole` marks the pairs that have a trial of `condition` at every point of `grid`."""

    snapshot: Snapshot
    condition: str
    grid: list[int]
    whole: Mask
    accuracy: Array
    phases: list[str]
    warnings: list[str]

    @property
    def columns(self) -> NDArray[np.intp]:
        """Where the grid lies in the snapshot's arrays."""
        return np.searchsorted(self.snapshot.grid, self.grid)

    @property
    def correct(self) -> Array:
        """Pair × repetition, for the pairs that define accuracy."""
        correct = self.snapshot.trials(condition=self.condition)
        return correct[self.whole & self.snapshot.own][:, self.columns]

    @property
    def boundaries(self) -> dict[str, int | None]:
        return boundaries(self.grid, self.phases)

    def points(self, phase: str) -> list[int]:
        return [r for r, label in zip(self.grid, self.phases, strict=True) if label == phase]

    @property
    def positions(self) -> Array:
        """Phase `k` is stretched onto `k` to `k + 1`, with its grid points evenly spaced."""
        counts = [self.phases.count(phase) for phase in PHASES]
        first = np.linspace(0, 1, counts[0]) if counts[0] > 1 else np.ones(counts[0])
        later = [k + np.arange(1, counts[k] + 1) / max(counts[k], 1) for k in (1, 2)]
        return np.concatenate([first, *later])


def timelines(
    snapshots: Sequence[Snapshot], phasing: Phasing | None = None, condition: str | None = None
) -> tuple[list[Timeline], Basis]:
    """Accuracy is that of `condition`; by default, of the one that defines the phases."""
    phasing = phasing or Phasing()
    if condition is None:
        condition = phasing.phases if isinstance(phasing.phases, str) else PAIRED
    found, basis = [_timeline(s, phasing, condition) for s in snapshots], basis_of(snapshots)
    for timeline in found:
        name = timeline.snapshot.name
        basis.grid[name] = timeline.grid
        basis.boundaries[name] = timeline.boundaries
        subject = name if condition == PAIRED else f"{name}, {condition}"
        basis.warn(f"{subject}: {warning}" for warning in timeline.warnings)
    return found, basis


def _timeline(snapshot: Snapshot, phasing: Phasing, condition: str) -> Timeline:
    missing_data.require_conditions(snapshot, [condition])
    rules, pin = Rules.of(phasing.threshold), _pin(snapshot, phasing, condition)
    asked = _asked_grid(snapshot, phasing.repetitions) or (pin.grid if pin else None)
    if asked and (absent := set(asked) - set(snapshot.grid)):
        raise missing_data.no_repetitions(snapshot, absent)
    wanted = [r for r in asked or snapshot.grid if r in snapshot.conditions[condition].grid]
    grid = wanted if asked else _latest_measured_grid(snapshot, condition, wanted)
    whole = _have(snapshot, condition, grid)
    counted = whole & snapshot.own
    if not counted.any():
        trials = "trials" if condition == PAIRED else f"{condition} trials"
        raise missing_data.no_rows(snapshot, f"{trials} on the whole grid")
    correct = snapshot.trials(condition=condition)
    accuracy = correct[counted][:, np.searchsorted(snapshot.grid, grid)].mean(axis=0)
    warnings = [] if pin or len(grid) == 1 else rules.doubts(grid, accuracy)
    if grid != wanted:
        warnings.append(f"no pair has the extended grid yet, so {format_grid(grid)} is used.")
    if counted.sum() < snapshot.own.sum():
        warnings.append(
            f"only {counted.sum()} of {snapshot.own.sum()} pairs have the whole grid"
            f"{' so far' if snapshot.partial else ''}; the others are left out."
        )
    labels = pin.label(grid) if pin else rules.label(accuracy)
    return Timeline(snapshot, condition, grid, whole, accuracy, labels, warnings)


def _pin(snapshot: Snapshot, phasing: Phasing, condition: str) -> Pin | None:
    if not isinstance(phasing.phases, str):
        return None if phasing.phases is None else Pin(phasing.phases, snapshot.name)
    if phasing.phases == condition:
        return None
    source = _timeline(snapshot, replace(phasing, phases=None), phasing.phases)
    return Pin(source.boundaries, snapshot.name)


def _asked_grid(snapshot: Snapshot, repetitions: Repetitions) -> Sequence[int] | None:
    if isinstance(repetitions, str) and repetitions == "long":
        return missing_data.fitting(snapshot, LONG_GRID)
    return None if repetitions is None else parse_grid(repetitions)


def _have(snapshot: Snapshot, condition: str, grid: Sequence[int]) -> Mask:
    trials = snapshot.trials(condition=condition)[:, np.searchsorted(snapshot.grid, grid)]
    return np.asarray(~np.isnan(trials).any(axis=1))


def _latest_measured_grid(snapshot: Snapshot, condition: str, wanted: list[int]) -> list[int]:
    """`wanted`, or while an extension is waiting, the last grid that has trials."""
    if not (_have(snapshot, condition, wanted) & snapshot.own).any():
        for config in reversed(snapshot.run.config_history):
            earlier = [r for r in wanted if r in config.grid]
            if (_have(snapshot, condition, earlier) & snapshot.own).any():
                return earlier
    return wanted
