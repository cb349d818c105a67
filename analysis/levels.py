"""Each pair's vocabulary interference, and its level: low, mid or high."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.layers import Layers, one_layer
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.pooling import require_same_metric
from nmph_db.analysis.result import LEVELS, Result
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.display import counted

# Levels mostly tell runs apart when one level holds this much of a run, against a third expected.
_LOPSIDED = 2 / 3
# Beyond this correlation, initial similarity explains half of the variance of interference.
_CONFOUNDED = 0.5**0.5


def interference_of(run: Snapshot, layers: Sequence[int], repetition: int = 1) -> pd.DataFrame:
    """Pair × layer, balanced pairs included. Those that are still to be measured are NaN."""
    rows = run.view.interference(layers, repetition)
    if rows.empty:
        raise lacks.no_interference(run, [repetition])
    table = rows.pivot(index="pair_id", columns="layer", values="interference")
    return table.reindex(run.all_pairs.index)


def levels_of(result: Result, layer: Layers = None) -> pd.DataFrame:
    """One row per run and pair. Tertiles are taken over all of the result's runs together."""
    require_same_metric(result.runs, "Take the levels of each run alone.")
    parts = []
    for run in result.runs:
        values = interference_of(run, one_layer(run, layer, run.layer).layers).mean(axis=1)
        own = run.all_pairs[["similarity_group", "source"]].assign(interference=values)
        parts.append(own.dropna(subset="interference").reset_index().assign(run=run.name))
        result.tell(*_doubts(run, values))
    table = pd.concat(parts, ignore_index=True)
    low, high = np.quantile(table["interference"], [1 / 3, 2 / 3])
    table["level"] = np.take(LEVELS, np.searchsorted([low, high], table["interference"]))
    for name, levels in table.groupby("run", sort=False)["level"] if len(parts) > 1 else ():
        counts = levels.value_counts()
        if counts.max() > _LOPSIDED * len(levels):
            text = (
                f"{counts.max()} of {len(levels)} pairs are {counts.idxmax()} in interference, so "
                "these levels mostly sort the runs. Analyse each run alone too."
            )
            result.tell(Notice("levels_sort_runs", text, str(name)))
    columns = ["run", "pair_id", "interference", "level", "similarity_group", "source"]
    return table[columns].assign(low_threshold=low, high_threshold=high)


def _doubts(run: Snapshot, interference: pd.Series[float]) -> Iterator[Notice]:
    both = run.all_pairs[["initial_similarity"]].assign(interference=interference)
    correlation = both.corr().to_numpy()[0, 1]
    if abs(correlation) > _CONFOUNDED:
        text = (
            f"Interference correlates {correlation:+.2f} with initial similarity, so the levels "
            "cover different groups. Compare them only within a group."
        )
        remedy = lacks.extension(run, "A balanced set helps", survey=True)
        yield Notice("levels_sort_groups", text, run.name, None if run.config.survey else remedy)
    if waiting := int(interference.isna().sum()):
        text = f"There is no interference yet for {counted(waiting, 'pair')}."
        yield Notice("interference_waiting", text, run.name)
