"""Which layers an analysis reads, and how those of different models line up."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.config.layers import BANDS, band_layers, resolve_layer
from nmph_db.errors import InputError

Layers: TypeAlias = int | str | Iterable[int | str] | None

_DEPTH = re.compile(r"([0-9]{1,2}(?:\.[0-9]+)?|100)%")


class LayerSet(NamedTuple):
    """Layers whose values are averaged. `label` is for the `layer` column, `name` for a reader."""

    label: int | str
    layers: tuple[int, ...]
    name: str


def place_of(layer: int, last: int) -> LayerSet:
    """A layer as the last, by its band, or else by its relative depth to the nearest tenth."""
    if layer == last:
        return LayerSet("last", (layer,), "last layer")
    for band in BANDS:
        if layer in band_layers(band, last):
            return _band(band, (layer,))
    depth = f"{round(10 * layer / last) * 10}%"
    return LayerSet(depth, (layer,), f"depth {depth}")


def band_of(layer: int, last: int) -> str:
    return str(place_of(layer, last).label)


def as_band(chosen: LayerSet, last: int) -> LayerSet:
    """For `by="band"`. A band that was asked for keeps its name, though bands can overlap."""
    return chosen if chosen.label in BANDS else place_of(chosen.layers[0], last)


def layer_sets(
    snapshots: Sequence[Snapshot], layer: Layers, *, split: bool = False, pool: bool = False
) -> list[list[LayerSet]]:
    """Each run's sets. `split` takes bands apart, and `pool` gives all runs the same labels."""
    single = isinstance(layer, str) or not isinstance(layer, Iterable)
    asked: list[object] = list(layer) if isinstance(layer, Iterable) and not single else [layer]
    if not asked:
        raise InputError("The list of layers is empty.")
    same_depth = len({snapshot.model.layers for snapshot in snapshots}) == 1
    found = [
        [_at_depth(f"{percent}%", percent, snapshot) for percent in range(0, 101, 10)]
        if asked == ["all"] and pool and not same_depth
        else [chosen for item in asked for chosen in _resolve(snapshot, item, split)]
        for snapshot in snapshots
    ]
    if pool and not (same_depth and all(own == found[0] for own in found)):
        found = [
            [_by_place(chosen, snapshot.model.layers) for chosen in own]
            for snapshot, own in zip(snapshots, found, strict=True)
        ]
    return [_merged(own) for own in found]


def _resolve(snapshot: Snapshot, item: object, split: bool) -> list[LayerSet]:
    last = snapshot.model.layers
    if item is None:
        return [_numbered(snapshot.layer)]
    if item == "all":
        return [_numbered(layer) for layer in range(last + 1)]
    if isinstance(item, str) and item in BANDS:
        layers = band_layers(item, last)
        return [_numbered(n) for n in layers] if split else [_band(item, layers)]
    if isinstance(item, str) and (depth := _DEPTH.fullmatch(item)):
        return [_at_depth(item, float(depth[1]), snapshot)]
    if not isinstance(item, Integral) and item != "mid+1":
        raise InputError(
            "layer must be a number, a band (early, mid or late), a relative depth such as "
            f"'50%', a list of these, or 'all', not {item!r}."
        )
    return [_numbered(resolve_layer(item, last))]


def _numbered(layer: int) -> LayerSet:
    return LayerSet(layer, (layer,), f"layer {layer}")


def _band(band: str, layers: tuple[int, ...]) -> LayerSet:
    return LayerSet(band, layers, f"{band} layers")


def _at_depth(label: str, percent: float, snapshot: Snapshot) -> LayerSet:
    return LayerSet(label, (int(percent * snapshot.model.layers / 100 + 0.5),), f"depth {label}")


def _by_place(chosen: LayerSet, last: int) -> LayerSet:
    return chosen if isinstance(chosen.label, str) else place_of(chosen.layers[0], last)


def _merged(found: list[LayerSet]) -> list[LayerSet]:
    """One set a label, so that no pair counts twice in a cell."""
    merged: dict[int | str, LayerSet] = {}
    mixed = any(isinstance(chosen.label, str) for chosen in found)
    for chosen in found:
        label = str(chosen.label) if mixed else chosen.label
        earlier = merged[label].layers if label in merged else ()
        merged[label] = LayerSet(label, tuple(sorted({*earlier, *chosen.layers})), chosen.name)
    return list(merged.values())
