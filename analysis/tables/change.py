"""The mean of each phase and group, and its test against zero."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_flags
from nmph_db.analysis.layers import Layers
from nmph_db.analysis.notices import ANALYSE, LackError, Notice, Remedy
from nmph_db.analysis.observe import observe
from nmph_db.analysis.phase_rules import THRESHOLD, Phases
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import OF_VALUE, Selection, select
from nmph_db.analysis.snapshot import PAIRED, Runs
from nmph_db.analysis.stats.estimate import corrected, t_tests
from nmph_db.analysis.stats.means import against_shams, cell_means, pooled_means, sham_columns
from nmph_db.analysis.text import signed
from nmph_db.config import RunConfig
from nmph_db.display import counted

_STATISTICS = ["n", "mean", "sem", "t", "p", "q", "effect", "ci_low", "ci_high", "df"]
_OPTIONAL = ["runs", "raw_mean", "sem_runs", "shams"]
# Errors tend to be too small where the words are fewer than this.
_FEW_WORDS = 10
# Starts that differ by less than this differ only by rounding.
SAME_START = 1e-4


def change(
    runs: Runs,
    *,
    condition: str = PAIRED,
    baseline: str | None = None,
    at: Mapping[str, Any] | None = None,
    value: str | None = None,
    minus: str | None = None,
    layer: Layers = None,
    by: str | Iterable[str] | None = None,
    by_group: bool = True,
    groups: str | int | None = None,
    repetitions: int | str | Iterable[int] | None = None,
    phases: Phases = None,
    threshold: float = THRESHOLD,
    phase: str | None = None,
    identical: bool = False,
    unit: str = "pair",
    pool: bool = False,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The mean change in similarity and its corrected t-test: one row per run, phase and group.

    Other analyses take these keywords as `**choices`.

    - `condition`: a design, or `design:relation`. `sham` is the mean of all of a lesion's shams.
    - `baseline`: another condition, subtracted trial by trial.
    - `at`: some levels of their factors, as in `{"cue": "same"}`. All other cells are averaged.
    - `value`: `delta` (the default), `similarity`, `correct`, `target_logprob`, `target_rank`, a
      role such as `said_rival`, or a measure's value. `accuracy` is `correct` without phases. A
      relation has `share` (its default), `logprob`, `similarity` and `delta`.
    - `minus`: a second value, subtracted trial by trial.
    - `layer`: a number, a band (`early`, `mid`, `late`), a depth such as `50%`, a list, or `all`.
    - `by`: also split by `level`, `layer`, `band`, `repetition`, `source` or a column of the pairs.
    - `by_group`: False takes all similarity groups together.
    - `groups`: other groups, as a range such as `0:1:0.1` or a number of quantiles.
    - `repetitions`: only these, as in `1-10,20`. The first counts only if it is named alone.
    - `phases`: where they start, as in `{"consolidation": 8}`; a result of `phases`; or False for
      none, as relations have by default.
    - `threshold`: the relative change in accuracy that starts a phase.
    - `phase`: show only this one. The correction still covers all.
    - `identical`: count pairs of a token with itself.
    - `unit`: `trial` counts each trial as independent, which it is not.
    - `pool`: one result for all the runs.
    - `alpha`: the level of the tests. Intervals cover `1 - alpha`.

    >>> table = analysis.change(run)
    >>> significant = table[table.q < 0.05]
    >>> analysis.change(run, by="level", baseline="unpaired").columns[:5].tolist()
    ['run', 'phase', 'layer', 'level', 'similarity_group']
    """
    check_flags(by_group=by_group)
    what = {"condition": condition, "baseline": baseline, "value": value, "minus": minus}
    when = {"repetitions": repetitions, "phases": phases, "threshold": threshold, "phase": phase}
    how = {"identical": identical, "unit": unit, "pool": pool, "alpha": alpha}
    split = {"at": at, "layer": layer, "by": by, "groups": groups}
    result = observe(*select(runs, what | when | how | split))
    return result.publish(mean_tests(result, by_group=by_group))


def pair_values(runs: Runs, **choices: Any) -> pd.DataFrame:
    """The values that `change` averages and `u_shape` fits: one row per run, phase and pair.

    `value` is the pair's mean over the phase's repetitions. `initial` is its similarity at the
    first repetition, in the layer and condition analysed. With `counts_first=True`, the first
    repetition is averaged in, as in a question that names it.

    >>> table = analysis.pair_values(run)
    >>> moved_furthest_apart = table.nsmallest(5, "value")[["x", "y", "phase", "value"]]
    """
    result = observe(*select(runs, choices, (*OF_VALUE, "groups", "counts_first")))
    rows, keys = result.rows, ["run", "phase", "layer", "pair_id"]
    rows = rows[result.selection.identical | ~rows["identical"]]
    columns = [*keys, "x", "y", "value", "initial", "similarity_group", "identical", "repetitions"]
    return result.publish(in_order(rows[columns], keys))


def mean_tests(result: Result, *, by_group: bool = False) -> pd.DataFrame:
    """The mean of each cell of a result's observations, corrected over the whole table."""
    selection, keys = result.selection, result.selection.keys
    rows = _grouped(result) if by_group else result.rows
    rows = rows.assign(value=rows["value"].where(rows["counted"]))
    cell, table = cells_of(rows, [*keys, "similarity_group"] if by_group else keys)
    if selection.pool:
        means = pooled_means(rows, cell, cells_of(rows, keys)[0])
        result.tell(*_extrapolated(means))
    else:
        means = against_shams(cell_means(rows, cell), rows, cell)
    result.tell(*sham_notices(result, over_pairs=selection.pool))
    tests = t_tests(means["mean"], means["sem"], means["df"], selection.alpha)
    means = judged(means.assign(**tests), selection)
    order = [*table.columns]
    table = table.join(means[[*_STATISTICS, *(name for name in _OPTIONAL if name in means)]])
    table["identical_share"] = rows["identical"].groupby(cell).mean()
    table["repetitions"] = repetitions_of(rows, cell)
    if "start_gap" in rows:
        gap = rows["start_gap"].where(rows["counted"]).groupby(cell).mean()
        table["similarity_difference"] = table["mean"] + gap
        shown = table[table["q"] < selection.alpha] if by_group else table
        result.tell(*_different_starts(shown, selection))
    if not by_group and "shams" not in table:
        result.tell(*few_words(table))
    return in_order(table, order)


def cells_of(rows: pd.DataFrame, keys: Sequence[str]) -> tuple[pd.Series[int], pd.DataFrame]:
    """The number of each row's cell, and the `keys` of each number."""
    cell = rows.groupby(list(keys), sort=False, dropna=False).ngroup()
    first = ~cell.duplicated()
    return cell, rows.loc[first, list(keys)].set_index(cell[first])


def judged(table: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    """Add `q` and `effect` to rows with a `mean` and its `p`."""
    q = corrected(table["p"])
    down, up = "lower", "higher"
    if selection.values == ["delta"]:
        down, up = "differentiation", "integration"
    effect = np.where(q < selection.alpha, np.where(table["mean"] < 0, down, up), "none")
    return table.assign(q=q, effect=np.where(np.isnan(q), "untested", effect))


def repetitions_of(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.Series[str]:
    """The repetitions behind each cell. Those of pooled runs are set apart by semicolons."""
    grids = pd.DataFrame({"cell": cell, "points": rows["repetitions"]}).drop_duplicates()
    return grids.groupby("cell")["points"].agg("; ".join)


def sham_notices(result: Result, *, over_pairs: bool) -> Iterator[Notice]:
    """For a result against shams. A test `over_pairs` cannot be made against a single one."""
    rows, enough = result.rows, RunConfig.model_fields["shams"].default
    for run in result.runs if sham_columns(rows) else ():
        count = rows.loc[rows["of_run"] == run.name, sham_columns(rows)].notna().any().sum()
        if count == 1:
            text = "One sham cannot show how much other heads differ, so a lesion has no test."
            can_grow = run.config.lesion and run.config.shams < enough
            more = lacks.extension(run, "To add shams", shams=enough) if can_grow else None
            if over_pairs:
                raise LackError(Notice("one_sham", text, run.name, more))
            yield Notice("one_sham", text, run.name, more)
        elif count and over_pairs:
            text = f"This test is over {run.unit}s, so it speaks of these {count} shams alone."
            yield Notice("these_shams", text, run.name)


def few_words(table: pd.DataFrame) -> Iterator[Notice]:
    """For tests of means, with `run`, `n` and `df`."""
    words = table["df"] + 1
    shaky = words[(words < _FEW_WORDS) & (table["n"] >= 2 * words)]
    for run, count in shaky.groupby(table["run"], sort=False).min().items():
        text = (
            f"A test rests on only {count:.0f} different cues or targets. With under {_FEW_WORDS}, "
            "its error can be too small."
        )
        yield Notice("few_words", text, str(run))


def _grouped(result: Result) -> pd.DataFrame:
    rows = result.rows
    outside = rows["similarity_group"].isna()
    if outside.all():
        raise lacks.no_groups(result.runs[0], result.selection.conditions)
    remedy = Remedy("To sort all pairs into quartiles", ANALYSE, options={"groups": 4})
    for name, count in rows[outside].groupby("of_run")["pair_id"].nunique().items():
        text = f"Analyses by group leave out {counted(count, 'pair')} outside every group."
        result.tell(Notice("outside_groups", text, str(name), remedy))
    return rows[~outside]


def _extrapolated(means: pd.DataFrame) -> Iterator[Notice]:
    if count := int((~means["complete"]).sum()):
        text = (
            f"Pooled cells that lack some of the runs ({count}) rest on the assumption that runs "
            "differ by a constant. Compare their raw_mean."
        )
        yield Notice("extrapolated", text)


def _different_starts(table: pd.DataFrame, selection: Selection) -> Iterator[Notice]:
    """For a difference of change whose sign comes from where the two designs start."""
    mean, similarity = table["mean"], table["similarity_difference"]
    flipped = table[(mean * similarity < 0) & ((mean - similarity).abs() > SAME_START)]
    for row in flipped.drop_duplicates("run").to_dict("records"):
        text = (
            f"The designs {selection.condition} and {selection.baseline} start at different "
            f"similarities, and that decides the sign. At r = {row['repetitions']} their "
            f"difference in change is {signed(row['mean'])}, but in similarity it is "
            f"{signed(row['similarity_difference'])}."
        )
        yield Notice("different_starts", text, row["run"])
