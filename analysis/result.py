"""What a table rests on. Users get that as warnings, and in the table's `attrs`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.columns import with_users_names
from nmph_db.analysis.notices import COLLECTED, AnalysisWarning, Notice, each_once
from nmph_db.analysis.phase_rules import PHASES, Starts, starts_of
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import PAIRED, POOLED, Snapshot
from nmph_db.analysis.timeline import Timeline, timeline_of

LEVELS = ("low", "mid", "high")


@dataclass
class Result:
    """`observe` fills `trials`, with a row for each trial, and `rows`, with each pair's mean."""

    runs: Sequence[Snapshot]
    selection: Selection = field(default_factory=Selection)
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    notices: list[Notice] = field(default_factory=list)
    # By run: the grid that was used, and where its phases start.
    grid: dict[str, list[int]] = field(default_factory=dict)
    boundaries: dict[str, Starts] = field(default_factory=dict)

    def tell(self, *notices: Notice) -> None:
        self.notices = each_once([*self.notices, *notices])

    def absorb(self, other: Result) -> None:
        """For a table that is made of several results."""
        self.tell(*other.notices)
        self.grid = other.grid | self.grid
        self.boundaries = other.boundaries | self.boundaries

    def timeline(self, run: Snapshot, condition: str = PAIRED) -> Timeline:
        """A run's timeline, which the result then rests on."""
        timeline = timeline_of(run, self.selection, condition)
        self.grid[run.name] = timeline.grid
        if self.selection.by_phase:
            self.boundaries[run.name] = starts_of(timeline.phases)
        self.tell(*timeline.notices)
        return timeline

    def run_called(self, name: object) -> Snapshot:
        """For a name in a table's `run` column. The first run stands for pooled ones."""
        return next((run for run in self.runs if run.name == name), self.runs[0])

    def name_of(self, run: Snapshot) -> str:
        """In a table's `run` column."""
        return POOLED if self.selection.pool else run.name

    def publish(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table as users get it. Each notice is also given as an `AnalysisWarning`."""
        if (phase := self.selection.phase) and "phase" in table:
            if phase not in set(table["phase"]):
                raise lacks.no_phase(self.runs[0], phase, table["phase"])
            table = table[table["phase"] == phase]
        notices = [*unfinished(self.runs), *self.notices]
        if (page := COLLECTED.get()) is not None:
            page.extend(notices)
        else:
            for notice in notices:
                warnings.warn(str(notice), AnalysisWarning, stacklevel=3)
        # `partial` is a column, since a CSV file has no `attrs`.
        partial = [run.name for run in self.runs if run.partial]
        names = table[[column for column in ("run", "baseline_run") if column in table]]
        of_all_runs = ~names.isin([run.name for run in self.runs]).any(axis=1)
        is_partial = names.isin(partial).any(axis=1) | (of_all_runs & bool(partial))
        table = with_users_names(table.assign(partial=is_partial)).reset_index(drop=True)
        table.attrs = {
            "grid": {run.name: self.grid.get(run.name, run.grid.tolist()) for run in self.runs},
            "boundaries": self.boundaries,
            "alpha": self.selection.alpha,
            "warnings": list(map(str, notices)),
        }
        return table


def unfinished(runs: Iterable[Snapshot]) -> list[Notice]:
    text = "The run is unfinished ({}), so its results can still change."
    partial = [run for run in runs if run.partial]
    return [Notice("unfinished", text.format(r.state), r.name, r.resumption) for r in partial]


def in_order(table: pd.DataFrame, keys: Iterable[str]) -> pd.DataFrame:
    """Sort phases and levels by their meaning, numbers by size, and other text as it came."""

    def rank(column: pd.Series[Any]) -> pd.Series[Any]:
        if pd.api.types.is_numeric_dtype(column):
            return column
        known = {"phase": PHASES, "level": LEVELS, "category": LEVELS}.get(str(column.name))
        order = pd.Index(known or column.dropna().unique())
        return pd.Series(order.get_indexer(pd.Index(column)), column.index).where(column.notna())

    return table.sort_values(list(keys), key=rank, kind="stable", ignore_index=True)
