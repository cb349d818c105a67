"""The kinds of task. A task's fields are its stored payload."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from nmph_db.records import PairTokens
from nmph_db.store.queue.leases import Claim, NewTask

MOST_PAIRS_PER_TASK = 256
Item = TypeVar("Item")
PlanStep = Literal["calibrate", "select", "search", "measure", "trials", "balance"]


class _Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    stage: str

    def queued(self, size: int = 1) -> NewTask:
        payload = self.model_dump(mode="json", exclude={"stage"}, exclude_defaults=True)
        return NewTask(self.stage, payload, size)


class Plan(_Task):
    """`notes` are a search's own. `after` is the last pair whose symbols have been drawn."""

    stage: Literal["plan"] = "plan"
    step: PlanStep = "calibrate"
    notes: dict[str, Any] = {}
    balanced: bool = False
    after: int = -1


class Calibrate(_Task):
    stage: Literal["calibrate"] = "calibrate"


class ScoreHeads(_Task):
    stage: Literal["heads"] = "heads"


class CheckPrecision(_Task):
    stage: Literal["precision"] = "precision"


class ScorePairs(_Task):
    stage: Literal["score"] = "score"
    pairs: list[PairTokens]


class Search(_Task):
    stage: Literal["search", "screen"]
    job: dict[str, Any]


class Trials(_Task):
    """Conditions that share their passes, or one that probes.

    The stage `measures` only adds to stored trials.
    """

    stage: Literal["trials", "controls", "designs", "measures"]
    conditions: list[str]
    repetitions: list[int]
    pair_ids: list[int]
    measures: list[str] = []


class Interference(_Task):
    stage: Literal["interference"] = "interference"
    repetition: int
    pairs: list[PairTokens]


class Survey(_Task):
    stage: Literal["survey"] = "survey"
    cues: list[int]


Task: TypeAlias = (
    Plan
    | Calibrate
    | ScoreHeads
    | CheckPrecision
    | ScorePairs
    | Search
    | Trials
    | Interference
    | Survey
)
_ANY_TASK: TypeAdapter[Task] = TypeAdapter(Annotated[Task, Field(discriminator="stage")])


def task_of(task: Claim | NewTask) -> Task:
    stored: Mapping[str, Any] = {"stage": task.stage, **task.payload}
    return _ANY_TASK.validate_python(stored)


def chunks(items: Sequence[Item], tokens_each: int, task_tokens: int) -> Iterator[list[Item]]:
    """The items in parts that are each one task's worth."""
    size = max(1, min(MOST_PAIRS_PER_TASK, task_tokens // tokens_each))
    return (list(items[start : start + size]) for start in range(0, len(items), size))


def grouped(items: Iterable[Item], length: Callable[[Item], int]) -> list[tuple[int, list[Item]]]:
    """Each length with its items. Those of one task are then read with no padding."""
    groups = defaultdict(list)
    for item in items:
        groups[length(item)].append(item)
    return sorted(groups.items())
