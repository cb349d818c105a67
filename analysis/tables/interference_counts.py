"""Counts of pairs by similarity and interference (the paper's Figs. 4, 5 and 6b)."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping, as_stored
from nmph_db.analysis.data.interference_levels import interference_levels, interference_of
from nmph_db.analysis.data.pooling import repeated, require_poolable, require_same
from nmph_db.analysis.data.snapshot import Array, Runs, Snapshot, basis_of, read
from nmph_db.analysis.results import POOLED, entry_point, in_order
from nmph_db.config import Groups


@entry_point
def survey_counts(runs: Runs, *, balanced: bool = False, pool: bool = False) -> pd.DataFrame:
    """Pairs in each cell of similarity × interference, named by lower edges.

    It counts the whole survey, with the groups' grid continued beyond their range. With
    `balanced=True` it counts the run's pairs after balancing. `pool=True` sums over the runs.

    >>> int(analysis.survey_counts(run).pairs.sum()) == len(run.survey())
    True
    """
    check_flags(balanced=balanced, pool=pool)
    snapshots = [as_stored(snapshot) for snapshot in read(runs)]
    if pool:
        require_poolable(snapshots, None)
        bins = {snapshot.name: snapshot.config.interference_bin for snapshot in snapshots}
        require_same("interference bins", bins, "Count them without pool=True.")
    cells = pd.concat([_cells(s, balanced) for s in snapshots], ignore_index=True)
    if pool:
        cells = (cells[~repeated(cells, [])] if balanced else cells).assign(run=POOLED)
    keys = ["run", "similarity_group", "interference_bin"]
    table = cells.groupby(keys, sort=False)["pairs"].sum().reset_index()
    return basis_of(snapshots).attach(in_order(table, keys))


def _cells(snapshot: Snapshot, balanced: bool) -> pd.DataFrame:
    config = snapshot.config
    if not config.survey or (balanced and snapshot.partial and snapshot.own.all()):
        raise missing_data.no_survey(snapshot, "balanced set" if balanced else "survey")
    if balanced:
        interference = interference_of(snapshot, [snapshot.layer])[:, 0]
        cells = snapshot.pairs[["x_id", "y_id", "similarity_group"]].assign(
            interference_bin=_lower_edges(interference, config.interference_bins), pairs=1
        )
        return cells.dropna().assign(run=snapshot.name, weights=snapshot.model.commit_hash)
    survey = snapshot.survey
    if survey.empty:
        raise missing_data.no_survey(snapshot)
    edges = {
        "similarity_group": _lower_edges(survey["similarity"].to_numpy(), config.similarity_groups),
        "interference_bin": _lower_edges(
            survey["interference"].to_numpy(), config.interference_bins
        ),
    }
    return pd.DataFrame(edges).value_counts().reset_index(name="pairs").assign(run=snapshot.name)


def _lower_edges(values: Array, groups: Groups) -> Array:
    """Edges are exact decimals, continued to cover -1 to 1. The top cell includes 1."""
    below, above = (int((end - groups.start) / groups.width) for end in (-1, 1))
    edges = np.array([float(groups.start + i * groups.width) for i in range(below - 1, above + 1)])
    edges = edges[edges < 1]
    found = edges[(np.searchsorted(edges, values, side="right") - 1).clip(0)]
    return np.where(np.isnan(values), np.nan, found)


@entry_point
@takes(Grouping)
def level_counts(runs: Runs, *, per_run: bool = False, **shared: Any) -> pd.DataFrame:
    """Pairs in each interference level and similarity group, with the levels' thresholds.

    >>> analysis.level_counts(run).columns[:3].tolist()
    ['run', 'level', 'similarity_group']
    """
    levels = interference_levels(runs, per_run=per_run, **shared)
    keys = ["run", "level", "similarity_group"]
    table = levels.groupby(keys, sort=False, dropna=False).agg(
        pairs=("pair_id", "size"),
        low_threshold=("low_threshold", "first"),
        high_threshold=("high_threshold", "first"),
        partial=("partial", "first"),
    )
    table = in_order(table.reset_index(), keys)
    table.attrs = levels.attrs
    return table
