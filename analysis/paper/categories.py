"""Low, mid and high similarity categories, and their course through the phases (Fig. 10)."""

from __future__ import annotations

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.observe import observe
from nmph_db.analysis.paper.phases import accuracy_curves
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.snapshot import PAIRED
from nmph_db.analysis.stats.means import cell_means
from nmph_db.analysis.tables.change import cells_of, mean_tests


def category_change(result: Result) -> pd.DataFrame:
    """The mean of each run, category and repetition. Pooled runs share their categories.

    A group is mid if it differentiates in consolidation, low if it lies below all such groups, and
    high if above.
    """
    tests = mean_tests(result, by_group=True)
    group = tests["similarity_group"]
    is_mid = (tests["phase"] == "consolidation") & (tests["effect"] == "differentiation")
    mid = group.where(is_mid).groupby(tests["run"])
    places = [is_mid, group < mid.transform("min"), group > mid.transform("max")]
    tests["category"] = np.select(places, ["mid", "low", "high"], "")
    categories = tests.loc[tests["category"] != "", ["run", "similarity_group", "category"]]
    for run in result.runs:
        if result.name_of(run) not in set(categories["run"]):
            why = ": no group differentiates significantly in consolidation"
            result.tell(lacks.lack(run, "similarity categories", why).notice)
    rows = observe(result.runs, result.selection.but(by=("repetition",))).rows
    rows = rows[rows["counted"]].merge(categories.drop_duplicates())
    rows = rows.assign(run=rows["of_run"])
    cell, table = cells_of(rows, ["run", "category", "repetition", "phase"])
    table = table.join(cell_means(rows, cell)[["n", "mean", "sem"]])
    curves = accuracy_curves(Result(result.runs, result.selection.but(condition=PAIRED)))
    table = table.merge(curves[["run", "repetition", "position"]])
    return in_order(table, ["run", "category", "repetition"])
