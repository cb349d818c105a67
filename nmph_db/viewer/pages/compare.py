"""Several runs: their answers side by side, and the options in which they differ."""

from __future__ import annotations

from flask import g, request

from nmph_db.analysis.reporting.first_screen import basis_line
from nmph_db.analysis.reporting.readable import literal
from nmph_db.analysis.result import unfinished
from nmph_db.analysis.snapshot import Snapshot, read_one
from nmph_db.errors import InputError, RunNotFoundError
from nmph_db.viewer.cache import kept_answers
from nmph_db.viewer.calls import Call
from nmph_db.viewer.pages.run import answers_of
from nmph_db.viewer.panels import Panel
from nmph_db.viewer.views import View

MOST_RUNS = 12


def compare() -> View:
    names = list(dict.fromkeys(filter(None, request.args.getlist("name"))))
    if len(names) > MOST_RUNS:
        raise InputError(f"Up to {MOST_RUNS} runs can be compared, not {len(names)}.")
    runs, gone = [], []
    for name in names:
        try:
            runs.append(read_one(g.db[name]))
        except RunNotFoundError:
            gone.append(name)
    bases = {run.name: basis_line(run) for run in runs}
    context: dict[str, object] = {"names": names, "gone": gone, "bases": bases, "against": {}}
    if len(runs) < 2:
        return View("compare.html", {}, (), context)
    panels, answers = answers_of(runs, "runs")
    against = _set_against(runs)
    for place, run in enumerate(runs[1:], 1):
        other = next(iter(against[run.name]), runs[0].name)
        panels[f"differences_{place}"] = _differences(other, run.name)
    context |= {"against": against, "unfinished": unfinished(runs), **answers}
    return View("compare.html", panels, [f"runs = db.select({list(bases)!r})"], context)


def _set_against(runs: list[Snapshot]) -> dict[str, list[str]]:
    """For each run, those that it is tested against, which can depend on the question."""
    against: dict[str, list[str]] = {run.name: [] for run in runs}
    for answer in (answer for group in kept_answers(runs) for answer in group):
        if (gap := answer.difference) and not gap.untested:
            against[answer.run.name].append(gap.base.run.name)
    return {name: list(dict.fromkeys(others)) for name, others in against.items()}


def _differences(first: str, other: str) -> Panel:
    call = Call(f"db[{first!r}].diff(db[{other!r}])", lambda: g.db[first].diff(g.db[other]))
    call = call.then("reset_index", allow_duplicates=True)
    title = f"Options that differ between {first} and {other}"
    return Panel(title, call, as_shown=lambda table, _: literal(table))
