"""A view is a template and its panels. From those come the page, its downloads and its Python."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

import pandas as pd
from flask import Response, g, render_template, request

from nmph_db.analysis.notices import Notice
from nmph_db.analysis.reporting.readable import MOST_ROWS, ReadableTable
from nmph_db.errors import InputError
from nmph_db.spreadsheet import protect_frame
from nmph_db.store.queries.lab import CommandTarget
from nmph_db.viewer.addresses import Paging, one_of
from nmph_db.viewer.calls import script
from nmph_db.viewer.drawing import Drawing, drawing_of, svg_of
from nmph_db.viewer.panels import Panel, notice_of

_LONGEST_FILE_NAME = 160  # bytes


@dataclass(frozen=True)
class View:
    """A panel's name is its variable in the Python, after `setup`, and its `download`."""

    template: str
    panels: Mapping[str, Panel]
    setup: Sequence[str] = ()
    context: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Shown:
    """A panel's drawing or table. If it has neither, the notices say why."""

    name: str
    title: str
    notices: Sequence[Notice]
    drawing: Drawing | None = None
    table: ReadableTable | None = None
    links: Mapping[str, list[str]] = field(default_factory=dict)
    paging: Paging | None = None


class Panels(dict[str, Shown]):
    """A panel is drawn only when the template asks for it."""

    def __init__(self, view: View) -> None:
        self._view, self._calls = view, {n: p.call for n, p in view.panels.items() if p.call}

    def __missing__(self, name: str) -> Shown:
        panel = self._view.panels[name]
        try:
            self[name] = _shown(name, panel)
        except InputError as error:
            self[name] = Shown(name, panel.title, [notice_of(error)])
            del self._calls[name]
        return self[name]

    def __bool__(self) -> bool:
        return bool(self._calls)

    def python(self) -> str:
        return script(g.db.url, self._view.setup, self._calls)


def respond(view: View) -> Response:
    if name := one_of("download", view.panels):
        return _download(name, view.panels[name])
    target = CommandTarget.of(g.store)
    page = render_template(view.template, panels=Panels(view), target=target, **view.context)
    return Response(page, mimetype="text/html")


def _shown(name: str, panel: Panel) -> Shown:
    shown = Shown(name, panel.title, panel.notices)
    if panel.call is None:
        return shown
    if not isinstance(result := panel.call.result, pd.DataFrame):
        return replace(shown, drawing=drawing_of(result))
    paging = Paging.of(len(result)) if panel.paged else None
    rows = paging.rows if paging else slice(MOST_ROWS)
    table, links = panel.as_shown(result, rows), panel.links(result.iloc[rows])
    return replace(shown, table=table, links=links, paging=paging)


def _download(name: str, panel: Panel) -> Response:
    if panel.call is None:
        raise InputError(" ".join(notice.with_run for notice in panel.notices))
    if isinstance(result := panel.call.result, pd.DataFrame):
        # Without the byte-order mark, Excel garbles ▁ and names in other scripts.
        content = protect_frame(result).to_csv(index=False).encode("utf-8-sig")
        kind, mimetype = "csv", "text/csv"
    else:
        content, kind, mimetype = svg_of(result), "svg", "image/svg+xml"
    disposition = f"attachment; filename*=UTF-8''{quote(_file_name(name))}.{kind}"
    return Response(content, mimetype=mimetype, headers={"Content-Disposition": disposition})


def _file_name(panel: str) -> str:
    """The runs, what is shown, and the choices, so that no two views give the same name."""
    given = {name: value for name, value in request.args.items() if value}
    subject = [given.pop(name) for name in ("figure", "item") if name in given]
    unsaid = ("name", "download", "page", "question")
    choices = [f"{name} {value}" for name, value in given.items() if name not in unsaid]
    text = " ".join([*request.args.getlist("name"), *subject, panel, *choices])
    name = "-".join(re.findall(r"\w+(?:\.\w+)*", text.replace("%", "pct"))).encode()
    if len(name) > _LONGEST_FILE_NAME:
        name = name[: _LONGEST_FILE_NAME - 9] + f"-{hashlib.sha256(name).hexdigest()[:8]}".encode()
    return name.decode(errors="ignore")
