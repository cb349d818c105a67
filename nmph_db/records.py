"""Plain records: what the experiment produces and the store keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Ints: TypeAlias = "NDArray[np.int64]"
Floats: TypeAlias = "NDArray[np.floating[Any]]"
Condition: TypeAlias = Literal["paired", "novel", "unpaired"]

# The position of a condition here is its `condition_id` in the store.
CONDITIONS: tuple[Condition, ...] = ("paired", "novel", "unpaired")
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


class RangeSample(NamedTuple):
    x_id: int
    y_id: int
    similarity: float


class SampledToken(NamedTuple):
    token_id: int


class ControlContext(NamedTuple):
    pair_id: int
    context_pair_id: int


class LayerScale(NamedTuple):
    """Each dimension's mean and standard deviation, as little-endian float32."""

    layer: int
    mean: bytes
    deviation: bytes


@dataclass(frozen=True)
class TrialBatch:
    """Arrays are pair × repetition; `similarity` adds a last axis of all layers."""

    condition: Condition
    pair_ids: list[int]
    repetitions: list[int]
    correct: NDArray[np.bool_]
    predicted_id: Ints
    target_logprob: Floats
    target_rank: Ints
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
)
Record: TypeAlias = Row | TrialBatch | InterferenceBatch | SurveyBatch
