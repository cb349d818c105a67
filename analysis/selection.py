"""`Selection`: which scores an analysis reads, and how it splits and tests them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_choice, check_flags, check_share, check_whole, names_in
from nmph_db.analysis.columns import split_by
from nmph_db.analysis.layers import Layers
from nmph_db.analysis.phase_rules import PHASES, THRESHOLD, Phases
from nmph_db.analysis.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.text import capital
from nmph_db.analysis.values import CHANGES, called, has_layer
from nmph_db.config import Groups
from nmph_db.config.grid import parse_repetitions
from nmph_db.config.limits import MAX_GROUPS
from nmph_db.config.question import read_at
from nmph_db.errors import InputError, did_you_mean

# For an analysis that takes only some of the choices.
OF_TIME = ("repetitions", "phases", "threshold", "identical")
OF_VALUE = ("condition", "baseline", "at", "value", "minus", "layer", "phase", *OF_TIME)
_INTERNAL = {"internal": True}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """`analysis.change` explains the choices that users make."""

    condition: str = PAIRED
    baseline: str | None = None
    value: str = "delta"
    minus: str | None = None
    layer: Layers = None
    by: tuple[str, ...] = ()
    repetitions: tuple[int, ...] | None = None
    phases: Phases = None
    threshold: float = THRESHOLD
    phase: str | None = None
    unit: str = "pair"
    identical: bool = False
    pool: bool = False
    alpha: float = 0.05
    # Change is measured from the first repetition, so that is left out unless this is set.
    counts_first: bool = field(default=False, metadata=_INTERNAL)
    # For a trend, each pair's slope takes the place of its mean.
    over: tuple[str, ...] = field(default=(), metadata=_INTERNAL)
    scale: str = field(default="linear", metadata=_INTERNAL)
    correct_only: bool = field(default=False, metadata=_INTERNAL)

    def __post_init__(self) -> None:
        check_choice("unit", self.unit, ("pair", "trial"))
        check_flags(identical=self.identical, pool=self.pool)
        check_share("alpha", self.alpha)
        check_share("threshold", self.threshold, zero=True)
        if self.phase is not None:
            check_choice("phase", self.phase, PHASES)
        for name in (*self.conditions, *self.values):
            if not isinstance(name, str):
                raise InputError(f"A condition or a value is one name, not {name!r}.")
        if self.baseline == self.condition:
            raise InputError(f"The baseline must be another condition than {self.condition!r}.")
        if self.minus == self.value:
            raise InputError(f"minus must be another value than {self.value!r}.")

    def but(self, **changes: Any) -> Selection:
        return replace(self, **changes)

    def at(self, run: Snapshot, levels: object) -> Selection:
        """With its conditions narrowed to some levels of their factors."""
        if not (at := dict(read_at(levels))):
            return self
        lacks.require_conditions(run, self.conditions)
        condition, *baseline = run.conditions.narrowed(self.conditions, at)
        return self.but(condition=condition, baseline=baseline[0] if baseline else None)

    @property
    def conditions(self) -> list[str]:
        return [self.condition] if self.baseline is None else [self.condition, self.baseline]

    @property
    def values(self) -> list[str]:
        return [self.value] if self.minus is None else [self.value, self.minus]

    @property
    def has_layer(self) -> bool:
        return any(map(has_layer, self.values))

    @property
    def is_change(self) -> bool:
        return any(value in CHANGES for value in self.values)

    @property
    def by_phase(self) -> bool:
        return self.phases is not False

    @property
    def keys(self) -> list[str]:
        """The columns that name one row of a result."""
        return list(dict.fromkeys(["run", "phase", "layer", *self.by]))

    @property
    def label(self) -> str:
        """For an axis, such as `Accuracy, lesioned − sham`."""
        name = capital(" − ".join(map(called, self.values)))
        if self.conditions == [PAIRED]:
            return name
        return f"{name}, {' − '.join(self.conditions)}"


CHOICES = ("groups", "at", *(each.name for each in fields(Selection) if not each.metadata))


def select(
    runs: Runs, choices: dict[str, Any], allowed: Collection[str] = CHOICES
) -> tuple[list[Snapshot], Selection]:
    """Read the runs, and check a user's keywords. One that is None takes its default."""
    check_keywords(choices, allowed)
    given = {name: value for name, value in choices.items() if value is not None}
    snapshots = regrouped(read(runs), given.pop("groups", None), given.get("pool", False))
    if "by" in given:
        given["by"] = split_by(names_in("by", given["by"]))
    if "repetitions" in given:
        given["repetitions"] = parse_repetitions(given["repetitions"])
    names = [given.get("condition"), given.get("baseline")]
    is_relation = any(isinstance(n, str) and snapshots[0].conditions.is_relation(n) for n in names)
    if is_relation:
        given.setdefault("value", "share")
    # Probes have no accuracy to give them phases, and `accuracy` is that of the whole grid.
    if (is_relation or given.get("value") == "accuracy") and "phase" not in given:
        given.setdefault("phases", False)
    for key in ("value", "minus"):
        if given.get(key) == "accuracy":
            given[key] = "correct"
    at = given.pop("at", None)
    selection = Selection(**given).at(snapshots[0], at)
    if selection.repetitions == (1,) and not selection.is_change:
        selection = selection.but(counts_first=True)
    return snapshots, selection


def check_keywords(choices: Iterable[str], allowed: Collection[str]) -> None:
    for name in choices:
        if name not in allowed:
            raise TypeError(f"Unexpected keyword argument {name!r}.{did_you_mean(name, allowed)}")


def regrouped(runs: Sequence[Snapshot], groups: object, together: bool = False) -> list[Snapshot]:
    """`groups` is a range, or a number of quantiles: each run's own, unless `together`."""
    if groups is None:
        return list(runs)
    if isinstance(groups, str):
        try:
            edges = Groups.parse(groups).edges
        except InputError as error:
            raise InputError(f"groups takes a range or a number: {error}.") from None
        return [run.with_groups(edges) for run in runs]
    count = check_whole("groups, as a number of quantiles,", groups)
    if count > MAX_GROUPS:
        raise InputError(f"groups={count} is over the limit of {MAX_GROUPS:,} groups.")
    return [run.with_groups(_quantiles(runs if together else [run], count)) for run in runs]


def _quantiles(runs: Sequence[Snapshot], count: int) -> tuple[float, ...]:
    start = np.concatenate([run.pairs["initial_similarity"] for run in runs])
    if not len(start):
        raise lacks.no_rows(runs[0], "pairs")
    edges = np.quantile(start, np.linspace(0, 1, count + 1))
    # Groups exclude their upper edge, and the top pair must lie inside.
    edges[-1] = np.nextafter(edges[-1], np.inf)
    return tuple(np.unique(edges).tolist())
