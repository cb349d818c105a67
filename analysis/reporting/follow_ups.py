"""The parts of a report that only some runs have: designs, measures, heads and lesions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from nmph_db.analysis.data.measures import measures_of, usual_layer
from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.figures.accuracy import plot_accuracy
from nmph_db.analysis.figures.contrasts import plot_contrasts
from nmph_db.analysis.figures.heads import plot_heads
from nmph_db.analysis.figures.measures import plot_measures
from nmph_db.analysis.reporting import requirements as needs
from nmph_db.analysis.reporting.item import Item, alike
from nmph_db.analysis.reporting.run_results import asymmetry_options
from nmph_db.analysis.statistics.contrasts import contrasts
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.means import means
from nmph_db.analysis.tables.stimuli import design_table


def designs(snapshots: Sequence[Snapshot], apart: dict[str, Any]) -> Iterator[Item]:
    among = [snapshot for snapshot in snapshots if len(snapshot.conditions) > 1]
    if not among:
        return
    yield Item("designs", "The designs", design_table, needs.nothing, among=among)
    for function in (plot_contrasts, contrasts):
        title = "Contrasts in change of similarity"
        yield Item("contrasts", title, function, needs.contrasts, apart, among)
    for suffix, runs in alike(among, lambda snapshot: tuple(snapshot.conditions)):
        title = "Accuracy in each condition"
        yield _accuracy(f"accuracy_by_condition{suffix}", title, list(runs[0].conditions), runs)


def measures(snapshots: Sequence[Snapshot], apart: dict[str, Any]) -> Iterator[Item]:
    every = {name: values for s in snapshots for name, values in measures_of(s).items()}
    for name, values in every.items():
        having = [snapshot for snapshot in snapshots if name in measures_of(snapshot)]
        for suffix, runs in alike(having, partial(usual_layer, value=values[0])):
            for item in _of_measure(name, values, runs[0], apart):
                yield replace(item, name=item.name + suffix, among=runs)


def _of_measure(
    name: str, values: Sequence[str], example: Snapshot, apart: dict[str, Any]
) -> Iterator[Item]:
    need, layer = partial(needs.measured, values=values), usual_layer(example, values[0])
    file = "measure_" + re.sub(r"\W", "_", name)
    title = f"The {name} measure"
    yield Item(file, f"{title}, by repetition", plot_measures, need, {"measure": name})
    if len(example.layers_of(values[0])) > 1:
        options = {"measure": name, "by": "layer"}
        yield Item(f"{file}_by_layer", f"{title}, by layer", plot_measures, need, options)
    yield Item(file, f"{title}: means", means, need, {"layer": layer, "value": list(values)})
    if len(values) == 2:
        yield Item(
            f"{file}_difference",
            f"Do the two items differ? {' less '.join(values)}",
            change,
            partial(needs.measured_change, values=values),
            asymmetry_options(example, values) | apart,
        )


def heads_and_lesions(snapshots: Sequence[Snapshot], apart: dict[str, Any]) -> Iterator[Item]:
    if scored := [snapshot for snapshot in snapshots if snapshot.config.scores_heads]:
        yield Item("heads", "Head scores", plot_heads, needs.head_scores, among=scored)
    if not (lesioned := [snapshot for snapshot in snapshots if _lesions(snapshot)]):
        return
    for suffix, runs in alike(lesioned, _lesions):
        title = "Accuracy with and without lesions"
        yield _accuracy(f"accuracy_lesioned{suffix}", title, [PAIRED, *_lesions(runs[0])], runs)
    options = {"value": "correct", **apart}
    for function in (plot_contrasts, contrasts):
        title = "Contrasts in accuracy"
        yield Item("contrasts_in_accuracy", title, function, needs.contrasts, options, lesioned)


def _lesions(snapshot: Snapshot) -> tuple[str, ...]:
    return tuple(name for name, own in snapshot.conditions.items() if own.design.lesion)


def _accuracy(name: str, title: str, conditions: list[str], among: Sequence[Snapshot]) -> Item:
    need = partial(needs.curves, values=["correct"], conditions=conditions, identical=True)
    return Item(name, title, plot_accuracy, need, {"condition": conditions}, among)
