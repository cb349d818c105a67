"""The figures that a reader can steer, each with the table of its numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from nmph_db import analysis
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.tables.pair_values import pair_values
from nmph_db.viewer.calls import analysed
from nmph_db.viewer.choices import EVERY_CHOICE, without
from nmph_db.viewer.points import group_address, group_points, pair_points
from nmph_db.viewer.views import Panel

Options = dict[str, Any]
_NUMBERS = "The figure's numbers"


class Figure(NamedTuple):
    """`choices` are the controls that have a meaning for it."""

    title: str
    choices: tuple[str, ...]
    panels: Callable[[Snapshot, Options, str], dict[str, Panel]]


def group_means(
    subject: Snapshot | list[Snapshot], options: Options, title: str
) -> dict[str, Panel]:
    """Of one run, or of several overlaid. A phase's rows stay corrected over all phases."""
    overlay = {} if isinstance(subject, Snapshot) else {"overlay": True}
    figure = analysed(analysis.plot_change, subject, **options, **overlay)
    table = analysed(analysis.change, subject, **without(options, "phase"), identical=False)
    table = table.where(phase=options.get("phase"))

    def links(rows: pd.DataFrame) -> dict[str, list[str]]:
        return {"n": [group_address(row, options) for row in rows.to_dict("records")]}

    return {
        "figure": Panel(title, figure, lambda: group_points(table.result, options, **overlay)),
        "table": Panel(_NUMBERS, table, links=links),
    }


def _each_pair(snapshot: Snapshot, options: Options, title: str) -> dict[str, Panel]:
    figure = analysed(analysis.plot_u_shape, snapshot, **options)
    pairs, test = (
        analysed(function, snapshot, **without(options, "phase")).where(phase=options.get("phase"))
        for function in (pair_values, analysis.u_shape)
    )
    return {
        "figure": Panel(title, figure, lambda: pair_points(pairs.result, options)),
        "table": Panel(_NUMBERS, pairs),
        "u_test": Panel("The test for a U", test),
    }


def _contrasts(snapshot: Snapshot, options: Options, title: str) -> dict[str, Panel]:
    table = analysed(analysis.contrasts, snapshot, **without(options, "phase"))
    return {
        "figure": Panel(title, analysed(analysis.plot_contrasts, snapshot, **options)),
        "table": Panel(_NUMBERS, table.where(phase=options.get("phase"))),
    }


def _course(snapshot: Snapshot, options: Options, title: str) -> dict[str, Panel]:
    drawn = {"measure": options.get("value", "delta"), **without(options, "value")}
    return {
        "figure": Panel(title, analysed(analysis.plot_measures, snapshot, **drawn)),
        "table": Panel(_NUMBERS, analysed(analysis.means, snapshot, **options)),
    }


def _accuracy(snapshot: Snapshot, options: Options, title: str) -> dict[str, Panel]:
    return {
        "figure": Panel(title, analysed(analysis.plot_accuracy, snapshot, **options)),
        "table": Panel(_NUMBERS, analysed(analysis.phases, snapshot, **options)),
    }


FIGURES = {
    "change": Figure("Group means", EVERY_CHOICE, group_means),
    "u_shape": Figure(
        "Each pair", ("layer", "condition", "baseline", "value", "phase"), _each_pair
    ),
    "contrasts": Figure("Contrasts", ("layer", "value", "phase"), _contrasts),
    "course": Figure("By repetition", ("layer", "condition", "value"), _course),
    "accuracy": Figure("Accuracy and phases", ("condition",), _accuracy),
}
