"""Match runs by their stored options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self

from pydantic import model_validator

from nmph_db.config import RunConfig
from nmph_db.config.layers import resolve_layer
from nmph_db.errors import InputError


class _Lenient(RunConfig):
    """Spells one option as it is stored, without asking for the options that it goes with."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        return self


class OptionFilter:
    """One option with the value, or the several values, that it may have."""

    def __init__(self, name: str, value: object) -> None:
        if name == "tags":
            raise InputError("Filter by tags with tag=.")
        self.name = name
        # A run has any number of these, such as designs, and matches if one is asked for.
        self._is_collection = _defaults().get(name) == []
        self.wanted: list[Any]
        if name == "probe_layers":
            layers = _as_stored(name, value)
            self.wanted = [layers] if isinstance(layers, str) else layers
        elif self._is_collection:
            parts = value.split(",") if isinstance(value, str) else _several(value)
            self.wanted = [_name_of(part) for part in parts]
        else:
            self.wanted = [_as_stored(name, each) for each in _alternatives(name, value)]
        if name == "repetitions" and "long" in self.wanted:
            raise InputError("The 'long' grid depends on the model. Filter by its points instead.")

    def matches(self, config: Mapping[str, Any], depth: int) -> bool:
        stored = config.get(self.name, _defaults()[self.name])  # it may be older than the option
        wanted = self.wanted
        if self.name == "probe_layers" and wanted == ["all"]:
            return len(stored) == depth + 1
        if self.name in ("layer", "probe_layers"):
            possible = (w for w in wanted if isinstance(w, str) or -depth - 1 <= w <= depth)
            wanted = [resolve_layer(layer, depth) for layer in possible]
        if not self._is_collection:
            return stored in wanted
        return any((part["name"] if isinstance(part, dict) else part) in wanted for part in stored)


def _alternatives(name: str, value: object) -> list[Any]:
    values = _several(value)
    if not name.endswith("repetitions") or not _is_several(value):
        return values
    # A flat list is one grid. Its items can be grids too, if they are lists or text.
    grids = [each for each in values if each is None or isinstance(each, Iterable)]
    is_flat = all(isinstance(each, str) and each != "long" for each in grids)
    return [values, *grids] if is_flat else values


def _is_several(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _several(value: Any) -> list[Any]:
    if hasattr(value, "tolist"):  # NumPy's and pandas's
        value = value.tolist()
    return list(value) if _is_several(value) and not hasattr(value, "name") else [value]


def _name_of(part: Any) -> str:
    return str(part["name"] if isinstance(part, Mapping) else getattr(part, "name", part)).strip()


def _as_stored(name: str, value: object) -> Any:
    return _Lenient.create(**{"model": "any", name: value}).model_dump(mode="json")[name]


@cache
def _defaults() -> dict[str, Any]:
    return RunConfig.create(model="any").model_dump(mode="json")
