"""A run's first screen, which is the report's; and what all of a run's pages share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from flask import g, request

from nmph_db import analysis
from nmph_db.analysis.data.snapshot import Snapshot, read_one
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.requirements import lacking
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.analysis.reporting.verdict import QUESTION, main_figure, verdict_of
from nmph_db.errors import InputError
from nmph_db.viewer.calls import analysed
from nmph_db.viewer.figures import FIGURES
from nmph_db.viewer.views import Panel, View


def named_run() -> Snapshot:
    if not (name := request.args.get("name")):
        raise InputError("The address names no run.")
    return read_one(g.db[name])


def run_view(
    template: str,
    snapshot: Snapshot,
    panels: Mapping[str, Panel],
    context: Callable[[], dict[str, Any]] = dict,
) -> View:
    setup = [f"run = db[{snapshot.name!r}]"]
    return View(template, panels, setup, lambda: {"run": snapshot, **context()})


def answer() -> View:
    snapshot, panels = named_run(), {}
    results = RunResults(snapshot)
    if main := main_figure(snapshot):
        panels = FIGURES[main.name].panels(snapshot, {}, main.title)
        # The verdict has need of these two as well, so they are computed once.
        test = replace(analysed(analysis.u_shape, snapshot), compute=lambda: results.shapes)
        panels["u_test"] = Panel("The test for a U", test)
        if not lacking(snapshot, requirements.contrasts):
            call = replace(
                analysed(analysis.contrasts, snapshot), compute=lambda: results.contrasts
            )
            panels["contrasts"] = Panel("Contrasts with controls and other designs", call)

    def context() -> dict[str, Any]:
        if main and main.name == "change":
            results.by_group = panels["table"].call.result
        return {
            "question": QUESTION,
            "verdict": verdict_of(results),
            "notes": snapshot.run.notes().to_dict("records"),
        }

    return run_view("run.html", snapshot, panels, context)
