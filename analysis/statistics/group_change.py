"""Mean change in similarity for each phase and group, and its test against zero."""

from __future__ import annotations

from dataclasses import asdict

import pandas as pd

from nmph_db.analysis.arguments import check_flags
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.phases.pinned_phases import PinnedPhases
from nmph_db.analysis.phases.rules import THRESHOLD, Threshold
from nmph_db.analysis.phases.timeline import Repetitions
from nmph_db.analysis.results import POOLED, Basis, entry_point, in_order
from nmph_db.analysis.statistics.estimates import Criteria, cell_means, number_cells
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.run_effects import pooled_means
from nmph_db.analysis.statistics.selection import By, Selection, split_by
from nmph_db.errors import MissingDataError

_STATISTICS = ["n", "mean", "sem", "t", "p", "q", "effect", "ci_low", "ci_high", "df"]
_POOL_STATISTICS = ["runs", "raw_mean", "sem_runs"]


@entry_point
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
    repetitions: Repetitions = None,
    phases: PinnedPhases = None,
    threshold: Threshold = THRESHOLD,
    alpha: float = 0.05,
    alternative: str = "two-sided",
    family: str = "table",
) -> pd.DataFrame:
    """Mean change in similarity and its corrected t-test: one row a run, phase and group.

    Pairs of a token with itself count unless `identical=False`; the `*_distinct` columns give the
    result without them. `layer` is a number, a band, a depth such as `"50%"`, a list or `"all"`.
    `by` adds `"level"`, `"layer"`, `"band"`, `"repetition"`, `"source"` or a column of supplied
    pairs. `baseline="unpaired"` or `"novel"` tests the difference from that control.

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
        repetitions=repetitions,
        phases=phases,
        threshold=threshold,
    )
    return _change(snapshots, selection, criteria, identical, by_group)


@entry_point
def controls(
    runs: Runs,
    layer: Layers = None,
    by: By = None,
    *,
    identical: bool = False,
    pool: bool = False,
    repetitions: Repetitions = None,
    phases: PinnedPhases = None,
    threshold: Threshold = THRESHOLD,
    alpha: float = 0.05,
    family: str = "table",
) -> pd.DataFrame:
    """As `change`, for the paired, novel and unpaired conditions on the trials that they share.

    Each condition is tested against zero. To test a difference, use `change(baseline=...)`.

    >>> analysis.controls(run).condition.unique().tolist()
    ['paired', 'novel', 'unpaired']
    """
    check_flags(identical=identical)
    criteria = Criteria(alpha, family=family)
    snapshots = read(runs)
    selection = Selection(
        layer=layer,
        by=split_by(by, snapshots),
        pool=pool,
        repetitions=repetitions,
        phases=phases,
        threshold=threshold,
        all_conditions=True,
    )
    return _change(snapshots, selection, criteria, identical, by_group=True)


def _change(
    snapshots: list[Snapshot],
    selection: Selection,
    criteria: Criteria,
    identical: bool,
    by_group: bool,
) -> pd.DataFrame:
    rows, basis, details = observe(snapshots, selection)
    keys = selection.keys
    if by_group:
        rows, keys = _in_groups(rows, basis), [*keys, "similarity_group"]
    labels = rows.assign(run=POOLED) if selection.pool else rows
    cell, curve = number_cells(labels, keys), number_cells(labels, selection.keys)
    table = labels[keys].groupby(cell).head(1).set_index(cell.drop_duplicates())
    # The trial as unit is the paper's own test, which treats every trial as independent.
    cue = rows["cue"] if selection.unit == "pair" else rows.index.to_series()

    def test(delta: pd.Series[float]) -> pd.DataFrame:
        if selection.pool:
            cells = pooled_means(cell, curve, rows["run"], delta, cue)
        else:
            cells = cell_means(cell, delta, cue)
        return criteria.tested(cells, table["run"])

    distinct = test(rows["delta"].mask(rows["identical"]))
    cells = test(rows["delta"]) if identical and rows["identical"].any() else distinct
    table = table.join(cells[_STATISTICS + (_POOL_STATISTICS if selection.pool else [])])
    table["identical_share"] = rows["identical"].groupby(cell).mean()
    if identical:
        table = table.join(distinct[["n", "mean", "q", "effect"]].add_suffix("_distinct"))
    table["repetitions"] = repetitions_of(rows, cell)
    if selection.pool and (incomplete := int((~cells["complete"]).sum())):
        basis.warn(
            [
                f"{incomplete} pooled cells lack some of the runs, so their means rest on the "
                "assumption that runs differ by a constant. Compare raw_mean."
            ]
        )
    return basis.attach(in_order(table, keys), **details, **asdict(criteria), identical=identical)


def repetitions_of(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.Series[str]:
    """The repetitions behind each cell. Those of pooled runs are set apart by semicolons."""
    texts = pd.DataFrame({"cell": cell, "text": rows["repetitions"]}).drop_duplicates()
    return texts.groupby("cell")["text"].agg("; ".join)


def _in_groups(rows: pd.DataFrame, basis: Basis) -> pd.DataFrame:
    outside = rows["similarity_group"].isna()
    if outside.all():
        raise MissingDataError(
            "No pair lies in a similarity group. Pass by_group=False to test all pairs together."
        )
    basis.warn(
        f"{name}: {count} pairs outside every group are left out."
        for name, count in rows[outside].groupby("run")["pair_id"].nunique().items()
    )
    return rows[~outside]
