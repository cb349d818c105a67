"""The pairs behind a point, and one pair: its prompts, its search and its map."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, cast

import pandas as pd
from flask import abort, redirect, request

from nmph_db.analysis.core.analysis import FIGURE, TABLE
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.values import WITHOUT_LAYER
from nmph_db.analysis.reporting.readable import ReadableTable, literal, readable
from nmph_db.api.run import Run
from nmph_db.config.question_scope import LENGTHS
from nmph_db.viewer.addresses import address, whole_number
from nmph_db.viewer.calls import Step, asked, matching, sorted_by
from nmph_db.viewer.choices import EVERY_CHOICE, Control, controls_for, kept_choices, options_of
from nmph_db.viewer.pages.participants import participant, participant_list
from nmph_db.viewer.pages.prompts import prompts_of, repetition_control
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import Panel, analysed
from nmph_db.viewer.views import View

_ORDERS = {
    "": "as found",
    "value": "lowest value first",
    "-value": "highest value first",
    "initial": "least similar first",
    "-initial": "most similar first",
}


def pair_list() -> View:
    """Where the choices give no values, the pairs are listed without."""
    if (run := named_run()).only_probes:
        return participant_list(run)
    controls = controls_for([run], EVERY_CHOICE)
    options = options_of(controls)
    panel = analysed("pair_values", [run], options)[TABLE]
    group, order = _group_control(run, options), Control.read("sort", "Order", _ORDERS)
    same = Control.read("identical", "Pairs with x = y", {"": "listed", "no": "left out"})
    controls += [group, order, *[same] * bool(run.identical.any())]
    lengths = LENGTHS if run.config.multi_token else ()
    own = {name: name for name in (*run.run.extra_columns, *lengths)}
    if call := panel.call:
        own = {name: f"{name} (yours)" if name in call.result else name for name in own}
        call = call.then(_with_columns(run, own)) if own else call
        call = call.where(identical=False if same.chosen else None)
        call = call.then(sorted_by(order.chosen)) if order.chosen else call
    else:
        call = asked("run", run.run.pairs)
    if group.chosen and (panel.call or "groups" not in options):
        call = call.where(similarity_group=float(group.chosen))
    if search := request.args.get("search", "").strip():
        call = call.then(matching(re.escape(search), ["x", "y"]))

    def links(rows: pd.DataFrame) -> dict[str, list[str]]:
        kept = {"name": run.name, **kept_choices()}
        return {"pair_id": [address("/run/pair", pair=key, **kept) for key in rows["pair_id"]]}

    listed = replace(panel, title="Pairs", call=call, links=links, paged=True)
    return run_view(
        "pairs.html",
        run,
        {"pairs": replace(listed, as_shown=partial(_pairs_table, run, list(own.values())))},
        controls=controls,
        search=search,
        value_label=panel.call and panel.choices.label,
        count=call.result["pair_id"].nunique(),
        lost_group="" if group.chosen else request.args.get("group", ""),
    )


def _with_columns(run: Snapshot, names: dict[str, str]) -> Step:
    """Add columns of the pairs, each under its name in `names`."""
    own = run.pairs.set_index("pair_id")[list(names)].rename(columns=names)
    code = f"run.pairs().set_index('pair_id')[{list(names)!r}].rename(columns={names!r})"
    return Step(lambda t: f"{t}.join({code}, on='pair_id')", lambda t: t.join(own, on="pair_id"))


def _pairs_table(run: Snapshot, own: list[str], table: pd.DataFrame, rows: slice) -> ReadableTable:
    """Each similarity is headed with its layer. The user's `own` columns keep their names."""
    shown = readable(table.drop(columns=own), rows)
    headers = {
        "initial": f"Similarity at r = 1, layer {shown.shared.get('Layer', run.layer)}",
        "initial_similarity": f"Similarity before learning, layer {run.layer}",
        "similarity_group": f"Group at layer {run.layer}, from",
    }
    columns = [each._replace(header=headers.get(each.name, each.header)) for each in shown.columns]
    return replace(shown, columns=columns + literal(table[own].iloc[rows].map(_as_typed)).columns)


def _as_typed(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else str(value)


def _group_control(run: Snapshot, options: dict[str, Any]) -> Control:
    """A group that other `groups` have no more gives way to all of them."""
    edges = regrouped([run], options.get("groups"))[0].edges if run.own.any() else ()
    groups = {str(low): f"{low:.3g} to {high:.3g}" for low, high in pairwise(edges)}
    return Control.lenient("group", "Group", {"": "all", **groups})


def pair() -> View:
    snapshot, pair_id = named_run(), whole_number("pair")
    found = snapshot.pairs[snapshot.pairs["pair_id"] == pair_id]
    if found.empty:
        abort(404, f"The run {snapshot.name!r} has no pair {pair_id}.")
    if (relation := snapshot.relations.get(request.args.get("condition", ""))) is not None:
        design = relation.design.name
        abort(redirect(address("/run/pair", name=snapshot.name, pair=pair_id, design=design)))
    if snapshot.only_probes or (snapshot.probed and "design" in request.args):
        return participant(snapshot, pair_id)
    run, facts = cast(Run, snapshot.run), found.to_dict("records")[0]
    controls = controls_for([snapshot], ("layer", "condition", "baseline", "value"))
    options = options_of(controls)
    name, value = options.get("condition", PAIRED), options.get("value", "delta")
    repetition = repetition_control(snapshot.conditions[name].grid)
    own: dict[str, Any] = {"condition": name, "pair_id": pair_id}
    numbers = asked("run", run.similarities, **own)
    if value in snapshot.measure_values:
        numbers = asked("run", run.measures, measure=value, **own)
    prompts, about = prompts_of(snapshot, pair_id, name, int(repetition.chosen))
    values = analysed("pair_values", [snapshot], options)[TABLE]
    mapped = own if value in WITHOUT_LAYER else own | {"value": value}
    panels = {
        "prompts": prompts,
        "values": replace(
            values,
            title=f"{values.choices.label}, by phase" if values.call else values.title,
            call=values.call and values.call.where(pair_id=pair_id),
            as_shown=partial(_pairs_table, snapshot, []),
        ),
        "layer_map": analysed("pair", [snapshot], mapped)[FIGURE],
        "map_values": Panel("The map's numbers", numbers),
        "trials": Panel(
            "Predictions"
            + " (the rank and the choice are for the first token)"
            * bool(snapshot.config.multi_token),
            asked("run", run.trials, **own).then(_spelt_predictions(run)),
        ),
        **dict(_search(snapshot, pair_id)),
    }
    return run_view(
        "pair.html",
        snapshot,
        panels,
        pair=facts,
        own_columns={column: _as_typed(facts[column]) for column in run.extra_columns},
        controls=[*controls, repetition],
        **about,
    )


def _spelt_predictions(run: Run) -> Step:
    def code(name: str) -> str:
        ids = f"{name}['predicted_id']"
        return f"{name}.assign(predicted={ids}.map(run.token_text({ids}.unique())))"

    def apply(table: pd.DataFrame) -> pd.DataFrame:
        ids = table["predicted_id"]
        return table.assign(predicted=ids.map(run.token_text(ids.unique())))

    return Step(code, apply)


def _search(snapshot: Snapshot, pair_id: int) -> Iterator[tuple[str, Panel]]:
    searches = snapshot.run.searches().dropna(subset="pair_id")
    for search_id in searches["search_id"][searches["pair_id"] == pair_id].tolist():
        yield "search", analysed("trajectory", [snapshot], {"search_id": search_id})[FIGURE]
        steps = asked("run", snapshot.run.trajectory, search_id=search_id)
        yield "search_steps", Panel("The search's steps", steps)
