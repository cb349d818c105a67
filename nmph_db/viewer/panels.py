"""The figures and tables of a page, and how an `Item` becomes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from nmph_db.analysis.notices import LackError, Notice
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.readable import MOST_ROWS, ReadableTable, readable
from nmph_db.errors import InputError, RunNotFoundError, SchemaError
from nmph_db.viewer.addresses import Paging
from nmph_db.viewer.calls import Call
from nmph_db.viewer.drawing import Drawing, drawing_of

ANALYSIS = ("from nmph_db import analysis",)


@dataclass(frozen=True)
class Panel:
    """A figure or a table, drawn when a template asks. Without a `call`, its notices say why."""

    title: str
    call: Call | None
    notices: Sequence[Notice] = ()
    as_shown: Callable[[pd.DataFrame, slice], ReadableTable] = readable
    paged: bool = False

    @property
    def result(self) -> Any:
        return self.call.result if self.call else None

    @cached_property
    def drawing(self) -> Drawing | None:
        is_figure = self.call and not isinstance(self.result, pd.DataFrame)
        return drawing_of(self.result) if is_figure else None

    @cached_property
    def paging(self) -> Paging | None:
        return Paging.of(len(self.result)) if self.paged else None

    @cached_property
    def table(self) -> ReadableTable | None:
        if not isinstance(self.result, pd.DataFrame):
            return None
        return self.as_shown(self.result, self.paging.rows if self.paging else slice(MOST_ROWS))


def panel_of(item: Item) -> Panel:
    """For an item of the page's `run`."""
    try:
        table, figure, notices = item.make()
    except (RunNotFoundError, SchemaError):
        raise
    except InputError as error:  # the reader can make other choices
        why = error.notice if isinstance(error, LackError) else Notice("refused", str(error))
        return Panel(item.title, None, [why])
    call = Call(item.python("run"), lambda: figure or table, ANALYSIS)
    # A page's heading says that its run is unfinished.
    return Panel(item.title, call, [notice for notice in notices if notice.kind != "unfinished"])


def with_numbers(item: Item, name: str = "figure") -> dict[str, Panel]:
    """The item's panel under `name`, and for a figure, its numbers under `name_table`."""
    panel = panel_of(item)
    if panel.call is None or isinstance(panel.result, pd.DataFrame):
        return {name: panel}
    numbers = Call(f"{name}.table", lambda: panel.result.table)
    return {name: panel, f"{name}_table": Panel(f"{item.title}: the numbers", numbers)}
