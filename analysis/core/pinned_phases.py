"""The forms in which `phases=` pins the phases of an analysis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from nmph_db.analysis.core.checks import check_choice, check_whole
from nmph_db.analysis.core.phase_rules import PHASES
from nmph_db.config.grid import format_grid
from nmph_db.errors import InputError

PinnedPhases: TypeAlias = "pd.DataFrame | pd.Series[Any] | Mapping[Any, Any] | str | None"

_FORMS = (
    "phases must be a condition, a result of analysis.phases() or analysis.segment(), a dict of "
    "repetition to phase, or the first repetitions, as in {'consolidation': 8, 'forgetting': 200}."
)


class Pin:
    """One run's pinned phases: a phase for each repetition, or the starts of phases."""

    def __init__(self, phases: PinnedPhases, run_name: str) -> None:
        given = _own_part(phases, run_name)
        self._starts: dict[str, int] = {}
        self._labels: dict[int, str] = {}
        for key, value in given.items():
            if isinstance(key, str):
                check_choice("A phase", key, PHASES)
                if value is not None:
                    self._starts[key] = check_whole(f"The first repetition of {key}", value)
            else:
                check_choice("A phase", value, PHASES)
                self._labels[check_whole("A repetition", key)] = value
        if not given or (self._labels and len(self._labels) < len(given)):
            raise InputError(_FORMS)
        in_time = [self._labels[r] for r in sorted(self._labels)]
        in_time += sorted(self._starts, key=lambda phase: self._starts[phase])
        if in_time != sorted(in_time, key=PHASES.index):
            raise InputError(f"Pinned phases must come in the order {', '.join(PHASES)}.")

    @property
    def grid(self) -> list[int] | None:
        """The repetitions that the pin lists, if it lists them."""
        return sorted({1, *self._labels}) if self._labels else None

    def label(self, grid: Sequence[int]) -> list[str]:
        if not self._labels:
            return [
                next((p for p in PHASES[::-1] if self._starts.get(p, r + 1) <= r), PHASES[0])
                for r in grid
            ]
        labels = {1: PHASES[0], **self._labels}
        if unknown := set(grid) - set(labels):
            raise InputError(f"phases gives no phase for repetitions {format_grid(unknown)}.")
        return [labels[r] for r in grid]


def _own_part(phases: PinnedPhases, run_name: str) -> Mapping[Any, Any]:
    if isinstance(phases, pd.DataFrame):
        if not {"repetition", "phase"} <= set(phases.columns):
            raise InputError(_FORMS)
        if "run" in phases and phases["run"].nunique() > 1:
            return _own_part(dict(list(phases.groupby("run"))), run_name)
        phases = phases.set_index("repetition")["phase"]
    if isinstance(phases, pd.Series):
        if phases.index.has_duplicates:
            raise InputError("phases names a repetition more than once.")
        return phases.to_dict()
    if not isinstance(phases, Mapping):
        raise InputError(_FORMS)
    if phases and all(isinstance(v, Mapping | pd.Series | pd.DataFrame) for v in phases.values()):
        if len(phases) > 1 and run_name not in phases:
            raise InputError(f"phases covers several runs, but not {run_name!r}.")
        return _own_part(phases.get(run_name, next(iter(phases.values()))), run_name)
    return phases
