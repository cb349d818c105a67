"""The figures and tables of a page, and how any analysis becomes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from nmph_db.analysis.core.analysis import ANALYSES, BOTH, FIGURE, TABLE, Entry
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.notices import LackError, Notice, each_once
from nmph_db.analysis.core.public import call_text
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.reporting.contents import Item
from nmph_db.analysis.reporting.readable import ReadableTable, readable
from nmph_db.errors import InputError, RunNotFoundError, SchemaError
from nmph_db.viewer.calls import Call
from nmph_db.viewer.drawing import pairs_address

ANALYSIS = ("from nmph_db import analysis",)


@dataclass(frozen=True)
class Panel:
    """A figure or a table. Without a `call`, its notices say why there is none.

    `choices` go with the links from a figure's points, and `links` are from a table's cells.
    """

    title: str
    call: Call | None
    notices: Sequence[Notice] = ()
    choices: Choices = field(default_factory=Choices)
    links: Callable[[pd.DataFrame], Mapping[str, list[Any]]] = lambda rows: {}
    as_shown: Callable[[pd.DataFrame, slice], ReadableTable] = readable
    paged: bool = False


def analysed(
    name: str, runs: Sequence[Snapshot], options: Mapping[str, Any], title: str = ""
) -> dict[str, Panel]:
    """The `figure` and the `table` of a registered analysis, with the options that it takes."""
    analysis = ANALYSES[name]
    taken = {k: v for k, v in options.items() if k in analysis.parameters(FIGURE)}
    entry = Entry(name, title or analysis.title, taken, BOTH, combines=analysis.several_runs)
    item = Item(analysis, entry, list(runs), [])
    for run in runs if entry.combines else ():  # the first that is left is the others' baseline
        try:
            analysis.needs(run)
        except LackError as error:
            item.runs.remove(run)
            item.lacks.append(error.notice)
    return panels_of(item)


def panels_of(item: Item) -> dict[str, Panel]:
    """The Python names the page's `run`, or else those of its runs that have the result."""
    several, analysis = len(item.runs) > 1, item.analysis
    result = _result_of(item)
    title = {FIGURE: item.entry.title, TABLE: "The figure's numbers"}
    title[item.parts[0]] = item.entry.title
    if result is None:
        reasons = item.lacks or [Notice("refused", "This needs more runs.")]
        return {part: Panel(title[part], None, each_once(reasons)) for part in item.parts}

    def links(rows: pd.DataFrame) -> dict[str, list[Any]]:
        """From a group's count to its pairs."""
        if not {"run", "phase", "similarity_group", "n"} <= set(rows):
            return {}
        found = [pairs_address(row, result.choices) for row in rows.to_dict("records")]
        return {"n": found} if all(found) else {}

    runs = f"db.select({[run.name for run in item.runs]!r})" if several else "run"
    made = {FIGURE: lambda: analysis.figure(result, **item.options), TABLE: result.frame}
    # A page's heading says that a run is unfinished.
    notices = each_once(n for n in (*item.lacks, *result.notices) if n.kind != "unfinished")
    return {
        part: Panel(
            title[part],
            Call(call_text(analysis, part, item.options, runs), made[part], imports=ANALYSIS),
            notices,
            result.choices,
            links,
        )
        for part in item.parts
    }


def _result_of(item: Item) -> Result | None:
    """A run that the choices do not suit is left out, and the item's `lacks` say why."""
    try:
        return item.result()
    except InputError as error:
        reason = notice_of(error)
    first = item.runs[: item.entry.combines]
    rest, item.runs = item.runs[len(first) :], first.copy()
    for run in rest if rest[1:] else ():
        try:
            item.analysis.result([*first, run], **item.options)
            item.runs.append(run)
        except InputError as error:
            item.lacks.append(replace(notice_of(error), run=run.name))
    if len(rest) > 1 and len(item.runs) < len(first + rest):
        return _result_of(item)
    item.lacks.append(reason)
    return None


def notice_of(error: InputError) -> Notice:
    """For choices that give nothing, where the reader can make others."""
    if isinstance(error, RunNotFoundError | SchemaError):
        raise error
    return error.notice if isinstance(error, LackError) else Notice("refused", str(error))
