"""How a design's `factors` are written, and the levels of each of its cells."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

from nmph_db.config.faults import each_entry, shown
from nmph_db.config.limits import MAX_CELLS, MAX_REPETITION
from nmph_db.config.registry import MEASURES
from nmph_db.config.result_names import is_column_of_trials
from nmph_db.config.symbols import is_placeholder, split_symbols

Levels = tuple[int, ...] | dict[str, str]  # numbers, or labels with their symbols
Crossing = dict[str, Levels]
Factors = Crossing | tuple[Crossing, ...]

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_LABEL = re.compile(r"[\w.+-]+")  # it becomes part of a cell's name
_HOW = 'as in { n = [1, 2, 4], cue = { same = "x", other = "?" } }'


class Cell(NamedTuple):
    """One level of each factor, and for those that are labels, the symbols that they stand for."""

    levels: dict[str, int | str]
    symbols: dict[str, str]

    def name_in(self, design: str) -> str:
        return f"{design}[{' '.join(f'{name}={level}' for name, level in self.levels.items())}]"

    def fill(self, text: str) -> str:
        """The symbols of `text`, with each `$name` replaced."""
        filled = []
        for symbol in split_symbols(text):
            if is_placeholder(symbol) and symbol[1:] not in self.symbols:
                raise ValueError(f"{symbol} is a number, so it can stand only in times")
            filled.append(self.symbols[symbol[1:]] if is_placeholder(symbol) else symbol)
        return " ".join(filled)

    def times(self, times: int | str | None) -> int | str | None:
        if not isinstance(times, str):
            return times
        if times[1:] in self.symbols:
            raise ValueError(f"{times} stands for symbols, so it cannot stand in times")
        return self.levels[times[1:]]


def read_factors(value: object) -> Factors | None:
    """From a mapping, or a list of them. A mapping may also be given as `stored` writes it."""
    if value is None:
        return None
    value = _as_mapping(value)
    if isinstance(value, list | tuple) and value:
        return tuple(_crossing(_as_mapping(each)) for each in each_entry(value))
    return _crossing(value)


def stored(factors: Any) -> Any:
    """With each mapping as a list of pairs, since JSON and TOML need not keep the order of keys."""
    if isinstance(factors, dict):
        return [[key, stored(value)] for key, value in factors.items()]
    return list(map(stored, factors)) if isinstance(factors, tuple) else factors


def _as_mapping(value: object) -> object:
    if not isinstance(value, list) or not value:
        return value
    are_pairs = (isinstance(p, list) and len(p) == 2 and isinstance(p[0], str) for p in value)
    return dict(value) if all(are_pairs) else value


def _crossing(value: object) -> Crossing:
    if not isinstance(value, Mapping) or not value:
        raise ValueError(f"factors needs names with their levels, {_HOW}, not {shown(value)}")
    for name in value:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(f"a factor's name is letters, digits and _, not {shown(name)}")
        if is_column_of_trials(name) or any(name in each.values for each in MEASURES.values()):
            raise ValueError(f"results have a column {name!r}, so the factor needs another name")
    return {name: _levels(name, _as_mapping(levels)) for name, levels in value.items()}


def _levels(name: str, value: object) -> Levels:
    if isinstance(value, Mapping):
        for label, symbols in value.items():
            if not (isinstance(label, str) and _LABEL.fullmatch(label)):
                raise ValueError(f"a label is letters, digits and _ . + -, not {shown(label)}")
            if not isinstance(symbols, str):
                raise ValueError(f"the label {label!r} needs symbols, not {shown(symbols)}")
        return dict(value)
    numbers = []
    for number in each_entry(value) if isinstance(value, Iterable) else [value]:
        if isinstance(number, bool) or not isinstance(number, Integral):
            raise ValueError(
                f"the levels of {name} are whole numbers or labels, {_HOW}, not {shown(number)}"
            )
        if not 0 <= int(number) <= MAX_REPETITION:
            raise ValueError(f"the level {number} of {name} is outside 0 to {MAX_REPETITION:,}")
        numbers.append(int(number))
    return tuple(numbers)


def cells_of(factors: Factors) -> list[Cell]:
    """In order, with the last factor changing fastest."""
    crossings = factors if isinstance(factors, tuple) else (factors,)
    require_few_cells(sum(math.prod(map(len, each.values())) for each in crossings))
    names, cells = list(crossings[0]), []
    for crossing in crossings:
        if crossing.keys() != set(names) or not all(crossing.values()):
            raise ValueError(f"every cell needs a level of {', '.join(names)}, and of nothing else")
        labelled = {name: levels for name, levels in crossing.items() if isinstance(levels, dict)}
        for chosen in product(*(crossing[name] for name in names)):
            levels: dict[str, Any] = dict(zip(names, chosen, strict=True))
            cells.append(Cell(levels, {name: labelled[name][levels[name]] for name in labelled}))
    _check_levels(cells)
    return cells


def require_few_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"the factors make {count:,} cells, over the limit of {MAX_CELLS}")


def _check_levels(cells: list[Cell]) -> None:
    for name in cells[0].levels:
        levels = {cell.levels[name] for cell in cells}
        if len(levels) < 2:
            raise ValueError(f"the factor {name} has one level, and needs two or more")
        if len({(cell.levels[name], cell.symbols.get(name)) for cell in cells}) > len(levels):
            raise ValueError(f"a label of {name} stands for different symbols in different cells")
    seen = set()
    for cell in cells:
        if cell.name_in("") in seen:
            raise ValueError(f"the cell {cell.name_in('')} is given twice")
        seen.add(cell.name_in(""))
