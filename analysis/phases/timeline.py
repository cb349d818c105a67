"""A run's grid, accuracy and phases, as one analysis uses them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.snapshot import Array, Mask, Snapshot, basis_of
from nmph_db.analysis.phases.pinned_phases import Pin, PinnedPhases
from nmph_db.analysis.phases.rules import THRESHOLD, Rules, Threshold, boundaries
from nmph_db.analysis.results import PHASES, Basis
from nmph_db.config.grid import LONG_GRID, fitting, format_grid, parse_grid

Repetitions: TypeAlias = int | str | Iterable[int] | None


@dataclass(frozen=True)
class Timeline:
    """`whole` marks the pairs that have a trial at every point of `grid`."""

    snapshot: Snapshot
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
        return self.snapshot.correct[self.whole & self.snapshot.own][:, self.columns]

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
    snapshots: Sequence[Snapshot],
    repetitions: Repetitions = None,
    phases: PinnedPhases = None,
    threshold: Threshold = THRESHOLD,
) -> tuple[list[Timeline], Basis]:
    rules = Rules.of(threshold)
    long = isinstance(repetitions, str) and repetitions == "long"
    asked = None if repetitions is None else LONG_GRID if long else parse_grid(repetitions)
    found, basis = [], basis_of(snapshots)
    for snapshot in snapshots:
        grid = fitting(LONG_GRID, snapshot.model.max_positions) if long else asked
        pin = None if phases is None else Pin(phases, snapshot.name)
        timeline = _timeline(snapshot, grid or (pin.grid if pin else None), pin, rules)
        found.append(timeline)
        basis.grid[snapshot.name] = timeline.grid
        basis.boundaries[snapshot.name] = timeline.boundaries
        basis.warn(f"{snapshot.name}: {warning}" for warning in timeline.warnings)
    return found, basis


def _timeline(
    snapshot: Snapshot, asked: Sequence[int] | None, pin: Pin | None, rules: Rules
) -> Timeline:
    if asked and (absent := set(asked) - set(snapshot.config.grid)):
        raise missing_data.no_repetitions(snapshot, absent)
    grid = list(asked or _latest_measured_grid(snapshot))
    whole = _have(snapshot, grid)
    counted = whole & snapshot.own
    if not counted.any():
        raise missing_data.no_rows(snapshot, "trials on the whole grid")
    accuracy = snapshot.correct[counted][:, np.searchsorted(snapshot.grid, grid)].mean(axis=0)
    warnings = [] if pin else rules.doubts(grid, accuracy)
    if not asked and len(grid) < len(snapshot.grid):
        warnings.append(f"no pair has the extended grid yet, so {format_grid(grid)} is used.")
    if counted.sum() < snapshot.own.sum():
        warnings.append(
            f"only {counted.sum()} of {snapshot.own.sum()} pairs have the whole grid so far; "
            "the others are left out."
        )
    labels = pin.label(grid) if pin else rules.label(accuracy)
    return Timeline(snapshot, grid, whole, accuracy, labels, warnings)


def _have(snapshot: Snapshot, grid: Sequence[int]) -> Mask:
    trials = snapshot.correct[:, np.searchsorted(snapshot.grid, grid)]
    return np.asarray(~np.isnan(trials).any(axis=1))


def _latest_measured_grid(snapshot: Snapshot) -> Sequence[int]:
    """The run's grid, or while an extension is waiting, the last one that has trials."""
    if not (_have(snapshot, snapshot.config.grid) & snapshot.own).any():
        for config in reversed(snapshot.run.config_history):
            known = set(config.grid) <= set(snapshot.config.grid)
            if known and (_have(snapshot, config.grid) & snapshot.own).any():
                return config.grid
    return snapshot.config.grid
