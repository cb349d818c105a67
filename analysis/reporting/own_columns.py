"""The part of a report that relates the columns of supplied pairs to learning and to change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from nmph_db.analysis.data.predictors import usable_predictors
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.figures.learning_speed import plot_learning_speed
from nmph_db.analysis.figures.regression import plot_regress
from nmph_db.analysis.reporting import requirements as needs
from nmph_db.analysis.reporting.item import Item, alike
from nmph_db.analysis.reporting.phrases import main_phase
from nmph_db.analysis.reporting.run_results import PREDICTED, RunResults, tested
from nmph_db.analysis.results import counted, listing
from nmph_db.analysis.statistics.learning_speed import ALL_PHASES, learning_speed
from nmph_db.analysis.statistics.regression import regress

_MOST_DRAWN = 3
_MOST_NAMED = 5


def column_items(snapshots: Sequence[Snapshot], apart: dict[str, Any]) -> Iterator[Item]:
    columns = {snapshot: tuple(usable_predictors(snapshot)) for snapshot in snapshots}
    for suffix, runs in alike([s for s in snapshots if columns[s]], columns.get):
        names = list(columns[runs[0]])
        for outcome, called in PREDICTED.items():
            options = {"predictors": names, "outcome": outcome, "separately": True, **apart}
            name, title = f"regress_{outcome}{suffix}", f"Does each column predict {called}?"
            if len(names) <= _MOST_DRAWN:
                yield Item(name, title, plot_regress, needs.change, options, runs)
            yield Item(name, title, regress, needs.change, options, runs)
        name, title = f"learning_speed{suffix}", "Learning speed"
        by = {"by": names[0]}
        yield Item(name, f"{title}, by {names[0]}", plot_learning_speed, needs.change, by, runs)
        yield Item(name, f"{title} of each pair", learning_speed, needs.change, among=runs)


def column_findings(results: RunResults) -> Iterator[str]:
    for outcome, table in results.predictions.items():
        if not tested(table):
            called = PREDICTED[outcome]
            yield f"There is too little data or variation to relate the pairs' columns to {called}."
            continue
        table = table.dropna(subset="q")
        phase = main_phase(table)
        rows = table[table["phase"] == phase].sort_values("q", kind="stable")
        subject = PREDICTED[outcome] + ("" if phase == ALL_PHASES else f" in {phase}")
        found = rows[rows["q"] < table.attrs["alpha"]]
        for _, row in found[:_MOST_NAMED].iterrows():
            yield _effect(row, subject, table.attrs["alpha"])
        if len(found) > _MOST_NAMED:
            yield f"Also related to {subject}: {listing(found['term'][_MOST_NAMED:])}."
        if len(rest := rows.drop(found.index)):
            few = len(rest) <= _MOST_NAMED
            named = listing(rest["term"], "or") if few else f"any of {counted(len(rest), 'term')}"
            yield f"At equal initial similarity, {subject} is not reliably related to {named}."


def _effect(row: pd.Series[Any], subject: str, alpha: float) -> str:
    text = (
        f"At equal initial similarity, {subject} is related to {row['term']} (coefficient "
        f"{row['estimate']:+.2g}, interval {row['ci_low']:+.2g} to {row['ci_high']:+.2g}, "
        f"q = {row['q']:.2g}, {counted(row['n'], 'pair')}; unadjusted {row['unadjusted']:+.2g})."
    )
    if row["q_by_word"] >= alpha:
        text += f" The stricter test by word does not confirm this (q = {row['q_by_word']:.2g})."
    return text
