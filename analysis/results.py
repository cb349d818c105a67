"""What a result carries besides its numbers, and how that reaches the user."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import pandas as pd

PHASES = ("encoding", "consolidation", "forgetting")
LEVELS = ("low", "mid", "high")
POOLED = "pooled"

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_nested = ContextVar("nested", default=False)


class AnalysisWarning(UserWarning):
    """A caveat on a result. The same text is kept in the result's `attrs["warnings"]`.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", analysis.AnalysisWarning)
    ...     table = analysis.phases(run)
    """


@dataclass
class Basis:
    """What a result rests on. It holds plain values, so that Parquet and `concat` accept it."""

    grid: dict[str, list[int]] = field(default_factory=dict)
    boundaries: dict[str, dict[str, int | None]] = field(default_factory=dict)
    partial: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, messages: Iterable[str]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *messages]))

    def attach(self, table: pd.DataFrame, **more: Any) -> pd.DataFrame:
        """The finished table. `partial` is also a column, since a CSV file has no `attrs`."""
        table = table.reset_index(drop=True)
        each = table["run"].isin(self.partial) if "run" in table else False
        whole = ~table["run"].isin(list(self.grid)) if "run" in table else True
        table["partial"] = each | (whole & bool(self.partial))
        attrs: dict[Any, Any] = {**vars(self), **more}
        table.attrs = attrs
        return table


def in_order(table: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Sort phases and levels by their meaning, numbers by size, and other text as it came."""

    def rank(column: pd.Series[Any]) -> pd.Series[Any]:
        if pd.api.types.is_numeric_dtype(column):
            return column
        known = {"phase": PHASES, "level": LEVELS}.get(str(column.name))
        order = pd.Index(known or column.dropna().unique())
        return pd.Series(order.get_indexer(pd.Index(column)), column.index).where(column.notna())

    return table.sort_values(list(keys), key=rank, kind="stable", ignore_index=True)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(items: Iterable[object], joint: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {joint} {last}" if first else last


def entry_point(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Issue a result's warnings and hand its figure to pyplot, but only for the user's own call."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _nested.get():
            return function(*args, **kwargs)
        token = _nested.set(True)
        try:
            result = function(*args, **kwargs)
        finally:
            _nested.reset(token)
        for message in getattr(result, "attrs", {}).get("warnings", []):
            warnings.warn(message, AnalysisWarning, stacklevel=2)
        if offer_window := getattr(type(result), "offer_window", None):
            offer_window(result)
        return result

    return call
