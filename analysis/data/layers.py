"""Which layers an analysis layer_sets, and how those of different models line up."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.config.layers import BANDS, band_layers, resolve_layer
from nmph_db.errors import InputError

Layers: TypeAlias = int | str | Iterable[int | str] | None

_DEPTH = re.compile(r"([0-9]{1,2}(?:\.[0-9]+)?|100)%")
_TENTHS = tuple(f"{tenth}%" for tenth in range(0, 101, 10))


class LayerSet(NamedTuple):
    """Layers whose values are averaged, under the label that the `layer` column shows."""

    label: int | str
    layers: tuple[int, ...]


def band_of(layer: int, last: int) -> str:
    """`last`, the layer's band, or else its relative depth to the nearest tenth."""
    if layer == last:
        return "last"
    bands = (band for band in BANDS if layer in band_layers(band, last))
    return next(bands, f"{round(10 * layer / last) * 10}%")


def layer_sets(
    snapshots: Sequence[Snapshot], layer: Layers, *, split: bool = False, pool: bool = False
) -> list[list[LayerSet]]:
    """Each run's sets. `split` takes bands apart, and `pool` gives all runs the same labels."""
    single = isinstance(layer, str) or not isinstance(layer, Iterable)
    asked: list[object] = list(layer) if isinstance(layer, Iterable) and not single else [layer]
    if not asked:
        raise InputError("The list of layers is empty.")
    same_depth = len({snapshot.model.layers for snapshot in snapshots}) == 1
    if asked == ["all"] and pool and not same_depth:
        asked, split = list(_TENTHS), False
    found = [
        [measure for item in asked for measure in _resolve(snapshot, item, split)]
        for snapshot in snapshots
    ]
    if pool and not (same_depth and all(own == found[0] for own in found)):
        found = [
            [_by_place(measure, snapshot.model.layers) for measure in own]
            for snapshot, own in zip(snapshots, found, strict=True)
        ]
    return [_merged(own) for own in found]


def _resolve(snapshot: Snapshot, item: object, split: bool) -> list[LayerSet]:
    last = snapshot.model.layers
    if item is None:
        return [LayerSet(snapshot.layer, (snapshot.layer,))]
    if item == "all":
        return [LayerSet(layer, (layer,)) for layer in range(last + 1)]
    if isinstance(item, str) and item in BANDS:
        layers = band_layers(item, last)
        return [LayerSet(n, (n,)) for n in layers] if split else [LayerSet(item, layers)]
    if isinstance(item, str) and (depth := _DEPTH.fullmatch(item)):
        return [LayerSet(item, (int(float(depth[1]) * last / 100 + 0.5),))]
    if not isinstance(item, Integral) and item != "mid+1":
        raise InputError(
            "layer must be a number, a band (early, mid or late), a relative depth such as "
            f"'50%', a list of these, or 'all', not {item!r}."
        )
    layer = resolve_layer(item, last)
    return [LayerSet(layer, (layer,))]


def _by_place(measure: LayerSet, last: int) -> LayerSet:
    if isinstance(measure.label, str):
        return measure
    return LayerSet(band_of(measure.label, last), measure.layers)


def _merged(found: list[LayerSet]) -> list[LayerSet]:
    """One measure a label, so that no pair counts twice in a cell."""
    layers: dict[int | str, set[int]] = {}
    mixed = any(isinstance(measure.label, str) for measure in found)
    for label, own in found:
        layers.setdefault(str(label) if mixed else label, set()).update(own)
    return [LayerSet(label, tuple(sorted(own))) for label, own in layers.items()]
