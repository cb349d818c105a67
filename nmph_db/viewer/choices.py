"""The controls above a figure, and the arguments of `analysis` that they stand for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from nmph_db.analysis.data.outcome import VALUE_LABELS
from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.results import PHASES
from nmph_db.config.layers import BANDS
from nmph_db.viewer.addresses import one_of

EVERY_CHOICE = ("layer", "condition", "baseline", "value", "phase", "groups")
_NUMBERS = ("layer", "groups")


class Control(NamedTuple):
    """`options` maps each value to its text. The empty value is the default."""

    name: str
    label: str
    options: dict[str, str]
    chosen: str

    @classmethod
    def read(cls, name: str, label: str, options: dict[str, str]) -> Control:
        return cls(name, label, options, one_of(name, options))


def controls_for(snapshots: Sequence[Snapshot], names: Iterable[str]) -> list[Control]:
    """Each offers what all of the runs have."""
    conditions = _common([list(snapshot.conditions) for snapshot in snapshots])
    values = VALUE_LABELS | _common([snapshot.measure_values for snapshot in snapshots])
    quantiles = {str(count): f"{count} quantiles" for count in (3, 4, 6, 10)}
    offered = {
        "layer": ("Layer", _layers(snapshots)),
        "condition": ("Condition", _with_default(conditions, PAIRED)),
        "baseline": ("Baseline to subtract", {"": "none", **conditions}),
        "value": ("Measure", _with_default(values, "delta")),
        "phase": ("Phase", {"": "all", **{phase: phase for phase in PHASES}}),
        "groups": ("Groups", {"": "as run", **quantiles}),
    }
    return [Control.read(name, *offered[name]) for name in names]


def options_of(controls: Iterable[Control]) -> dict[str, Any]:
    """The choices that differ from the defaults."""
    return {
        name: int(chosen) if name in _NUMBERS and chosen.isdigit() else chosen
        for name, _, _, chosen in controls
        if chosen
    }


def without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _common(lists: Sequence[Sequence[str]]) -> dict[str, str]:
    return {name: name for name in lists[0] if all(name in other for other in lists)}


def _with_default(options: dict[str, str], default: str) -> dict[str, str]:
    return {"" if value == default else value: text for value, text in options.items()}


def _layers(snapshots: Sequence[Snapshot]) -> dict[str, str]:
    own, depths = {s.layer for s in snapshots}, {s.model.layers for s in snapshots}
    if len(depths) == 1:
        places = {str(layer): str(layer) for layer in range(depths.pop() + 1)}
    else:
        places = {f"{depth}%": f"depth {depth}%" for depth in range(0, 101, 10)}
    default = f"{own.pop()}, as run" if len(own) == 1 else "each run's own"
    return {"": default, **{band: f"{band} layers" for band in BANDS}, **places}
