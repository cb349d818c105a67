"""The parts of a report that combine runs, and which runs are combined unasked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nmph_db.analysis.data.layers import band_of
from nmph_db.analysis.data.missing_data import fitting
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.figures.accuracy import plot_accuracy
from nmph_db.analysis.figures.as_published import plot_as_published
from nmph_db.analysis.figures.change_by_group import plot_change, plot_change_by_level
from nmph_db.analysis.figures.change_by_layer import plot_change_by_band
from nmph_db.analysis.figures.heat_maps import plot_survey
from nmph_db.analysis.figures.interference import (
    plot_interference,
    plot_interference_by_vocabulary,
    vocabulary_of,
)
from nmph_db.analysis.figures.shapes import plot_categories
from nmph_db.analysis.reporting import requirements as needs
from nmph_db.analysis.reporting.item import Item, alike
from nmph_db.analysis.statistics.as_published import as_published
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.u_shape import u_shape
from nmph_db.config.grid import LONG_GRID
from nmph_db.store.queries.lists import same_list

# Pooled runs may differ in these options, which give another model, another sample of pairs, or
# trials that are not pooled. Any other option keeps runs apart, including one that is added later.
_MAY_DIFFER = (
    *("model", "seed", "per_group", "patience", "tags", "interference_repetitions"),
    *("control", "control_repetitions", "designs", "design_repetitions", "measures"),
    *("lesion", "ablation", "head_scores", "columns", "encoding"),
)
_OF_SEARCH = (
    "strategy",
    "candidates",
    "max_steps",
    "screen_batch",
    "armijo",
    "shrink",
    "min_bound",
)
_OF_SURVEY = ("survey", "balanced_per_cell", "interference_bin")
_OF_INTERFERENCE = ("interference_sample", *_OF_SURVEY)
_COMMIT = re.compile("[0-9a-f]{40}")


def across_runs(snapshots: Sequence[Snapshot]) -> Iterator[Item]:
    made = {snapshot: _how_made(snapshot, snapshots) for snapshot in snapshots}

    def among_alike(items: Sequence[Item], *apart_from: str) -> Iterator[Item]:
        def shared(snapshot: Snapshot) -> object:
            return tuple(text for name, text in made[snapshot].items() if name not in apart_from)

        for suffix, runs in alike(snapshots, shared, fewest=2):
            for item in items:
                yield replace(item, name=item.name + suffix, among=runs, varying=item.varying or id)

    title = "Runs at each band of layers (Fig. 15a)"
    by_band = Item("change_by_band", title, plot_change_by_band, needs.groups, varying=_band)
    by_vocabulary = Item(
        "interference_by_vocabulary",
        "Interference by vocabulary (Fig. 12)",
        plot_interference_by_vocabulary,
        needs.interference,
        varying=vocabulary_of,
    )
    yield from among_alike(_pooled_change(), *_OF_INTERFERENCE)
    yield from among_alike(_pooled_interference())
    yield from among_alike([by_band], "layer", *_OF_INTERFERENCE)
    yield from among_alike([by_vocabulary], "vocabulary", "pairs", "repetitions", *_OF_SURVEY)


def published(snapshots: Sequence[Snapshot]) -> Iterator[Item]:
    """The recipe merges runs, so each set of runs that were made alike has its own steps."""

    def shared(snapshot: Snapshot) -> object:
        made = _how_made(snapshot, snapshots)
        return tuple(text for name, text in made.items() if name not in _OF_INTERFERENCE)

    for suffix, runs in alike(snapshots, shared):
        for function in (plot_as_published, as_published):
            title = "The paper's recipe, undone one step at a time"
            yield Item(f"as_published{suffix}", title, function, needs.testable_group, among=runs)


def kept_apart(snapshots: Sequence[Snapshot]) -> Iterator[str]:
    """A warning for each way in which the runs were not made alike."""
    made = {snapshot.name: _how_made(snapshot, snapshots) for snapshot in snapshots}
    for option in made[snapshots[0].name]:
        runs: dict[str, list[str]] = {}
        for name, options in made.items():
            if options[option] or option not in _OF_SEARCH:
                runs.setdefault(options[option] or "none", []).append(name)
        if len(runs) > 1:
            scope = " by interference" if option in _OF_INTERFERENCE else ""
            sides = "; ".join(f"{text} in {', '.join(names)}" for text, names in runs.items())
            yield f"Runs that differ in {option} are not pooled{scope}: {sides}."


def _how_made(snapshot: Snapshot, snapshots: Sequence[Snapshot]) -> dict[str, str]:
    """All that must agree, in terms that mean the same for any model."""
    config, edges = snapshot.config, snapshot.edges
    made = {name: text for name, text in config.as_text().items() if name not in _MAY_DIFFER}
    for option in ("pairs", "vocabulary"):  # each tokenizer gives one list another fingerprint
        same = (other for other in snapshots if same_list(option, snapshot.run, other.run))
        made[option] = next(same, snapshot).config.as_text()[option]
    if config.pairs:
        made |= dict.fromkeys(_OF_SEARCH, "")
    else:
        made["pairs"] = "searched pairs"
    made["revision"] = _revision(snapshot, snapshots)
    made["layer"] = _band(snapshot)
    made["method version"] = str(snapshot.run.method_version)
    if config.grid == fitting(snapshot, LONG_GRID):
        made["repetitions"] = "long"
    if edges != config.similarity_groups.edges:
        made["groups"] = ",".join(map(str, edges))
    return made


def _revision(snapshot: Snapshot, snapshots: Sequence[Snapshot]) -> str:
    """Commits compare only within a model. Between models, a branch or tag still tells."""
    runs = [other for other in snapshots if other.model.name == snapshot.model.name]
    if len({other.model.commit_hash for other in runs}) > 1:
        return snapshot.model.commit_hash
    asked = (other.config.revision or "main" for other in runs)
    return next((name for name in asked if not _COMMIT.fullmatch(name)), "main")


def _band(snapshot: Snapshot) -> str:
    return band_of(snapshot.layer, snapshot.model.layers)


def _pooled_change() -> list[Item]:
    pool = {"pool": True}
    return [
        Item(
            "accuracy_pooled",
            "Mean accuracy over runs (Figs. 11a, 13a, 14)",
            plot_accuracy,
            needs.trials,
            {"aligned": True},
        ),
        Item("change_pooled", "Change, pooled over runs", plot_change, needs.groups, pool),
        Item(
            "change_pooled",
            "Pooled change by group",
            change,
            needs.groups,
            {**pool, "identical": False},
        ),
        Item("u_shape_pooled", "Pooled two-lines test", u_shape, needs.change, pool),
        Item(
            "categories_pooled",
            "Pooled similarity categories (Fig. 10)",
            plot_categories,
            needs.groups,
            pool,
        ),
    ]


def _pooled_interference() -> list[Item]:
    pool = {"pool": True}
    return [
        Item(
            "change_by_level_pooled",
            "Pooled change by level of interference",
            plot_change_by_level,
            needs.grouped_levels,
            pool,
        ),
        Item(
            "interference_pooled",
            "Pooled interference levels (Fig. 6)",
            plot_interference,
            needs.interference,
        ),
        Item(
            "survey_pooled", "The surveys and their sum (Fig. 4)", plot_survey, needs.survey, pool
        ),
        Item(
            "balanced_pooled",
            "The balanced sets and their sum (Fig. 5)",
            plot_survey,
            needs.balanced,
            {**pool, "balanced": True},
        ),
    ]
