"""The list of a run's pairs: each one's value, or the words that it studied in a design that probes."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import pandas as pd
from flask import request

from nmph_db import analysis
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.readable import ReadableTable, literal, readable
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.text import capital
from nmph_db.viewer import choices
from nmph_db.viewer.addresses import address
from nmph_db.viewer.calls import Call, asked
from nmph_db.viewer.choices import Control, Option, kept_choices, keywords_of, options
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import Panel, panel_of
from nmph_db.viewer.views import View

_ORDERS = {
    None: "by number",
    "value": "lowest value first",
    "-value": "highest value first",
    "initial": "least similar first",
    "-initial": "most similar first",
}


def pair_list() -> View:
    run = named_run()
    controls = pair_controls(run)
    search = request.args.get("search", "").strip()
    if "value" in controls:
        controls |= _filters(run)
        panel = _values(run, controls, search)
    else:
        panel = _words(run, controls["condition"].chosen, search)

    def links(rows: pd.DataFrame) -> dict[str, list[str]]:
        kept = {"name": run.name, **kept_choices()}
        return {"pair_id": [address("/run/pair", pair=key, **kept) for key in rows["pair_id"]]}

    panels = {"pairs": replace(panel, links=links, paged=True)}
    count = panel.call.result["pair_id"].nunique() if panel.call else 0
    context = {"controls": list(controls.values()), "search": search, "count": count}
    return run_view("pairs.html", run, panels, **context)


def pair_controls(run: Snapshot) -> dict[str, Control]:
    """By name, those that the list and a pair's page share."""
    condition = choices.condition_control(run, with_probing=True)
    controls = [condition]
    if run.conditions.has(condition.chosen):
        controls = [*choices.selection_controls(run, condition), choices.repetitions_control(run)]
        if run.pairs["identical"].any():
            controls.append(choices.identical_control())
    return {control.name: control for control in controls}


def value_panel(run: Snapshot, controls: dict[str, Control], **more: Any) -> Panel:
    """Each pair's value, under a title that says what it is."""
    sides = [
        controls[name].option.text for name in ("condition", "baseline") if controls[name].chosen
    ]
    title = f"{capital(controls['value'].option.text)} in {' − '.join(sides)}"
    keywords = keywords_of(controls.values()) | more
    panel = panel_of(Item("pair_values", title, analysis.pair_values, [run], keywords))
    has_words = run.conditions.reads_pair([controls["condition"].chosen])
    return replace(panel, as_shown=partial(_as_shown, run, has_words))


def _filters(run: Snapshot) -> dict[str, Control]:
    """They give no keywords. A group is any range, since a figure can have groups of its own."""
    ranges = list(pairwise(run.edges)) if run.config.follows_the_paper else []
    with suppress(ValueError):
        ranges.append(_range_in(request.args.get("group", "")))
    groups = {f"{low}:{high}": Option(f"{low:.3g} to {high:.3g}", {}) for low, high in ranges}
    orders = {key: Option(each.text, {}) for key, each in options("sort", _ORDERS).items()}
    filters = {"sort": Control("sort", "Order", orders)}
    if groups:
        filters["group"] = Control("group", "Group", {"": Option("all", {})} | groups)
    return filters


def _range_in(text: str) -> tuple[float, float]:
    low, high = map(float, text.split(":"))
    if not -2 < low < high < 2:
        raise ValueError(f"{text} is no range of similarities")
    return low, high


def _values(run: Snapshot, controls: dict[str, Control], search: str) -> Panel:
    """Where the choices give no values, the pairs are listed without."""
    panel = value_panel(run, controls)
    if panel.call is None:
        call = asked("run", run.view.pairs)
        panel = replace(panel, title=f"{capital(run.unit)}s", as_shown=readable)
    else:
        call = _with_columns(run, panel.call)
        if order := controls["sort"].chosen:
            call = call.sorted_by(order)
    if "group" in controls and controls["group"].chosen:
        call = _in_group(run, call, *_range_in(controls["group"].chosen))
    return replace(panel, call=call.matching(re.escape(search), ["x", "y"]) if search else call)


def _in_group(run: Snapshot, call: Call, low: float, high: float) -> Call:
    start = run.all_pairs["initial_similarity"]
    ids = start.index[(low <= start) & (start < high)]
    members = f"run.pairs().query('{low} <= initial_similarity < {high}')['pair_id']"
    code = f".loc[lambda table: table['pair_id'].isin({members})]"
    return call.then(code, lambda table: table[table["pair_id"].isin(ids)])


def _own_columns(run: Snapshot) -> list[str]:
    return list(run.columns) if run.config.multi_token else run.view.extra_columns


def _with_columns(run: Snapshot, call: Call) -> Call:
    if not (names := _own_columns(run)):
        return call
    own = f"run.pairs().set_index('pair_id')[{names!r}]"
    return call.then(
        f".join({own}, on='pair_id', rsuffix=' (yours)')",
        lambda table: table.join(run.columns[names], on="pair_id", rsuffix=" (yours)"),
    )


def _as_shown(run: Snapshot, has_words: bool, table: pd.DataFrame, rows: slice) -> ReadableTable:
    """The user's own columns, which follow `partial`, keep their names and their digits."""
    first_own = table.columns.tolist().index("partial") + 1
    hidden = [] if has_words else ["x", "y"]
    if not (has_words and run.config.follows_the_paper):
        hidden.append("similarity_group")
    shown = readable(table.iloc[:, :first_own].drop(columns=["run", *hidden]), rows)
    headers = {
        "pair_id": capital(run.unit),
        "initial": f"Similarity at r = 1, layer {shown.shared.get('Layer', run.layer)}",
        "similarity_group": f"Group at layer {run.layer}, from",
    }
    columns = [each._replace(header=headers.get(each.name, each.header)) for each in shown.columns]
    own = literal(table.iloc[rows, first_own:].map(as_typed), "text")
    return replace(shown, columns=columns + own.columns)


def as_typed(value: Any) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _words(run: Snapshot, design: str, search: str) -> Panel:
    symbols = list(run.conditions.design(design).probed)

    def by_symbol(table: pd.DataFrame) -> pd.DataFrame:
        words = table.groupby(["pair_id", "cue"])["cue_text"].first().unstack()
        return words.reindex(columns=symbols).reset_index()

    def as_shown(table: pd.DataFrame, rows: slice) -> ReadableTable:
        shown = literal(table.iloc[rows], "text")
        number, *words = shown.columns
        return ReadableTable([number._replace(header=capital(run.unit)), *words], {}, len(table))

    code = ".groupby(['pair_id', 'cue'])['cue_text'].first().unstack()"
    code += f"\n.reindex(columns={symbols!r}).reset_index()"
    call = asked("run", run.view.probes, condition=design, repetition=1).then(code, by_symbol)
    if search:
        call = call.matching(re.escape(search), symbols)
    return Panel(f"Each {run.unit}'s words in {design}", call, as_shown=as_shown)
