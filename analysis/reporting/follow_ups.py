"""The parts of a report that only some runs have: designs, measures, heads and lesions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.figures.accuracy import plot_accuracy
from nmph_db.analysis.figures.contrasts import plot_contrasts
from nmph_db.analysis.reporting import requirements as needs
from nmph_db.analysis.reporting.item import Item, alike
from nmph_db.analysis.statistics.contrasts import contrasts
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


def _accuracy(name: str, title: str, conditions: list[str], among: Sequence[Snapshot]) -> Item:
    need = partial(needs.curves, values=["correct"], conditions=conditions, identical=True)
    return Item(name, title, plot_accuracy, need, {"condition": conditions}, among)
