"""The mean of each cell of observations, and its corrected test against zero."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.doubts import these_shams_only
from nmph_db.analysis.core.estimates import against_shams, cell_means, cell_names, number_cells
from nmph_db.analysis.core.list_errors import with_shared_words
from nmph_db.analysis.core.notices import ANALYSE, Notice, Remedy
from nmph_db.analysis.core.observations import labelled, observe
from nmph_db.analysis.core.result import EACH_SHAM, Result, in_order
from nmph_db.analysis.core.run_effects import pooled_means
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import signed
from nmph_db.analysis.core.word_errors import few_words, numbered
from nmph_db.config.grid import format_grid
from nmph_db.display import counted

_STATISTICS = ["n", "mean", "sem", "t", "p", "q", "effect", "ci_low", "ci_high", "df"]
_POOL_STATISTICS = ["runs", "raw_mean", "sem_runs"]
# Starts that differ by less than this differ only by rounding.
_SAME_START = 1e-4


def tested_cells(
    runs: Sequence[Snapshot], choices: Choices, by_group: bool, with_distinct: bool = False
) -> Result:
    """`with_distinct` adds the result without `x = y` pairs to that with them."""
    result = observe(runs, choices)
    keys = choices.keys
    if by_group:
        _keep_grouped(result)
        keys = [*keys, "similarity_group"]
    rows, labels = result.rows, labelled(result)
    cell, curve = number_cells(labels, keys), number_cells(labels, choices.keys)
    table = cell_names(labels, keys, cell)
    # The trial as unit is the paper's own test, which treats every trial as independent.
    words = numbered(rows) if choices.unit == "pair" else np.tile(np.arange(len(rows)), (2, 1)).T
    shams = rows.loc[:, rows.columns.str.startswith(EACH_SHAM)]
    one_case = not shams.empty and not choices.pool

    def test(counts: pd.Series[bool]) -> pd.DataFrame:
        value = rows["value"].where(counts)
        if choices.pool:
            cells = pooled_means(cell, curve, rows["run"], value, words)
        else:
            cells = cell_means(cell, value, words)
        cells = with_shared_words(cells, cell, rows[value.notna()])
        if one_case:
            cells = against_shams(cells, cell, shams.where(counts, axis=0))
        return choices.criteria.tested(cells, table["run"], choices.effects)

    counts = ~rows["identical"] | choices.identical
    cells = test(counts)
    table = table.join(cells[_STATISTICS + (_POOL_STATISTICS if choices.pool else [])])
    table["identical_share"] = rows["identical"].groupby(cell).mean()
    if with_distinct and choices.identical:
        distinct = test(~rows["identical"]) if rows["identical"].any() else cells
        table = table.join(distinct[["n", "mean", "q", "effect"]].add_suffix("_distinct"))
    table["repetitions"] = repetitions_of(rows, cell)
    if "start_gap" in rows:
        gap = rows["start_gap"].where(counts & rows["value"].notna()).groupby(cell).mean()
        table["similarity_difference"] = table["mean"] + gap
        result.tell(
            *different_starts(table[table["q"] < choices.alpha] if by_group else table, choices)
        )
    over_pairs = table
    if one_case:
        table["shams"] = cells["shams"]
        over_pairs = table[table["shams"] < 2]
    alone = [run for run in result.runs if choices.pool or run.name in set(over_pairs["run"])]
    result.tell(*these_shams_only(alone, choices.baseline))
    if not by_group:
        result.tell(*few_words(over_pairs))
    if choices.pool and (incomplete := int((~cells["complete"]).sum())):
        text = (
            f"Pooled cells that lack some of the runs ({incomplete}) rest on the assumption that "
            "runs differ by a constant. Compare their raw_mean."
        )
        result.tell(Notice("extrapolated", text, facts={"cells": incomplete}))
    return result.of(in_order(table, keys))


def repetitions_of(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.Series[str]:
    """The repetitions behind each cell. Those of pooled runs are set apart by semicolons."""
    grids = pd.DataFrame({"cell": cell, "points": rows["points"]}).drop_duplicates()
    return grids["points"].map(format_grid).groupby(grids["cell"]).agg("; ".join)


def _keep_grouped(result: Result) -> None:
    rows = result.rows
    outside = rows["similarity_group"].isna()
    if outside.all():
        raise lacks.no_groups(result.runs[0], result.choices.conditions)
    remedy = Remedy("To sort all pairs into quartiles", ANALYSE, options={"groups": 4})
    for name, count in rows[outside].groupby("run")["pair_id"].nunique().items():
        text = f"Analyses by group leave out {counted(count, 'pair')} outside every group."
        result.tell(Notice("outside_groups", text, str(name), remedy, {"pairs": count}))
    result.rows = rows[~outside]


def different_starts(cells: pd.DataFrame, choices: Choices) -> Iterator[Notice]:
    """For a difference of change whose sign comes from where the two designs start."""
    mean, similarity = cells["mean"], cells["similarity_difference"]
    flipped = cells[(mean * similarity < 0) & ((mean - similarity).abs() > _SAME_START)]
    for row in flipped.drop_duplicates("run").to_dict("records"):
        text = (
            f"The designs {choices.condition} and {choices.baseline} start at different "
            f"similarities, and that decides the sign. At r = {row['repetitions']} their "
            f"difference in change is {signed(row['mean'])}, but in similarity it is "
            f"{signed(row['similarity_difference'])}."
        )
        facts = {name: row[name] for name in ("mean", "similarity_difference")}
        yield Notice("different_starts", text, row["run"], facts=facts)
