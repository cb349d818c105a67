"""Which tables and figures a report holds, and in what order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nmph_db.analysis.figures import (
    accuracy,
    change_by_group,
    change_by_layer,
    forgetting,
    heat_maps,
    interference,
    shapes,
)
from nmph_db.analysis.inference import (
    group_change,
    regression,
    sensitivity,
    shape,
    similarity_categories,
)
from nmph_db.analysis.learning import phase_tables
from nmph_db.analysis.reading.layers import band_of
from nmph_db.analysis.reading.snapshot import Snapshot
from nmph_db.analysis.tables import interference_counts, stimuli


@dataclass(frozen=True)
class Item:
    """A table or figure. `needs` names the data that a run must have to take part.

    `among` is the runs that it compares, if it is a comparison.
    """

    name: str
    title: str
    function: Callable[..., Any]
    needs: str = "change"
    options: dict[str, Any] = field(default_factory=dict)
    among: Sequence[Snapshot] | None = None

    @property
    def call(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"analysis.{self.function.__name__}(runs{options})"


def sections(snapshots: Sequence[Snapshot]) -> dict[str, list[Item]]:
    # A run's results must not depend on which other runs share its report.
    several = len(snapshots) > 1
    apart: dict[str, Any] = {"family": "run"} if several else {}
    levels: dict[str, Any] = {"per_run": True} if several else {}
    return {
        "Learning": list(_learning()),
        "Change in similarity": list(_change(apart)),
        "Controls": list(_controls(apart)),
        "Interference": list(_interference(apart, levels)),
        "Layers": list(_layers(apart)),
        "Across runs": list(_across(snapshots)) if several else [],
        "Models and pairs": list(_stimuli()),
    }


def _learning() -> Iterator[Item]:
    yield Item("accuracy", "Accuracy by repetition (Fig. 7)", accuracy.plot_accuracy, "trials")
    yield Item("phase_table", "Phase transitions (Table 8)", phase_tables.phase_table, "trials")
    yield Item(
        "phase_intervals",
        "Bootstrap 95% intervals for the starts of phases",
        phase_tables.phase_intervals,
        "trials",
    )
    yield Item(
        "accuracy_aligned",
        "Accuracy on the phase-aligned axis (Figs. 11a, 13a, 14)",
        accuracy.plot_accuracy,
        "trials",
        {"aligned": True},
    )
    yield Item("phases", "Accuracy and phase at each repetition", phase_tables.phases, "trials")


def _change(apart: dict[str, Any]) -> Iterator[Item]:
    distinct = {"identical": False, **apart}
    yield Item(
        "change",
        "Change by group and phase (Figs. 11b, 13b)",
        change_by_group.plot_change,
        "groups",
        apart,
    )
    yield Item(
        "change", "Change by group, without x = y pairs", group_change.change, "groups", distinct
    )
    yield Item(
        "change_with_identical",
        "Change by group, with x = y pairs",
        group_change.change,
        "groups",
        apart,
    )
    yield Item("u_shape", "Is it a U?", shapes.plot_u_shape, "change", apart)
    yield Item("u_shape", "Two-lines test, without x = y pairs", shape.u_shape, "change", apart)
    yield Item(
        "u_shape_with_identical",
        "Two-lines test, with x = y pairs",
        shape.u_shape,
        "change",
        {"identical": True, **apart},
    )
    yield Item(
        "robustness",
        "Do the significant groups hold under other choices?",
        sensitivity.robustness,
        "groups",
        apart,
    )
    yield Item(
        "change_by_repetition",
        "Change at single repetitions (Fig. 8)",
        change_by_group.plot_change_by_repetition,
        "groups",
        apart,
    )
    yield Item(
        "categories",
        "Similarity categories through the phases (Fig. 10)",
        shapes.plot_categories,
        "groups",
        apart,
    )
    yield Item(
        "categories", "Similarity categories", similarity_categories.categories, "groups", apart
    )


def _controls(apart: dict[str, Any]) -> Iterator[Item]:
    yield Item("controls", "The three conditions", change_by_group.plot_controls, "controls", apart)
    yield Item("controls", "Change in each condition", group_change.controls, "controls", apart)
    for control in ("unpaired", "novel"):
        options = {"baseline": control, **apart}
        name, title = f"change_vs_{control}", f"Difference from the {control} control"
        yield Item(name, title, change_by_group.plot_change, "controls", options)
        yield Item(
            name,
            f"{title}, by group",
            group_change.change,
            "controls",
            {**options, "identical": False},
        )
        yield Item(
            f"u_shape_vs_{control}", f"{title}: two-lines test", shape.u_shape, "controls", options
        )


def _interference(apart: dict[str, Any], levels: dict[str, Any]) -> Iterator[Item]:
    by_level = {"by": "level", **levels, **apart}
    yield Item(
        "change_by_level",
        "Change by level of interference (main result)",
        change_by_group.plot_change_by_level,
        "levels",
        levels | apart,
    )
    yield Item(
        "change_by_level",
        "Change by level and group",
        group_change.change,
        "levels",
        {**by_level, "identical": False},
    )
    yield Item("u_shape_by_level", "Two-lines test by level", shape.u_shape, "levels", by_level)
    yield Item(
        "interference_regression",
        "Regression of change on similarity and interference",
        regression.interference_regression,
        "levels",
        apart,
    )
    yield Item(
        "interference",
        "Interference and its levels (Fig. 6)",
        interference.plot_interference,
        "interference",
        levels,
    )
    yield Item(
        "level_counts",
        "Pairs by level and group",
        interference_counts.level_counts,
        "interference",
        levels,
    )
    yield Item("survey", "The survey (Fig. 4)", heat_maps.plot_survey, "survey")
    yield Item(
        "balanced",
        "The balanced set (Fig. 5)",
        heat_maps.plot_survey,
        "balanced",
        {"balanced": True},
    )
    yield Item(
        "survey_counts",
        "Pairs in each cell of the survey",
        interference_counts.survey_counts,
        "survey",
    )
    yield Item(
        "forgetting",
        "Interference where forgetting starts (Fig. 9)",
        forgetting.plot_forgetting,
        "forgetting",
    )


def _layers(apart: dict[str, Any]) -> Iterator[Item]:
    depths = {"layer": list(change_by_layer.DEPTHS), **apart}
    yield Item(
        "change_by_layer",
        "The same pairs at other depths (Fig. 15b)",
        change_by_layer.plot_change_by_layer,
        "groups",
        apart,
    )
    yield Item(
        "change_by_layer",
        "Change by depth and group",
        group_change.change,
        "groups",
        {**depths, "identical": False},
    )
    yield Item(
        "u_shape_by_layer",
        "Two-lines test by depth",
        shape.u_shape,
        "change",
        {**depths, "against": "search"},
    )
    yield Item(
        "interference_by_layer",
        "Interference by layer (Fig. 16)",
        interference.plot_interference_by_layer,
        "interference",
    )


def _across(snapshots: Sequence[Snapshot]) -> Iterator[Item]:
    """Only runs that differ in no more than their model, seed or size are pooled unasked."""
    for suffix, alike in _sets(snapshots, lambda s: (*_design(s), _band(s), s.config.strategy)):
        for item in _pooled():
            yield replace(item, name=item.name + suffix, among=alike)
    for suffix, alike in _sets(snapshots, _design, varying=_band):
        title = "Pairs searched at each band of layers (Fig. 15a)"
        yield Item(
            f"change_by_band{suffix}",
            title,
            change_by_layer.plot_change_by_band,
            "groups",
            among=alike,
        )
    for suffix, alike in _sets(
        snapshots, lambda s: (s.config.metric, _band(s)), varying=interference.vocabulary_of
    ):
        title = "Interference by vocabulary (Fig. 12)"
        yield Item(
            f"interference_by_vocabulary{suffix}",
            title,
            interference.plot_interference_by_vocabulary,
            "interference",
            among=alike,
        )


def _design(snapshot: Snapshot) -> tuple[str, ...]:
    return snapshot.config.metric, snapshot.config.groups, interference.vocabulary_of(snapshot)


def _band(snapshot: Snapshot) -> str:
    return band_of(snapshot.layer, snapshot.model.layers)


def _sets(
    snapshots: Sequence[Snapshot],
    shared: Callable[[Snapshot], object],
    varying: Callable[[Snapshot], object] = lambda snapshot: snapshot.name,
) -> Iterator[tuple[str, list[Snapshot]]]:
    """The sets of runs that share one trait and differ in another, with suffixes for file names."""
    sets: dict[object, list[Snapshot]] = {}
    for snapshot in snapshots:
        sets.setdefault(shared(snapshot), []).append(snapshot)
    mixed = [alike for alike in sets.values() if len(set(map(varying, alike))) > 1]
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
    yield Item("u_shape_pooled", "Pooled two-lines test", shape.u_shape, "change", pool)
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


def _stimuli() -> Iterator[Item]:
    yield Item("models", "Models (Table 1)", stimuli.model_table, "nothing")
    yield Item("example_pairs", "Example pairs (Tables 2–7, 9, 10)", stimuli.example_pairs, "pairs")
    yield Item(
        "counts", "Pairs and trials by phase and group (Table 11)", stimuli.count_table, "trials"
    )
