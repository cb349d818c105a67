"""The pages that show a run's report: its answers, its details, and each further item."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

import tomli_w
from flask import g, request

from nmph_db import analysis
from nmph_db.analysis.figures.answers import page_figures
from nmph_db.analysis.notices import Notice, Remedy
from nmph_db.analysis.questions.answers import Answer
from nmph_db.analysis.questions.defaults import unasked
from nmph_db.analysis.reporting import first_screen
from nmph_db.analysis.reporting.items import Item, on_a_page
from nmph_db.analysis.reporting.methods import methods_of, provenance
from nmph_db.analysis.reporting.sections import sections_of, side_by_side
from nmph_db.analysis.result import unfinished
from nmph_db.analysis.snapshot import Snapshot, read_one
from nmph_db.errors import InputError
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.cache import kept_answers
from nmph_db.viewer.calls import Call
from nmph_db.viewer.drawing import Drawing, drawing_of
from nmph_db.viewer.panels import ANALYSIS, Panel, panel_of, with_numbers
from nmph_db.viewer.views import View


def named_run() -> Snapshot:
    if not (name := request.args.get("name")):
        raise InputError("The address names no run.")
    return read_one(g.db[name])


def run_view(template: str, run: Snapshot, panels: Mapping[str, Panel], **context: Any) -> View:
    heading = {"basis": first_screen.basis_line(run), "unfinished": unfinished([run])}
    return View(template, panels, [f"run = db[{run.name!r}]"], {"run": run, **heading, **context})


def answers() -> View:
    run = named_run()
    # An address that names a question asks for that one alone.
    about = None if "question" in request.args else unasked(run)
    leading = side_by_side(run) if about else None
    panels, context = answers_of([run], "run", draw_first=not leading)
    if leading:
        panels["side_by_side"] = panel_of(leading)
    if about:
        keys = tomli_w.dumps({"name": "mine", **about.example})
        context["question_file"] = f"[[questions]]\n{keys}"
        context["asking_command"] = Remedy("", "ask", run.name, {"questions": "questions.toml"})
        context["asking_line"] = first_screen.asking_line(run, about)
    of_probes = sections_of(run).get("Probes", []) if run.conditions.probing else []
    maps = [item for item in of_probes if item.options.get("show") == "map" and item != leading]
    notes = run.view.notes().to_dict("records")
    return run_view("run.html", run, panels, unasked=about, notes=notes, maps=maps, **context)


def first_answer() -> View:
    run = named_run()
    context = {"unasked": unasked(run), "groups": kept_answers([run])}
    return View("first_answer.html", {}, (), context)


def answers_of(
    runs: Sequence[Snapshot], variable: str, draw_first: bool = True
) -> tuple[dict[str, Panel], dict[str, Any]]:
    """The downloads, and what `widgets.answers` needs. Each later question has its own address."""

    def download(item: Item, part: str) -> Panel:
        call = Call(item.python(variable), lambda: getattr(item.make(), part), ANALYSIS)
        return Panel(item.title, call)

    # Questions on which runs can be compared lead, whichever run stands first.
    ordered = sorted(kept_answers(runs), key=lambda own: all(isnan(a.difference_q) for a in own))
    groups = dict(enumerate(ordered, 1))
    panels = {"answers": download(Item("answers", "Answers", analysis.answers, runs), "table")}
    for number, (first, *_) in groups.items():
        name, options = f"answer_{number}", {"question": first.question.name}
        item = Item(name, first.ask, analysis.plot_answers, runs, options)
        panels[name] = download(item, "figure")
    if alone := one_of("question", map(str, groups)):
        groups = {int(alone): groups[int(alone)]}
    drawn = list(groups)[:1] if draw_first and "download" not in request.args else []
    return panels, {"groups": groups, "figures": {n: _drawings(groups[n]) for n in drawn}}


def _drawings(group: Sequence[Answer]) -> list[Drawing | None]:
    with on_a_page():
        return [drawing_of(figure) if figure else None for figure in page_figures(group)]


def details() -> View:
    run = named_run()
    return run_view(
        "details.html",
        run,
        {},
        findings=first_screen.of_the_study(run),
        shortfalls=[Notice("stored", text) for text in run.view.warnings()],
        index=sections_of(run),
        methods=methods_of([run], kept_answers([run])),
        about=provenance(run),
    )


def item() -> View:
    run = named_run()
    items = {each.name: each for section in sections_of(run).values() for each in section}
    if not (name := one_of("item", items)):
        raise InputError("The address names no item.")
    return run_view("item.html", run, with_numbers(items[name], "result"))
