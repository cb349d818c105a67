"""Turn runs into one row a unit of observation, with its value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.interference_levels import interference_levels, interference_of
from nmph_db.analysis.data.layers import LayerSet, as_band, layer_sets
from nmph_db.analysis.data.outcome import VALUE_LABELS, fetch_values, require_values
from nmph_db.analysis.data.pooling import repeated, require_poolable, require_same_designs
from nmph_db.analysis.data.predictors import is_continuous
from nmph_db.analysis.data.snapshot import TRIAL_VALUES, Array, Mask, Snapshot
from nmph_db.analysis.data.words import with_words
from nmph_db.analysis.phases.timeline import Timeline, timelines
from nmph_db.analysis.results import PHASES, POOLED, Basis, counted
from nmph_db.analysis.statistics.selection import BUILT_IN, Selection, users_column, users_name
from nmph_db.errors import InputError
from nmph_db.reserved_names import SUPPLIED


class Observations(NamedTuple):
    """One row a run, phase, layer, condition and pair; or trial, if that is the unit.

    `value` is NaN when a filter left a row no trial, so that its cell is still listed. `initial`
    and `later` are the condition's similarity at the first repetition and at those in `points`.
    `details` belongs in the result's `attrs`.
    """

    rows: pd.DataFrame
    basis: Basis
    details: dict[str, Any]


class SharedTrials(NamedTuple):
    """In one phase, the places in a snapshot's arrays that some conditions all have."""

    phase: str
    conditions: list[str]
    pairs: NDArray[np.intp]
    columns: NDArray[np.intp]


def observe(snapshots: Sequence[Snapshot], selection: Selection) -> Observations:
    by = selection.by
    snapshots = selection.applied(snapshots, together=selection.pool)
    for snapshot in snapshots:
        require_values(snapshot, selection.values)
        missing_data.require_conditions(snapshot, selection.conditions)
    sets = layer_sets(snapshots, selection.layer, split="layer" in by, pool=selection.pool)
    if set(selection.values) <= set(TRIAL_VALUES) and max(map(len, sets)) > 1:
        raise InputError(f"{selection.value} belongs to a trial, and does not differ by layer.")
    if selection.pool:
        own_bands = selection.layer is None and "band" in by
        require_poolable(snapshots, None if own_bands else sets)
        require_same_designs(snapshots, selection.conditions)
    found, basis = timelines(snapshots, selection)
    rows = pd.concat(
        [rows_of_run(timeline, own, selection) for timeline, own in zip(found, sets, strict=True)],
        ignore_index=True,
    )
    if selection.pool and len({snapshot.model.tokenizer_hash for snapshot in snapshots}) > 1:
        # Ids mean nothing across tokenizers, and the same word is one cluster.
        rows["cue"] = with_words(rows[["run", "pair_id"]], snapshots)["x_word"]
    details = _details(snapshots, sets, selection, rows)
    if "level" in by:
        levels = interference_levels(snapshots, per_run=selection.per_run)
        rows = rows.merge(levels[["run", "pair_id", "level"]], on=["run", "pair_id"])
        basis.warn(levels.attrs["warnings"])
        details |= {name: levels.attrs[name] for name in ("thresholds", "counts")}
    basis.warn(
        f"{s.name}: {name} here is not the pairs' own column. For that, use "
        f"analysis.change(run, by='{SUPPLIED}{name}')."
        for s in snapshots
        for name in by
        if name in BUILT_IN and SUPPLIED + name in s.run.extra_columns
    )
    basis.warn(continuous_warnings(rows, by))
    if selection.pool and (again := repeated(rows, ["phase", "layer"])).any():
        count = len(rows[again].drop_duplicates(["run", "pair_id"]))
        basis.warn([f"Repeats of an earlier run's pairs count once ({counted(count, 'pair')})."])
        rows = rows[~again]
    return Observations(rows.reset_index(drop=True), basis, details)


def continuous_warnings(rows: pd.DataFrame, by: Sequence[str]) -> Iterator[str]:
    for column in by:
        if column not in BUILT_IN and is_continuous(rows[column]):
            name = users_name(column)
            yield (
                f"by={name!r} makes a cell for each of its {rows[column].nunique():,} values. For "
                f"a continuous column, use analysis.regress(run, {name!r})."
            )


def shared_trials(
    timeline: Timeline, values: Mapping[str, Array], usable: Mask
) -> Iterator[SharedTrials]:
    """Conditions are compared on the same repetitions of the same pairs.

    Of more than two, those that have no trial in a phase are left out of that phase.
    """
    for phase in PHASES:
        later = [r for r in timeline.points(phase) if r > 1]
        columns = np.searchsorted(timeline.snapshot.grid, later)
        measured = {name: ~np.isnan(own[:, columns]) for name, own in values.items()}
        present = [name for name in values if measured[name][usable].any()]
        if len(present) < min(len(values), 2):
            continue
        shared = np.all([measured[name] for name in present], axis=0)
        points = shared[usable].any(axis=0)
        pairs = np.flatnonzero(usable & shared[:, points].all(axis=1))
        if points.any() and len(pairs):
            yield SharedTrials(phase, present, pairs, columns[points])


def comparable_pairs(timeline: Timeline, conditions: Sequence[str]) -> Mask:
    """The run's own pairs on which these conditions can be compared, judged by trials alone."""
    snapshot = timeline.snapshot
    trials = {name: snapshot.trials(condition=name) for name in conditions}
    found = np.zeros(len(snapshot.pairs), bool)
    for shared in shared_trials(timeline, trials, timeline.whole & snapshot.own):
        found[shared.pairs] = True
    return found


def no_change(timeline: Timeline, conditions: Sequence[str]) -> InputError:
    """Why these conditions give no observation."""
    snapshot = timeline.snapshot
    if len(snapshot.grid) == 1:
        return missing_data.no_longer_grid(snapshot, "repetitions after the first")
    later = timeline.grid if len(timeline.grid) > 1 else snapshot.grid
    return missing_data.no_trials(snapshot, conditions, later)


def rows_of_run(timeline: Timeline, sets: list[LayerSet], selection: Selection) -> pd.DataFrame:
    snapshot = timeline.snapshot
    if len(timeline.grid) == 1 and len(snapshot.grid) > 1 and selection.repetitions is not None:
        raise InputError("repetitions leaves no point after the first, so nothing can change.")
    layers = [layer for chosen in sets for layer in chosen.layers]
    for condition in selection.conditions:
        values = ["similarity", *selection.values]
        fetch_values(snapshot, values, layers, condition, selection.balanced)
    parts = [part for chosen in sets for part in _of_layers(timeline, chosen, selection)]
    if not parts and comparable_pairs(timeline, selection.conditions).any():
        measured = [value for value in selection.values if value not in VALUE_LABELS]
        lacking = min(measured, key=lambda value: len(snapshot.layers_of(value)), default=None)
        if lacking:
            raise missing_data.no_values(snapshot, lacking, layers)
    if not parts:
        raise no_change(timeline, selection.conditions)
    rows = pd.concat(parts, ignore_index=True)
    return rows.join(traits(snapshot, selection.by), on="pair_id")


def _of_layers(
    timeline: Timeline, chosen: LayerSet, selection: Selection
) -> Iterator[pd.DataFrame]:
    snapshot, balanced = timeline.snapshot, selection.balanced
    values = {c: selection.of(snapshot, chosen.layers, c, balanced) for c in selection.conditions}
    usable = timeline.whole & (snapshot.own | balanced)
    per_pair = {"pair_id": snapshot.pairs["pair_id"].to_numpy()}
    if selection.with_interference:
        per_pair["interference"] = interference_of(snapshot, chosen.layers).mean(axis=1)
        usable = usable & ~np.isnan(per_pair["interference"])
    labels: dict[str, Any] = {"run": snapshot.name, "layer": chosen.label}
    if "band" in selection.by:
        labels["band"] = as_band(chosen, snapshot.model.layers).label
    for phase, present, pairs, columns in shared_trials(timeline, values, usable):
        cut = np.ix_(pairs, columns)
        baseline = 0 if selection.baseline is None else values[selection.baseline][cut]
        for condition in present if selection.side_by_side else [selection.condition]:
            similarity = snapshot.at_layers("similarity", chosen.layers, condition, balanced)
            per_trial = {"value": values[condition][cut] - baseline, "later": similarity[cut]}
            if selection.correct_only:
                correct = snapshot.trials(condition=condition)[cut] == 1
                per_trial = {k: np.where(correct, v, np.nan) for k, v in per_trial.items()}
            own = {k: v[pairs] for k, v in (per_pair | {"initial": similarity[:, 0]}).items()}
            units = _units(per_trial, own, tuple(snapshot.grid[columns].tolist()), selection)
            yield pd.DataFrame({**units, **labels, "phase": phase, "condition": condition})


def _units(
    per_trial: dict[str, Array],
    per_pair: dict[str, Any],
    points: tuple[int, ...],
    selection: Selection,
) -> dict[str, Any]:
    count = len(per_pair["pair_id"])
    if selection.unit == "pair" and "repetition" not in selection.by:
        means = {
            k: np.ma.masked_invalid(v).mean(axis=1).filled(np.nan) for k, v in per_trial.items()
        }
        return {**per_pair, **means, "points": [points] * count}
    apart = "repetition" in selection.by
    return {
        **{name: np.repeat(values, len(points)) for name, values in per_pair.items()},
        **{name: values.ravel() for name, values in per_trial.items()},
        "repetition": np.tile(points, count),
        "points": [(point,) if apart else points for point in points] * count,
    }


def traits(snapshot: Snapshot, by: Sequence[str] = ()) -> pd.DataFrame:
    """What is known of each pair before any trial, indexed by `pair_id`."""
    pairs = snapshot.pairs.set_index("pair_id")
    known = pairs[["x_id", "y_id", "similarity_group", "source"]].assign(
        search_initial=pairs["initial_similarity"],
        identical=snapshot.identical,
        weights=snapshot.model.commit_hash,
        cue=pairs["x_id"],
    )
    for column in by:
        if column not in BUILT_IN:
            known[column] = users_column(pairs, column)
    return known


def _details(
    snapshots: Sequence[Snapshot],
    sets: list[list[LayerSet]],
    selection: Selection,
    rows: pd.DataFrame,
) -> dict[str, Any]:
    """The choices, and each run's group edges and repetitions, for figures and sentences."""
    shown = {s.name: POOLED if selection.pool else s.name for s in snapshots}
    points: dict[str, dict[str, list[int]]] = {}
    for run, phase, own in rows[["run", "phase", "points"]].drop_duplicates().to_numpy():
        phases = points.setdefault(shown[run], {})
        phases[phase] = sorted({*phases.get(phase, ()), *own})
    choices = ("unit", "baseline", "condition", "value", "minus", "correct_only")
    return {
        **{name: getattr(selection, name) for name in choices},
        "groups": {shown[snapshot.name]: list(snapshot.edges) for snapshot in snapshots},
        "layers": layer_details(snapshots, sets, "band" in selection.by),
        "points": points,
    }


def layer_details(
    snapshots: Sequence[Snapshot], sets: list[list[LayerSet]], bands: bool = False
) -> dict[str, dict[str, Any]]:
    """The name and relative depth of each label in the `layer` and `band` columns."""
    details = {}
    for snapshot, own in zip(snapshots, sets, strict=True):
        last = snapshot.model.layers
        for chosen in [*own, *(as_band(chosen, last) for chosen in own if bands)]:
            depth = float(np.mean(chosen.layers)) / last
            details[str(chosen.label)] = {"name": chosen.name, "depth": depth}
    return details
