"""The pairs behind a point, and one pair: its prompts, its search and its map."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, cast

import pandas as pd
from flask import abort, request

from nmph_db import analysis
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.snapshot import PAIRED, TRIAL_VALUES, Snapshot
from nmph_db.analysis.figures.captions import value_label
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.readable import literal
from nmph_db.analysis.tables.pair_values import pair_values
from nmph_db.api.run import Run
from nmph_db.viewer.addresses import whole_number
from nmph_db.viewer.calls import Call, Step, analysed, asked, containing, sorted_by
from nmph_db.viewer.choices import EVERY_CHOICE, Control, controls_for, options_of, without
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.points import pair_address
from nmph_db.viewer.views import Panel, View

_ORDERS = {
    "": "as found",
    "value": "lowest value first",
    "-value": "highest value first",
    "initial": "least similar first",
    "-initial": "most similar first",
}


def pair_list() -> View:
    snapshot = named_run()
    measured = not requirements.lacking(snapshot, requirements.change)
    controls = controls_for([snapshot], EVERY_CHOICE if measured else ())
    options = options_of(controls)
    group = _group_control(snapshot, options)
    controls.append(group)
    if measured:
        call = analysed(pair_values, snapshot, **without(options, "phase"))
        call = call.where(phase=options.get("phase"))
        controls.append(order := Control.read("sort", "Order", _ORDERS))
        if order.chosen:
            call = call.then(sorted_by(order.chosen))
    else:
        call = asked("run", snapshot.run.pairs)
    call = call.where(similarity_group=float(group.chosen) if group.chosen else None)
    if search := request.args.get("search", "").strip():
        call = call.then(containing(search, ["x", "y"]))

    def links(rows: pd.DataFrame) -> dict[str, list[str]]:
        return {"pair_id": [pair_address(snapshot.name, key, options) for key in rows["pair_id"]]}

    label = value_label({"value": "delta", **options}) if measured else ""
    panels = {"pairs": Panel("Pairs", call, links=links, paged=True)}
    context: dict[str, Any] = {"controls": controls, "search": search, "value_label": label}
    context["lost_group"] = "" if group.chosen else request.args.get("group", "")
    return run_view("pairs.html", snapshot, panels, context.copy)


def _group_control(snapshot: Snapshot, options: dict[str, Any]) -> Control:
    """A group that other `groups` have no more gives way to all of them."""
    (regrouped,) = Grouping(groups=options.get("groups")).applied([snapshot])
    groups = {str(low): f"{low:.3g} to {high:.3g}" for low, high in pairwise(regrouped.edges)}
    chosen = request.args.get("group", "")
    return Control("group", "Group", {"": "all", **groups}, chosen if chosen in groups else "")


def pair() -> View:
    snapshot, pair_id = named_run(), whole_number("pair")
    found = snapshot.pairs[snapshot.pairs["pair_id"] == pair_id]
    if found.empty:
        abort(404, f"The run {snapshot.name!r} has no pair {pair_id}.")
    run = cast(Run, snapshot.run)
    condition, value = controls_for([snapshot], ["condition", "value"])
    by_layer = {key: text for key, text in value.options.items() if key not in TRIAL_VALUES}
    value = Control.read("value", "Measure in the map", by_layer)
    name, options = condition.chosen or PAIRED, options_of([condition, value])
    repetition = _repetition_control(snapshot.conditions[name].grid)
    own: dict[str, Any] = {"condition": name, "pair_id": pair_id}
    values = asked("run", run.similarities, **own)
    if value.chosen in snapshot.measure_values:
        values = asked("run", run.measures, measure=value.chosen, **own)
    panels = {
        "prompts": Panel(
            "What the model reads", _prompts(run, pair_id, repetition, name), as_shown=literal
        ),
        "layer_map": Panel(
            "Through layers and repetitions",
            analysed(analysis.plot_pair, snapshot, pair_id=pair_id, **options),
        ),
        "map_values": Panel("The map's numbers", values),
        "trials": Panel(
            "Predictions", asked("run", run.trials, **own).then(_spelt_predictions(run))
        ),
        **dict(_search(snapshot, pair_id)),
    }
    context = {
        "pair": found.to_dict("records")[0],
        "extra_columns": run.extra_columns,
        "design": snapshot.conditions[name].design,
        "controls": [condition, repetition, value],
    }
    return run_view("pair.html", snapshot, panels, context.copy)


def _repetition_control(grid: tuple[int, ...]) -> Control:
    """A repetition that the chosen condition lacks gives way to a short prompt."""
    points = [str(point) for point in grid] or ["1"]
    chosen = request.args.get("r", "")
    short = points[min(2, len(points) - 1)]
    options = {point: point for point in points}
    return Control("r", "Repetitions in the prompt", options, chosen if chosen in points else short)


def _prompts(run: Run, pair_id: int, repetition: Control, condition: str) -> Call:
    options = {"pair_id": pair_id, "repetition": int(repetition.chosen), "condition": condition}
    tests = asked("run", run.prompts, **options, text=True)
    frame = f"pd.DataFrame({{'tokens': {tests.expression}}})"
    return Call(
        f"{frame}.explode('tokens').reset_index(names='test')",
        lambda: pd.DataFrame({"tokens": tests.result}).explode("tokens").reset_index(names="test"),
        imports=("import pandas as pd",),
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
        figure = analysed(analysis.plot_trajectory, snapshot, search_id=search_id)
        yield "search", Panel("How the search found it", figure)
        steps = asked("run", snapshot.run.trajectory, search_id=search_id)
        yield "search_steps", Panel("The search's steps", steps)
