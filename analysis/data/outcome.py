"""The value that an analysis is about, and the words that are true of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nmph_db.analysis.arguments import check_choice
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.measures import measure_for
from nmph_db.analysis.data.snapshot import PAIRED, TRIAL_VALUES, Array, Snapshot


class Effects(NamedTuple):
    """What a significant mean is called."""

    negative: str
    positive: str


MOVEMENTS = Effects("differentiation", "integration")
DIRECTIONS = Effects("lower", "higher")
# A measure's values go by their own names.
VALUE_LABELS = {
    "delta": "Change in similarity (ΔS)",
    "similarity": "Similarity",
    "correct": "Accuracy",
    "target_logprob": "Log-probability of the target",
}
SPEED_LABELS = {
    "accuracy": "Accuracy after the first repetition",
    "to_criterion": "Repetitions to criterion",
}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What an analysis measures.

    `condition` is the design whose trials are analysed. Pairs keep their group from `paired`.

    `value` is `"delta"` (change in similarity), `"similarity"`, `"correct"`, `"target_logprob"` or
    a measure's value, such as `"x_drift"`.

    `minus` is a second value, taken from the first trial by trial: `value="x_drift",
    minus="y_drift"` tests which item moved more.
    """

    condition: str = PAIRED
    value: str = "delta"
    minus: str | None = None

    @property
    def values(self) -> list[str]:
        return [self.value] if self.minus is None else [self.value, self.minus]

    @property
    def effects(self) -> Effects:
        return MOVEMENTS if self.values == ["delta"] else DIRECTIONS

    def of(
        self, snapshot: Snapshot, layers: Sequence[int], condition: str, balanced: bool
    ) -> Array:
        """Pair × repetition."""
        first, *second = (read_value(snapshot, v, layers, condition, balanced) for v in self.values)
        return first - second[0] if second else first


def require_values(snapshot: Snapshot, values: Iterable[str]) -> None:
    for value in values:
        if value in list(VALUE_LABELS) or value in snapshot.measure_values:
            continue
        if measure := measure_for(value):
            raise missing_data.no_measure(snapshot, measure, value)
        check_choice("value", value, [*VALUE_LABELS, *snapshot.measure_values])


def fetch_values(
    snapshot: Snapshot, values: Iterable[str], layers: Sequence[int], condition: str, balanced: bool
) -> None:
    """Read all layers at once, which is quicker than one by one."""
    for value in values:
        if value not in TRIAL_VALUES:
            snapshot.fetch("similarity" if value == "delta" else value, layers, condition, balanced)


def read_value(
    snapshot: Snapshot, value: str, layers: Sequence[int], condition: str, balanced: bool = False
) -> Array:
    """Pair × repetition. Change is from the same condition's own first repetition."""
    if value in TRIAL_VALUES:
        return snapshot.trials(value, condition)
    if value != "delta":
        return snapshot.at_layers(value, layers, condition, balanced)
    similarity = snapshot.at_layers("similarity", layers, condition, balanced)
    return np.asarray(similarity - similarity[:, :1])
