"""From scores to observations: select the trials, subtract a baseline, and average for each pair.

An observation is one row of `Result.rows`. Besides the pair's own facts, it has:

- `run`, `phase` and `layer`, which name its cell. In a pooled result, `of_run` is the real run.
- `value`: the pair's mean over `repetitions`, less `base`, which is that of any baseline.
- `initial` and `later`: its similarity at the first repetition, and over these.
- `gain`: how far the value moves when scores move by 1. It is small for a trend over large levels.
- `counted`: whether tests use it. They leave out pairs with x = y, unless asked not to.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks, pooling
from nmph_db.analysis.columns import BUILT_IN, MAX_LEVELS, USERS, column
from nmph_db.analysis.layers import LayerSet, band_of, layer_sets, usual_layer
from nmph_db.analysis.levels import levels_of
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.result import Result
from nmph_db.analysis.scores import members, scores, word_parts
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import Snapshot, word_of
from nmph_db.analysis.stats.means import EACH_SHAM
from nmph_db.analysis.stats.words import COMPARED, PART, WORD
from nmph_db.analysis.text import listing
from nmph_db.analysis.timeline import Timeline
from nmph_db.analysis.values import called
from nmph_db.config import Design
from nmph_db.config.grid import format_grid
from nmph_db.config.layers import BANDS
from nmph_db.config.trends import (
    REPETITION,
    cell_weights,
    check_shares,
    check_trend,
    positions,
    slope_weights,
)
from nmph_db.errors import InputError
from nmph_db.store.queries.coverage import attention_sink

_MEASURED = ("value", "base", "initial", "later", "start_gap")


def observe(
    runs: Sequence[Snapshot], selection: Selection, sets: list[list[LayerSet]] | None = None
) -> Result:
    """`sets` are each run's layers, for a caller that has matched them across runs."""
    if "level" in selection.by:
        runs = [run.with_balanced() for run in runs]
    if selection.pool:  # so that the order in which runs are given changes nothing
        runs = sorted(
            runs, key=lambda r: (-len(r.grid), r.config.seed, r.model.commit_hash, r.name)
        )
    sets = sets or selected_layers(runs, selection, matched=selection.pool)
    if selection.pool:
        own_layers = selection.layer is None and "band" in selection.by
        pooling.require_poolable(runs, selection.conditions, across_bands=own_layers)
        if not own_layers:
            pooling.require_same_layers(runs, sets, "pooled")
    result, parts = Result(runs, selection), []
    for run, own in zip(runs, sets, strict=True):
        timeline = result.timeline(run)
        parts += [_trials(timeline, layers, selection) for layers in own]
        result.tell(*_doubts(run, selection))
    return with_trials(result, pd.concat(parts, ignore_index=True))


def selected_layers(
    runs: Sequence[Snapshot], selection: Selection, *, matched: bool = False
) -> list[list[LayerSet]]:
    """Each run's layers, once it is known to have the conditions and values."""
    for run in runs:
        lacks.require_conditions(run, selection.conditions)
        lacks.require_values(run, selection.values, selection.conditions)
        if selection.baseline:
            run.conditions.require_distinct(selection.condition, selection.baseline)
        check_trend(run.conditions, selection.conditions, selection.over, selection.scale)
        if selection.values == ["share"]:
            check_shares(run.conditions, selection.conditions, selection.over, selection.scale)
    usual = [usual_layer(run, selection.value, selection.conditions) for run in runs]
    sets = layer_sets(runs, selection.layer, usual, split="layer" in selection.by, matched=matched)
    if not selection.has_layer and max(map(len, sets)) > 1:
        raise InputError(f"{selection.value} belongs to a trial, and does not differ by layer.")
    return sets


def with_trials(result: Result, trials: pd.DataFrame) -> Result:
    """A copy of a result whose observations are made of these trials."""
    result, selection = replace(result, trials=trials), result.selection
    unit = ["of_run", "pair_id", "phase", "layer"]
    if REPETITION in selection.over:
        trials = _as_slopes(trials, selection.scale)
    if selection.pool:
        trials, unit = pooling.with_shared_units(trials, result), ["unit", "phase", "layer"]
        trials = averaged(trials, [*unit, "repetition", "draw"])
    if "repetition" in selection.by:
        unit.append("repetition")
    rows = trials if selection.unit == "trial" else averaged(trials, unit)
    stretch = ["of_run", "phase", *(key for key in selection.by if key == "repetition")]
    points = result.trials.groupby(stretch)["repetition"].unique().map(format_grid)
    rows = rows.join(points.rename("repetitions"), on=stretch)
    facts = {run.name: _facts(run, result) for run in result.runs}
    rows = rows.join(pd.concat(facts), on=["of_run", "pair_id"])
    rows["counted"] = rows["value"].notna() & (selection.identical | ~rows["identical"])
    if selection.unit == "trial":  # the paper's own test treats every trial as independent
        rows = rows.assign(**dict.fromkeys(COMPARED, rows.index))
    if "level" in selection.by:
        levels = levels_of(result).rename(columns={"run": "of_run"})
        rows = rows.merge(levels[["of_run", "pair_id", "level"]])
    for name in selection.by:
        if name not in BUILT_IN and rows[name].dtype == float and rows[name].nunique() > MAX_LEVELS:
            text = (
                f"by makes a cell for each of {rows[name].nunique():,} values. For a continuous "
                f"column, use analysis.regress(run, {name.removeprefix(USERS)!r})."
            )
            result.tell(Notice("continuous_column", text))
    result.rows = rows
    return result


def averaged(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """One row for each set of `keys`, with the mean of all that was measured."""
    grouped, measured = rows.groupby(list(keys), sort=False, dropna=False), measured_columns(rows)
    first = grouped.head(1).drop(columns=measured).reset_index(drop=True)
    return pd.concat([first, grouped[measured].mean().reset_index(drop=True)], axis=1)


def measured_columns(rows: pd.DataFrame) -> list[str]:
    return [n for n in rows.columns if n in _MEASURED or n.startswith((EACH_SHAM, PART))]


def summed_columns(rows: pd.DataFrame) -> list[str]:
    """The value, and what it is made of."""
    return [name for name in measured_columns(rows) if name not in ("initial", "later")]


def _trials(timeline: Timeline, chosen: LayerSet, selection: Selection) -> pd.DataFrame:
    """One run's trials at one set of layers. Conditions are compared on the trials they share."""
    run = timeline.run
    only_first = len(run.grid) == 1 and not selection.is_change
    tested = timeline.grid if selection.counts_first or only_first else timeline.grid[1:]
    rows = _differences(run, chosen.layers, selection)
    phases = timeline.phases.reindex(run.grid)
    kept = rows["value"].notna().to_numpy().reshape(len(run.pairs), len(run.grid))
    kept = kept & np.outer(run.pairs.index.isin(timeline.pairs), run.grid.isin(tested))
    for phase in timeline.phases.unique():  # a pair needs every repetition there that any pair has
        points = kept.any(axis=0) & (phases == phase).to_numpy()
        kept[:, points] &= kept[:, points].all(axis=1, keepdims=True)
    rows = rows[kept.ravel()].reset_index()
    if rows.empty:
        raise _no_trials(timeline, tested, chosen.layers, selection)
    rows["phase"] = phases.array.take(kept.nonzero()[1])
    measured = [name for name in measured_columns(rows) if name != "initial"]
    if _never_change(run, selection):
        rows[measured] = np.nan
    if selection.correct_only:
        rows.loc[rows.pop("correct") < 1, measured] = np.nan
    # A band that was asked for keeps its name, though bands can overlap.
    band = chosen.label if chosen.label in BANDS else band_of(chosen.layers[0], run.model.layers)
    return rows.assign(of_run=run.name, layer=chosen.label, band=band)


def _as_slopes(rows: pd.DataFrame, scale: str) -> pd.DataFrame:
    """Weigh one run's trials, so that a pair's mean in a phase is its slope over repetitions."""
    weights: dict[int, float] = {}
    for own in rows.groupby("phase")["repetition"].unique():
        points = own.tolist()
        if len(points) > 1:
            each = np.multiply(slope_weights(positions(REPETITION, points, scale)), len(points))
            weights |= dict(zip(points, each, strict=True))
    if not weights:
        raise InputError("A trend over repetitions needs two of them.")
    weight = rows["repetition"].map(weights)
    weighted = {name: rows[name] * weight for name in summed_columns(rows)}
    return rows.assign(**weighted, gain=rows["gain"] * weight.abs().mean())


def _differences(run: Snapshot, layers: Sequence[int], selection: Selection) -> pd.DataFrame:
    """The condition minus any baseline, by `pair_id` and `repetition`."""
    own = _weights(run, selection.condition, selection)
    base = _weights(run, selection.baseline, selection) if selection.baseline else {}
    values = [*selection.values, "similarity", *(["correct"] if selection.correct_only else [])]
    table = scores(run, [*own, *base], list(dict.fromkeys(values)), layers)
    index, value = pd.MultiIndex.from_product([run.pairs.index, run.grid]), table[selection.value]
    if selection.minus:
        value = value - table[selection.minus]

    def by_condition(column: pd.Series[float]) -> pd.DataFrame:
        return pd.DataFrame(column.to_numpy().reshape(-1, len(index)).T, index, [*own, *base])

    def start(similarity: pd.Series[float]) -> np.ndarray:
        return np.repeat(similarity.to_numpy()[:: len(run.grid)], len(run.grid))

    each, similarity = by_condition(value), by_condition(table["similarity"])
    later = similarity[list(own)].mean(axis=1)
    rows: dict[str, Any] = {"later": later, "initial": start(later)}
    rows["value"] = each[list(own)] @ pd.Series(own)
    rows["gain"] = sum(map(abs, own.values()))
    if base:
        rows["base"] = each[list(base)] @ pd.Series(base)
        rows |= _against_each_sham(run, selection, each, own, base)
        rows["value"] = rows["value"] - rows["base"]
    if base and selection.values == ["delta"] and not selection.over:
        rows["start_gap"] = start(later - similarity[list(base)].mean(axis=1))
    if selection.correct_only:
        rows["correct"] = by_condition(table["correct"])[list(own)].mean(axis=1)
    weights = own | {name: -weight for name, weight in base.items()}
    return pd.DataFrame(rows | _word_parts(run, layers, selection, weights), index)


def _weights(run: Snapshot, name: str, selection: Selection) -> dict[str, float]:
    return cell_weights(run.conditions, members(run, name), selection.over, selection.scale)


def _against_each_sham(
    run: Snapshot,
    selection: Selection,
    each: pd.DataFrame,
    own: dict[str, float],
    base: dict[str, float],
) -> dict[str, pd.Series[float]]:
    """Where one side is a lesion's shams, the difference that each of them gives."""
    conditions, (condition, baseline) = run.conditions, selection.conditions

    def by_sham(weights: dict[str, float]) -> pd.DataFrame:
        draws = [EACH_SHAM + str(conditions.design(name).lesion) for name in weights]
        return (each[list(weights)] * pd.Series(weights)).T.groupby(draws).sum().T * len(set(draws))

    if conditions.is_sham(baseline) and not conditions.is_sham(condition):
        differences = by_sham(base).rsub(each[list(own)] @ pd.Series(own), axis=0)
    elif (
        conditions.is_sham(condition)
        and not conditions.is_sham(baseline)
        and conditions.design(baseline).lesion
    ):
        differences = by_sham(own).sub(each[list(base)] @ pd.Series(base), axis=0)
    else:
        return {}
    return {name: differences[name] for name in differences.columns}


def _word_parts(
    run: Snapshot, layers: Sequence[int], selection: Selection, weights: dict[str, float]
) -> dict[str, pd.Series[float]]:
    """For relations, each list word's part in the value."""
    relations = [name for name in weights if name in run.conditions.relations]
    if not relations:
        return {}
    parts = word_parts(run, relations, selection.value, layers)
    if selection.minus:
        parts -= word_parts(run, relations, selection.minus, layers)
    weighted = parts.mul(pd.Series(weights)[relations], axis=0, level="condition")
    total = weighted.groupby(["pair_id", "repetition"]).sum()
    return {PART + symbol: total[symbol] for symbol in total.columns}


def _facts(run: Snapshot, result: Result) -> pd.DataFrame:
    """What is known of each pair before any trial, by `pair_id`."""
    names = result.selection.conditions
    users = {
        name: column(run, name.removeprefix(USERS))
        for name in result.selection.by
        if name not in BUILT_IN
    }
    return run.units(names).assign(run=result.name_of(run), **users).join(list_words(run, names))


def list_words(run: Snapshot, names: Sequence[str]) -> pd.DataFrame:
    """By `pair_id`, the word behind each of the parts."""
    texts = run.list_words(names)
    return pd.DataFrame({WORD + name: word_of(texts[name]) for name in texts.columns}, texts.index)


def _no_trials(
    timeline: Timeline, tested: Sequence[int], layers: Sequence[int], selection: Selection
) -> InputError:
    run = timeline.run
    for value in selection.values:
        stored = run.stored_layers(value)
        if stored and not set(layers) <= set(stored):
            return lacks.lack(
                run, f"{value} here", f": it is stored only at layer {listing(stored)}"
            )
    if len(run.grid) == 1 and not tested:
        return lacks.no_longer_grid(run, "repetitions after the first")
    if selection.repetitions == (1,) and not tested:
        return InputError(
            "repetitions leaves no point after the first, so nothing can change. At the first "
            "alone, compare value='similarity' or 'correct'."
        )
    return lacks.no_trials(run, selection.conditions, tested or run.grid)


def is_fixed(design: Design) -> bool:
    """Whether its prompt is the same at every repetition."""
    return all(block.times is not None for block in design.study)


def _never_change(run: Snapshot, selection: Selection) -> list[str]:
    """Those of the conditions whose change is 0 by construction."""
    names = selection.conditions if selection.is_change else []
    return [name for name in names if is_fixed(run.conditions.design(name))]


def _doubts(run: Snapshot, selection: Selection) -> Iterator[Notice]:
    if fixed := _never_change(run, selection):
        text = (
            f"The prompt of {listing(fixed)} does not grow with the repetitions, so its "
            f"{called(selection.value)} is 0 by construction, and is no effect. Compare similarity "
            "or accuracy."
        )
        yield Notice("fixed_design", text, run.name)
    for name in selection.conditions:
        design, _, relation = name.partition(":")
        having = run.conditions.stored_designs([name])
        if lacking := [cell for cell in run.conditions.cells_of(design) if cell not in having]:
            text = f"This leaves out {listing(lacking)}, where there is no {relation}."
            yield Notice("cells_left_out", text, run.name)
    if selection.has_layer and (
        selection.is_change or selection.counts_first or len(run.grid) == 1
    ):
        yield from sink_of(run, map(run.conditions.design, selection.conditions))


def sink_of(run: Snapshot, designs: Iterable[Design]) -> Iterator[Notice]:
    """It bears on similarity at r = 1, and so on change, if the sink's token is compared."""
    if any(map(_compares_first_place, designs)):
        for text in attention_sink(run.config, run.view.sink):
            yield Notice("sink", text, run.name)


def _compares_first_place(design: Design) -> bool:
    if any(block.passes(1) for block in design.study):
        return False
    if len(design.tests) == 1:
        return 0 in design.compared_places
    return min(map(len, design.tests)) == 1
