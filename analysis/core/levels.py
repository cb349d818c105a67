"""Low, mid and high vocabulary interference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.checks import check_share
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.layers import layer_sets
from nmph_db.analysis.core.notices import ANALYSE, Notice, Remedy
from nmph_db.analysis.core.pooling import require_same_metric
from nmph_db.analysis.core.result import LEVELS, Result
from nmph_db.analysis.core.snapshot import Array, Snapshot
from nmph_db.display import counted
from nmph_db.errors import InputError

# Levels mostly tell runs apart when one level holds this much of a run, against a third expected.
_LOPSIDED = 2 / 3
# Beyond this correlation, initial similarity explains half of the variance of interference.
_CONFOUNDED = 0.5**0.5


def interference_of(
    snapshot: Snapshot, layers: Sequence[int] | None = None, repetition: int = 1
) -> Array:
    """Pair × layer, with NaN for the pairs still to be measured."""
    values = snapshot.interference(layers or [snapshot.layer], repetition).astype(float)
    if np.isnan(values).all():
        raise lacks.no_interference(snapshot, [repetition])
    return values


def interference_levels(
    runs: Sequence[Snapshot], choices: Choices, quantiles: tuple[float, float] = (1 / 3, 2 / 3)
) -> Result:
    """Each pair's interference before learning, and its tertile: low, mid or high.

    Tertiles are taken over all the runs together, unless `per_run`. A value on a threshold goes to
    the level below. `attrs` holds each run's `thresholds` and its `counts` by level.

    >>> levels = analysis.interference_levels(run)
    >>> sum(levels.attrs["counts"][run.name].values()) == len(levels)
    True
    """
    cuts = [check_share("A quantile", cut) for cut in np.atleast_1d(quantiles)]
    if len(cuts) != 2 or cuts[0] >= cuts[1]:
        raise InputError(f"quantiles must be two rising shares, not {quantiles!r}.")
    together = not choices.per_run
    runs = regrouped(runs, choices.groups, together)
    if together:
        require_same_metric(runs, "Take interference levels for each run: per_run=True.")
    result, parts = Result.start(runs, choices), []
    for run, (chosen, *others) in zip(runs, layer_sets(runs, choices.layer), strict=True):
        if others:
            raise InputError("Interference levels take one layer or band.")
        values = interference_of(run, chosen.layers).mean(axis=1)
        part = run.pairs[["pair_id", "similarity_group", "source"]]
        parts.append(part.assign(run=run.name, interference=values)[~np.isnan(values)])
        result.tell(*_doubts(run, values))
    table = pd.concat(parts, ignore_index=True)
    thresholds, counts = {}, {}
    for name, own in table.groupby("run", sort=False):
        low, high = np.quantile((table if together else own)["interference"], cuts).tolist()
        level = np.take(LEVELS, np.searchsorted([low, high], own["interference"]))
        table.loc[own.index, "level"] = level
        table.loc[own.index, ["low_threshold", "high_threshold"]] = [low, high]
        thresholds[name] = [low, high]
        counts[name] = {label: int((level == label).sum()) for label in LEVELS}
        most = str(pd.Series(counts[name]).idxmax())
        if len(runs) > 1 and together and counts[name][most] > _LOPSIDED * len(own):
            text = (
                f"{counts[name][most]} of {len(own)} pairs are {most} in interference, so pooled "
                "levels mostly sort the runs."
            )
            remedy = Remedy("For each run's own levels", ANALYSE, options={"per_run": True})
            result.tell(Notice("levels_sort_runs", text, str(name), remedy))
    first = ["run", "pair_id", "interference", "level"]
    table = table[[*first, *table.columns.drop(first)]]
    return result.of(table, thresholds=thresholds, counts=counts)


def _doubts(run: Snapshot, interference: Array) -> Iterator[Notice]:
    both = run.pairs[["initial_similarity"]].assign(interference=interference)
    correlation = both.corr().to_numpy()[0, 1]
    if abs(correlation) > _CONFOUNDED:
        text = (
            f"Interference correlates {correlation:+.2f} with initial similarity, so the levels "
            "cover different groups. Compare them only within a group."
        )
        remedy = lacks.extension(run, "A balanced set helps", survey=True)
        yield Notice("levels_sort_groups", text, run.name, None if run.config.survey else remedy)
    if waiting := int(np.isnan(interference).sum()):
        text = f"There is no interference yet for {counted(waiting, 'pair')}."
        yield Notice("interference_waiting", text, run.name)
