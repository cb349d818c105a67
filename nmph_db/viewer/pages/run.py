"""A run's answers, as its report gives them; and what all of a run's pages share."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from flask import g, request

from nmph_db.analysis.core.analysis import FIGURE, TABLE
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing.styles import Figure
from nmph_db.analysis.core.notices import Remedy
from nmph_db.analysis.core.public import call_text
from nmph_db.analysis.core.snapshot import Snapshot, read_one
from nmph_db.analysis.questions.answers import Answer
from nmph_db.analysis.questions.defaults import unasked
from nmph_db.analysis.questions.display import ANSWERS, figures_of, result_of
from nmph_db.analysis.reporting import first_screen
from nmph_db.errors import InputError
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.cache import kept_answers
from nmph_db.viewer.calls import Call
from nmph_db.viewer.drawing import Drawing, drawing_of
from nmph_db.viewer.figures import former_first_screen
from nmph_db.viewer.panels import ANALYSIS, Panel, analysed
from nmph_db.viewer.views import View


def named_run() -> Snapshot:
    if not (name := request.args.get("name")):
        raise InputError("The address names no run.")
    return read_one(g.db[name])


def run_view(template: str, run: Snapshot, panels: Mapping[str, Panel], **context: Any) -> View:
    heading = {"basis": first_screen.basis_line(run), "unfinished": first_screen.unfinished([run])}
    return View(template, panels, [f"run = db[{run.name!r}]"], {"run": run, **heading, **context})


def answers() -> View:
    run = named_run()
    if former := former_first_screen(run, request.args.get("download")):
        return run_view("run.html", run, former)
    about = unasked(run)
    panels, context = answers_of([run], "run", draw_first=not about)
    if about:
        shown = analysed(about.analysis.name, [run], about.options, "Side by side")
        panels["side_by_side"] = shown[FIGURE]
        keys = [
            f"{name} = {json.dumps(v, ensure_ascii=False)}" for name, v in about.example.items()
        ]
        context["question_file"] = "\n".join(["[[questions]]", 'name = "mine"', *keys])
        context["asking_command"] = Remedy("", "ask", run.name, {"questions": "questions.toml"})
        context["asking_line"] = first_screen.asking_line(run, about)
    notes = run.run.notes().to_dict("records")
    return run_view("run.html", run, panels, unasked=about, notes=notes, **context)


def first_answer() -> View:
    run = named_run()
    return View(
        "first_answer.html", {}, (), {"unasked": unasked(run), "groups": kept_answers([run])}
    )


def answers_of(
    runs: Sequence[Snapshot], variable: str, draw_first: bool = True
) -> tuple[dict[str, Panel], dict[str, Any]]:
    """The downloads, and what `widgets.answers` needs. Each later question has its own address."""
    groups = dict(enumerate(kept_answers(runs), 1))
    every = [answer for group in groups.values() for answer in group]

    def panel(part: str, compute: Any, **options: str) -> Panel:
        text = call_text(ANSWERS, part, options, variable)
        return Panel(ANSWERS.title, Call(text, compute, imports=ANALYSIS))

    def figure(name: str) -> Figure:
        own = [answer for answer in every if answer.question.name == name]
        return ANSWERS.figure(result_of(runs, own, Choices()))

    panels = {"answers": panel(TABLE, lambda: result_of(runs, every, Choices()).frame())}
    for number, group in groups.items():
        name = group[0].question.name
        panels[f"answer_{number}"] = panel(FIGURE, partial(figure, name), question=name)
    if alone := one_of("question", map(str, groups)):
        groups = {int(alone): groups[int(alone)]}
    drawn = list(groups)[:1] if (alone or draw_first) and "download" not in request.args else []
    return panels, {"groups": groups, "figures": {n: _drawings(groups[n]) for n in drawn}}


def _drawings(group: Sequence[Answer]) -> list[Drawing | None]:
    return [
        drawing_of(figure, answer.found.result.choices) if figure and answer.found.result else None
        for answer, figure in zip(group, figures_of(group, first_screen.FIGURE_SIZE), strict=True)
    ]
