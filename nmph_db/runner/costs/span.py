"""`Span`: an amount that may only be known within a range."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    low: float
    likely: float
    high: float

    @classmethod
    def exactly(cls, amount: float) -> Span:
        return cls(amount, amount, amount)

    @classmethod
    def total(cls, spans: Iterable[Span]) -> Span:
        return sum(spans, cls.exactly(0))

    @property
    def is_range(self) -> bool:
        return self.low != self.high

    def __add__(self, other: Span) -> Span:
        return Span(self.low + other.low, self.likely + other.likely, self.high + other.high)

    def __mul__(self, factor: float) -> Span:
        return Span(self.low * factor, self.likely * factor, self.high * factor)
