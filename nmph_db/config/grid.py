"""Repetition grids."""

import re
from collections.abc import Iterable
from itertools import groupby
from numbers import Integral

from nmph_db.config.faults import each_entry, shown
from nmph_db.config.limits import MAX_GRID_POINTS, MAX_REPETITION
from nmph_db.errors import InputError

DEFAULT_GRID = (*range(1, 11), 15, 20, 30, 40, 50, 75, 100)
LONG_GRID = (
    *DEFAULT_GRID,
    *(150, 200, 300, 400, 600, 800, 1000, 1500, 2000, 3000, 4000, 6000, 8000, 10000, 15000, 20000),
)
_SPAN = re.compile(r"([0-9]{1,30})(?:\s*[-–]\s*([0-9]{1,30}))?")


def parse_grid(value: object) -> tuple[int, ...]:
    """Sorted repetitions from `"1-10,20"`, a number or a list. Every grid includes 1."""
    return parse_repetitions(value, always=[1])


def parse_repetitions(value: object, always: Iterable[int] = ()) -> tuple[int, ...]:
    """The repetitions that `value` names, with those in `always`, sorted."""
    if isinstance(value, str):
        items: Iterable[object] = list(each_entry(value)) or [value]
    else:
        items = each_entry(value) if isinstance(value, Iterable) else [value]
    points = set(always)
    for item in items:
        first, last = _span(item)
        points.update(range(first, min(last, first + MAX_GRID_POINTS) + 1))
        if len(points) > MAX_GRID_POINTS:
            raise InputError(f"the grid has more than the limit of {MAX_GRID_POINTS:,} points")
    return tuple(sorted(points))


def _span(item: object) -> tuple[int, int]:
    if isinstance(item, Integral) and not isinstance(item, bool):
        first = last = int(item)
    elif isinstance(item, str) and (match := _SPAN.fullmatch(item.strip())):
        first, last = int(match[1]), int(match[2] or match[1])
    else:
        raise InputError(f"{shown(item)} is not a whole number or a range, as in 1-10,20,50")
    if first > last:
        raise InputError(f"the range {item!r} runs backwards")
    if first < 1 or last > MAX_REPETITION:
        raise InputError(f"{item!r} is outside the limits of 1 to {MAX_REPETITION:,} repetitions")
    return first, last


def format_grid(points: Iterable[int]) -> str:
    """The short form that `parse_grid` reads, such as `1-10,20`."""
    parts: list[str] = []
    for _, members in groupby(enumerate(sorted(points)), lambda item: item[1] - item[0]):
        span = [point for _, point in members]
        parts += [f"{span[0]}-{span[-1]}"] if len(span) > 2 else map(str, span)
    return ",".join(parts)
