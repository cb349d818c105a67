"""The pairs or participants of a run: their list, and what the model read and gave for one."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

import pandas as pd
from flask import abort, request

from nmph_db import analysis
from nmph_db.analysis.observe import is_fixed
from nmph_db.analysis.questions.sentences import design_line
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.readable import ReadableTable, as_typed, literal, readable
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.text import capital
from nmph_db.analysis.values import has_layer
from nmph_db.api.run import Run
from nmph_db.config import Design
from nmph_db.config.grid import parse_repetitions
from nmph_db.experiment.prompts import items_of_study, items_of_tests
from nmph_db.run_prompts import read_bindings
from nmph_db.viewer import choices
from nmph_db.viewer.addresses import whole_number
from nmph_db.viewer.calls import asked
from nmph_db.viewer.choices import Control, condition_of, keywords_of
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import Panel, panel_of, with_numbers
from nmph_db.viewer.views import View

_ORDERS = {"": "by number", "value": "lowest value first", "-value": "highest value first"}
_RANGE = re.compile(r"(-?[0-9]+\.[0-9]+(?:e-[0-9]+)?):(-?[0-9]+\.[0-9]+(?:e-[0-9]+)?)")
_OF_TRIAL = ["condition", "repetition", "target", "predicted", "target_rank", "target_logprob"]


def pair_list() -> View:
    run, search = named_run(), request.args.get("search", "").strip()
    controls = _controls(run)
    if "value" in controls:
        controls |= {"sort": Control.plain("sort", "Order", _ORDERS), "group": _groups(run)}
        panel, searched = _list_of_values(run, controls), ["x", "y"]
    else:
        design = run.conditions.design(condition_of(controls["condition"]))
        panel, searched = _list_of_words(run, design), list(design.probed)
    if search and panel.call:
        panel = replace(panel, call=panel.call.matching(re.escape(search), searched))
    panels = {"pairs": replace(panel, paged=True)}
    return run_view("pairs.html", run, panels, controls=list(controls.values()), search=search)


def _controls(run: Snapshot) -> dict[str, Control]:
    """By name. A design that probes has words and responses, but only its relations have values."""
    condition = choices.condition_control(run, with_probing=True)
    controls = choices.with_factors(run, condition)
    if run.conditions.has(condition.chosen):
        controls = [*choices.selection_controls(run, condition), choices.repetitions_control(run)]
        if run.pairs["identical"].any():
            controls.append(choices.identical_control())
    return {control.name: control for control in controls}


def _groups(run: Snapshot) -> Control:
    """The address can name any range, since a figure can have groups of its own."""
    ranges = list(pairwise(run.edges)) if run.config.follows_the_paper else []
    if given := _RANGE.fullmatch(request.args.get("group", "")):
        ranges.append((float(given[1]), float(given[2])))
    texts = {f"{low}:{high}": f"{low:.3g} to {high:.3g}" for low, high in ranges}
    return Control.plain("group", "Group", {"": "all", **texts})


def _sides(controls: dict[str, Control]) -> list[Control]:
    """The condition, and any baseline."""
    return [
        each for name, each in controls.items() if name in ("condition", "baseline") and each.chosen
    ]


def _values(run: Snapshot, controls: dict[str, Control], **more: Any) -> Panel:
    """Each pair's value, under a title that says what it is."""
    sides = " − ".join(each.option.text for each in _sides(controls))
    title = f"{capital(controls['value'].option.text)} in {sides}"
    keywords = keywords_of(controls.values()) | more
    panel = panel_of(Item("pair_values", title, analysis.pair_values, [run], keywords))
    has_words = run.conditions.reads_pair([controls["condition"].chosen])
    return replace(panel, as_shown=partial(_values_shown, run, has_words))


def _values_shown(
    run: Snapshot, with_words: bool, table: pd.DataFrame, rows: slice
) -> ReadableTable:
    """The user's own columns, which follow `partial`, keep their names and their digits."""
    ours = table.loc[:, :"partial"]
    hidden = ["run"] if with_words else ["run", "x", "y"]
    if not (with_words and run.config.follows_the_paper):
        hidden.append("similarity_group")
    headers = {
        "pair_id": capital(run.unit),
        "initial": "Similarity at r = 1",
        "similarity_group": f"Group at layer {run.layer}, from",
    }
    shown = readable(ours.drop(columns=hidden), rows, headers)
    own = table.iloc[rows].drop(columns=[*ours, "initial_similarity"], errors="ignore")
    return replace(shown, columns=shown.columns + literal(own, "text").columns)


def _list_of_values(run: Snapshot, controls: dict[str, Control]) -> Panel:
    """Where the choices give no values, the pairs are listed without."""
    panel = _values(run, controls)
    if panel.call is None:
        return Panel(f"{capital(run.unit)}s", asked("run", run.view.pairs), panel.notices)
    own = run.columns if run.config.multi_token else run.view.extra_columns
    names = ["pair_id", "initial_similarity", *own]
    call = panel.call.step(
        f".merge(run.pairs()[{names!r}], on='pair_id', suffixes=('', ' (yours)'))",
        lambda table: table.merge(run.view.pairs()[names], on="pair_id", suffixes=("", " (yours)")),
    )
    if group := controls["group"].chosen:
        call = call.then("query", group.replace(":", " <= initial_similarity < "))
    order = controls["sort"].chosen
    return replace(panel, call=call.sorted_by(order) if order else call)


def _list_of_words(run: Snapshot, design: Design) -> Panel:
    call = (
        asked("run", run.view.probes, condition=design.name, repetition=1)
        .then("drop_duplicates", ["pair_id", "cue"])
        .then("pivot", index="pair_id", columns="cue", values="cue_text")
        .then("reindex", columns=list(design.probed))
        .then("reset_index")
    )
    headers = {"pair_id": capital(run.unit)} | {symbol: symbol for symbol in design.probed}
    title = f"Each {run.unit}'s words in {design.name}"
    return Panel(title, call, as_shown=partial(readable, headers=headers))


def pair() -> View:
    run, pair_id = named_run(), whole_number("pair")
    if pair_id not in run.all_pairs.index:
        abort(404, f"The run {run.name!r} has no {run.unit} {pair_id}.")
    facts, controls, panels = run.all_pairs.loc[pair_id], _controls(run), {}
    if "value" in controls:
        values = _values(run, controls, **({"identical": True} if facts["identical"] else {}))
        own = values.call and values.call.then("query", f"pair_id == {pair_id}")
        panels["value"] = replace(values, call=own, as_shown=partial(_values_shown, run, False))
    controls["r"] = _prompt_control(run, controls)
    name, point, prompts = condition_of(controls["condition"]), int(controls["r"].chosen), {}
    for side in _sides(controls):
        # All of a lesion's shams read the same. Of several cells, the first is shown.
        design = run.conditions.design(condition_of(side))
        keys = {"pair_id": pair_id, "repetition": point, "condition": design.name, "text": True}
        roles = _roles(run, design, pair_id, point)
        call = asked("run", cast(Run, run.view).prompts, **keys) if roles else None
        title = f"What the model reads in {design.name}, at r = {point:,}"
        panels[f"{side.name}_prompts"] = Panel(title, call)
        prompts[f"{side.name}_prompts"] = {
            "line": design_line(run, condition_of(side)),
            "roles": roles,
        }
    if run.conditions.design(name).probed:
        designs = sorted(run.conditions.stored_designs([name]))
        call = asked("run", run.view.probes, condition=designs, repetition=point, pair_id=pair_id)
        call = call.then("drop", columns=["pair_id", "repetition"])
        call = call.then("dropna", axis="columns", how="all")
        panels["responses"] = Panel(f"Each cue's responses, at r = {point:,}", call, paged=True)
    else:
        panels |= _of_trials(run, pair_id, name, controls["value"].chosen)
    columns = {key: as_typed(run.columns[key][pair_id]) for key in run.view.extra_columns}
    context = {"pair": facts, "own_columns": columns, "condition": name, "prompts": prompts}
    return run_view("pair.html", run, panels, controls=list(controls.values()), **context)


def _prompt_control(run: Snapshot, controls: dict[str, Control]) -> Control:
    """It starts on a short prompt, which is one of those averaged if the address names them."""
    grid = run.conditions.shared_grid(map(condition_of, _sides(controls))) or [1]
    named = parse_repetitions(request.args.get("repetitions") or [])
    usual = ([point for point in grid if point in named] or grid)[:3][-1]
    texts = {str(point): str(point) for point in grid}
    return Control.plain("r", "Repetitions in the prompt", texts)._replace(usual=str(usual))


def _roles(run: Snapshot, design: Design, pair_id: int, point: int) -> list[list[str]]:
    """For each prompt, which tokens are the cue's or the target's. One probe stands for all."""
    found = []
    for binding in read_bindings(run.view, [design], [pair_id]):
        tests = items_of_tests(design, binding)
        named = {binding.tokens["y"]: "target", binding.tokens["x"]: "cue"}
        if design.probed:
            tests, named = tests[:1], {tests[0][0]: "cue"}
        for test in tests:
            items = items_of_study(design, binding, point) + test
            roles = [named.get(item, "") for item in items for _ in binding.spell([item])]
            found.append([""] * len(binding.opening) + roles)
    return found


def _of_trials(run: Snapshot, pair_id: int, name: str, value: str) -> dict[str, Panel]:
    if not has_layer(value):
        changes = len(run.grid) > 1 and not is_fixed(run.conditions.design(name))
        value = "delta" if changes else "similarity"
    keys = {"pair_id": pair_id, "condition": name, "value": value}
    panels = with_numbers(Item("pair", "At every layer", analysis.plot_pair, [run], keys), "layers")
    keys = {"condition": name, "phases": False}
    trials = panel_of(Item("tidy", "Predictions", analysis.tidy, [run], keys))
    if trials.call:
        own = trials.call.then("query", f"pair_id == {pair_id}").then("filter", _OF_TRIAL)
        panels["trials"] = replace(trials, call=own)
    for search_id in run.view.searches().query(f"pair_id == {pair_id}")["search_id"].tolist():
        item = Item(
            "search", "Its search", analysis.plot_trajectory, [run], {"search_id": search_id}
        )
        panels |= with_numbers(item, "search")
    return panels
