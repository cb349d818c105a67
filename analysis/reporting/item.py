"""One table or figure of a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nmph_db.analysis.data.snapshot import Snapshot


@dataclass(frozen=True)
class Item:
    """A table or figure. `needs` names the data that a run must have to take part.

    A comparison is made `among` certain runs, which must differ in `varying`.
    """

    name: str
    title: str
    function: Callable[..., Any]
    needs: str = "change"
    options: dict[str, Any] = field(default_factory=dict)
    among: Sequence[Snapshot] | None = None
    varying: Callable[[Snapshot], object] = id

    def can_use(self, able: Sequence[Snapshot]) -> bool:
        return len(set(map(self.varying, able))) >= (2 if self.among else 1)

    @property
    def call(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"analysis.{self.function.__name__}(runs{options})"
