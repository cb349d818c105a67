"""The part of a report that compares runs, and which runs are compared unasked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from nmph_db.analysis.data.layers import band_of
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.data.words import word_keys
from nmph_db.analysis.figures.accuracy import plot_accuracy
from nmph_db.analysis.figures.comparison import plot_compare
from nmph_db.analysis.reporting import requirements as needs
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.phrases import sizes
from nmph_db.analysis.reporting.run_results import PREDICTED
from nmph_db.analysis.results import counted
from nmph_db.analysis.statistics.comparison import compare, no_shared_words
from nmph_db.analysis.statistics.learning_speed import ALL_PHASES
from nmph_db.analysis.statistics.run_order import series_of, sole_axis


class Traits(NamedTuple):
    """What must overlap or agree for two runs to be compared."""

    words: set[tuple[str, ...]]
    points: dict[int, str]
    similarity: tuple[str, str]


class Comparison(NamedTuple):
    runs: list[Snapshot]
    options: dict[str, Any]


def comparison_items(snapshots: Sequence[Snapshot]) -> Iterator[Item]:
    title = "Accuracy of each run"
    yield Item("accuracy_overlaid", title, plot_accuracy, needs.trials, {"overlay": True}, None, id)
    traits = _traits(snapshots)
    for number, (runs, options) in enumerate(_comparisons(traits), 1):
        title = f"Difference in {PREDICTED[options['value']]}, on the same words"
        name = f"compare_{options['value']}_{number}"
        for function in (plot_compare, compare):
            yield Item(name, title, function, needs.nothing, options, runs)
    for snapshot, own in list(traits.items())[1:]:
        if not any(own.words & traits[other].words for other in traits if other is not snapshot):
            need = partial(_unmatched, next(iter(traits)))
            yield Item("compare", "Differences on the same words", compare, need, among=[snapshot])


def comparison_findings(snapshots: Sequence[Snapshot]) -> Iterator[str]:
    for runs, options in _comparisons(_traits(snapshots)) if len(snapshots) > 1 else ():
        for run, rows in compare(runs, **options).groupby("run", sort=False):
            first = rows.iloc[0]
            # Accuracy belongs to no phase.
            difference = sizes(rows).replace(f" in {ALL_PHASES} (", " (")
            yield (
                f"{run}: On the {counted(first['n'], 'pair')} of words shared with "
                f"{first['baseline_run']}, {PREDICTED[options['value']]} differs from that run's "
                f"by {difference}."
            )


def _unmatched(first: Snapshot, other: Snapshot) -> None:
    raise no_shared_words(first, other)


def _traits(snapshots: Sequence[Snapshot]) -> dict[Snapshot, Traits]:
    found = {}
    for snapshot in (s for s in snapshots if not needs.lacking(s, needs.change)):
        timeline = needs.trials(snapshot)
        words = word_keys(snapshot)[needs.change(snapshot) & ~snapshot.identical]
        found[snapshot] = Traits(
            set(words.itertuples(index=False, name=None)),
            dict(zip(timeline.grid[1:], timeline.phases[1:], strict=True)),
            (snapshot.config.metric, band_of(snapshot.layer, snapshot.model.layers)),
        )
    return found


def _comparisons(traits: dict[Snapshot, Traits]) -> Iterator[Comparison]:
    """Each run is compared with the first that suits it."""
    checks: dict[str, Callable[[Traits, Traits], bool]] = {
        "accuracy": _same_stimuli,
        "delta": _same_measurement,
    }
    for value, suits in checks.items():
        sets: list[list[Snapshot]] = []
        for snapshot, own in traits.items():
            if suited := [runs for runs in sets if suits(traits[runs[0]], own)]:
                suited[0].append(snapshot)
            else:
                sets.append([snapshot])
        for runs in (runs for runs in sets if len(runs) > 1):
            along = sole_axis(runs)
            ((first, *others),) = series_of(runs, along)
            sorts = along and all(suits(traits[first], traits[other]) for other in others)
            yield Comparison(runs, {"along": along, "value": value} if sorts else {"value": value})


def _same_stimuli(one: Traits, other: Traits) -> bool:
    """Searches share a few pairs by chance, and those would not stand for either run."""
    most = 2 * len(one.words & other.words) > min(len(one.words), len(other.words))
    return most and bool(one.points.keys() & other.points.keys())


def _same_measurement(one: Traits, other: Traits) -> bool:
    in_step = bool(one.points.items() & other.points.items())
    return _same_stimuli(one, other) and in_step and one.similarity == other.similarity
