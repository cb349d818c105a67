"""One pair or participant: its value, what the model read for it, and what the model gave."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, cast

import pandas as pd
from flask import abort

from nmph_db import analysis
from nmph_db.analysis.questions.sentences import design_line
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.readable import ReadableTable, literal, readable
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.values import has_layer
from nmph_db.api.run import Run
from nmph_db.config import Design
from nmph_db.config.grid import parse_repetitions
from nmph_db.experiment.prompts import items_of_study, items_of_tests
from nmph_db.run_prompts import read_bindings
from nmph_db.viewer.addresses import whole_number
from nmph_db.viewer.calls import Call, asked
from nmph_db.viewer.choices import Control, Option
from nmph_db.viewer.pages.pairs import as_typed, pair_controls, value_panel
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import Panel, panel_of
from nmph_db.viewer.views import View


class Prompt(NamedTuple):
    """What a page needs beside a panel of tokens. `roles` marks those of the cue and the target."""

    line: str
    design: Design
    roles: list[str]


def pair() -> View:
    run, pair_id = named_run(), whole_number("pair")
    if pair_id not in run.all_pairs.index:
        abort(404, f"The run {run.name!r} has no {run.unit} {pair_id}.")
    controls, panels = pair_controls(run), {}
    facts = run.all_pairs.loc[pair_id]
    if "value" in controls:
        values = value_panel(run, controls, **({"identical": True} if facts["identical"] else {}))
        panels["value"] = replace(
            values, call=values.call and values.call.where("pair_id", pair_id)
        )
    sides = {key: controls[key].chosen for key in ("condition", "baseline") if key in controls}
    sides = {key: name for key, name in sides.items() if name}
    controls["r"] = _repetition_control(run, list(sides.values()), controls.get("repetitions"))
    name, point, prompts = sides["condition"], int(controls["r"].chosen), {}
    for side, each in sides.items():
        panels[f"{side}_prompts"], prompts[f"{side}_prompts"] = _prompts(run, pair_id, each, point)
    design = run.conditions.design(name)
    if design.probed:
        panels["responses"] = _responses(run, pair_id, name, point)
    else:
        panels |= _of_trials(run, pair_id, name, controls["value"].chosen) | _search(run, pair_id)
    own = run.columns.loc[[pair_id], run.view.extra_columns].items()
    return run_view(
        "pair.html",
        run,
        panels,
        pair=facts,
        has_words=not design.probed or design.has_pair,
        own_columns={column: as_typed(values.iloc[0]) for column, values in own},
        controls=list(controls.values()),
        prompts=prompts,
    )


def _repetition_control(run: Snapshot, names: list[str], averaged: Control | None) -> Control:
    """It starts on a short prompt, which is one of those averaged if the address names them."""
    grid = run.conditions.shared_grid(names) or [1]
    named = parse_repetitions(averaged.chosen) if averaged and averaged.chosen else ()
    usual = next((point for point in named if point in grid), grid[:3][-1])
    offered = {str(point): Option(str(point), {}) for point in grid}
    return Control("r", "Repetitions in the prompt", offered, str(usual))


def _prompts(run: Snapshot, pair_id: int, name: str, point: int) -> tuple[Panel, Prompt]:
    """The first probe stands for all, and so does the first sham, whose prompts are the same."""
    design = run.conditions.design(name)
    count = 1 if design.probed else len(design.tests)
    keys = {"pair_id": pair_id, "repetition": point, "condition": design.name, "text": True}
    tests = asked("run", cast(Run, run.view).prompts, **keys)
    call = Call(
        f"pd.DataFrame({{'tokens': {tests.code}[:{count}]}})",
        lambda: pd.DataFrame({"tokens": tests.result[:count]}),
        ("import pandas as pd",),
    ).then(
        ".explode('tokens').reset_index(names='test')",
        lambda table: table.explode("tokens").reset_index(names="test"),
    )
    roles = []
    for binding in read_bindings(run.view, [design], [pair_id]):
        named = {binding.tokens["y"]: "target", binding.tokens["x"]: "cue"}
        study = items_of_study(design, binding, point)
        for test in items_of_tests(design, binding)[:count]:
            if design.probed:
                named = {test[0]: "cue"}
            roles += [""] * len(binding.opening)
            roles += [named.get(item, "") for item in study + test for _ in binding.spell([item])]
    title = f"What the model reads in {name}, at r = {point:,}"
    panel = Panel(title, call, as_shown=lambda table, _: literal(table))
    return panel, Prompt(design_line(run, name), design, roles)


def _responses(run: Snapshot, pair_id: int, name: str, point: int) -> Panel:
    def as_shown(table: pd.DataFrame, rows: slice) -> ReadableTable:
        known = table.dropna(axis=1, how="all")
        return readable(known.drop(columns=["pair_id", "repetition"], errors="ignore"), rows)

    designs = sorted(run.conditions.stored_designs([name]))
    call = asked("run", run.view.probes, condition=designs, repetition=point, pair_id=pair_id)
    return Panel(f"Each cue's responses, at r = {point:,}", call, as_shown=as_shown, paged=True)


def _of_trials(run: Snapshot, pair_id: int, name: str, value: str) -> dict[str, Panel]:
    def spelt(table: pd.DataFrame) -> pd.DataFrame:
        ids = table["predicted_id"]
        return table.assign(predicted=ids.map(run.view.token_text(ids.unique())))

    ids = "table['predicted_id']"
    code = f".assign(predicted=lambda table: {ids}.map(run.token_text({ids}.unique())))"
    trials = asked("run", run.view.trials, condition=run.conditions.members(name), pair_id=pair_id)
    title = "Predictions"
    if run.config.multi_token:
        title += " (the rank and the choice are for the first token)"
    keys = {"pair_id": pair_id, "condition": name, "value": value if has_layer(value) else "delta"}
    figure = panel_of(Item("pair", "At every layer", analysis.plot_pair, [run], keys))
    panels = {"trials": Panel(title, trials.then(code, spelt)), "layers": figure}
    if drawn := figure.call:
        numbers = Call("layers.table", lambda: drawn.result.table)
        panels["layer_values"] = Panel("The numbers at every layer", numbers)
    return panels


def _search(run: Snapshot, pair_id: int) -> dict[str, Panel]:
    """Nothing for a pair that had no search of its own."""
    searches = run.view.searches().dropna(subset="pair_id")
    found = searches["search_id"][searches["pair_id"] == pair_id].tolist()
    if not found:
        return {}
    keys = {"search_id": found[0]}
    return {
        "search": panel_of(Item("search", "Its search", analysis.plot_trajectory, [run], keys)),
        "search_steps": Panel("The search's steps", asked("run", run.view.trajectory, **keys)),
    }
