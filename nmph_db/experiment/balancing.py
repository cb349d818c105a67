"""The balanced set: pairs drawn from the survey to even out similarity and interference."""

import numpy as np
import pandas as pd

from nmph_db import draws
from nmph_db.config import RunConfig
from nmph_db.config.limits import MAX_PAIRS
from nmph_db.records import Ints, Pair

FIRST_BALANCED_ID = MAX_PAIRS


def balanced_pairs(config: RunConfig, own: pd.DataFrame, survey: pd.DataFrame) -> list[Pair]:
    """Top up each similarity group × interference bin from the survey.

    `own` is the run's pairs with their `interference` before learning, at the run's layer.
    """
    groups = config.similarity_groups
    bins = config.interference_bins

    def cells(similarity: pd.Series, interference: pd.Series) -> Ints:
        group = np.searchsorted(groups.edges, similarity, side="right") - 1
        level = np.searchsorted(bins.lower_edges, interference, side="right") - 1
        return np.where((group >= 0) & (group < len(groups)), group * len(bins) + level, -1)

    def keys(table: pd.DataFrame) -> pd.Series:
        return table["x_id"] * 2**32 + table["y_id"]

    have = pd.Series(cells(own["initial_similarity"], own["interference"])).value_counts()
    pool = survey.iloc[draws.shuffled(np.arange(len(survey)), config.seed, "balanced")]
    pool = pool.assign(cell=cells(pool["similarity"], pool["interference"]))
    pool = pool[(pool["cell"] >= 0) & ~keys(pool).isin(keys(own))]
    if config.distinct:
        pool = pool[pool["x_id"] != pool["y_id"]]
    place = pool.groupby("cell").cumcount() + pool["cell"].map(have).fillna(0)
    drawn = pool[place < config.balanced_per_cell].sort_values(["x_id", "y_id"])
    first_id = FIRST_BALANCED_ID + int((own["source"] == "balanced").sum())
    columns = (drawn[name].tolist() for name in ("x_id", "y_id", "similarity"))
    return [
        Pair(pair_id, x, y, groups.lower_edge_of(similarity), similarity, "balanced")
        for pair_id, (x, y, similarity) in enumerate(zip(*columns, strict=True), first_id)
    ]
