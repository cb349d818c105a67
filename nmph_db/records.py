"""Plain records: what the experiment produces and the store keeps."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Ints: TypeAlias = "NDArray[np.int64]"
Floats: TypeAlias = "NDArray[np.floating[Any]]"

SPACE_MARK = "▁"


@dataclass(frozen=True)
class ModelInfo:
    """The identity and shape of a model. Layers are numbered 0 (embedding) to `layers`."""

    name: str
    commit_hash: str
    architecture: str
    layers: int
    hidden_size: int
    vocab_size: int
    parameters: int
    max_positions: int | None
    sliding_window: int | None
    tokenizer_hash: str
    bos_id: int
    bos_source: str


class PairTokens(NamedTuple):
    pair_id: int
    x_id: int
    y_id: int


class SuppliedPair(NamedTuple):
    pair_id: int
    x_id: int
    y_id: int
    extras: dict[str, Any]


class Pair(NamedTuple):
    pair_id: int
    x_id: int
    y_id: int
    similarity_group: float | None
    initial_similarity: float
    source: str
    search_id: int | None = None


class Attempt(NamedTuple):
    search_id: int
    similarity_group: float
    x_id: int


class Step(NamedTuple):
    search_id: int
    step: int
    y_id: int
    similarity: float
    loss: float
    accepted: bool
    bound: float | None = None


class Outcome(NamedTuple):
    search_id: int
    outcome: str


def failures_in_a_row(outcomes: Iterable[str]) -> int:
    """The attempts that have failed since the last success."""
    failures = 0
    for outcome in outcomes:
        if outcome == "found":
            failures = 0
        elif outcome != "unfinished":
            failures += 1
    return failures


class RangeSample(NamedTuple):
    x_id: int
    y_id: int
    similarity: float


class SampledToken(NamedTuple):
    token_id: int


class ControlContext(NamedTuple):
    pair_id: int
    context_pair_id: int


class PairSymbol(NamedTuple):
    """The token that a symbol means for one pair, from the config revision that settled it."""

    pair_id: int
    symbol: str
    token_id: int
    revision: int


class QuotedToken(NamedTuple):
    symbol: str
    token_id: int


class Item(NamedTuple):
    """Text of several tokens. Its id, from `vocab_size` up, stands wherever a token's id can."""

    item_id: int
    text: str
    token_ids: list[int]


class HeadScore(NamedTuple):
    """`mean_output` is little-endian float32."""

    block: int
    head: int
    induction: float
    previous_token: float
    mean_output: bytes


class LesionedHead(NamedTuple):
    """A sham's head stands in for one of `stands_for_block`."""

    condition: str
    block: int
    head: int
    stands_for_block: int | None = None


class LayerScale(NamedTuple):
    """Each dimension's mean and standard deviation, as little-endian float32."""

    layer: int
    mean: bytes
    deviation: bytes


@dataclass(frozen=True)
class TrialBatch:
    """Arrays are pair × repetition; `similarity` adds a last axis of all layers.

    So does each of `measures`, though it may cover only the last layer.
    """

    condition: str
    pair_ids: list[int]
    repetitions: list[int]
    correct: NDArray[np.bool_]
    predicted_id: Ints
    target_logprob: Floats
    target_rank: Ints
    similarity: Floats
    measures: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class MeasureBatch:
    """The measures of a batch whose trials are stored already."""

    trials: TrialBatch


@dataclass(frozen=True)
class ProbeBatch:
    """Arrays are pair × repetition × cue × response; `similarity` adds a last axis of `layers`.

    Cues and responses are both `symbols`. A symbol is no response to itself, so the diagonal means
    nothing. `lag` is 0 where the study gives the two symbols none.
    """

    condition: str
    pair_ids: list[int]
    repetitions: list[int]
    symbols: list[str]
    layers: list[int]
    lag: Ints
    logprob: Floats
    share: Floats
    similarity: Floats


@dataclass(frozen=True)
class InterferenceBatch:
    """`interference` is pair × layer."""

    pair_ids: list[int]
    repetition: int
    interference: Floats


@dataclass(frozen=True)
class SurveyBatch:
    """One cue against every sampled token."""

    x_id: int
    y_ids: Ints
    similarity: Floats
    interference: Floats


Row: TypeAlias = (
    SuppliedPair
    | Pair
    | Attempt
    | Step
    | Outcome
    | RangeSample
    | SampledToken
    | ControlContext
    | LayerScale
    | PairSymbol
    | QuotedToken
    | Item
    | HeadScore
    | LesionedHead
)
Record: TypeAlias = Row | TrialBatch | MeasureBatch | ProbeBatch | InterferenceBatch | SurveyBatch
