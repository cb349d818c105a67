"""The list of runs, to search, filter, sort and page through."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd
from flask import Response, g, request

from nmph_db.store.queries import browsing, catalog
from nmph_db.store.queue.status import STATUSES
from nmph_db.viewer.addresses import Paging, one_of
from nmph_db.viewer.calls import asked
from nmph_db.viewer.choices import Control, keywords_of, options
from nmph_db.viewer.panels import Panel
from nmph_db.viewer.views import View, respond

_SORTABLE = ("name", "model", "status", "strategy", "layer", "owner", "created_at")


def run_list() -> Response:
    offered = {"status": list(STATUSES), **browsing.filter_values(g.store)}
    controls = [_filter(name, values) for name, values in offered.items()]
    call = asked("db", g.db.runs, **keywords_of(controls)).step(
        ".assign(tags=lambda table: table['tags'].map(', '.join))",
        lambda table: table.assign(tags=table["tags"].map(", ".join)),
    )
    if search := request.args.get("search", "").strip():
        call = call.matching(_loosely(search), ["name", "model", "owner", "tags"])
    order = one_of("sort", [*_SORTABLE, *(f"-{name}" for name in _SORTABLE)]) or "-created_at"
    call = call.sorted_by(order)
    context = {"controls": controls, "search": search, "order": order}
    rows = {"runs": _described(call.result), "is_empty": not offered["owner"]}
    return respond(View("runs.html", {"runs": Panel("Runs", call, paged=True)}, (), context | rows))


def _loosely(text: str) -> str:
    """A pattern by which `GPT-2` finds `gpt2`, and `gpt2` finds `gpt_2`."""
    return "[-_ ]?".join(map(re.escape, re.sub("[-_ ]", "", text) or text))


def _filter(name: str, values: list[str]) -> Control:
    """A value that no run has any more, as in an old link, matches nothing."""
    texts = {value: value for value in [*values, request.args.get(name)] if value}
    return Control(name, name.capitalize(), options(name, {None: "any", **texts}))


def _described(table: pd.DataFrame) -> list[dict[str, Any]]:
    shown = table.iloc[Paging.of(len(table)).rows]
    return catalog.described(g.store, shown.itertuples(index=False, name=None))
