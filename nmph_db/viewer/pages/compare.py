"""Several runs: overlaid, the options in which they differ, and their paired test."""

from __future__ import annotations

import pandas as pd
from flask import Response, g, render_template, request

from nmph_db import analysis
from nmph_db.analysis.data.snapshot import read
from nmph_db.analysis.reporting.readable import literal
from nmph_db.api.run import Run
from nmph_db.errors import InputError
from nmph_db.viewer.cache import cached
from nmph_db.viewer.calls import Call, analysed
from nmph_db.viewer.choices import EVERY_CHOICE, controls_for, options_of, without
from nmph_db.viewer.figures import group_means
from nmph_db.viewer.views import Panel, View

MOST_RUNS = 12


def compare() -> Response:
    names = _names()
    if len(names) > MOST_RUNS:
        raise InputError(f"Up to {MOST_RUNS} runs can be told apart in a figure, not {len(names)}.")
    if len(names) < 2:
        return Response(render_template("choose.html", names=names), mimetype="text/html")
    return _comparison()


def _names() -> list[str]:
    return list(dict.fromkeys(filter(None, request.args.getlist("name"))))


@cached
def _comparison() -> View:
    names = _names()
    runs = g.db.select(names)
    snapshots = read(runs)
    controls = controls_for(snapshots, EVERY_CHOICE)
    options = options_of(controls)
    test = analysed(analysis.compare, snapshots, **without(options, "phase", "groups"))
    condition = {name: options[name] for name in ["condition"] if name in options}
    panels = {
        **group_means(snapshots, options, "Group means, overlaid"),
        "paired_test": Panel(
            "The paired test, on the pairs that the runs share",
            test.where(phase=options.get("phase")),
        ),
        "paired_figure": Panel(
            "The paired differences, with their intervals",
            analysed(analysis.plot_compare, snapshots, **without(options, "groups")),
        ),
        "accuracy": Panel(
            "Accuracy", analysed(analysis.plot_accuracy, snapshots, **condition, overlay=True)
        ),
        **{f"differences_{n}": _differences(runs, n) for n in range(1, len(runs))},
    }
    context = {"names": names, "controls": controls}
    return View("compare.html", panels, [f"runs = db.select({names!r})"], context.copy)


def _differences(runs: list[Run], place: int) -> Panel:
    first, other = runs[0], runs[place]

    def table() -> pd.DataFrame:
        return first.diff(other).reset_index(allow_duplicates=True)

    call = Call(f"runs[0].diff(runs[{place}]).reset_index(allow_duplicates=True)", table)
    return Panel(
        f"Options that differ between {first.name} and {other.name}", call, as_shown=literal
    )
