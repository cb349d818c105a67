"""The search strategies, metrics and measures that options can name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Generic, Literal, TypeVar

from nmph_db.errors import InputError, did_you_mean

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry], Generic[Entry]):
    """Entries by name. Those built in add themselves when their module is first needed."""

    def __init__(self, kind: str, built_in_module: str) -> None:
        self.kind = kind
        self._built_in_module = built_in_module
        self._entries: dict[str, Entry] = {}

    def add(self, name: str, entry: Entry) -> None:
        if name in self:
            raise InputError(f"There is a {self.kind} named {name!r} already.")
        self._entries[name] = entry

    def remove(self, name: str) -> None:
        del self._entries[name]

    def require(self, name: str) -> str:
        if name not in self:
            raise InputError(
                f"there is no {self.kind} {name!r}: use {', '.join(self)}."
                + did_you_mean(name, self)
            )
        return name

    def __getitem__(self, name: str) -> Entry:
        return self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> dict[str, Entry]:
        import_module(self._built_in_module)
        return self._entries


@dataclass(frozen=True)
class SearchTraits:
    """What readers of a run must know of its search. A run keeps a copy."""

    description: str  # completes "We sought pairs by ..."
    shares_cues: bool = False  # all groups draw on one line of cues, not each on its own
    starts_at_cue: bool = False  # every attempt has a step 0, with y = x
    directed: bool = False  # it reaches similarities that random pairs do not


@dataclass(frozen=True)
class MetricTraits:
    """What readers of a run must know of its metric. A run keeps a copy."""

    description: str  # completes "Similarity was ..."
    uses_scales: bool = False  # it needs each dimension's mean and deviation


@dataclass(frozen=True)
class Measure:
    """`function` gives one tensor for each of `values`."""

    function: Callable[[Any], Any]
    values: tuple[str, ...]
    description: str
    reads: Literal["states", "logits"]


STRATEGIES: Registry[Any] = Registry("strategy", "nmph_db.experiment.search")
METRICS: Registry[Any] = Registry("metric", "nmph_db.experiment.metrics")
MEASURES: Registry[Measure] = Registry("measure", "nmph_db.experiment.measures")
