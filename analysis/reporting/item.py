"""One table or figure of a report."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.reporting import requirements


@dataclass(frozen=True)
class Item:
    """`function(runs, **options)`, for those of the runs `among` that meet `needs`.

    `among` is all of the report's runs if left out. An item that combines runs needs two that
    differ in `varying`.
    """

    name: str
    title: str
    function: Callable[..., Any]
    needs: requirements.Need = requirements.change
    options: dict[str, Any] = field(default_factory=dict)
    among: Sequence[Snapshot] | None = None
    varying: Callable[[Snapshot], object] | None = None

    @property
    def is_among_contrasts(self) -> bool:
        """A difference from a control over all groups is a row of the table of contrasts."""
        overall = self.options.get("by_group") is False and not self.options.get("pool")
        return overall and "baseline" in self.options

    def sort(self, snapshots: Sequence[Snapshot]) -> tuple[list[Snapshot], list[str]]:
        """The runs to make it from, if there are enough; and what the others lack."""
        among = snapshots if self.among is None else self.among
        reasons = {snapshot: requirements.lacking(snapshot, self.needs) for snapshot in among}
        able = [snapshot for snapshot, reason in reasons.items() if reason is None]
        if self.varying is None:
            return able, [reason for reason in reasons.values() if reason]
        return (able if len(set(map(self.varying, able))) > 1 else []), []

    def call(self, groups: str | int | None = None) -> str:
        """The call that makes it, in a report with these `groups`."""
        regrouped = groups is not None and "groups" in inspect.signature(self.function).parameters
        options = {**self.options, "groups": groups} if regrouped else self.options
        arguments = "".join(f", {name}={value!r}" for name, value in options.items())
        return f"analysis.{self.function.__name__}(runs{arguments})"


def alike(
    snapshots: Sequence[Snapshot], shared: Callable[[Snapshot], object], fewest: int = 1
) -> Iterator[tuple[str, list[Snapshot]]]:
    """The sets of runs that share a trait, with suffixes for file names."""
    sets: dict[object, list[Snapshot]] = {}
    for snapshot in snapshots:
        sets.setdefault(shared(snapshot), []).append(snapshot)
    for number, runs in enumerate((runs for runs in sets.values() if len(runs) >= fewest), 1):
        yield (f"_{number}" if number > 1 else ""), runs
