"""The choices that decide which observations an analysis gets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from nmph_db.analysis.arguments import check_choice, check_flags
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.phases.pinned_phases import PinnedPhases
from nmph_db.analysis.phases.rules import THRESHOLD, Threshold
from nmph_db.analysis.phases.timeline import Repetitions
from nmph_db.errors import InputError, did_you_mean
from nmph_db.records import CONDITIONS

By: TypeAlias = str | Iterable[str] | None

BUILT_IN = ("level", "layer", "band", "repetition", "source")
EXTRA_PREFIX = "pairs."
_ALWAYS = ("run", "phase", "similarity_group")
# A user's column with one of these names would overwrite a working or result column.
_TAKEN = re.compile(
    "run|phase|depth|condition|cues?|weights|identical(_share)?|(search_)?initial|delta"
    "|interference|repetitions|partial|runs|raw_mean|sem(_runs)?|t|df|(n|mean|q|effect)(_distinct)?"
    "|p|breakpoint|(ci|slope|p|start|trough)_(low|high)|trough_(mean|n)"
    "|differentiates|(q|is_u)(_with_identical)?"
)


@dataclass(frozen=True)
class Selection:
    layer: Layers = None
    by: tuple[str, ...] = ()
    unit: str = "pair"
    baseline: str | None = None
    pool: bool = False
    correct_only: bool = False
    per_run: bool = False
    repetitions: Repetitions = None
    phases: PinnedPhases = None
    threshold: Threshold = THRESHOLD
    with_interference: bool = False
    all_conditions: bool = False

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, ("pair", "trial"))
        if self.baseline is not None:
            check_choice("baseline", self.baseline, CONDITIONS[1:])
        check_flags(pool=self.pool, correct_only=self.correct_only, per_run=self.per_run)

    @property
    def balanced(self) -> bool:
        """Balanced pairs enter only the analyses by interference."""
        return self.with_interference or "level" in self.by

    @property
    def keys(self) -> list[str]:
        """The columns that, with the group, name a cell."""
        condition = ["condition"] if self.all_conditions else []
        return ["run", "phase", "layer", *condition, *(key for key in self.by if key != "layer")]


def split_by(by: By, snapshots: Sequence[Snapshot]) -> tuple[str, ...]:
    """The result's column for each name in `by`."""
    names = (
        [] if by is None else [by] if isinstance(by, str) or not isinstance(by, Iterable) else by
    )
    return tuple(dict.fromkeys(_column(name, snapshots) for name in names if name not in _ALWAYS))


def _column(name: object, snapshots: Sequence[Snapshot]) -> str:
    if not isinstance(name, str):
        raise InputError(f"by takes the names of columns, not {name!r}.")
    if name in BUILT_IN:
        return name
    extra = name.removeprefix(EXTRA_PREFIX)
    for snapshot in snapshots:
        if extra not in snapshot.run.extra_columns:
            known = [*BUILT_IN, *snapshot.run.extra_columns]
            raise InputError(
                f"The run {snapshot.name!r} cannot be split by {name!r}: use {', '.join(known)}."
                + did_you_mean(name, known)
            )
    return EXTRA_PREFIX + name if _TAKEN.fullmatch(name) else name
