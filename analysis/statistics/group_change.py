"""Mean change in similarity for each phase and group, and its test against zero."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_flags, names_in, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import POOLED, Basis, counted, entry_point, in_order
from nmph_db.analysis.statistics.estimates import Criteria, cell_means, cell_names, number_cells
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.run_effects import pooled_means
from nmph_db.analysis.statistics.selection import By, Selection, split_by, with_users_names
from nmph_db.config.grid import format_grid

_STATISTICS = ["n", "mean", "sem", "t", "p", "q", "effect", "ci_low", "ci_high", "df"]
_POOL_STATISTICS = ["runs", "raw_mean", "sem_runs"]


@entry_point
@takes(Outcome, Grouping, Phasing)
def change(
    runs: Runs,
    layer: Layers = None,
    by: By = None,
    unit: str = "pair",
    baseline: str | None = None,
    *,
    identical: bool = True,
    correct_only: bool = False,
    pool: bool = False,
    by_group: bool = True,
    per_run: bool = False,
    alpha: float = 0.05,
    alternative: str = "two-sided",
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Mean change in similarity and its corrected t-test: one row a run, phase and group.

    Pairs of a token with itself count unless `identical=False`; the `*_distinct` columns give the
    result without them. `layer` is a number, a band, a depth such as `"50%"`, a list or `"all"`.
    `by` adds `"level"`, `"layer"`, `"band"`, `"repetition"`, `"source"` or a column of supplied
    pairs, and `by_group=False` takes all groups together. `baseline` names another condition, and
    tests the difference from it. `unit="trial"` counts every trial as independent, and
    `correct_only` keeps the trials that were predicted right. `pool` makes one test over all runs,
    and `per_run` takes interference levels within each. `alpha`, `alternative` and `family` (the
    whole `"table"`, or each `"run"`) set the test and its correction.

    >>> table = analysis.change(run, identical=False)
    >>> significant = table[table.q < 0.05]
    >>> by_level = analysis.change(run, by="level", baseline="unpaired")
    >>> by_level.columns[:5].tolist()
    ['run', 'phase', 'layer', 'level', 'similarity_group']
    """
    check_flags(identical=identical, by_group=by_group)
    criteria = Criteria(alpha, alternative, family)
    snapshots = read(runs)
    selection = Selection(
        layer=layer,
        by=split_by(by, snapshots),
        unit=unit,
        baseline=baseline,
        pool=pool,
        correct_only=correct_only,
        per_run=per_run,
        **shared,
    )
    return tested_cells(snapshots, selection, criteria, identical, by_group)


@entry_point
@takes(Outcome, Grouping, Phasing)
def controls(
    runs: Runs,
    layer: Layers = None,
    by: By = None,
    *,
    condition: str | Iterable[str] | None = None,
    identical: bool = False,
    pool: bool = False,
    by_group: bool = True,
    per_run: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """As `change`, for several conditions side by side, on the trials that they share.

    `condition` lists them; by default they are all that the runs have in common. Each is tested
    against zero. To test their differences, use `contrasts`.

    >>> analysis.controls(run, condition=["paired", "novel"]).condition.unique().tolist()
    ['paired', 'novel']
    """
    check_flags(identical=identical, by_group=by_group)
    criteria = Criteria(alpha, family=family)
    snapshots = read(runs)
    names = _common_conditions(snapshots) if condition is None else names_in("condition", condition)
    selection = Selection(
        layer=layer,
        by=split_by(by, snapshots),
        pool=pool,
        per_run=per_run,
        side_by_side=tuple(names),
        **shared,
    )
    return tested_cells(snapshots, selection, criteria, identical, by_group)


def _common_conditions(snapshots: Sequence[Snapshot]) -> list[str]:
    names = [
        name for name in snapshots[0].conditions if all(name in s.conditions for s in snapshots)
    ]
    if len(names) == 1:
        for snapshot in snapshots:
            missing_data.require_conditions(snapshot, missing_data.CONTROLS)
    return names


def tested_cells(
    snapshots: Sequence[Snapshot],
    selection: Selection,
    criteria: Criteria,
    identical: bool,
    by_group: bool,
) -> pd.DataFrame:
    rows, basis, details = observe(snapshots, selection)
    keys = selection.keys
    if by_group:
        if rows["similarity_group"].isna().all():
            raise missing_data.no_groups(selection.applied(snapshots, selection.pool)[0])
        rows, keys = _in_groups(rows, basis), [*keys, "similarity_group"]
    labels = rows.assign(run=POOLED) if selection.pool else rows
    cell, curve = number_cells(labels, keys), number_cells(labels, selection.keys)
    table = cell_names(labels, keys, cell)
    # The trial as unit is the paper's own test, which treats every trial as independent.
    cue = rows["cue"] if selection.unit == "pair" else rows.index.to_series()

    def test(value: pd.Series[float]) -> pd.DataFrame:
        if selection.pool:
            cells = pooled_means(cell, curve, rows["run"], value, cue)
        else:
            cells = cell_means(cell, value, cue)
        return criteria.tested(cells, table["run"], selection.effects)

    distinct = test(rows["value"].mask(rows["identical"]))
    cells = test(rows["value"]) if identical and rows["identical"].any() else distinct
    table = table.join(cells[_STATISTICS + (_POOL_STATISTICS if selection.pool else [])])
    table["identical_share"] = rows["identical"].groupby(cell).mean()
    if identical:
        table = table.join(distinct[["n", "mean", "q", "effect"]].add_suffix("_distinct"))
    table["repetitions"] = repetitions_of(rows, cell)
    if selection.pool and (incomplete := int((~cells["complete"]).sum())):
        basis.warn(
            [
                f"Pooled cells that lack some of the runs ({incomplete}) rest on the assumption "
                "that runs differ by a constant. Compare raw_mean in analysis.change."
            ]
        )
    table = with_users_names(in_order(table, keys))
    return basis.attach(table, **details, **asdict(criteria), identical=identical)


def repetitions_of(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.Series[str]:
    """The repetitions behind each cell. Those of pooled runs are set apart by semicolons."""
    grids = pd.DataFrame({"cell": cell, "points": rows["points"]}).drop_duplicates()
    return grids["points"].map(format_grid).groupby(grids["cell"]).agg("; ".join)


def _in_groups(rows: pd.DataFrame, basis: Basis) -> pd.DataFrame:
    outside = rows["similarity_group"].isna()
    basis.warn(
        f"{name}: this leaves out {counted(count, 'pair')} outside every group."
        for name, count in rows[outside].groupby("run")["pair_id"].nunique().items()
    )
    return rows[~outside]
