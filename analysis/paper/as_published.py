"""From our reading of the paper's recipe to our default, one step at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.notices import LackError, Notice
from nmph_db.analysis.observe import observe
from nmph_db.analysis.phase_rules import main_phase
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import check_keywords, select
from nmph_db.analysis.snapshot import PAIRED, Runs, read
from nmph_db.analysis.tables.change import mean_tests
from nmph_db.analysis.tables.u_shape import u_tests
from nmph_db.analysis.text import spans
from nmph_db.errors import InputError

_CHOICES = ("layer", "groups", "alpha", "repetitions", "phases", "threshold", "phase")
_OF_U = ["n", "breakpoint", "slope_low", "slope_high", "q", "is_u", "differentiates"]


def as_published(runs: Runs, **choices: Any) -> pd.DataFrame:
    """The paper's recipe as we read it, and each step from there to our default: one row per step.

    The recipe keeps `x = y` pairs, merges the runs and has no control. That it counts each trial as
    independent is our guess, and the test for a U is ours. The steps undo these in turn. From the
    `default` step on, each run has its own row, and each control is a step from that one.
    `differentiation` and `integration` are the significant groups, and the other columns are those
    of `u_shape`. The table shows one `phase`, by default consolidation. `choices` are `layer`,
    `groups`, `alpha`, and those of `change` that pick repetitions and phases.

    >>> analysis.as_published(run).step.tolist()
    ['as published', 'pair as unit', 'without x = y', 'against novel', 'against unpaired']
    """
    result, table, _ = published_steps(runs, choices)
    return result.publish(table)


def published_steps(
    runs: Runs, choices: dict[str, Any]
) -> tuple[Result, pd.DataFrame, pd.DataFrame]:
    """The table, and the group means of each of its steps."""
    check_keywords(choices, _CHOICES)
    snapshots = read(runs)
    snapshots, selection = select(snapshots, choices | {"pool": len(snapshots) > 1})
    result = observe(snapshots, selection)
    if result.rows["layer"].nunique() > 1:
        raise InputError("as_published takes one layer or band.")
    if result.rows["similarity_group"].isna().all():
        raise lacks.no_groups(snapshots[0])
    present = in_order(result.rows, ["phase"])["phase"].unique().tolist()
    if (phase := selection.phase or main_phase(present)) not in present:
        raise lacks.no_phase(snapshots[0], phase, present)
    rows, curves = [], []
    default = "each run alone" if len(snapshots) > 1 else "without x = y"
    for step, observed in _steps(result):
        shapes, name = u_tests(observed).query("phase == @phase"), observed.rows["run"].iloc[0]
        if shapes.empty:
            result.tell(Notice("no_step", f"The step '{step}' has no trials in {phase}.", name))
            continue
        groups = _group_means(observed).query("phase == @phase")
        row: dict[str, Any] = {"step": step, "run": name, "phase": phase}
        for effect in ("differentiation", "integration"):
            edges = groups.loc[groups["effect"] == effect, "similarity_group"].tolist()
            row[effect] = spans(edges, snapshots[0].edges, "and") if edges else ""
        row["significant_groups"] = int((groups["q"] < selection.alpha).sum())
        row["tested_groups"] = int(groups["q"].count())
        row |= {name: shapes[name].iloc[0] for name in _OF_U}
        rows.append(row | {"default": step == default, "verdict": shapes["verdict"].iloc[0]})
        curves.append(groups.assign(step=step))
    return result, pd.DataFrame(rows), pd.concat(each for each in curves if len(each))


def _steps(pooled: Result) -> Iterator[tuple[str, Result]]:
    runs, selection = pooled.runs, pooled.selection
    yield "as published", _merged(observe(runs, selection.but(identical=True, unit="trial")))
    yield "pair as unit", _merged(observe(runs, selection.but(identical=True)))
    yield "without x = y", _merged(pooled)
    alone = selection.but(pool=False)
    if len(runs) > 1:
        yield "a constant for each run", pooled
        for run in runs:
            yield "each run alone", observe([run], alone)
    for run in runs:
        for baseline in (c.baseline for c in run.contrasts() if c.condition == PAIRED):
            try:
                yield f"against {baseline}", observe([run], alone.but(baseline=baseline))
            except LackError:  # the control has no trials yet
                continue


def _merged(result: Result) -> Result:
    """All rows as if one run had given them."""
    name = "merged" if len(result.runs) > 1 else result.runs[0].name
    rows = result.rows.assign(run=name, of_run=name)
    return replace(result, rows=rows, selection=result.selection.but(pool=False))


def _group_means(result: Result) -> pd.DataFrame:
    """A run whose pairs all lie outside the groups still has its test of a U."""
    if result.rows["similarity_group"].isna().all():
        return pd.DataFrame(columns=["phase", "similarity_group", "q", "effect"])
    return mean_tests(result, by_group=True)
