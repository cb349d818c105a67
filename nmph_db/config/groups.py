"""Similarity groups: half-open intervals with exact decimal edges."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property

from nmph_db.config.limits import MAX_GROUPS
from nmph_db.errors import InputError

MAX_DECIMALS = 6


@dataclass(frozen=True)
class Groups:
    """Intervals of one width from `start` to `stop`.

    >>> groups = Groups.parse("0.1:0.3:0.05")
    >>> groups.lower_edges, groups.index_of(0.15), groups.index_of(0.3)
    ((0.1, 0.15, 0.2, 0.25), 1, None)
    """

    start: Decimal
    stop: Decimal
    width: Decimal

    @classmethod
    def parse(cls, text: str) -> Groups:
        """Read `start:stop:width`."""
        try:
            start, stop, width = (Decimal(part.strip()) for part in text.split(":"))
            if not (-1 <= start < stop <= 1 and 0 < width <= 2):
                raise InputError(f"{text!r} needs -1 <= start < stop <= 1 and a width in (0, 2]")
        except InputError:
            raise
        except (ValueError, InvalidOperation):
            raise InputError(f"{text!r} is not start:stop:width, as in 0.1:0.95:0.05") from None
        if stop - start > MAX_GROUPS * width:
            raise InputError(f"{text!r} makes more than the limit of {MAX_GROUPS:,} groups")
        if any(round(number, MAX_DECIMALS) != number for number in (start, stop, width)):
            raise InputError(f"{text!r} has more than {MAX_DECIMALS} decimals")
        if (stop - start) % width:
            raise InputError(f"in {text!r}, the width does not divide the range evenly")
        return cls(start, stop, width)

    def __str__(self) -> str:
        return ":".join(f"{(n + 0).normalize():f}" for n in (self.start, self.stop, self.width))

    def __len__(self) -> int:
        return int((self.stop - self.start) / self.width)

    @cached_property
    def edges(self) -> tuple[float, ...]:
        return tuple(float(self.start + i * self.width) for i in range(len(self) + 1))

    @property
    def lower_edges(self) -> tuple[float, ...]:
        return self.edges[:-1]

    def midpoint(self, index: int) -> float:
        return float(self.start + index * self.width + self.width / 2)

    def index_of(self, similarity: float) -> int | None:
        index = bisect_right(self.edges, similarity) - 1
        return index if 0 <= index < len(self) else None

    def lower_edge_of(self, similarity: float) -> float | None:
        index = self.index_of(similarity)
        return None if index is None else self.edges[index]

    def label(self, index: int) -> str:
        low, high = self.edges[index : index + 2]
        return f"{low:g}{' to ' if low < 0 else '–'}{high:g}"
