"""The figures and tables of a page, and how an `Item` becomes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from nmph_db.analysis.notices import LackError, Notice
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.readable import ReadableTable, readable
from nmph_db.errors import InputError, RunNotFoundError, SchemaError
from nmph_db.viewer.calls import Call

ANALYSIS = ("from nmph_db import analysis",)


@dataclass(frozen=True)
class Panel:
    """A figure or a table. Without a `call`, its notices say why there is none.

    `links` gives, for some columns of the rows shown, an address for each cell.
    """

    title: str
    call: Call | None
    notices: Sequence[Notice] = ()
    links: Callable[[pd.DataFrame], Mapping[str, list[str]]] = lambda rows: {}
    as_shown: Callable[[pd.DataFrame, slice], ReadableTable] = readable
    paged: bool = False


def panel_of(item: Item) -> Panel:
    """For an item of the page's `run`."""
    try:
        table, figure, notices = item.make()
    except InputError as error:
        return Panel(item.title, None, [notice_of(error)])
    call = Call(item.python("run"), lambda: figure or table, ANALYSIS)
    # A page's heading says that its run is unfinished.
    return Panel(item.title, call, [notice for notice in notices if notice.kind != "unfinished"])


def with_numbers(item: Item) -> dict[str, Panel]:
    """The panels `figure` and `table`, which holds its numbers; or `table` alone."""
    panel = panel_of(item)
    if panel.call is None or isinstance(figure := panel.call.result, pd.DataFrame):
        return {"table": panel}
    numbers = Panel("The figure's numbers", Call("figure.table", lambda: figure.table))
    return {"figure": panel, "table": numbers}


def notice_of(error: InputError) -> Notice:
    """For choices that give nothing, where the reader can make others."""
    if isinstance(error, RunNotFoundError | SchemaError):
        raise error
    return error.notice if isinstance(error, LackError) else Notice("refused", str(error))
