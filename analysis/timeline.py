"""The repetitions and pairs of a run that an analysis uses, and each repetition's phase."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from nmph_db.analysis import lacks, phase_rules
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.phase_rules import ALL_PHASES
from nmph_db.analysis.scores import is_measured, members, scores
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.text import listing
from nmph_db.config.grid import format_grid


@dataclass(frozen=True)
class Timeline:
    """`phases` is indexed by repetition, and `pairs` are those with a trial at each of these."""

    run: Snapshot
    phases: pd.Series[str]
    pairs: pd.Index[int]
    notices: list[Notice]

    @property
    def grid(self) -> list[int]:
        return self.phases.index.tolist()


def timeline_of(run: Snapshot, selection: Selection, condition: str = PAIRED) -> Timeline:
    """Phases follow the accuracy of `condition`. Without phases, the selection's own count."""
    names = [condition] if selection.by_phase else selection.conditions
    lacks.require_conditions(run, names)
    starts, asked = None, None
    if selection.by_phase and selection.phases is not None:
        starts, asked = phase_rules.pinned(selection.phases, run.name)
    if selection.repetitions:
        asked = sorted({1, *selection.repetitions})
    grid, pairs, notices = _extent(run, names, asked)
    if not selection.by_phase:
        return Timeline(run, pd.Series(ALL_PHASES, grid, name="phase"), pairs, notices)
    if starts is None:
        accuracy = correct(run, condition, pairs, selection.identical)[grid].mean().to_numpy()
        starts = phase_rules.find_starts(grid, accuracy, selection.threshold)
        doubts = phase_rules.doubts(grid, accuracy, selection.threshold) if grid[1:] else {}
        where = "" if condition == PAIRED else f" This is in {condition}."
        notices += [Notice(kind, text + where, run.name) for kind, text in doubts.items()]
    return Timeline(run, phase_rules.label(grid, starts), pairs, notices)


def correct(run: Snapshot, condition: str, pairs: pd.Index[int], identical: bool) -> pd.DataFrame:
    """Pair × repetition, for those of `pairs` that define accuracy.

    Balanced pairs never do. Those with x = y do on request, or if the run has no others.
    """
    lacks.require_values(run, ["correct"], [condition])
    own = run.pairs.loc[pairs]
    own = own[own["source"] != "balanced"]
    if not identical and not own["identical"].all():
        own = own[~own["identical"]]
    table = scores(run, members(run, condition), ["correct"])["correct"]
    return table.groupby(["pair_id", "repetition"]).mean().unstack().loc[own.index]


def _extent(
    run: Snapshot, names: Sequence[str], asked: list[int] | None
) -> tuple[list[int], pd.Index[int], list[Notice]]:
    """The grid that these conditions share, and the pairs that have all of it."""
    if absent := set(asked or ()) - set(run.grid):
        raise lacks.no_repetitions(run, absent)
    stored = [member for name in names for member in members(run, name)]
    wanted = [r for r in run.conditions.shared_grid(stored) if not asked or r in asked]
    measured, is_own = is_measured(run, stored), run.pairs["source"] != "balanced"

    def whole(grid: list[int]) -> pd.Series[bool]:
        return measured[grid].all(axis=1)

    grid, notices = wanted, []
    if not asked and not whole(wanted)[is_own].any():
        earlier = (own for own in _earlier_grids(run, stored) if whole(own)[is_own].any())
        grid = next(earlier, wanted)
    count, where = whole(grid)[is_own].sum(), "" if names == [PAIRED] else f" of {listing(names)}"
    if not count or not grid:
        what = f"{run.unit} with the whole grid" if measured.to_numpy().any() else "results"
        raise lacks.no_rows(run, what + where)
    if grid != wanted:
        text = f"No pair has the extended grid yet, so {format_grid(grid)} is used."
        notices.append(Notice("earlier_grid", text, run.name))
    if count < is_own.sum():
        text = (
            f"Only {count} of {is_own.sum()} {run.unit}s have the whole grid{where}"
            f"{' so far' if run.partial else ''}; the others are left out."
        )
        notices.append(Notice("pairs_waiting", text, run.name))
    return grid, run.pairs.index[whole(grid)], notices


def _earlier_grids(run: Snapshot, stored: Sequence[str]) -> list[list[int]]:
    """What these conditions shared before each extension, from the latest back."""
    designs, grids = run.conditions.stored_designs(stored), []
    for config in reversed(run.view.config_history):
        then = config.conditions(run.room)
        if designs <= then.keys():
            grids.append([r for r in run.grid if all(r in then[name].grid for name in designs)])
    return list(filter(None, grids))
