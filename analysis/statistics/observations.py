"""Turn runs into one row a unit of observation, with its change in similarity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.interference_levels import interference_levels, interference_of
from nmph_db.analysis.data.layers import LayerSet, band_of, layer_sets
from nmph_db.analysis.data.pooling import repeated, require_poolable
from nmph_db.analysis.data.snapshot import Array, Snapshot
from nmph_db.analysis.phases.timeline import Timeline, timelines
from nmph_db.analysis.results import PHASES, Basis
from nmph_db.analysis.statistics.selection import BUILT_IN, EXTRA_PREFIX, Selection
from nmph_db.config.grid import format_grid
from nmph_db.inputs.extras import PREFIX
from nmph_db.records import CONDITIONS


class Observations(NamedTuple):
    """A row's `delta` is NaN when a filter left it no trial; its cell is then still listed."""

    rows: pd.DataFrame
    basis: Basis
    details: dict[str, Any]


def observe(snapshots: Sequence[Snapshot], selection: Selection) -> Observations:
    by = selection.by
    measured = layer_sets(snapshots, selection.layer, split="layer" in by, pool=selection.pool)
    if selection.pool:
        own_bands = selection.layer is None and "band" in by
        require_poolable(snapshots, None if own_bands else measured)
    found, basis = timelines(
        snapshots, selection.repetitions, selection.phases, selection.threshold
    )
    rows = pd.concat(
        [_of_run(timeline, own, selection) for timeline, own in zip(found, measured, strict=True)],
        ignore_index=True,
    )
    details: dict[str, Any] = {"unit": selection.unit, "baseline": selection.baseline}
    if "level" in by:
        levels = interference_levels(snapshots, per_run=selection.per_run)
        rows = rows.merge(levels[["run", "pair_id", "level"]], on=["run", "pair_id"])
        basis.warn(levels.attrs["warnings"])
        details |= {name: levels.attrs[name] for name in ("thresholds", "counts")}
    basis.warn(
        f"{s.name}: by={name!r} is not the pairs' own column; for that, use '{PREFIX}{name}'."
        for s in snapshots
        for name in by
        if name in BUILT_IN and PREFIX + name in s.run.extra_columns
    )
    if selection.pool and (again := repeated(rows, ["phase", "layer"])).any():
        count = len(rows[again].drop_duplicates(["run", "pair_id"]))
        basis.warn(
            [f"{count} pairs repeat those of an earlier run of their model, and count once."]
        )
        rows = rows[~again]
    return Observations(rows.reset_index(drop=True), basis, details)


def _of_run(timeline: Timeline, measured: list[LayerSet], selection: Selection) -> pd.DataFrame:
    snapshot = timeline.snapshot
    if len(timeline.grid) == 1:
        raise missing_data.no_longer_grid(snapshot, "repetitions after the first")
    controls = CONDITIONS[1:] if selection.all_conditions else filter(None, [selection.baseline])
    conditions = ["paired", *controls]
    if len(conditions) > 1 and not snapshot.config.control:
        raise missing_data.no_controls(snapshot, conditions[1], timeline.grid)
    for condition in conditions:
        snapshot.fetch((n for m in measured for n in m.layers), condition, selection.balanced)
    parts = [
        part
        for measure in measured
        for part in _of_measure(timeline, measure, conditions, selection)
    ]
    if not parts:
        raise missing_data.no_controls(snapshot, conditions[1], timeline.grid)
    rows = pd.concat(parts, ignore_index=True)
    return rows.join(_traits(snapshot, selection), on="pair_id")


def _of_measure(
    timeline: Timeline, measure: LayerSet, conditions: list[str], selection: Selection
) -> Iterator[pd.DataFrame]:
    snapshot, last = timeline.snapshot, timeline.snapshot.model.layers
    similarity = {c: snapshot.similarity(measure.layers, c, selection.balanced) for c in conditions}
    initial = similarity["paired"][:, 0]
    usable = timeline.whole & (snapshot.own | selection.balanced)
    per_pair = {"pair_id": snapshot.pairs["pair_id"].to_numpy(), "initial": initial}
    if selection.with_interference:
        per_pair["interference"] = interference_of(snapshot, measure.layers).mean(axis=1)
        usable = usable & ~np.isnan(per_pair["interference"])
    labels: dict[str, Any] = {"run": snapshot.name, "layer": measure.label}
    if "band" in selection.by:
        named = measure.label in ("early", "mid", "late")
        labels["band"] = measure.label if named else band_of(measure.layers[0], last)
    for phase in PHASES:
        columns = np.searchsorted(snapshot.grid, [r for r in timeline.points(phase) if r > 1])
        measured = {c: ~np.isnan(values[:, columns]) for c, values in similarity.items()}
        present = [c for c in conditions if measured[c][usable].any()]
        if len(present) < min(len(conditions), 2):
            continue
        # Conditions are compared on the same repetitions of the same pairs.
        shared = np.all([measured[c] for c in present], axis=0)
        points = shared[usable].any(axis=0)
        kept = np.flatnonzero(usable & shared[:, points].all(axis=1))
        columns = columns[points]
        if not len(columns) or not len(kept):
            continue
        cut = np.ix_(kept, columns)
        start = similarity[selection.baseline][cut] if selection.baseline else initial[kept, None]
        for condition in present if selection.all_conditions else ["paired"]:
            delta = similarity[condition][cut] - start
            if selection.correct_only:
                delta = np.where(snapshot.correct[cut] == 1, delta, np.nan)
            own = {name: values[kept] for name, values in per_pair.items()}
            units = _units(delta, own, snapshot.grid[columns].tolist(), selection)
            yield pd.DataFrame({**units, **labels, "phase": phase, "condition": condition})


def _units(
    delta: Array, per_pair: dict[str, Any], points: list[int], selection: Selection
) -> dict[str, Any]:
    if selection.unit == "pair" and "repetition" not in selection.by:
        mean = np.ma.masked_invalid(delta).mean(axis=1).filled(np.nan)
        return {**per_pair, "delta": mean, "repetitions": format_grid(points)}
    repetition = np.tile(points, len(delta))
    return {
        **{name: np.repeat(values, len(points)) for name, values in per_pair.items()},
        "delta": delta.ravel(),
        "repetition": repetition,
        "repetitions": repetition.astype(str)
        if "repetition" in selection.by
        else format_grid(points),
    }


def _traits(snapshot: Snapshot, selection: Selection) -> pd.DataFrame:
    pairs = snapshot.pairs.set_index("pair_id")
    traits = pairs[["x_id", "y_id", "similarity_group", "source"]].assign(
        search_initial=pairs["initial_similarity"],
        identical=pairs["x_id"] == pairs["y_id"],
        weights=snapshot.model.commit_hash,
        # Models that share a tokenizer and a seed also share their cues.
        cue=snapshot.model.tokenizer_hash + pairs["x_id"].map(":{}".format),
    )
    for name in selection.by:
        if name not in BUILT_IN:
            traits[name] = pairs[name.removeprefix(EXTRA_PREFIX)]
    return traits
