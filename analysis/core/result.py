"""A table, with what it rests on. Users get it as a DataFrame with `attrs`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.columns import with_users_names
from nmph_db.analysis.core.notices import Notice, each_once
from nmph_db.analysis.core.phase_rules import PHASES
from nmph_db.analysis.core.snapshot import POOLED, Snapshot

LEVELS = ("low", "mid", "high")
# In a result's rows, this starts the name of each column of the condition minus one sham.
EACH_SHAM = "minus sham: "
_CHOICES_IN_ATTRS = (
    *("condition", "baseline", "value", "minus", "unit", "identical", "correct_only"),
    *("alpha", "alternative", "family"),
)


class Place(NamedTuple):
    """What a label in the `layer` or `band` column is called, and its relative depth."""

    name: str
    depth: float
    layers: tuple[int, ...]


@dataclass
class Result:
    """`rows` are the observations behind `table`, and `more` holds one analysis's own `attrs`."""

    runs: Sequence[Snapshot]
    choices: Choices
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    notices: list[Notice] = field(default_factory=list)
    # By run: the grid used, where its phases start, and the repetitions tested in each phase.
    grid: dict[str, list[int]] = field(default_factory=dict)
    boundaries: dict[str, dict[str, int | None]] = field(default_factory=dict)
    points: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    layers: dict[str, Place] = field(default_factory=dict)
    more: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def start(cls, runs: Sequence[Snapshot], choices: Choices) -> Result:
        result = cls(runs, choices, grid={run.name: list(run.config.grid) for run in runs})
        for run in runs:
            if run.partial:
                text = f"The run is unfinished ({run.state}), so results are partial."
                result.tell(Notice("unfinished", text, run.name, run.resumption))
        return result

    def tell(self, *notices: Notice) -> None:
        self.notices = each_once([*self.notices, *notices])

    def of(self, table: pd.DataFrame, **more: Any) -> Result:
        """The same basis under another table."""
        return replace(self, table=table.reset_index(drop=True), more=self.more | more)

    @property
    def partial(self) -> list[str]:
        return [run.name for run in self.runs if run.partial]

    @property
    def edges(self) -> dict[str, list[float]]:
        """Of the similarity groups, by the name in the `run` column."""
        own = {POOLED if self.choices.pool else run.name: list(run.edges) for run in self.runs}
        return own | dict(self.more.get("groups", {}))

    @property
    def left_out(self) -> bool:
        """Whether pairs of a token with itself were left out."""
        return not self.choices.identical and self.has_identical

    @property
    def has_identical(self) -> bool:
        reading = [run for run in self.runs if run.reads_pair(self.choices.conditions)]
        return any((run.identical & run.own).any() for run in reading)

    @property
    def attrs(self) -> dict[Any, Any]:
        """Plain values, so that Parquet and `concat` accept them."""
        return {
            "grid": self.grid,
            "boundaries": self.boundaries,
            "partial": self.partial,
            "warnings": list(map(str, self.notices)),
            **{name: getattr(self.choices, name) for name in _CHOICES_IN_ATTRS},
            "left_out": self.left_out,
            "groups": self.edges,
            "layers": {
                key: {"name": at.name, "depth": at.depth} for key, at in self.layers.items()
            },
            "points": self.points,
            **self.more,
        }

    def frame(self) -> pd.DataFrame:
        """`partial` is also a column, since a CSV file has no `attrs`."""
        table = self.table.reset_index(drop=True)
        names = table[[column for column in ("run", "baseline_run") if column in table]]
        of_all = ~names.isin(list(self.grid)).any(axis=1) & bool(self.partial)
        table = with_users_names(
            table.assign(partial=names.isin(self.partial).any(axis=1) | of_all)
        )
        table.attrs = self.attrs
        return table


def in_order(table: pd.DataFrame, keys: Iterable[str]) -> pd.DataFrame:
    """Sort phases and levels by their meaning, numbers by size, and other text as it came."""

    def rank(column: pd.Series[Any]) -> pd.Series[Any]:
        if pd.api.types.is_numeric_dtype(column):
            return column
        known = {"phase": PHASES, "level": LEVELS, "category": LEVELS}.get(str(column.name))
        order = pd.Index(known or column.dropna().unique())
        return pd.Series(order.get_indexer(pd.Index(column)), column.index).where(column.notna())

    return table.sort_values(list(keys), key=rank, kind="stable", ignore_index=True)
