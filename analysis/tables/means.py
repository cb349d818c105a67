"""Mean values at each repetition, the first included, with no test."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import names_in
from nmph_db.analysis.layers import layer_sets, usual_layer
from nmph_db.analysis.observe import list_words
from nmph_db.analysis.result import Result
from nmph_db.analysis.scores import is_measured, members, scores, word_parts
from nmph_db.analysis.selection import OF_TIME, select
from nmph_db.analysis.snapshot import PAIRED, WORDS, Runs, Snapshot
from nmph_db.analysis.stats.means import cell_means
from nmph_db.analysis.stats.words import COMPARED, PART
from nmph_db.analysis.tables.change import cells_of

Names = str | Iterable[str] | None


def means(
    runs: Runs, *, value: Names = None, condition: Names = PAIRED, **choices: Any
) -> pd.DataFrame:
    """Means over all groups: one row per run, condition, value, layer and repetition.

    `value` and `condition` each take one name or several, and `condition=None` all that have
    trials. Every row of a run has the same pairs, and `sem` allows for words that recur. `choices`
    are `layer`, and those of `change` that pick repetitions, phases and pairs.

    >>> table = analysis.means(run, value="correct", condition=["paired", "novel"])
    >>> accuracy = table.pivot(index="repetition", columns="condition", values="mean")
    """
    result, table = mean_curves(runs, value, condition, choices)
    return result.publish(table)


def mean_curves(
    runs: Runs, value: Names, condition: Names, choices: dict[str, Any]
) -> tuple[Result, pd.DataFrame]:
    names = [] if condition is None else names_in("condition", condition)
    values = [] if value is None else names_in("value", value)
    first = {"condition": names[0] if names else None, "value": values[0] if values else None}
    allowed = ("condition", "value", "layer", "phase", *OF_TIME)
    result = Result(*select(runs, choices | first, allowed))
    values = ["correct" if each == "accuracy" else each for each in values]
    parts = [_of_run(result, run, names, values or [result.selection.value]) for run in result.runs]
    return result, pd.concat(parts, ignore_index=True)


def _of_run(result: Result, run: Snapshot, names: list[str], values: list[str]) -> pd.DataFrame:
    timeline = result.timeline(run)
    if not names:
        listed = run.conditions.listed_with_trials
        names = [name for name in listed if is_measured(run, members(run, name)).to_numpy().any()]
    lacks.require_conditions(run, names)
    lacks.require_values(run, values, names)
    pairs = timeline.pairs
    if not result.selection.identical:
        pairs = pairs[~run.units(names).loc[pairs, "identical"]]
    if pairs.empty:
        raise lacks.lack(run, "pair of two different tokens with trials")
    curves = {}
    for value in values:
        usual = usual_layer(run, value, names)
        for label, layers in layer_sets([run], result.selection.layer, [usual])[0]:
            rows = trial_rows(run, names, value, layers)
            rows = rows[rows["pair_id"].isin(pairs) & rows["repetition"].isin(timeline.grid)]
            rows = rows[rows.groupby(["condition", "repetition"])["value"].transform("count") > 0]
            if absent := set(names) - set(rows["condition"]):
                raise lacks.no_rows(run, f"{value} in {min(absent)} at layer {label}")
            pairs = pairs.difference(rows.loc[rows["value"].isna(), "pair_id"].tolist())
            curves[value, label] = rows
    if pairs.empty:
        raise lacks.no_rows(run, f"pair with every trial of {', '.join(names)}")
    table = pd.concat(
        by_repetition(rows[rows["pair_id"].isin(pairs)]).assign(value=value, layer=label)
        for (value, label), rows in curves.items()
    )
    table = table.sort_values("condition", key=lambda each: each.map(names.index), kind="stable")
    table = table.assign(run=run.name, phase=table["repetition"].map(timeline.phases))
    return table[["run", "condition", "value", "layer", "repetition", "phase", "n", "mean", "sem"]]


def trial_rows(
    run: Snapshot, names: Sequence[str], value: str, layers: Sequence[int]
) -> pd.DataFrame:
    """Each condition's `value` for every pair and repetition, with what its errors need."""
    behind = [(name, member) for name in names for member in members(run, name)]
    stored = [member for _, member in behind]
    table = scores(run, stored, [value], layers).rename(columns={value: "value"})
    if all(member in run.conditions.relations for member in stored):
        table = pd.concat([table, word_parts(run, stored, value, layers).add_prefix(PART)], axis=1)
    owner = np.repeat([name for name, _ in behind], len(run.pairs) * len(run.grid))
    keys = [pd.Index(owner, name="condition"), "pair_id", "repetition"]
    grouped = table.groupby(keys, sort=False)
    rows = grouped.mean()
    rows["value"] = rows["value"].where(grouped["value"].count() == grouped.size())
    words = run.units(names).filter([*WORDS, *COMPARED]).join(list_words(run, names))
    return rows.reset_index().join(words.astype(object), on="pair_id")


def by_repetition(rows: pd.DataFrame) -> pd.DataFrame:
    """`n`, `mean` and `sem` for each condition and repetition of `trial_rows`."""
    cell, table = cells_of(rows, ["condition", "repetition"])
    return table.join(cell_means(rows, cell)[["n", "mean", "sem"]])
