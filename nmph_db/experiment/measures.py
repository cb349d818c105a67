"""Values that a trial can store beside its similarity. Each is one function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from nmph_db.config.registry import MEASURES, Measure
from nmph_db.config.result_names import is_result_name
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class States:
    """One layer's raw states at the two compared tokens, now and at `r = 1` of the same design.

    Dimensions are on the last axis, and `similarity` is the run's metric.
    """

    x: Tensor
    y: Tensor
    x_first: Tensor
    y_first: Tensor
    similarity: Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Logits:
    """The next-token logits at the two compared tokens, with the vocabulary on the last axis."""

    x: Tensor
    y: Tensor


Function = TypeVar("Function", bound=Callable[[Any], "Sequence[Tensor]"])


def register_measure(
    *values: str, description: str, reads: Literal["states", "logits"] = "states"
) -> Callable[[Function], Function]:
    """A decorator, after which `measures=` takes the function's name.

    The function gets `States` at every layer, or with `reads="logits"` gets `Logits` once, for the
    last layer. It returns a tensor for each name in `values`, with the last axis reduced away.
    """

    def register(function: Function) -> Function:
        # `run.measures` takes a measure's name or a value's, so those must differ too.
        of_others = {*MEASURES, *(value for other in MEASURES.values() for value in other.values)}
        if function.__name__ in of_others:
            raise InputError(f"There is a measure or value named {function.__name__!r} already.")
        for value in values:
            if is_result_name(value) or value in of_others or values.count(value) > 1:
                raise InputError(f"Results use the name {value!r} already. Choose another.")
        MEASURES.add(function.__name__, Measure(function, values, description, reads))
        return function

    return register


@register_measure(
    "x_drift", "y_drift", description="one minus each token's similarity to its own state at r = 1"
)
def drift(states: States) -> Sequence[Tensor]:
    return (
        1 - states.similarity(states.x, states.x_first),
        1 - states.similarity(states.y, states.y_first),
    )


@register_measure(
    "x_toward_y",
    "y_toward_x",
    description="the gain in each token's similarity to the other's state at r = 1",
)
def approach(states: States) -> Sequence[Tensor]:
    start = states.similarity(states.x_first, states.y_first)
    return (
        states.similarity(states.x, states.y_first) - start,
        states.similarity(states.y, states.x_first) - start,
    )


@register_measure("x_norm", "y_norm", description="the length of each token's raw state")
def norm(states: States) -> Sequence[Tensor]:
    return states.x.norm(dim=-1), states.y.norm(dim=-1)


@register_measure("correlation", description="Pearson's correlation of the two raw states")
def correlation(states: States) -> Sequence[Tensor]:
    x, y = (vectors - vectors.mean(-1, keepdim=True) for vectors in (states.x, states.y))
    lengths = (x.norm(dim=-1) * y.norm(dim=-1)).clamp_min(1e-24)
    return [((x * y).sum(-1) / lengths).clamp(-1, 1)]


@register_measure(
    "prediction_overlap",
    description="one minus the Jensen–Shannon divergence, in bits, of the two tokens' predictions",
    reads="logits",
)
def prediction(logits: Logits) -> Sequence[Tensor]:
    x, y = logits.x.softmax(-1), logits.y.softmax(-1)
    both = (x + y) / 2
    nats = ((x.xlogy(x) + y.xlogy(y)) / 2 - both.xlogy(both)).sum(-1)
    return [(1 - nats / math.log(2)).clamp(0, 1)]
