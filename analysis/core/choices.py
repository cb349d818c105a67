"""The arguments that analyses share. Each means the same wherever it is taken."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from nmph_db.analysis.core.checks import check_choice, check_flags
from nmph_db.analysis.core.estimates import Criteria
from nmph_db.analysis.core.layers import Layers
from nmph_db.analysis.core.phase_rules import PHASES, THRESHOLD, Threshold
from nmph_db.analysis.core.pinned_phases import PinnedPhases
from nmph_db.analysis.core.snapshot import PAIRED
from nmph_db.analysis.core.text import capital
from nmph_db.analysis.core.values import (
    CHANGES,
    DIRECTIONS,
    MOVEMENTS,
    SPEEDS,
    WITHOUT_LAYER,
    Effects,
    called,
)
from nmph_db.errors import InputError

# What an analysis takes if it follows the repetitions; reads a value; and tests it.
TIME = ("repetitions", "phases", "threshold")
VALUE = ("condition", "baseline", "value", "minus", "layer", "phase", *TIME)
TEST = (*VALUE, "by", "identical", "correct_only", "pool", "per_run", "alpha", "family")


def _shared(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Choices:
    condition: str = _shared(
        PAIRED, "the design to analyse, or design:relation. Pairs keep their group from paired"
    )
    baseline: str | None = _shared(
        None, "another design, subtracted trial by trial. 'sham' is all of a lesion's shams"
    )
    value: str = _shared(
        "delta",
        "'delta' (change in similarity), 'similarity', 'correct', 'target_logprob', 'target_rank', "
        "a measure's value, or over the whole grid 'accuracy' or 'to_criterion'. A relation has "
        "'share' (its default), 'logprob', 'similarity' and 'delta'",
    )
    minus: str | None = _shared(None, "a second value, subtracted trial by trial")
    layer: Layers = _shared(
        None, "a number, a band (early, mid, late), a depth such as '50%', a list, or 'all'"
    )
    by: tuple[str, ...] = _shared(
        (), "also split by 'level', 'layer', 'band', 'repetition', 'source' or a supplied column"
    )
    groups: str | int | None = _shared(
        None, "other similarity groups: a range such as '0:1:0.1', or a number of quantiles"
    )
    repetitions: int | str | Iterable[int] | None = _shared(
        None, "use only these points, as in '1-10,20'. The first counts only if it is named alone"
    )
    phases: PinnedPhases = _shared(
        None,
        "where the phases start, as in {'consolidation': 8}; a result of `phases`; or the design "
        "whose accuracy defines them",
    )
    threshold: Threshold = _shared(
        THRESHOLD,
        "the relative change in accuracy that starts a phase, or a dict of drop, rise, near_peak "
        "and low_peak",
    )
    phase: str | None = _shared(None, "show one phase. The correction still covers all")
    unit: str = _shared("pair", "'trial' counts each trial as independent, which it is not")
    identical: bool = _shared(False, "count pairs of a token with itself")
    correct_only: bool = _shared(False, "use only the trials that were predicted right")
    pool: bool = _shared(False, "one result for all the runs")
    per_run: bool = _shared(False, "take the levels of interference within each run")
    alpha: float = _shared(0.05, "the level of the tests. Intervals cover 1 - alpha")
    alternative: str = _shared("two-sided", "or 'less' or 'greater'")
    family: str = _shared("table", "what one correction covers: the 'table', or each 'run'")

    # Users do not give the rest.
    with_interference: bool = False
    # These conditions each get rows, on the trials that they share.
    side_by_side: tuple[str, ...] = ()
    # A question's own repetitions, which need no phases and may include the first. If there
    # are none, it takes all after the first.
    exactly: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, ("pair", "trial"))
        check_flags(identical=self.identical, correct_only=self.correct_only)
        check_flags(pool=self.pool, per_run=self.per_run)
        Criteria(self.alpha, self.alternative, self.family)
        if self.phase is not None:
            check_choice("phase", self.phase, PHASES)
        for name in self.conditions:
            if not isinstance(name, str):
                raise InputError(f"condition and baseline each name one design, not {name!r}.")
        if self.baseline == self.condition:
            raise InputError(f"The baseline must be another condition than {self.condition!r}.")
        if self.minus == self.value:
            raise InputError(f"minus must be another value than {self.value!r}.")
        if "to_criterion" in self.values and (self.phase or self.phases is not None):
            raise InputError("to_criterion belongs to the whole grid, so phases do not apply.")

    def but(self, **changes: Any) -> Choices:
        return replace(self, **changes)

    @property
    def criteria(self) -> Criteria:
        return Criteria(self.alpha, self.alternative, self.family)

    @property
    def conditions(self) -> list[str]:
        if self.side_by_side:
            return list(self.side_by_side)
        return [self.condition] if self.baseline is None else [self.condition, self.baseline]

    @property
    def values(self) -> list[str]:
        return [self.value] if self.minus is None else [self.value, self.minus]

    @property
    def effects(self) -> Effects:
        return MOVEMENTS if self.values == ["delta"] else DIRECTIONS

    @property
    def has_layer(self) -> bool:
        return any(value not in WITHOUT_LAYER for value in self.values)

    @property
    def is_change(self) -> bool:
        return any(value in CHANGES for value in self.values)

    @property
    def whole_grid(self) -> bool:
        """Whether the value is taken over all repetitions, in the one phase `all`."""
        speed = any(value in SPEEDS for value in self.values)
        return self.exactly is not None or (speed and self.phases is None and self.phase is None)

    @property
    def balanced(self) -> bool:
        """Balanced pairs enter only the analyses by interference."""
        return self.with_interference or "level" in self.by

    @property
    def keys(self) -> list[str]:
        """The columns that, with the group, name a cell."""
        condition = ["condition"] if self.side_by_side else []
        return ["run", "phase", "layer", *condition, *(key for key in self.by if key != "layer")]

    @property
    def label(self) -> str:
        """For an axis, such as `Accuracy, lesioned − sham`."""
        name = capital(" − ".join(map(called, self.values)))
        if self.baseline:
            return f"{name}, {self.condition} − {self.baseline}"
        return name if self.condition == PAIRED else f"{name}, {self.condition}"


SHARED = {each.name: each for each in fields(Choices) if each.metadata}
