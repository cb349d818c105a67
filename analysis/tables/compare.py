"""Differences between runs, on the repetitions and the words that they share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from nmph_db.analysis import lacks, pooling
from nmph_db.analysis.layers import LayerSet
from nmph_db.analysis.notices import ANALYSE, LackError, Notice, Remedy, notice_of
from nmph_db.analysis.observe import averaged, observe, selected_layers, with_trials
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import OF_VALUE, Selection, select
from nmph_db.analysis.snapshot import WORDS, Runs, Snapshot
from nmph_db.analysis.stats.estimate import Estimate, corrected, welch_test
from nmph_db.analysis.stats.means import EACH_SHAM, mean_of, sham_columns
from nmph_db.analysis.stats.words import PART, WORD
from nmph_db.analysis.tables.change import few_words, sham_notices
from nmph_db.config.grid import format_grid
from nmph_db.display import counted
from nmph_db.errors import InputError
from nmph_db.records import SPACE_MARK

_COLUMNS = ["n", "mean", "ci_low", "ci_high", "q", "sem", "t", "df", "p"]
_COLUMNS += ["run_mean", "baseline_mean", "repetitions"]
_NO_PHASES = Remedy("To compare without phases", ANALYSE, options={"phases": False})


def compare(runs: Runs, **choices: Any) -> pd.DataFrame:
    """Each run minus an earlier one, pair by pair on the words they share: a row per run and phase.

    `baseline_run` is the first earlier run that shares most of the run's pairs, or else the first.
    Words are matched by text, with or without a leading space. A phase has the repetitions that lie
    in it in both runs. With a `baseline`, the runs' contrasts are compared. `choices` are as in
    `change`.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> again = db.run(run.config.model, "again", pairs=pairs, repetitions="1-3", progress=False)
    >>> table = analysis.compare([run, again], value="accuracy")
    >>> table.run_mean.equals(table.baseline_mean)
    True
    """
    result, table = compared(runs, choices)
    return result.publish(table)


def compared(runs: Runs, choices: dict[str, Any]) -> tuple[Result, pd.DataFrame]:
    """A run that cannot be compared is left out with a notice, unless none can."""
    snapshots, selection = select(runs, choices, (*OF_VALUE, "by", "alpha"))
    if len(snapshots) < 2:
        raise InputError("compare takes two runs or more, as in analysis.compare([first, second]).")
    if unknown := {"level", "layer", "band", "source"} & set(selection.by):
        raise InputError(f"compare splits by repetition or a column, not by {unknown.pop()}.")
    result, parts, errors = Result(snapshots, selection), [], []
    for place, run in enumerate(snapshots[1:], 1):
        for base in baseline_runs(run, snapshots[:place], selection):
            try:
                parts.append(_table(base, run, result))
                break
            except InputError as error:
                errors.append(error)
                result.tell(notice_of(error))
    if not parts:
        raise errors[0]
    table = in_order(pd.concat(parts, ignore_index=True), selection.keys)
    table["q"] = corrected(table["p"])
    return result, table[["run", "baseline_run", *selection.keys[1:], *_COLUMNS]]


def baseline_runs(
    run: Snapshot, earlier: Sequence[Snapshot], selection: Selection
) -> list[Snapshot]:
    """The runs to try in turn: those that have most of its pairs, and then the first."""
    own = _word_pairs(run, selection)
    sharing = [each for each in earlier if 2 * len(own & _word_pairs(each, selection)) > len(own)]
    return list(dict.fromkeys([*sharing, earlier[0]]))


def share_most(first: Snapshot, second: Snapshot, selection: Selection) -> bool:
    """Of the smaller run. Searches share a few pairs by chance, which stand for neither run."""
    one, other = _word_pairs(first, selection), _word_pairs(second, selection)
    return 2 * len(one & other) > min(len(one), len(other))


def _word_pairs(run: Snapshot, selection: Selection) -> set[Any]:
    if not all(map(run.conditions.has, selection.conditions)):
        return set()
    pairs = run.units(selection.conditions)
    return set(pairs.loc[~pairs["identical"], WORDS].itertuples(index=False))


def matched_layers(runs: Sequence[Snapshot], selection: Selection) -> list[list[LayerSet]]:
    """Each run's layers, if the runs can be compared at all."""
    sets = selected_layers(runs, selection, matched=True)
    pooling.require_same_designs(runs, selection.conditions, "compared")
    if not selection.has_layer:
        return [[own[0]._replace(label=sets[0][0].label)] for own in sets]
    pooling.require_same_metric(runs, "Their accuracy can, with value='correct'.", "compared")
    pooling.require_same_layers(runs, sets, "compared")
    return sets


def on_shared_repetitions(base: Result, other: Result) -> tuple[Result, Result]:
    """Both results, on the repetitions that they have in the same phase."""
    keys = ["phase", "repetition"]
    points = [set(each.trials[keys].value_counts().index) for each in (base, other)]
    if points[0] == points[1]:
        return base, other
    if not (shared := points[0] & points[1]):
        what = f"repetition to compare with {base.runs[0].name!r}"
        remedy = _NO_PHASES if base.selection.by_phase else None
        raise lacks.lack(other.runs[0], what, remedy=remedy)
    base, other = (
        with_trials(each, each.trials[pd.MultiIndex.from_frame(each.trials[keys]).isin(shared)])
        for each in (base, other)
    )
    if apart := {r for _, r in points[0] - shared} & {r for _, r in points[1] - shared}:
        text = f"The comparison leaves out r = {format_grid(apart)}, where the runs' phases differ."
        other.tell(Notice("phases_differ", text, other.runs[0].name, _NO_PHASES))
    return base, other


def on_shared_words(base: Result, other: Result) -> tuple[Result, Result]:
    """Both results, on the pairs of words that both have. Such a pair counts once in each."""
    keys = ["phase", "layer", *WORDS, *(key for key in base.selection.by if key == "repetition")]
    rows = [each.rows[each.rows["counted"]] for each in (base, other)]
    shared = rows[0][keys].drop_duplicates().merge(rows[1][keys].drop_duplicates())
    if shared.empty:
        raise _no_shared_words(base.runs[0], other.runs[0])
    base, other = (
        replace(each, rows=averaged(shared.merge(own), keys))
        for each, own in zip((base, other), rows, strict=True)
    )
    other.tell(*_matching_notices(rows, shared[WORDS].drop_duplicates(), other.runs[0].name))
    return base, other


def mean_difference(base: pd.DataFrame, other: pd.DataFrame, alpha: float) -> Estimate:
    """Of rows from `on_shared_words`, which are in the same order.

    Each run's shams are its own, so a contrast with them gives two independent estimates.
    """
    if sham_columns(base):
        return welch_test(mean_of(base, alpha), mean_of(other, alpha), alpha)
    return mean_of(weighted_sum([base, other], [-1, 1]), alpha)


def weighted_sum(runs: Sequence[pd.DataFrame], weights: Sequence[float]) -> pd.DataFrame:
    """Of several runs' rows on the same words. Each run's list words keep their own parts."""
    first = runs[0]
    kept = [name for name in first.columns if not name.startswith((PART, WORD, EACH_SHAM))]
    rows = first[kept].drop(columns="start_gap", errors="ignore")
    for name in {"value", "base"} & set(first):
        rows[name] = sum(own[name] * weight for own, weight in zip(runs, weights, strict=True))
    rows["gain"] = first["gain"] * sum(map(abs, weights))
    lists = {}
    for number, (own, weight) in enumerate(zip(runs, weights, strict=True)):
        for name in own.columns:
            if name.startswith((PART, WORD)):
                lists[f"{name} in {number}"] = (
                    own[name] * weight if name.startswith(PART) else own[name]
                )
    return rows.join(pd.DataFrame(lists))


def _table(first: Snapshot, second: Snapshot, result: Result) -> pd.DataFrame:
    selection, keys = result.selection, result.selection.keys[1:]
    sets = matched_layers([first, second], selection)
    # Only the first run needs to have the user's columns.
    plain = selection.but(by=tuple(key for key in selection.by if key == "repetition"))
    base, other = observe([first], selection, sets[:1]), observe([second], plain, sets[1:])
    base, other = on_shared_words(*on_shared_repetitions(base, other))
    rows = []
    for cell, own in base.rows.groupby(keys, sort=False, dropna=False):
        theirs = other.rows.loc[own.index]
        row = mean_difference(own, theirs, selection.alpha)._asdict()
        row |= {"n": len(own), "run_mean": theirs["value"].mean()}
        row |= {"baseline_mean": own["value"].mean(), "repetitions": own["repetitions"].iloc[0]}
        rows.append(dict(zip(keys, cell, strict=True)) | row)
    table = pd.DataFrame(rows).rename(columns={"value": "mean", "se": "sem"})
    table = table.assign(run=second.name, baseline_run=first.name)
    for each in (base, other):
        result.absorb(each)
        result.tell(*sham_notices(each, over_pairs=False))
    result.tell(*pooling.unlike_framings([first, second], selection.conditions))
    if not sham_columns(base.rows):
        result.tell(*few_words(table))
    return table


def _no_shared_words(first: Snapshot, other: Snapshot) -> LackError:
    if first.config.participants and other.config.participants:
        why = ". The same vocabulary and seed give the same words"
        return lacks.lack(other, f"participant in common with {first.name!r}", why)
    pairs = {"pairs": f"run:{first.view.name}"}
    remedy = Remedy("To give its model the same pairs", "run", other.config.model, pairs)
    return lacks.lack(other, f"pair of words in common with {first.name!r}", remedy=remedy)


def _matching_notices(
    rows: Sequence[pd.DataFrame], shared: pd.DataFrame, run: str
) -> Iterator[Notice]:
    theirs, own = (len(each.drop_duplicates(WORDS)) for each in rows)
    if len(shared) < max(own, theirs):
        text = (
            f"The comparison is on the {counted(len(shared), 'pair')} that both runs have. This "
            f"run has {own:,}, and the other {theirs:,}."
        )
        yield Notice("some_words_shared", text, run)
    spellings = [each[[*WORDS, "x", "y"]].drop_duplicates().merge(shared) for each in rows]
    unlike = pd.concat(spellings).drop_duplicates(["x", "y"], keep=False).drop_duplicates(WORDS)
    if len(unlike):
        text = (
            f"In {counted(len(unlike), 'pair')} only one run gives a word its leading space "
            f"({SPACE_MARK}), which can itself make a difference. Run both with as_words."
        )
        yield Notice("spaces_differ", text, run)
