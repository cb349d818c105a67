"""What a search strategy is: it plans rounds of jobs, and does one job at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, TypeVar

from nmph_db.config.registry import STRATEGIES, SearchTraits
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.records import RangeSample, Row, Step

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer

Json = dict[str, Any]


class StoredAttempt(NamedTuple):
    search_id: int
    outcome: str
    has_pair: bool


class History(Protocol):
    """The search's stored rows. A strategy keeps no state of its own between calls."""

    def pair_counts(self) -> list[int]:
        """The pairs that the search has put in each group."""

    def attempts(self, group: int | None = None) -> list[StoredAttempt]:
        """In order of id. The outcome of one that is under way is `unfinished`."""

    def steps(self, search_ids: Sequence[int]) -> list[list[Step]]:
        """The steps of each attempt that has any, in order of id."""

    def range_sample(self) -> list[RangeSample]:
        """The random pairs that were scored before the search."""


class Job(NamedTuple):
    """`size` is its share of the stage, for the progress bar."""

    payload: Json
    size: int = 1


@dataclass(frozen=True)
class Round:
    """Store `rows`, run `jobs` on any workers, and plan again. No jobs end the search."""

    jobs: Sequence[Job] = ()
    rows: Sequence[Row] = ()
    notes: Json = field(default_factory=dict)


class LastRound(NamedTuple):
    """The notes of the round before, and the result of each of its jobs in their order."""

    notes: Json
    results: list[Any]


class Advance(NamedTuple):
    """Rows after which a job can be resumed, how much of its size is done, and its result."""

    rows: Sequence[Row] = ()
    done: int = 0
    result: Json | None = None


class Strategy(ABC):
    """All that it does must follow from `stimuli` and `history`, so that kills change nothing."""

    traits: ClassVar[SearchTraits]
    stage: ClassVar[Literal["search", "screen"]] = "search"

    def __init__(self, stimuli: Stimuli, history: History, job_tokens: int) -> None:
        self.stimuli = stimuli
        self.config = stimuli.config
        self.history = history
        self.job_tokens = job_tokens  # about what one job should read, unless it can resume

    @abstractmethod
    def plan(self, last: LastRound | None) -> Round:
        """The next round. It runs alone, after every job of the round before."""

    @abstractmethod
    def work(self, scorer: Scorer, payload: Json) -> Iterator[Advance]:
        """Do one job, or what the stored rows have left of it."""


Chosen = TypeVar("Chosen", bound=type[Strategy])


def register_strategy(name: str) -> Callable[[Chosen], Chosen]:
    """A class decorator, after which `strategy=name` selects the class."""

    def register(strategy: Chosen) -> Chosen:
        STRATEGIES.add(name, strategy)
        return strategy

    return register
