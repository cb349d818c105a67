"""Which tables and figures a report holds, and in what order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from nmph_db.analysis.data.missing_data import CONTROLS
from nmph_db.analysis.data.snapshot import PAIRED, Snapshot
from nmph_db.analysis.figures import (
    accuracy,
    change_by_group,
    change_by_layer,
    forgetting,
    heat_maps,
    interference,
    shapes,
)
from nmph_db.analysis.phases import phase_tables
from nmph_db.analysis.reporting import follow_ups
from nmph_db.analysis.reporting import requirements as needs
from nmph_db.analysis.reporting.across_runs import across_runs, published
from nmph_db.analysis.reporting.comparisons import comparison_items
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.own_columns import column_items
from nmph_db.analysis.statistics import (
    group_change,
    interference_regression,
    robustness,
    similarity_categories,
    u_shape,
)
from nmph_db.analysis.tables import interference_counts, stimuli


def sections(snapshots: Sequence[Snapshot]) -> dict[str, list[Item]]:
    # A run's results must not depend on which other runs share its report.
    several = len(snapshots) > 1
    apart: dict[str, Any] = {"family": "run"} if several else {}
    levels: dict[str, Any] = {"per_run": True} if several else {}
    return {
        "Learning": list(_learning()),
        "Change in similarity": [*_change(apart), *published(snapshots)],
        "The pairs' own columns": list(column_items(snapshots, apart)),
        "Designs": list(follow_ups.designs(snapshots, apart)),
        "Controls": list(_controls(apart)),
        "Measures": list(follow_ups.measures(snapshots, apart)),
        "Heads and lesions": list(follow_ups.heads_and_lesions(snapshots, apart)),
        "Interference": list(_interference(apart, levels)),
        "Layers": list(_layers(apart)),
        "Runs compared": list(comparison_items(snapshots)) if several else [],
        "Across runs": list(across_runs(snapshots)) if several else [],
        "Models and pairs": list(_stimuli()),
    }


def _learning() -> Iterator[Item]:
    yield Item("accuracy", "Accuracy by repetition (Fig. 7)", accuracy.plot_accuracy, needs.trials)
    yield Item("phase_table", "Phase transitions (Table 8)", phase_tables.phase_table, needs.trials)
    yield Item(
        "phase_intervals",
        "Bootstrap 95% intervals for the starts of phases",
        phase_tables.phase_intervals,
        needs.trials,
    )
    yield Item(
        "accuracy_aligned",
        "Accuracy on the phase-aligned axis (Figs. 11a, 13a, 14)",
        accuracy.plot_accuracy,
        needs.trials,
        {"aligned": True},
    )
    yield Item("phases", "Accuracy and phase at each repetition", phase_tables.phases, needs.trials)


def _change(apart: dict[str, Any]) -> Iterator[Item]:
    distinct = {"identical": False, **apart}
    yield Item(
        "change",
        "Change by group and phase (Figs. 11b, 13b)",
        change_by_group.plot_change,
        needs.groups,
        apart,
    )
    yield Item(
        "change",
        "Change by group, without any x = y pairs",
        group_change.change,
        needs.groups,
        distinct,
    )
    yield Item(
        "change_with_identical",
        "Change by group, with any x = y pairs",
        group_change.change,
        needs.groups,
        apart,
    )
    yield Item(
        "change_overall",
        "Change without sorting pairs into groups",
        group_change.change,
        needs.change,
        {**distinct, "by_group": False},
    )
    yield Item("u_shape", "Is it a U?", shapes.plot_u_shape, needs.change, apart)
    yield Item(
        "u_shape", "Two-lines test, without any x = y pairs", u_shape.u_shape, needs.change, apart
    )
    yield Item(
        "u_shape_with_identical",
        "Two-lines test, with any x = y pairs",
        u_shape.u_shape,
        needs.change,
        {"identical": True, **apart},
    )
    yield Item(
        "robustness",
        "Do the significant groups hold under other choices?",
        robustness.robustness,
        needs.groups,
        apart,
    )
    yield Item(
        "change_by_repetition",
        "Change at single repetitions (Fig. 8)",
        change_by_group.plot_change_by_repetition,
        needs.groups,
        apart,
    )
    yield Item(
        "categories",
        "Similarity categories through the phases (Fig. 10)",
        shapes.plot_categories,
        needs.groups,
        apart,
    )
    yield Item(
        "categories", "Similarity categories", similarity_categories.categories, needs.groups, apart
    )


def _controls(apart: dict[str, Any]) -> Iterator[Item]:
    three = [PAIRED, *CONTROLS]
    options, need = {"condition": three, **apart}, partial(needs.groups, conditions=three)
    title = "Change in paired and in its controls"
    yield Item("controls", title, change_by_group.plot_controls, need, options)
    yield Item("controls", title, group_change.controls, need, options)
    for control in CONTROLS[::-1]:
        shared = partial(needs.change, conditions=[PAIRED, control])
        grouped = partial(needs.groups, conditions=[PAIRED, control])
        options = {"baseline": control, **apart}
        distinct = {**options, "identical": False}
        name, title = f"change_vs_{control}", f"Difference from the {control} control"
        yield Item(name, title, change_by_group.plot_change, grouped, options)
        yield Item(
            f"{name}_overall",
            f"{title}, over all groups",
            group_change.change,
            shared,
            {**distinct, "by_group": False},
        )
        yield Item(name, f"{title}, by group", group_change.change, grouped, distinct)
        yield Item(
            f"u_shape_vs_{control}", f"{title}: two-lines test", u_shape.u_shape, shared, options
        )


def _interference(apart: dict[str, Any], levels: dict[str, Any]) -> Iterator[Item]:
    by_level = {"by": "level", **levels, **apart}
    yield Item(
        "change_by_level",
        "Change by level of interference (main result)",
        change_by_group.plot_change_by_level,
        needs.grouped_levels,
        levels | apart,
    )
    yield Item(
        "change_by_level",
        "Change by level and group",
        group_change.change,
        needs.grouped_levels,
        {**by_level, "identical": False},
    )
    yield Item(
        "u_shape_by_level", "Two-lines test by level", u_shape.u_shape, needs.levels, by_level
    )
    yield Item(
        "interference_regression",
        "Regression of change on similarity and interference",
        interference_regression.interference_regression,
        needs.levels,
        apart,
    )
    yield Item(
        "interference",
        "Interference and its levels (Fig. 6)",
        interference.plot_interference,
        needs.interference,
        levels,
    )
    yield Item(
        "level_counts",
        "Pairs by level and group",
        interference_counts.level_counts,
        needs.interference,
        levels,
    )
    yield Item("survey", "The survey (Fig. 4)", heat_maps.plot_survey, needs.survey)
    yield Item(
        "balanced",
        "The balanced set (Fig. 5)",
        heat_maps.plot_survey,
        needs.balanced,
        {"balanced": True},
    )
    yield Item(
        "survey_counts",
        "Pairs in each cell of the survey",
        interference_counts.survey_counts,
        needs.survey,
    )
    yield Item(
        "forgetting",
        "Interference where forgetting starts (Fig. 9)",
        forgetting.plot_forgetting,
        needs.forgetting,
    )


def _layers(apart: dict[str, Any]) -> Iterator[Item]:
    depths = {"layer": list(change_by_layer.DEPTHS), **apart}
    yield Item(
        "change_by_layer",
        "The same pairs at other depths (Fig. 15b)",
        change_by_layer.plot_change_by_layer,
        needs.groups,
        apart,
    )
    yield Item(
        "change_by_layer",
        "Change by depth and group",
        group_change.change,
        needs.groups,
        {**depths, "identical": False},
    )
    yield Item(
        "u_shape_by_layer",
        "Two-lines test by depth",
        u_shape.u_shape,
        needs.change,
        {**depths, "against": "search"},
    )
    yield Item(
        "interference_by_layer",
        "Interference by layer (Fig. 16)",
        interference.plot_interference_by_layer,
        needs.interference,
    )


def _stimuli() -> Iterator[Item]:
    yield Item("models", "Models (Table 1)", stimuli.model_table, needs.nothing)
    yield Item(
        "example_pairs", "Example pairs (Tables 2–7, 9, 10)", stimuli.example_pairs, needs.pairs
    )
    yield Item(
        "counts",
        "Pairs and trials by phase and group (Table 11)",
        stimuli.count_table,
        needs.trials,
    )
