"""Match runs by their stored options."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Self

from pydantic import model_validator

from nmph_db.config import RunConfig
from nmph_db.config.layers import resolve_layer
from nmph_db.errors import InputError

# A run has several of each, and matches if any is asked for.
_NAMED_PARTS = ("designs", "measures")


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
        if name in _NAMED_PARTS and name in RunConfig.model_fields:
            parts = value.split(",") if isinstance(value, str) else _several(value)
            self.wanted: list[Any] = [_name_of(part) for part in parts]
        elif name == "probe_layers":  # as with named parts, any one of a run's layers matches
            layers = _as_stored(name, value)
            self.wanted = [layers] if isinstance(layers, str) else layers
        else:
            self.wanted = [_as_stored(name, each) for each in _alternatives(name, value)]
        if name == "repetitions" and "long" in self.wanted:
            raise InputError("The 'long' grid depends on the model. Filter by its points instead.")

    def values_in(self, config: Mapping[str, Any]) -> list[Any]:
        """A run that is older than an option has its default."""
        value = config.get(self.name, _defaults().get(self.name))
        if self.name == "probe_layers":
            return list(value)
        return [_name_of(part) for part in value] if self.name in _NAMED_PARTS else [value]

    def matches(self, config: Mapping[str, Any], depth: int) -> bool:
        wanted = self.wanted
        if self.name == "probe_layers" and wanted == ["all"]:
            return len(self.values_in(config)) == depth + 1
        if self.name in ("layer", "probe_layers"):
            possible = (w for w in wanted if isinstance(w, str) or -depth - 1 <= w <= depth)
            wanted = [resolve_layer(layer, depth) for layer in possible]
        return any(value in wanted for value in self.values_in(config))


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
