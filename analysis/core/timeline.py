"""A run's grid, accuracy and phases, as one analysis uses them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.phase_rules import PHASES, Rules, boundaries
from nmph_db.analysis.core.pinned_phases import Pin
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Array, Ints, Mask, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.config import Condition
from nmph_db.config.grid import LONG_GRID, format_grid, parse_grid

# In the `phase` column, for a value that belongs to no one phase.
ALL_PHASES = "all"


@dataclass(frozen=True)
class Timeline:
    """`whole` marks the pairs that have a trial of `condition` at every point of `grid`."""

    snapshot: Snapshot
    condition: str
    grid: list[int]
    whole: Mask
    phases: list[str]
    notices: list[Notice]
    # The first repetition is what change is measured from, so it is tested only on request.
    tests_first: bool = False
    identical: bool = False

    @property
    def columns(self) -> Ints:
        """Where the grid lies in the snapshot's arrays."""
        return np.searchsorted(self.snapshot.grid, self.grid)

    @property
    def correct(self) -> Array:
        """Pair × repetition, for the pairs that define accuracy."""
        correct = self.snapshot.trials(condition=self.condition)
        return correct[self.counted][:, self.columns]

    @property
    def counted(self) -> Mask:
        pairs = self.whole & self.snapshot.own
        distinct = pairs & ~self.snapshot.identical
        return pairs if self.identical or not distinct.any() else distinct

    @property
    def accuracy(self) -> Array:
        return np.asarray(self.correct.mean(axis=0))

    @property
    def boundaries(self) -> dict[str, int | None]:
        return boundaries(self.grid, self.phases)

    def points(self, phase: str) -> list[int]:
        return [r for r, label in zip(self.grid, self.phases, strict=True) if label == phase]

    @property
    def tested(self) -> dict[str, list[int]]:
        """The repetitions that are averaged in each phase."""
        least = 1 if self.tests_first else 2
        return {p: [r for r in self.points(p) if r >= least] for p in dict.fromkeys(self.phases)}

    @property
    def positions(self) -> Array:
        """Phase `k` is stretched onto `k` to `k + 1`, with its grid points evenly spaced."""
        counts = [self.phases.count(phase) for phase in PHASES]
        first = np.linspace(0, 1, counts[0]) if counts[0] > 1 else np.ones(counts[0])
        later = [k + np.arange(1, counts[k] + 1) / max(counts[k], 1) for k in (1, 2)]
        return np.concatenate([first, *later])


def timelines(
    snapshots: Sequence[Snapshot], choices: Choices, condition: str | None = None
) -> tuple[list[Timeline], Result]:
    """Accuracy is that of `condition`; by default, of the one that defines the phases."""
    if condition is None and choices.whole_grid:
        condition = choices.condition
    elif condition is None:
        condition = choices.phases if isinstance(choices.phases, str) else PAIRED
    found = [_timeline(snapshot, choices, condition) for snapshot in snapshots]
    result = Result.start(snapshots, choices)
    for timeline in found:
        result.grid[timeline.snapshot.name] = timeline.grid
        if ALL_PHASES not in timeline.phases:
            result.boundaries[timeline.snapshot.name] = timeline.boundaries
        result.tell(*timeline.notices)
    return found, result


def usual_timeline(snapshot: Snapshot) -> Timeline:
    return _timeline(snapshot, Choices(), PAIRED)


def _timeline(snapshot: Snapshot, choices: Choices, condition: str) -> Timeline:
    lacks.require_conditions(snapshot, [condition])
    rules, pin = Rules.of(choices.threshold), _pin(snapshot, choices, condition)
    asked = _asked_grid(snapshot, choices) or (pin.grid if pin else None)
    if asked and (absent := set(asked) - set(snapshot.grid)):
        raise lacks.no_repetitions(snapshot, absent)
    names = [condition]
    if choices.whole_grid:  # there, conditions are compared on the grid that they share
        names += [snapshot.baselines(name)[0] for name in choices.conditions]
    lacks.require_conditions(snapshot, names)
    wanted = _shared(asked or snapshot.config.grid, snapshot.known, names)
    grid = wanted if asked else _latest_measured_grid(snapshot, names, wanted)
    whole = _have(snapshot, names, grid)
    counted, pairs = int((whole & snapshot.own).sum()), int(snapshot.own.sum())
    of_condition = "" if set(names) == {PAIRED} else f" of {listing(dict.fromkeys(names))}"
    if not counted or not grid:
        rows = "probes" if condition in snapshot.relations else "trials"
        raise lacks.no_rows(snapshot, f"{rows}{of_condition} on the whole grid")
    unphased, doubts = (
        Timeline(
            snapshot, condition, grid, whole, [ALL_PHASES] * len(grid), [], False, choices.identical
        ),
        {},
    )
    if choices.whole_grid:
        labels = unphased.phases
    elif pin or len(grid) == 1:
        labels = pin.label(grid) if pin else rules.label(unphased.accuracy)
    else:
        labels, doubts = rules.label(unphased.accuracy), rules.doubts(grid, unphased.accuracy)
    if grid != wanted:
        doubts["earlier_grid"] = (
            f"No pair has the extended grid yet, so {format_grid(grid)} is used."
        )
    subject = "" if condition == PAIRED else f" This is in {condition}."
    notices = [Notice(kind, text + subject, snapshot.name) for kind, text in doubts.items()]
    if counted < pairs:
        text = (
            f"Only {counted} of {pairs} {snapshot.unit}s have the whole grid{of_condition}"
            f"{' so far' if snapshot.partial else ''}; the others are left out."
        )
        if not snapshot.partial and any(_is_shuffled_lag(snapshot, name) for name in names):
            text += " A shuffled list need not put two probed items at each lag."
        notices.append(Notice("pairs_waiting", text, snapshot.name))
    only_first = grid == [1] and (asked or (len(snapshot.grid) == 1 and not choices.whole_grid))
    tests_first = bool(choices.exactly or (only_first and not choices.is_change))
    return Timeline(
        snapshot, condition, grid, whole, labels, notices, tests_first, choices.identical
    )


def _is_shuffled_lag(snapshot: Snapshot, name: str) -> bool:
    design, relation = snapshot.known[name].design, name.rpartition(":")[2]
    if name not in snapshot.relations or relation in design.relations:
        return False
    listed = design.listed_block if relation.startswith("lag") else None
    return listed is not None and design.study[listed].order == "shuffled"


def _pin(snapshot: Snapshot, choices: Choices, condition: str) -> Pin | None:
    if not isinstance(choices.phases, str):
        return None if choices.phases is None else Pin(choices.phases, snapshot.name)
    if choices.phases == condition:
        return None
    unpinned = Choices(repetitions=choices.repetitions, threshold=choices.threshold)
    source = _timeline(snapshot, unpinned, choices.phases)
    return Pin(source.boundaries, snapshot.name)


def _asked_grid(snapshot: Snapshot, choices: Choices) -> Sequence[int] | None:
    if isinstance(choices.repetitions, str) and choices.repetitions == "long":
        return lacks.fitting(snapshot, LONG_GRID)
    return choices.exactly if choices.repetitions is None else parse_grid(choices.repetitions)


def _shared(grid: Sequence[int], known: Mapping[str, Condition], names: list[str]) -> list[int]:
    return [r for r in grid if all(name in known and r in known[name].grid for name in names)]


def _have(snapshot: Snapshot, names: list[str], grid: Sequence[int]) -> Mask:
    trials = np.array([snapshot.stored(name) for name in names])
    return np.asarray(~np.isnan(trials[..., np.searchsorted(snapshot.grid, grid)]).any(axis=(0, 2)))


def _latest_measured_grid(snapshot: Snapshot, names: list[str], wanted: list[int]) -> list[int]:
    """`wanted`, or while an extension is waiting, the last grid that has trials."""
    if not (_have(snapshot, names, wanted) & snapshot.own).any():
        for config in reversed(snapshot.run.config_history):
            designs = [snapshot.known[name].design.name for name in names]
            earlier = _shared(wanted, config.conditions(snapshot.room), designs)
            if earlier and (_have(snapshot, names, earlier) & snapshot.own).any():
                return earlier
    return wanted
