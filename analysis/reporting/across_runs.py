"""The parts of a report that combine runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from nmph_db.analysis.data.layers import band_of
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.figures import (
    accuracy,
    change_by_group,
    change_by_layer,
    heat_maps,
    interference,
    shapes,
)
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.statistics import (
    group_change,
    u_shape,
)


def across_runs(snapshots: Sequence[Snapshot]) -> Iterator[Item]:
    """Only runs that differ in no more than their model, seed or size are pooled unasked."""
    for suffix, alike in _sets(snapshots, lambda s: (*_design(s), _band(s), s.config.strategy)):
        for item in _pooled():
            yield replace(item, name=item.name + suffix, among=alike)
    for suffix, alike in _sets(snapshots, _design):
        title = "Pairs searched at each band of layers (Fig. 15a)"
        yield Item(
            f"change_by_band{suffix}",
            title,
            change_by_layer.plot_change_by_band,
            "groups",
            among=alike,
            varying=_band,
        )
    for suffix, alike in _sets(snapshots, lambda s: (s.config.metric, _band(s))):
        title = "Interference by vocabulary (Fig. 12)"
        yield Item(
            f"interference_by_vocabulary{suffix}",
            title,
            interference.plot_interference_by_vocabulary,
            "interference",
            among=alike,
            varying=interference.vocabulary_of,
        )


def _design(snapshot: Snapshot) -> tuple[str, ...]:
    return snapshot.config.metric, snapshot.config.groups, interference.vocabulary_of(snapshot)


def _band(snapshot: Snapshot) -> str:
    return band_of(snapshot.layer, snapshot.model.layers)


def _sets(
    snapshots: Sequence[Snapshot],
    shared: Callable[[Snapshot], object],
) -> Iterator[tuple[str, list[Snapshot]]]:
    """The sets of runs that share a trait, with suffixes for file names."""
    sets: dict[object, list[Snapshot]] = {}
    for snapshot in snapshots:
        sets.setdefault(shared(snapshot), []).append(snapshot)
    mixed = [alike for alike in sets.values() if len(alike) > 1]
    for number, alike in enumerate(mixed, 1):
        yield (f"_{number}" if number > 1 else ""), alike


def _pooled() -> Iterator[Item]:
    pool = {"pool": True}
    yield Item(
        "accuracy_pooled",
        "Mean accuracy over runs (Figs. 11a, 13a, 14)",
        accuracy.plot_accuracy,
        "trials",
        {"aligned": True},
    )
    yield Item(
        "change_pooled", "Change, pooled over runs", change_by_group.plot_change, "groups", pool
    )
    yield Item(
        "change_pooled",
        "Pooled change by group",
        group_change.change,
        "groups",
        {**pool, "identical": False},
    )
    yield Item("u_shape_pooled", "Pooled two-lines test", u_shape.u_shape, "change", pool)
    yield Item(
        "categories_pooled",
        "Pooled similarity categories (Fig. 10)",
        shapes.plot_categories,
        "groups",
        pool,
    )
    yield Item(
        "change_by_level_pooled",
        "Pooled change by level of interference",
        change_by_group.plot_change_by_level,
        "levels",
        pool,
    )
    yield Item(
        "interference_pooled",
        "Pooled interference levels (Fig. 6)",
        interference.plot_interference,
        "interference",
    )
    yield Item(
        "survey_pooled", "The surveys and their sum (Fig. 4)", heat_maps.plot_survey, "survey", pool
    )
    yield Item(
        "balanced_pooled",
        "The balanced sets and their sum (Fig. 5)",
        heat_maps.plot_survey,
        "balanced",
        {**pool, "balanced": True},
    )
