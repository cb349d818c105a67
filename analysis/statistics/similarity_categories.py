"""Low, mid and high similarity categories, and their course through the phases (Fig. 10)."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import picked, takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.phase_tables import phases
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import entry_point, in_order
from nmph_db.analysis.statistics.estimates import cell_means, cell_names, number_cells
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection


@entry_point
@takes(Outcome, Grouping, Phasing, without=["value", "minus"])
def categories(
    runs: Runs,
    *,
    identical: bool = False,
    pool: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Each group's category: mid if it differentiates in consolidation, low below, high above.

    A group between two mid groups that is not significant itself has no row. A run with no mid
    group has no rows at all, and a warning says so. Arguments are as in `change`.

    >>> analysis.categories(run).columns[:3].tolist()
    ['run', 'similarity_group', 'category']
    """
    tests = change(runs, identical=identical, pool=pool, alpha=alpha, family=family, **shared)
    is_mid = (tests["phase"] == "consolidation") & (tests["effect"] == "differentiation")
    mid = tests["similarity_group"].where(is_mid).groupby(tests["run"])
    group = tests["similarity_group"]
    category = np.select(
        [is_mid, group < mid.transform("min"), group > mid.transform("max")],
        ["mid", "low", "high"],
        "",
    )
    table = tests.assign(category=category)[["run", "similarity_group", "category", "partial"]]
    table = in_order(table[category != ""].drop_duplicates(), ["run", "similarity_group"])
    table.attrs["warnings"] = tests.attrs["warnings"] + [
        f"{name}: {why_none(tests.attrs['points'][name])}, so there are no similarity categories."
        for name in tests["run"].unique()
        if name not in set(table["run"])
    ]
    return table


def why_none(phases: Container[str]) -> str:
    """Why a run that has trials in these phases has no categories."""
    if "consolidation" in phases:
        return "no group differentiates significantly in consolidation"
    return "no trial lies in a consolidation phase"


@entry_point
@takes(Outcome, Grouping, Phasing, without=["value", "minus"])
def category_change(runs: Runs, *, identical: bool = False, **options: Any) -> pd.DataFrame:
    """Mean change of each category: one row a run, category and repetition after the first.

    It takes the options of `categories`. With `pool=True` all runs share the pooled categories.

    >>> analysis.category_change(run).columns[:4].tolist()
    ['run', 'category', 'repetition', 'phase']
    """
    snapshots = read(runs)
    groups = categories(snapshots, identical=identical, **options)
    tests = ("alpha", "family")
    choices = {name: value for name, value in options.items() if name not in tests}
    selection = Selection(by=("repetition",), **choices)
    rows, basis, details = observe(snapshots, selection)
    on = ["similarity_group"] if selection.pool else ["run", "similarity_group"]
    rows = rows[identical | ~rows["identical"]].merge(groups[[*on, "category"]], on=on)
    keys = ["run", "category", "repetition", "phase"]
    cell = number_cells(rows, keys)
    means = cell_means(cell, rows["value"], rows["cue"])[["n", "mean", "sem"]]
    places = phases(snapshots, **vars(picked(Phasing, options)))[["run", "repetition", "position"]]
    table = cell_names(rows, keys, cell).join(means).merge(places, on=["run", "repetition"])
    table = in_order(table.assign(level=table["category"]), ["run", "level", "repetition"])
    basis.warn(groups.attrs["warnings"])
    return basis.attach(table.drop(columns="level"), **details)
