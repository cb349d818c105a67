"""The plan of a run or a study, as text and as JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from nmph_db import display
from nmph_db.runner.costs.counts import Span


@dataclass(frozen=True)
class RunPlan:
    """`memory_bytes` is the device's. `seconds` is by stage, and None unless it was measured."""

    name: str
    model: str
    pairs: Span
    tokens: dict[str, Span]
    weights: str
    memory_bytes: int
    host_memory_bytes: int
    store_bytes: Span
    seconds: dict[str, Span] | None
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        """Each amount is the likely one. `ranges` has the ends of those that are not settled."""
        described: dict[str, Any] = {
            "name": self.name,
            "model": self.model,
            "pairs": round(self.pairs.likely),
            "tokens": {stage: round(span.likely) for stage, span in self.tokens.items()},
            "weights": self.weights,
            "memory_bytes": self.memory_bytes,
            "host_memory_bytes": self.host_memory_bytes,
            "store_bytes": round(self.store_bytes.likely),
        }
        ranges = _ranges({"pairs": self.pairs, "store_bytes": self.store_bytes}, 0)
        ranges["tokens"] = _ranges(self.tokens, 0)
        if self.seconds is not None:
            hours = Span.total(self.seconds.values()) * (1 / 3600)
            described["seconds"] = {stage: span.likely for stage, span in self.seconds.items()}
            described["hours"] = hours.likely
            ranges |= {"seconds": _ranges(self.seconds, 6), **_ranges({"hours": hours}, 9)}
        return {**described, "ranges": ranges, "notes": self.notes}

    def __str__(self) -> str:
        tokens = {**self.tokens, "all": Span.total(self.tokens.values())}
        rows = [[stage, _amount(span, _whole)] for stage, span in tokens.items()]
        header = ["stage", "tokens"]
        if self.seconds is not None:
            seconds = {**self.seconds, "all": Span.total(self.seconds.values())}
            rows = [
                [*row, _amount(seconds[row[0]], display.duration)]
                for row in [["loading", ""], *rows]
            ]
            header.append("time")
        memory = display.size(self.memory_bytes)
        if self.host_memory_bytes != self.memory_bytes:
            memory += f" on the device and {display.size(self.host_memory_bytes)} on the host"
        lines = [
            *display.text_table(rows, header).splitlines(),
            f"Peak memory: {memory}, with {self.weights} weights.",
            f"Store: {_amount(self.store_bytes, display.size)}.",
            *self.notes,
        ]
        title = f"{self.name}: {self.model}, pairs: {_amount(self.pairs, _whole)}"
        return "\n  ".join([title, *lines])


@dataclass(frozen=True)
class Unplanned:
    name: str
    model: str
    error: str

    def as_json(self) -> dict[str, Any]:
        unknown: dict[str, Any] = {"tokens": {}, "memory_bytes": None, "store_bytes": None}
        return {"name": self.name, "model": self.model, **unknown, "error": self.error}


@dataclass(frozen=True)
class StudyPlan:
    """Every run that was asked for, in its order."""

    runs: list[RunPlan | Unplanned]
    device: str
    database: str

    @property
    def planned(self) -> list[RunPlan]:
        return [run for run in self.runs if isinstance(run, RunPlan)]

    @property
    def unplanned(self) -> list[Unplanned]:
        return [run for run in self.runs if isinstance(run, Unplanned)]

    def as_json(self) -> dict[str, Any]:
        runs = [run.as_json() for run in self.runs]
        return {"device": self.device, "database": self.database, "runs": runs}

    def __repr__(self) -> str:
        return "\n\n".join([*map(str, self.planned), *self._refusals(), self._summary()])

    def _refusals(self) -> Iterator[str]:
        names = defaultdict(list)
        for run in self.unplanned:
            names[run.error].append(run.name)
        for error, affected in names.items():
            yield "\n  ".join([error, *(f"{name}: not planned" for name in affected)])

    def _summary(self) -> str:
        planned = self.planned
        lines = [
            f"Planned {len(planned)} of {len(self.runs)} for {self.device} and {self.database}."
        ]
        if len(planned) > 1:
            tokens = Span.total(span for run in planned for span in run.tokens.values())
            store = Span.total(run.store_bytes for run in planned)
            lines += [
                f"Tokens: {_amount(tokens, _whole)}.",
                f"Peak memory: {display.size(max(run.memory_bytes for run in planned))}.",
                f"Store: {_amount(store, display.size)}.",
            ]
        if timed := [span for run in planned for span in (run.seconds or {}).values()]:
            lines.append(f"Time for one worker: {_amount(Span.total(timed), _hours)}.")
        elif planned:
            lines.append("For hours, add --measure on the machine that will compute.")
        return "\n".join(lines)


def _ranges(spans: dict[str, Span], digits: int) -> dict[str, Any]:
    return {
        name: [round(end, digits or None) for end in (span.low, span.high)]
        for name, span in spans.items()
        if span.is_range
    }


def _amount(span: Span, spell: Callable[[float], str]) -> str:
    if not span.is_range:
        return spell(span.likely)
    return f"about {spell(span.likely)} (range {spell(span.low)} to {spell(span.high)})"


def _whole(amount: float) -> str:
    return f"{amount:,.0f}"


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:.2g} hours" if hours < 10 else f"{hours:,.0f} hours"
