"""Low, mid and high vocabulary interference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, check_share, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import layer_sets
from nmph_db.analysis.data.pooling import require_same_metric
from nmph_db.analysis.data.snapshot import Array, Runs, Snapshot, basis_of, read
from nmph_db.analysis.results import LEVELS, counted, entry_point
from nmph_db.errors import InputError

TERTILES = (1 / 3, 2 / 3)
# Levels mostly tell runs apart when one level holds this much of a run, against a third expected.
_LOPSIDED = 2 / 3
# Beyond this correlation, initial similarity explains half of the variance of interference.
_CONFOUNDED = 0.5**0.5


def has_interference(snapshot: Snapshot, repetition: int = 1) -> bool:
    return not np.isnan(snapshot.interference([snapshot.layer], repetition).astype(float)).all()


def interference_of(snapshot: Snapshot, layers: Sequence[int], repetition: int = 1) -> Array:
    """Pair × layer, with NaN for the pairs still to be measured."""
    values = snapshot.interference(layers, repetition).astype(float)
    if np.isnan(values).all():
        raise missing_data.no_interference(snapshot, [repetition])
    return values


@entry_point
@takes(Grouping)
def interference_levels(
    runs: Runs,
    *,
    layer: int | str | None = None,
    per_run: bool = False,
    quantiles: tuple[float, float] = TERTILES,
    **shared: Any,
) -> pd.DataFrame:
    """Each pair's interference before learning, and its tertile: low, mid or high.

    Tertiles are taken over all the runs together, unless `per_run`. A value on a threshold goes to
    the level below. `attrs` holds each run's `thresholds` and its `counts` by level.

    >>> levels = analysis.interference_levels(run)
    >>> sum(levels.attrs["counts"][run.name].values()) == len(levels)
    True
    """
    check_flags(per_run=per_run)
    cuts = [check_share("A quantile", cut) for cut in np.atleast_1d(quantiles)]
    if len(cuts) != 2 or cuts[0] >= cuts[1]:
        raise InputError(f"quantiles must be two rising shares, not {quantiles!r}.")
    snapshots = Grouping(**shared).applied(read(runs), together=not per_run)
    if not per_run:
        require_same_metric(snapshots, "Take interference levels for each run: per_run=True.")
    basis, parts = basis_of(snapshots), []
    for snapshot, (chosen, *others) in zip(snapshots, layer_sets(snapshots, layer), strict=True):
        if others:
            raise InputError("Interference levels take one layer or band.")
        values = interference_of(snapshot, chosen.layers).mean(axis=1)
        part = snapshot.pairs[["pair_id", "similarity_group", "source"]]
        parts.append(part.assign(run=snapshot.name, interference=values)[~np.isnan(values)])
        basis.warn(_confounding(snapshot, values))
        if waiting := int(np.isnan(values).sum()):
            basis.warn([f"{snapshot.name}: no interference yet for {counted(waiting, 'pair')}."])
    table = pd.concat(parts, ignore_index=True)
    thresholds, counts = {}, {}
    for name, own in table.groupby("run", sort=False):
        low, high = np.quantile((own if per_run else table)["interference"], cuts).tolist()
        level = np.take(LEVELS, np.searchsorted([low, high], own["interference"]))
        table.loc[own.index, "level"] = level
        table.loc[own.index, ["low_threshold", "high_threshold"]] = [low, high]
        thresholds[name] = [low, high]
        counts[name] = {label: int((level == label).sum()) for label in LEVELS}
        most = str(pd.Series(counts[name]).idxmax())
        if len(snapshots) > 1 and not per_run and counts[name][most] > _LOPSIDED * len(own):
            basis.warn(
                [
                    f"{name}: {counts[name][most]} of {len(own)} pairs are {most} in interference, "
                    "so pooled levels mostly sort the runs. Compare "
                    "analysis.interference_levels(runs, per_run=True)."
                ]
            )
    first = ["run", "pair_id", "interference", "level"]
    table = table[[*first, *table.columns.drop(first)]]
    return basis.attach(table, thresholds=thresholds, counts=counts)


def _confounding(snapshot: Snapshot, interference: Array) -> Iterator[str]:
    both = snapshot.pairs[["initial_similarity"]].assign(interference=interference)
    correlation = both.corr().to_numpy()[0, 1]
    if abs(correlation) > _CONFOUNDED:
        remedy = f" A balanced set helps: {missing_data.command(snapshot, 'extend', '--survey')}"
        yield (
            f"{snapshot.name}: interference correlates {correlation:+.2f} with initial similarity, "
            "so the levels cover different groups. Compare them only within a group."
            + ("" if snapshot.config.survey else remedy)
        )
