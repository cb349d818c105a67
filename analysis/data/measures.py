"""The measures that a run has, and the layers at which it has them."""

from __future__ import annotations

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.config import MEASURES


def measures_of(snapshot: Snapshot) -> dict[str, tuple[str, ...]]:
    """Each measure's values. A value whose measure only another program knows stands alone."""
    known = {name: MEASURES[name].values for name in snapshot.config.measures if name in MEASURES}
    placed = {value for values in known.values() for value in values}
    return known | {value: (value,) for value in snapshot.measure_values if value not in placed}


def measure_for(value: str) -> str | None:
    """The measure that stores a value."""
    return next((name for name, measure in MEASURES.items() if value in measure.values), None)


def usual_layer(snapshot: Snapshot, value: str) -> int | None:
    """None, which is the run's own layer, unless the value is not stored there."""
    stored = snapshot.layers_of(value)
    return stored[-1] if stored and snapshot.layer not in stored else None
