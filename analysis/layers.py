"""Which layers an analysis reads, and how those of different models line up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

from nmph_db.analysis.snapshot import Snapshot
from nmph_db.config.layers import BANDS, band_layers
from nmph_db.config.question import DEPTH
from nmph_db.config.question_scope import named_layers
from nmph_db.errors import InputError

Layers: TypeAlias = int | str | Iterable[int | str] | None


class LayerSet(NamedTuple):
    """Layers whose values are averaged. `label` stands in a result's `layer` column."""

    label: int | str
    layers: tuple[int, ...]


def layer_name(label: object) -> str:
    """A label, for a reader."""
    if label in BANDS:
        return f"{label} layers"
    if label == "last":
        return "last layer"
    return f"depth {label}" if str(label).endswith("%") else f"layer {label}"


def band_of(layer: int, last: int) -> str:
    """A layer as the last, by its band, or else by its relative depth to the nearest tenth."""
    if layer == last:
        return "last"
    bands = [band for band in BANDS if layer in band_layers(band, last)]
    return bands[0] if bands else f"{round(10 * layer / last) * 10}%"


def usual_layer(run: Snapshot, value: str, names: Iterable[str]) -> int:
    """The run's own layer, or if the value is not stored there, the last that has it."""
    stored = run.stored_layers(value, names)
    return stored[-1] if stored and run.layer not in stored else run.layer


def layer_sets(
    runs: Sequence[Snapshot],
    layer: Layers,
    usual: Sequence[int],
    *,
    split: bool = False,
    matched: bool = False,
) -> list[list[LayerSet]]:
    """Each run's sets, which are its `usual` layer unless `layer` is given.

    `split` takes bands apart, and `matched` gives all runs labels that mean the same in any model.
    """
    asked: list[object] = [layer]
    if isinstance(layer, Iterable) and not isinstance(layer, str):
        asked = list(layer)
    if not asked:
        raise InputError("The list of layers is empty.")
    same_depth = len({run.model.layers for run in runs}) == 1
    if asked == ["all"] and matched and not same_depth:
        asked = [f"{percent}%" for percent in range(0, 101, 10)]
    found = [
        [each for item in asked for each in _resolve(run, own if item is None else item, split)]
        for run, own in zip(runs, usual, strict=True)
    ]
    if matched and not (same_depth and all(own == found[0] for own in found)):
        found = [
            [_by_place(run, each) for each in own] for run, own in zip(runs, found, strict=True)
        ]
    return [_merged(own) for own in found]


def one_layer(run: Snapshot, layer: Layers, usual: int) -> LayerSet:
    ((chosen, *others),) = layer_sets([run], layer, [usual])
    if others:
        raise InputError("This takes one layer or band.")
    return chosen


def _resolve(run: Snapshot, item: object, split: bool) -> list[LayerSet]:
    last = run.model.layers
    if item == "all":
        return [LayerSet(layer, (layer,)) for layer in range(last + 1)]
    is_depth = isinstance(item, str) and DEPTH.fullmatch(item)
    if not (is_depth or isinstance(item, Integral) or item in (*BANDS, "mid+1")):
        raise InputError(
            "layer must be a number, a band (early, mid or late), a relative depth such as "
            f"'50%', a list of these, or 'all', not {item!r}."
        )
    layers = named_layers(item, last)
    if is_depth or (item in BANDS and not split):
        return [LayerSet(str(item), layers)]
    return [LayerSet(layer, (layer,)) for layer in layers]


def _by_place(run: Snapshot, chosen: LayerSet) -> LayerSet:
    if isinstance(chosen.label, str):
        return chosen
    return LayerSet(band_of(chosen.label, run.model.layers), chosen.layers)


def _merged(found: list[LayerSet]) -> list[LayerSet]:
    """One set for each label, so that no pair counts twice in a cell."""
    merged: dict[int | str, set[int]] = {}
    has_names = any(isinstance(each.label, str) for each in found)
    for label, layers in found:
        merged.setdefault(str(label) if has_names else label, set()).update(layers)
    return [LayerSet(label, tuple(sorted(layers))) for label, layers in merged.items()]
