"""Turn runs into one row per unit of observation, with its value.

A row belongs to a run, phase, layer, condition and pair; or trial, if that is the unit. `value` is
NaN where a choice left it no trial, so that its cell is still listed. `initial` and `later` are the
condition's similarity at the first repetition and at those in `points`. With a baseline, `base` is
what was subtracted, and `start_gap` the difference in `initial`. A relation also has the columns
that `list_errors` needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.columns import BUILT_IN, users_column
from nmph_db.analysis.core.doubts import doubts_of, never_changes
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.layers import LayerSet, as_band, layer_sets
from nmph_db.analysis.core.levels import interference_levels, interference_of
from nmph_db.analysis.core.list_errors import parts_of, words_of
from nmph_db.analysis.core.notices import LackError
from nmph_db.analysis.core.pooling import require_poolable, require_same_designs
from nmph_db.analysis.core.recurring_pairs import count_once, have_recurring_pairs
from nmph_db.analysis.core.result import EACH_SHAM, Place, Result
from nmph_db.analysis.core.snapshot import POOLED, Array, Ints, Mask, Snapshot
from nmph_db.analysis.core.timeline import Timeline, timelines
from nmph_db.analysis.core.values import SPEEDS, VALUES, fetch_values, read_value, require_values
from nmph_db.errors import InputError


class SharedTrials(NamedTuple):
    """In one phase, the pairs and the places on a timeline that some conditions all have."""

    phase: str
    conditions: list[str]
    pairs: Ints
    places: Ints


def observe(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """A result with `rows`, and no table yet."""
    by = choices.by
    runs = regrouped(runs, choices.groups, choices.pool)
    if choices.pool:  # so that the order in which runs are given changes nothing
        runs = sorted(
            runs, key=lambda r: (-len(r.grid), r.config.seed, r.model.commit_hash, r.name)
        )
    for run in runs:
        require_values(run, choices.values)
        lacks.require_conditions(run, conditions_read(run, choices))
    sets = layer_sets(runs, choices.layer, split="layer" in by, pool=choices.pool)
    if not choices.has_layer and choices.value not in SPEEDS and max(map(len, sets)) > 1:
        raise InputError(f"{choices.value} belongs to a trial, and does not differ by layer.")
    if choices.pool:
        require_poolable(runs, None if choices.layer is None and "band" in by else sets)
        require_same_designs(runs, conditions_read(runs[0], choices)[: len(choices.conditions)])
    found, result = timelines(runs, choices)
    recurring = choices.pool and have_recurring_pairs(runs, choices)
    apart = choices.but(by=(*by, "repetition")) if recurring else choices
    parts = [rows_of_run(timeline, own, apart) for timeline, own in zip(found, sets, strict=True)]
    rows = pd.concat(parts, ignore_index=True)
    if "level" in by:
        levels = interference_levels(runs, Choices(per_run=choices.per_run))
        rows = rows.merge(levels.table[["run", "pair_id", "level"]], on=["run", "pair_id"])
        result.tell(*levels.notices)
        result.more |= levels.more
    if recurring:
        rows = count_once(rows, result)
    result.rows, result.layers = rows, places_of(runs, sets, "band" in by)
    for name, phase, own in rows[["run", "phase", "points"]].drop_duplicates().to_numpy():
        phases = result.points.setdefault(POOLED if choices.pool else name, {})
        phases[phase] = sorted({*phases.get(phase, ()), *own})
    result.tell(*doubts_of(found, choices, rows))
    return result


def labelled(result: Result) -> pd.DataFrame:
    """The rows, under the run's name that their cells get."""
    return result.rows.assign(run=POOLED) if result.choices.pool else result.rows


def conditions_read(run: Snapshot, choices: Choices) -> list[str]:
    if choices.baseline is None:
        return choices.conditions
    if choices.condition in (baselines := run.baselines(choices.baseline)):
        raise InputError(f"{choices.condition!r} is one of the shams that are its baseline.")
    return [choices.condition, *baselines]


def shared_trials(
    timeline: Timeline, values: Mapping[str, Array], usable: Mask
) -> Iterator[SharedTrials]:
    """Conditions are compared on the same repetitions of the same pairs.

    Of more than two, those that have no trial in a phase are left out of that phase.
    """
    for phase, tested in timeline.tested.items():
        places = np.searchsorted(timeline.grid, tested)
        measured = {name: ~np.isnan(own[:, places]) for name, own in values.items()}
        present = [name for name in values if measured[name][usable].any()]
        if len(present) < min(len(values), 2):
            continue
        shared = np.all([measured[name] for name in present], axis=0)
        points = shared[usable].any(axis=0)
        pairs = np.flatnonzero(usable & shared[:, points].all(axis=1))
        if points.any() and len(pairs):
            yield SharedTrials(phase, present, pairs, places[points])


def have_trials(timeline: Timeline, conditions: Sequence[str]) -> bool:
    """Whether these conditions can be compared on any of the run's own pairs."""
    run = timeline.snapshot
    trials = {name: run.stored(name)[:, timeline.columns] for name in conditions}
    return any(shared_trials(timeline, trials, timeline.whole & run.own))


def no_change(timeline: Timeline, conditions: Sequence[str]) -> LackError:
    """Why these conditions give no observation."""
    run = timeline.snapshot
    if timeline.tests_first:
        return lacks.no_trials(run, conditions, timeline.grid)
    if len(run.grid) == 1:
        return lacks.no_longer_grid(run, "repetitions after the first")
    return lacks.no_trials(run, conditions, timeline.grid if len(timeline.grid) > 1 else run.grid)


def require_later_point(timeline: Timeline, choices: Choices) -> None:
    asked_for_first = timeline.grid == [1] and choices.repetitions is not None
    if asked_for_first and len(timeline.snapshot.grid) > 1 and not timeline.tests_first:
        raise InputError(
            "repetitions leaves no point after the first, so nothing can change. At the first "
            "alone, compare value='similarity' or 'correct'."
        )


def rows_of_run(timeline: Timeline, sets: list[LayerSet], choices: Choices) -> pd.DataFrame:
    run, conditions = timeline.snapshot, conditions_read(timeline.snapshot, choices)
    require_later_point(timeline, choices)
    if conditions[0] in run.relations and not choices.has_layer:  # any stored layer will do
        stored = run.config.probed_layers
        sets = [s if set(s.layers) <= set(stored) else s._replace(layers=stored[-1:]) for s in sets]
    layers = [layer for chosen in sets for layer in chosen.layers]
    for condition in conditions:
        fetch_values(run, choices.values, layers, condition, choices.balanced)
    run.fetch("similarity", layers, conditions[0], choices.balanced)
    parts = [part for chosen in sets for part in _of_layers(timeline, chosen, choices)]
    measured = [value for value in choices.values if value not in VALUES]
    if not parts and measured and have_trials(timeline, conditions[:2]):
        rarest = min(measured, key=lambda value: len(run.layers_of(value)))
        raise lacks.no_values(run, rarest, layers)
    if not parts:
        raise no_change(timeline, conditions[: len(choices.conditions)])
    traits = _traits(run, choices.by).join([run.units(conditions), words_of(run, conditions)])
    return pd.concat(parts, ignore_index=True).join(traits, on="pair_id")


def _of_layers(timeline: Timeline, chosen: LayerSet, choices: Choices) -> Iterator[pd.DataFrame]:
    run, balanced = timeline.snapshot, choices.balanced

    def read(value: str, condition: str) -> Array:
        return read_value(run, value, chosen.layers, condition, timeline.grid, balanced)

    def start(condition: str) -> Array:
        return run.at_layers("similarity", chosen.layers, condition, balanced)[:, 0]

    values = {
        name: read(choices.value, name) - (read(choices.minus, name) if choices.minus else 0)
        for name in conditions_read(run, choices)
    }
    usable = timeline.whole & (run.own | balanced)
    of_pair = {"pair_id": run.pairs["pair_id"].to_numpy()}
    if choices.with_interference:
        of_pair["interference"] = interference_of(run, chosen.layers).mean(axis=1)
        usable = usable & ~np.isnan(of_pair["interference"])
    labels: dict[str, Any] = {"run": run.name, "layer": chosen.label}
    if "band" in choices.by:
        labels["band"] = as_band(chosen, run.model.layers).label
    for phase, present, pairs, places in shared_trials(timeline, values, usable):
        cut, points = np.ix_(pairs, places), tuple(timeline.grid[place] for place in places)
        baselines = [name for name in present if choices.baseline and name != choices.condition]
        for condition in (name for name in present if name not in baselines):
            own = of_pair | {"initial": start(condition)}
            trials = {"value": values[condition][cut], "later": read("similarity", condition)[cut]}
            if choices.value in SPEEDS:
                trials["later"] = trials["later"] * np.nan
            if baselines and is_sham(run, baselines[0]):
                trials |= {EACH_SHAM + b: trials["value"] - values[b][cut] for b in baselines}
            if baselines:
                trials["base"] = np.mean([values[name][cut] for name in baselines], axis=0)
                trials["value"] = trials["value"] - trials["base"]
            if baselines and choices.values == ["delta"]:
                own["start_gap"] = own["initial"] - np.mean(list(map(start, baselines)), axis=0)
            weights = {condition: 1.0} | {name: -1 / len(baselines) for name in baselines}
            signs = dict(zip(choices.values, (1, -1), strict=False))
            parts = parts_of(run, weights, signs, chosen.layers, timeline.grid)
            trials |= {name: part[cut] for name, part in parts.items()}
            counts = np.full(trials["value"].shape, not never_changes(run, choices, condition))
            if choices.correct_only:
                counts &= read("correct", condition)[cut] == 1
            trials = {name: np.where(counts, each, np.nan) for name, each in trials.items()}
            units = _units(trials, {name: v[pairs] for name, v in own.items()}, points, choices)
            yield pd.DataFrame({**units, **labels, "phase": phase, "condition": condition})


def is_sham(run: Snapshot, name: str) -> bool:
    return (run.known[name].design.lesion or "").startswith("sham")


def _units(
    trials: dict[str, Array], of_pair: dict[str, Any], points: tuple[int, ...], choices: Choices
) -> dict[str, Any]:
    count, apart = len(of_pair["pair_id"]), "repetition" in choices.by
    if choices.unit == "pair" and not apart:
        means = {k: np.ma.masked_invalid(v).mean(axis=1).filled(np.nan) for k, v in trials.items()}
        return {**of_pair, **means, "points": [points] * count}
    return {
        **{name: np.repeat(values, len(points)) for name, values in of_pair.items()},
        **{name: values.ravel() for name, values in trials.items()},
        "repetition": np.tile(points, count),
        "points": [(point,) if apart else points for point in points] * count,
    }


def _traits(run: Snapshot, by: Sequence[str]) -> pd.DataFrame:
    """What is known of each pair before any trial, indexed by `pair_id`."""
    pairs = run.pairs.set_index("pair_id")
    known = pairs[["x", "y", "x_id", "y_id", "source"]]
    users = {column: users_column(pairs, column) for column in by if column not in BUILT_IN}
    start = pairs["initial_similarity"]
    return known.assign(search_initial=start, **users)


def places_of(
    runs: Sequence[Snapshot], sets: list[list[LayerSet]], bands: bool = False
) -> dict[str, Place]:
    places = {}
    for run, own in zip(runs, sets, strict=True):
        last = run.model.layers
        for chosen in [*own, *(as_band(chosen, last) for chosen in own if bands)]:
            depth = float(np.mean(chosen.layers)) / last
            places[str(chosen.label)] = Place(chosen.name, depth, chosen.layers)
    return places
