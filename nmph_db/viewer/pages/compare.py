"""Several runs: their answers side by side, or overlaid with controls."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from flask import g, request

from nmph_db.analysis.core.analysis import FIGURE, TABLE
from nmph_db.analysis.core.snapshot import Snapshot, read_one
from nmph_db.analysis.reporting import first_screen
from nmph_db.analysis.reporting.readable import literal
from nmph_db.errors import InputError, RunNotFoundError
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.calls import Call
from nmph_db.viewer.choices import (
    EVERY_CHOICE,
    controls_for,
    kept_choices,
    options_of,
    probe_controls,
)
from nmph_db.viewer.pages.run import answers_of
from nmph_db.viewer.panels import Panel, analysed
from nmph_db.viewer.views import View

MOST_RUNS = 12


def compare() -> View:
    names = list(dict.fromkeys(filter(None, request.args.getlist("name"))))
    if len(names) > MOST_RUNS:
        raise InputError(f"Up to {MOST_RUNS} runs can be told apart in a figure, not {len(names)}.")
    runs, gone = [], []
    for name in names:
        try:
            runs.append(read_one(g.db[name]))
        except RunNotFoundError:
            gone.append(name)
    context = {"names": names, "gone": gone, "unfinished": first_screen.unfinished(runs)}
    if len(runs) < 2:
        return View("choose.html", {}, (), context)
    setup = [f"runs = db.select({[run.name for run in runs]!r})"]
    panels = {f"differences_{n}": _differences(runs, n) for n in range(1, len(runs))}
    download = request.args.get("download")
    if download and download in panels:
        return View("compare.html", panels)
    # An address with no tab, as released ones are, gets the tab that has what it asks for.
    to_explore = not download.startswith("answer") if download else kept_choices()
    if (one_of("tab", ("answers", "explore")) or ("explore" if to_explore else "")) == "explore":
        if of_probes := all(run.only_probes for run in runs):
            controls = probe_controls(runs[0])
            panels = analysed("probes", runs, options_of(controls))
        else:
            controls = controls_for(runs, EVERY_CHOICE)
            panels = _overlaid(runs, options_of(controls))
        context |= {"controls": controls, "of_probes": of_probes}
        return View("compare.html", panels, (), context)
    answers, about = answers_of(runs, "runs")
    bases = {run.name: first_screen.basis_line(run) for run in runs}
    return View("compare.html", answers | panels, setup, context | about | {"bases": bases})


def _overlaid(runs: Sequence[Snapshot], options: dict[str, object]) -> dict[str, Panel]:
    """Each run has its own correction, so that no other run changes what is significant."""
    options = {**options, "family": "run", "overlay": True}
    paired = analysed("compare", runs, options)
    accuracy = {name: value for name, value in options.items() if name in ("condition", "overlay")}
    return {
        **analysed("change", runs, options, "Group means, overlaid"),
        "paired_figure": paired[FIGURE],
        "paired_test": paired[TABLE],
        "accuracy": analysed("accuracy", runs, accuracy, "Accuracy")[FIGURE],
    }


def _differences(runs: Sequence[Snapshot], place: int) -> Panel:
    first, other = runs[0].name, runs[place].name

    def table() -> pd.DataFrame:
        differing: pd.DataFrame = g.db[first].diff(g.db[other])
        return differing.reset_index(allow_duplicates=True)

    call = Call(f"runs[0].diff(runs[{place}]).reset_index(allow_duplicates=True)", table)
    title = f"Options that differ between {first} and {other}"
    return Panel(title, call, as_shown=lambda table, _: literal(table))
