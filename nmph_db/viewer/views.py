"""A view is a template and its panels. From those come the page, its downloads and its Python."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import pandas as pd
from flask import Response, g, render_template, request

from nmph_db.errors import InputError
from nmph_db.spreadsheet import protect_frame
from nmph_db.store.queries.lab import CommandTarget
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.calls import script
from nmph_db.viewer.drawing import svg_of
from nmph_db.viewer.panels import Panel

_LONGEST_FILE_NAME = 160  # bytes


@dataclass(frozen=True)
class View:
    """A panel's name is its variable in the Python, after `setup`, and its `download`."""

    template: str
    panels: Mapping[str, Panel]
    setup: Sequence[str] = ()
    context: Mapping[str, Any] = field(default_factory=dict)


def respond(view: View) -> Response:
    if name := one_of("download", view.panels):
        return _download(name, view.panels[name])
    calls = {name: panel.call for name, panel in view.panels.items() if panel.call}
    python = script(g.db.url, view.setup, calls) if calls else ""
    shared = {"panels": view.panels, "python": python, "target": CommandTarget.of(g.store)}
    return Response(render_template(view.template, **shared, **view.context), mimetype="text/html")


def _download(name: str, panel: Panel) -> Response:
    if panel.call is None:
        raise InputError(" ".join(notice.with_run for notice in panel.notices))
    if isinstance(result := panel.result, pd.DataFrame):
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
