"""The choices that decide which observations an analysis gets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_flags
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.errors import InputError, did_you_mean
from nmph_db.reserved_names import IN_RESULTS, RESERVED

By: TypeAlias = str | Iterable[str] | None

BUILT_IN = ("level", "layer", "band", "repetition", "source")
_ALWAYS = ("run", "phase", "similarity_group")
# A user's column bears this mark until the result is finished, so it can clash with nothing.
_USERS = "user:"


@dataclass(frozen=True, kw_only=True)
class Selection(Outcome, Grouping, Phasing):
    """With `side_by_side`, those conditions each get rows, on the trials that they share."""

    layer: Layers = None
    by: tuple[str, ...] = ()
    unit: str = "pair"
    baseline: str | None = None
    pool: bool = False
    correct_only: bool = False
    per_run: bool = False
    with_interference: bool = False
    side_by_side: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, ("pair", "trial"))
        check_flags(pool=self.pool, correct_only=self.correct_only, per_run=self.per_run)
        for name in self.conditions:
            if not isinstance(name, str):
                raise InputError(f"condition and baseline each name one design, not {name!r}.")
        if self.baseline == self.condition:
            raise InputError(f"The baseline must be another condition than {self.condition!r}.")
        if self.minus == self.value:
            raise InputError(f"minus must be another value than {self.value!r}.")

    @property
    def conditions(self) -> list[str]:
        """All that are read."""
        if self.side_by_side:
            return list(self.side_by_side)
        return [self.condition] if self.baseline is None else [self.condition, self.baseline]

    @property
    def balanced(self) -> bool:
        """Balanced pairs enter only the analyses by interference."""
        return self.with_interference or "level" in self.by

    @property
    def keys(self) -> list[str]:
        """The columns that, with the group, name a cell."""
        condition = ["condition"] if self.side_by_side else []
        return ["run", "phase", "layer", *condition, *(key for key in self.by if key != "layer")]


def split_by(by: By, snapshots: Sequence[Snapshot]) -> tuple[str, ...]:
    """The observations' column for each name in `by`. End with `with_users_names`."""
    names = (
        [] if by is None else [by] if isinstance(by, str) or not isinstance(by, Iterable) else by
    )
    return tuple(dict.fromkeys(_column(name, snapshots) for name in names if name not in _ALWAYS))


def _column(name: object, snapshots: Sequence[Snapshot]) -> str:
    if not isinstance(name, str):
        raise InputError(f"by takes the names of columns, not {name!r}.")
    if name in BUILT_IN:
        return name
    for snapshot in snapshots:
        if not {name, name.removeprefix(IN_RESULTS)} & set(snapshot.run.extra_columns):
            known = [*BUILT_IN, *snapshot.run.extra_columns]
            raise InputError(
                f"The run {snapshot.name!r} cannot be split by {name!r}: use {', '.join(known)}."
                + did_you_mean(name, known)
            )
    return _USERS + name


def users_name(column: str) -> str:
    return column.removeprefix(_USERS)


def users_column(pairs: pd.DataFrame, column: str) -> pd.Series[Any]:
    """The values for one of the columns that `split_by` names."""
    name = users_name(column)
    return pairs[name if name in pairs else name.removeprefix(IN_RESULTS)]


def with_users_names(table: pd.DataFrame) -> pd.DataFrame:
    """The user's columns under their own names, or prefixed where those are taken."""

    def shown(column: str) -> str:
        name = users_name(column)
        taken = name != column and (name in RESERVED or name in table)
        return IN_RESULTS + name if taken else name

    return table.rename(columns=shown)
