"""Differences between runs, pair by pair on the words that they share."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.layers import Layers, LayerSet, layer_sets
from nmph_db.analysis.data.outcome import Outcome, require_values
from nmph_db.analysis.data.pooling import require_comparable
from nmph_db.analysis.data.snapshot import TRIAL_VALUES, Runs, Snapshot, read
from nmph_db.analysis.data.words import WORDS, with_words
from nmph_db.analysis.phases.timeline import Phasing, timelines
from nmph_db.analysis.results import Basis, counted, entry_point, in_order
from nmph_db.analysis.statistics.estimates import Criteria
from nmph_db.analysis.statistics.learning_speed import SPEEDS, speed_timelines
from nmph_db.analysis.statistics.observations import continuous_warnings, layer_details, rows_of_run
from nmph_db.analysis.statistics.run_order import AXES, series_of
from nmph_db.analysis.statistics.selection import By, Selection, split_by, with_users_names
from nmph_db.analysis.statistics.speed_rows import (
    censoring_warnings,
    check_speed,
    speed_rows,
)
from nmph_db.analysis.statistics.word_clusters import cluster_warnings, clustered_fit, corrected
from nmph_db.config.grid import format_grid
from nmph_db.errors import InputError, MissingDataError
from nmph_db.records import SPACE_MARK

_COLUMNS = ["n", "mean", "ci_low", "ci_high", "q", "sem", "t", "df", "p"]
_COLUMNS += ["q_by_word", "run_mean", "baseline_mean", "repetitions"]


@entry_point
@takes(Outcome, Phasing)
def compare(
    runs: Runs,
    along: str | None = None,
    *,
    layer: Layers = None,
    by: By = None,
    baseline: str | None = None,
    identical: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Each run less the first, pair by pair on the words they share: one row a run and phase.

    Words are matched by text, with or without a leading space. Errors, and `q_by_word`, are as in
    `regress`. A phase has the repetitions that lie in it in both runs. `along` is `"size"`,
    `"revision"` or `"dtype"`: it sorts the runs, and compares each with the smallest, the earliest
    or the most precise. `value` may also be `"accuracy"` or `"to_criterion"`, whose phase is `all`.
    `by` is `"repetition"` or a column of the baseline run's pairs. `baseline` names a condition, so
    that the runs' contrasts are compared. Other arguments are as in `change`.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> again = db.run(run.config.model, pairs=pairs, repetitions="1-3", progress=False)
    >>> table = analysis.compare([run, again], value="accuracy")
    >>> table.run_mean.equals(table.baseline_mean)
    True
    """
    check_flags(identical=identical)
    criteria, snapshots = Criteria(alpha, family=family), read(runs)
    series = series_of(snapshots, along)
    keys = split_by(by, [runs[0] for runs in series])
    if unknown := {"level", "layer", "band", "source"} & set(keys):
        raise InputError(f"compare splits by repetition or a column, not by {unknown.pop()}.")
    selection = Selection(layer=layer, by=keys, baseline=baseline, **shared)
    if selection.value in SPEEDS:
        check_speed(selection)
    sets = _matched_layers(snapshots, selection)
    basis, parts = Basis(), []
    for first, *others in series:
        for other in others:
            matched = _matched(first, other, sets, selection, identical, basis)
            basis.warn(continuous_warnings(matched, keys))
            part = differences(matched, ["phase", "layer", *keys], alpha)
            part = part.assign(run=other.name, baseline_run=first.name)
            if along is not None:
                level = AXES[along].level
                part = part.assign(**{along: level(other), f"baseline_{along}": level(first)})
            parts.append(part)
    leading = ["run", "baseline_run", *([along, f"baseline_{along}"] if along else [])]
    leading += ["phase", "layer", *keys]
    table = in_order(pd.concat(parts, ignore_index=True), ["run", "phase", "layer", *keys])
    table = corrected(table, criteria)
    basis.warn(cluster_warnings(table, alpha))
    details = {
        name: getattr(selection, name) for name in ("condition", "baseline", "value", "minus")
    }
    table = basis.attach(
        with_users_names(table[leading + _COLUMNS]),
        **details,
        **asdict(criteria),
        along=along,
        identical=identical,
        left_out=not identical and any((s.identical & s.own).any() for s in snapshots),
        layers=layer_details(snapshots, list(sets.values())),
    )
    table["partial"] |= table["baseline_run"].isin(basis.partial)
    return table


def differences(matched: pd.DataFrame, keys: Sequence[str], alpha: float) -> pd.DataFrame:
    """One row a cell, from rows with both runs' values. A pair of words counts once."""
    parts = []
    for key, cell in matched.groupby(list(keys), sort=False, dropna=False):
        named: dict[str, Any] = dict(zip(keys, key, strict=True))
        pairs = cell.groupby(WORDS, as_index=False)[["value", "baseline_value"]].mean()
        difference = (pairs["value"] - pairs["baseline_value"]).to_numpy()
        fit = clustered_fit(difference, np.ones((len(pairs), 1)), pairs, alpha)
        parts.append(
            fit.rename(columns={"estimate": "mean", "se": "sem"}).assign(
                **named,
                n=len(pairs),
                run_mean=pairs["value"].mean(),
                baseline_mean=pairs["baseline_value"].mean(),
                repetitions=format_grid(set().union(*cell["points"].unique())),
            )
        )
    return pd.concat(parts, ignore_index=True)


def no_shared_words(first: Snapshot, other: Snapshot) -> MissingDataError:
    pairs = shlex.quote(f"run:{first.run.name}")
    return MissingDataError(
        f"The runs {first.name!r} and {other.name!r} share no pair of words to compare. To give a "
        f"model the same pairs: nmph run {shlex.quote(other.config.model)} --pairs {pairs}"
    )


def _matched_layers(
    snapshots: Sequence[Snapshot], selection: Selection
) -> dict[Snapshot, list[LayerSet]]:
    """Each run's layers, under labels that they all have."""
    by_layer = not set(selection.values) <= {*TRIAL_VALUES, *SPEEDS}
    for snapshot in snapshots:
        require_values(snapshot, [value for value in selection.values if value not in SPEEDS])
        missing_data.require_conditions(snapshot, selection.conditions)
    # A prediction comes from the last layer, whichever one a run analyses.
    sets = layer_sets(snapshots, selection.layer if by_layer else -1, pool=True)
    require_comparable(snapshots, selection.conditions, sets if by_layer else None)
    return dict(zip(snapshots, sets, strict=True))


def _matched(
    first: Snapshot,
    other: Snapshot,
    sets: dict[Snapshot, list[LayerSet]],
    selection: Selection,
    identical: bool,
    basis: Basis,
) -> pd.DataFrame:
    """The rows that both runs have, with `value` and `baseline_value`."""
    base, own = _rows([first, other], sets, selection, basis)
    if not identical:
        base, own = (rows[~rows["identical"]] for rows in (base, own))
    shared = base[WORDS].drop_duplicates().merge(own[WORDS].drop_duplicates())
    if shared.empty:
        raise no_shared_words(first, other)
    subject = f"{other.name} and {first.name}"
    basis.warn(f"{subject}: {text}" for text in _matching_warnings(base, own, shared))
    keys = [*WORDS, "phase", "layer", "points"]
    values = own.groupby(keys, as_index=False, sort=False)["value"].mean()
    matched = base.rename(columns={"value": "baseline_value"}).merge(values, on=keys)
    if matched.empty:
        raise MissingDataError(
            f"The runs {subject} share no repetition after the first that lies in the same phase. "
            "Give them the same repetitions, or fix the phases, as in phases={'consolidation': 2}."
        )
    both = set(base["points"]) & set(own["points"])
    if apart := set().union(*both - set(matched["points"])):
        basis.warn(
            [
                f"{subject}: this leaves out r = {format_grid(apart)}, where their phases differ. "
                "To keep all repetitions, fix the phases with phases=."
            ]
        )
    if selection.value == "to_criterion":
        basis.warn(censoring_warnings(pd.concat([base, own]).merge(shared)))
    return matched


def _rows(
    both: Sequence[Snapshot],
    sets: dict[Snapshot, list[LayerSet]],
    selection: Selection,
    basis: Basis,
) -> list[pd.DataFrame]:
    """Each run's rows, one a trial or a speed. Only the first run's have the user's columns."""
    if selection.value in SPEEDS:
        found, _ = speed_timelines(both, selection, selection.condition)
        grid = sorted(set(found[0].grid) & set(found[1].grid))
        if len(grid) == 1:
            raise missing_data.no_repetitions(both[1], found[0].grid)
        found, own = speed_timelines(both, Phasing(repetitions=grid), selection.condition)
        rows_of, apart = speed_rows, []
    else:
        found, own = timelines(both, selection)
        rows_of, apart = rows_of_run, ["repetition"]
    basis.grid |= own.grid
    basis.boundaries |= own.boundaries
    basis.partial = list(dict.fromkeys([*basis.partial, *own.partial]))
    basis.warn(own.warnings)
    parts = []
    for timeline, by in zip(found, (selection.by, ()), strict=True):
        snapshot = timeline.snapshot
        rows = rows_of(timeline, sets[snapshot], replace(selection, by=(*by, *apart)))
        tokens = snapshot.pairs.set_index("pair_id")[["x", "y"]]
        parts.append(with_words(rows, [snapshot]).join(tokens, on="pair_id"))
    return parts


def _matching_warnings(
    base: pd.DataFrame, own: pd.DataFrame, shared: pd.DataFrame
) -> Iterator[str]:
    counts = [len(rows.drop_duplicates(WORDS)) for rows in (own, base)]
    if len(shared) < max(counts):
        yield (
            f"the comparison is on the {counted(len(shared), 'pair')} of words that they share, of "
            f"{counts[0]:,} and {counts[1]:,}."
        )
    spellings = [rows[[*WORDS, "x", "y"]].drop_duplicates().merge(shared) for rows in (base, own)]
    unlike = pd.concat(spellings).drop_duplicates(["x", "y"], keep=False).drop_duplicates(WORDS)
    if len(unlike):
        yield (
            f"in {counted(len(unlike), 'pair')} only one run gives a word its leading space "
            f"({SPACE_MARK}), which can itself make a difference. Run both with as_words."
        )
