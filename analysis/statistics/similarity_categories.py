"""Low, mid and high similarity categories, and their course through the phases (Fig. 10)."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.phase_tables import phases as phases_of
from nmph_db.analysis.phases.pinned_phases import PinnedPhases
from nmph_db.analysis.phases.rules import THRESHOLD, Threshold
from nmph_db.analysis.phases.timeline import Repetitions
from nmph_db.analysis.results import entry_point, in_order
from nmph_db.analysis.statistics.estimates import cell_means, number_cells
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection


@entry_point
def categories(
    runs: Runs,
    *,
    identical: bool = False,
    pool: bool = False,
    repetitions: Repetitions = None,
    phases: PinnedPhases = None,
    threshold: Threshold = THRESHOLD,
    alpha: float = 0.05,
    family: str = "table",
) -> pd.DataFrame:
    """Each group's category: mid if it differentiates in consolidation, low below, high above.

    A group between two mid groups that is not significant itself has no row. A run with no mid
    group has no rows at all, and a warning says so.

    >>> analysis.categories(run).columns[:3].tolist()
    ['run', 'similarity_group', 'category']
    """
    tests = change(
        runs,
        identical=identical,
        pool=pool,
        repetitions=repetitions,
        phases=phases,
        threshold=threshold,
        alpha=alpha,
        family=family,
    )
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
        f"{name}: no group differentiates significantly in consolidation, so there are no "
        "similarity categories."
        for name in tests["run"].unique()
        if name not in set(table["run"])
    ]
    return table


@entry_point
def category_change(runs: Runs, *, identical: bool = False, **options: Any) -> pd.DataFrame:
    """Mean change of each category: one row a run, category and repetition after the first.

    It takes the options of `categories`. With `pool=True` all runs share the pooled categories.

    >>> analysis.category_change(run).columns[:4].tolist()
    ['run', 'category', 'repetition', 'phase']
    """
    snapshots = read(runs)
    groups = categories(snapshots, identical=identical, **options)
    pool = options.get("pool", False)
    pins = {n: options[n] for n in ("repetitions", "phases", "threshold") if n in options}
    rows, basis, _ = observe(snapshots, Selection(by=("repetition",), pool=pool, **pins))
    on = ["similarity_group"] if pool else ["run", "similarity_group"]
    rows = rows[identical | ~rows["identical"]].merge(groups[[*on, "category"]], on=on)
    keys = ["run", "category", "repetition", "phase"]
    cell = number_cells(rows, keys)
    table = rows[keys].groupby(cell).head(1).set_index(cell.drop_duplicates())
    table = table.join(cell_means(cell, rows["delta"], rows["cue"])[["n", "mean", "sem"]])
    places = phases_of(snapshots, **pins)[["run", "repetition", "position"]]
    basis.warn(groups.attrs["warnings"])
    return basis.attach(in_order(table.merge(places, on=["run", "repetition"]), keys[:3]))
