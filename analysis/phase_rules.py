"""The rules that cut an accuracy curve into phases, and the forms in which users fix them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import check_choice, check_whole
from nmph_db.analysis.stats.estimate import Array
from nmph_db.errors import InputError

Phases: TypeAlias = "pd.DataFrame | pd.Series[Any] | Mapping[str, Any] | Literal[False] | None"
Starts: TypeAlias = dict[str, int | None]

PHASES = ("encoding", "consolidation", "forgetting")
# In the `phase` column, when repetitions are not split into phases.
ALL_PHASES = "all"
THRESHOLD = 0.03
LOW_PEAK = 0.5
# Exactly 3% (97 of 100 after 100 of 100) must not depend on how floats round.
_ROUNDING = 1e-12


def find_starts(grid: Sequence[int], accuracy: Array, threshold: float) -> Starts:
    """The first repetition of consolidation and of forgetting, or None for an absent phase."""
    end, peak = len(accuracy), accuracy.max()
    if peak == 0:
        return {"consolidation": None, "forgetting": None}
    last_peak = int(np.flatnonzero(accuracy >= peak - _ROUNDING)[-1])
    drops = (
        i
        for i in range(max(last_peak + 1, 2), end)
        if accuracy[i] < (1 - threshold) * (accuracy[i - 2] + accuracy[i - 1]) / 2 - _ROUNDING
    )
    forgetting = next(drops, end)
    reached = int(np.argmax(accuracy >= (1 - threshold) * peak - _ROUNDING))
    level = (
        grid[i]
        for i in range(max(reached, 1), forgetting)
        if accuracy[i] <= (1 + threshold) * accuracy[i - 1] + _ROUNDING
    )
    return {
        "consolidation": next(level, None),
        "forgetting": grid[forgetting] if forgetting < end else None,
    }


def label(grid: Sequence[int], starts: Starts) -> pd.Series[str]:
    """The phase of each repetition."""
    phases = pd.Series(PHASES[0], pd.Index(grid, name="repetition"), name="phase")
    for phase in PHASES[1:]:
        if start := starts.get(phase):
            phases[phases.index >= start] = phase
    return phases


def starts_of(phases: pd.Series[str]) -> Starts:
    return {
        phase: min(phases.index[phases == phase].tolist(), default=None) for phase in PHASES[1:]
    }


def doubts(grid: Sequence[int], accuracy: Array, threshold: float) -> dict[str, str]:
    """The ways in which a curve does not fit three clean phases, by their kind."""
    start = find_starts(grid, accuracy, threshold)["forgetting"]
    peak, forgetting = accuracy.max(), grid.index(start) if start else len(grid)
    found = {}
    if peak < LOW_PEAK:
        found["low_peak"] = (
            f"Peak accuracy is only {peak:.2f}: few pairs were learned, so the phases mean little."
        )
    for i in range(int(accuracy.argmax()), forgetting):
        if accuracy[i] < (1 - threshold) * peak - _ROUNDING:
            found["drift"] = (
                f"Accuracy drifts from its peak of {peak:.2f} to {accuracy[i]:.2f} at "
                f"r = {grid[i]} without meeting the rule for forgetting."
            )
            break
    for i in range(forgetting + 1, len(accuracy)):
        lowest = accuracy[forgetting:i].min()
        back_at_peak = lowest < (1 - threshold) * peak <= accuracy[i]
        if back_at_peak or accuracy[i] > lowest + threshold * peak + _ROUNDING:
            found["recovery"] = (
                f"Accuracy recovers during forgetting, from {lowest:.2f} to {accuracy[i]:.2f} at "
                f"r = {grid[i]}."
            )
            break
    return found


def main_phase(phases: Iterable[str]) -> str:
    """The hypothesis is about consolidation; without it, the first phase there is."""
    present = list(phases)
    return "consolidation" if "consolidation" in present else present[0]


def pinned(phases: Phases, run: str) -> tuple[Starts, list[int] | None]:
    """The starts that `phases=` gives a run, and the repetitions if it lists them."""
    if isinstance(phases, pd.DataFrame) and {"run", "repetition", "phase"} <= set(phases):
        own = phases[phases["run"] == run] if phases["run"].nunique() > 1 else phases
        if own.empty:
            raise InputError(f"phases covers several runs, but not {run!r}.")
        phases = own.set_index("repetition")["phase"]
    if isinstance(phases, pd.Series) and len(phases) and phases.index.is_unique:
        grid = sorted({1, *(check_whole("A repetition", point) for point in phases.index)})
        starts = starts_of(phases)
        in_order = bool((label(grid, starts)[phases.index] == phases).all())
    elif isinstance(phases, Mapping) and phases:
        grid, starts = None, {}
        for phase, start in phases.items():
            check_choice("A phase", phase, PHASES)
            starts[phase] = None if start is None else check_whole(f"The start of {phase}", start)
        given = [start for phase in PHASES if (start := starts.get(phase))]
        in_order = given == sorted(given)
    else:
        raise InputError(
            "phases must be False, a result of analysis.phases() or analysis.segment(), or the "
            "first repetitions, as in {'consolidation': 8, 'forgetting': 200}."
        )
    if not in_order:
        raise InputError(f"Phases must come in the order {', '.join(PHASES)}.")
    return starts, grid
