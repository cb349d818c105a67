"""A view is a template and its panels. From those come the page, its downloads and its Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from flask import Response, g, render_template, request

from nmph_db.analysis.reporting.next_steps import NextSteps
from nmph_db.analysis.reporting.readable import MOST_ROWS, ReadableTable, readable
from nmph_db.errors import InputError, RunNotFoundError, SchemaError
from nmph_db.spreadsheet import protect_frame
from nmph_db.store.queries.lab import CommandTarget
from nmph_db.viewer.addresses import Paging, one_of
from nmph_db.viewer.calls import Call, script
from nmph_db.viewer.drawing import Drawing, Point, drawing_of, svg_of


@dataclass(frozen=True)
class Panel:
    """A figure or a table. `points` links a figure's points, and `links` a table's cells."""

    title: str
    call: Call
    points: Callable[[], Iterable[Point]] = list
    links: Callable[[pd.DataFrame], Mapping[str, list[str]]] = lambda table: {}
    as_shown: Callable[[pd.DataFrame], ReadableTable] | None = None
    paged: bool = False


@dataclass(frozen=True)
class View:
    """A panel's name is its variable in the Python, after `setup`, and its `download`."""

    template: str
    panels: Mapping[str, Panel]
    setup: Sequence[str] = ()
    context: Callable[[], dict[str, Any]] = dict


@dataclass(frozen=True)
class Shown:
    """A panel's drawing or table; or the `problem` for which it has neither."""

    name: str
    title: str
    drawing: Drawing | None = None
    table: ReadableTable | None = None
    links: Mapping[str, list[str]] = field(default_factory=dict)
    paging: Paging | None = None
    problem: str = ""


def respond(view: View) -> Response:
    if download := one_of("download", view.panels):
        return _download(download, view.panels[download].call.result)
    target = CommandTarget.of(g.store)
    steps = NextSteps(request.args.getlist("name"), target.db)
    shown = {name: _shown(name, panel, steps) for name, panel in view.panels.items()}
    made = {name: panel.call for name, panel in view.panels.items() if not shown[name].problem}
    warnings = [
        warning for call in made.values() for warning in call.result.attrs.get("warnings", [])
    ]
    page = render_template(
        view.template,
        panels=shown,
        python=script(g.db.url, view.setup, made) if made else "",
        warnings=list(dict.fromkeys(map(steps.take, warnings))),
        steps=steps,
        target=target,
        **view.context(),
    )
    return Response(page, mimetype="text/html")


def _shown(name: str, panel: Panel, steps: NextSteps) -> Shown:
    try:
        result = panel.call.result
    except (RunNotFoundError, SchemaError):
        raise
    except InputError as error:  # these choices give nothing, and the reader can make others
        return Shown(name, panel.title, problem=steps.take(str(error)))
    if not isinstance(result, pd.DataFrame):
        return Shown(name, panel.title, drawing=drawing_of(result, panel.points()))
    paging = Paging.of(len(result)) if panel.paged else None
    rows = paging.rows if paging else slice(MOST_ROWS)
    table = panel.as_shown(result) if panel.as_shown else readable(result, rows)
    links = panel.links(result.iloc[rows])
    return Shown(name, panel.title, table=table, links=links, paging=paging)


def _download(name: str, result: Any) -> Response:
    if isinstance(result, pd.DataFrame):
        # Without the byte-order mark, Excel garbles ▁ and names in other scripts.
        content = protect_frame(result).to_csv(index=False).encode("utf-8-sig")
        kind, mimetype = "csv", "text/csv"
    else:
        content, kind, mimetype = svg_of(result), "svg", "image/svg+xml"
    words = re.findall(r"[A-Za-z0-9]+", " ".join([*request.args.getlist("name"), name]))
    disposition = f'attachment; filename="{"-".join(words)[-100:]}.{kind}"'
    return Response(content, mimetype=mimetype, headers={"Content-Disposition": disposition})
