"""The one estimate that a question gives for one run, by its test."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.columns import predictor
from nmph_db.analysis.notices import Notice, notice_of
from nmph_db.analysis.observe import observe
from nmph_db.analysis.phase_rules import main_phase
from nmph_db.analysis.result import Result
from nmph_db.analysis.scores import cells
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.stats.estimate import Estimate, rounding
from nmph_db.analysis.stats.two_lines import MIN_PAIRS
from nmph_db.analysis.tables.change import mean_tests
from nmph_db.analysis.tables.regress import slope_tests
from nmph_db.analysis.tables.u_shape import u_tests
from nmph_db.analysis.text import listing
from nmph_db.config.conditions import Level
from nmph_db.config.question import Question
from nmph_db.config.trends import ACROSS_RUNS
from nmph_db.display import counted
from nmph_db.errors import InputError

_CEILING = 0.95
# Below this correlation, where a pair started explains under a tenth of where it ends up.
_FORGOTTEN_BELOW = 0.3
_FEWEST_PAIRS = {"u_shape": MIN_PAIRS, "regress": 4}


@dataclass(frozen=True)
class Finding:
    """`row` is that of the test's own table. If there was no test, `untested` says why."""

    question: Question
    result: Result
    estimate: Estimate = field(default_factory=Estimate)
    row: dict[Any, Any] = field(default_factory=dict)
    untested: Notice | None = None

    @property
    def run(self) -> Snapshot:
        return self.result.runs[0]

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The observations behind it."""
        return self.result.rows[self.result.rows["counted"]]

    @property
    def n(self) -> int:
        return int(self.row.get("n", 0))

    @property
    def shams(self) -> int:
        """How many shams it was tested against as one case; 0 for a test over pairs."""
        return int(self.row.get("shams", 0))

    @property
    def predictors(self) -> list[str]:
        """A column that is the same for every pair needs no adjusting for."""
        varying = [n for n in self.question.covariates if predictor(self.run, n).nunique() > 1]
        return [str(self.question.predictor), *varying]


def selection_of(question: Question, alpha: float = 0.05) -> Selection:
    return Selection(
        condition=question.condition,
        baseline=question.baseline,
        value="correct" if question.value == "accuracy" else question.value,
        layer=question.layer,
        repetitions=question.repetitions,
        counts_first=1 in (question.repetitions or ()),
        phases=None if question.goes_by_phase else False,
        alpha=alpha,
        over=tuple(name for name in question.over if name not in ACROSS_RUNS),
        scale=question.scale,
    )


def find(run: Snapshot, question: Question, alpha: float = 0.05) -> Finding:
    selection = selection_of(question, alpha)
    try:
        result = observed(run, question, alpha)
        finding = tested(question, result)
    except InputError as error:  # the run lacks the rows, or the question is another run's
        return Finding(question, Result([run], selection), untested=notice_of(error))
    result.tell(*_doubts(finding))
    return finding


def observed(run: Snapshot, question: Question, alpha: float) -> Result:
    selection = selection_of(question, alpha).at(run, question.at)
    return in_one_phase(observe([run], selection), question.phase)


def tested(question: Question, result: Result) -> Finding:
    """The question's test on these observations."""
    if question.test == "u_shape":
        (row,) = u_tests(result).to_dict("records")
        falls_then_rises = row["slope_low"] < 0 < row["slope_high"]
        p = row["p"] if falls_then_rises or np.isnan(row["p"]) else 1.0
        estimate = Estimate(
            row["trough_mean"], p=p, ci_low=row["trough_low"], ci_high=row["trough_high"]
        )
    elif question.test == "regress":
        row = _slope(Finding(question, result))
        estimate = Estimate(row["estimate"], *(row[name] for name in Estimate._fields[1:]))
    else:
        (row,) = mean_tests(result).to_dict("records")
        estimate = Estimate(row["mean"], row["sem"], *(row[name] for name in Estimate._fields[2:]))
    finding = Finding(question, result, estimate, row)
    return replace(finding, untested=_why_untested(finding)) if np.isnan(estimate.p) else finding


def slope_at(finding: Finding, factor: str, label: Level) -> float:
    """For an interaction: the slope over its other factor, at one label of this one."""
    run, selection = finding.run, finding.result.selection
    over = tuple(name for name in selection.over if name != factor)
    result = observe([run], selection.but(over=over).at(run, {factor: label}))
    rows = in_one_phase(result, finding.question.phase).rows
    return float(rows.loc[rows["pair_id"].isin(finding.pairs["pair_id"]), "value"].mean())


def total_probability(finding: Finding) -> float:
    """The median, over the cues behind a share, of the probability of all their responses."""
    run, result = finding.run, finding.result
    designs = run.conditions.stored_designs(result.selection.conditions)
    rows = pd.concat(cells(run, name).assign(design=name) for name in designs)
    is_used = rows["pair_id"].isin(finding.pairs["pair_id"])
    rows = rows[is_used & rows["repetition"].isin(result.trials["repetition"])]
    rows = rows.assign(probability=np.exp(rows["logprob"]))
    return float(rows.groupby(["design", "trial", "cue"])["probability"].sum().median())


def in_one_phase(result: Result, phase: str | None) -> Result:
    rows, trials = result.rows, result.trials
    chosen = phase or main_phase(rows.sort_values("repetition")["phase"])
    if chosen not in set(rows["phase"]):
        raise lacks.no_phase(result.runs[0], chosen, rows["phase"])
    return replace(
        result, rows=rows[rows["phase"] == chosen], trials=trials[trials["phase"] == chosen]
    )


def _slope(finding: Finding) -> dict[Any, Any]:
    name, result = str(finding.question.predictor), finding.result
    table = slope_tests(result, finding.predictors, bool(finding.question.adjust))
    result.notices = [each for each in result.notices if each.kind != "untested"]
    own = table[(table["term"] == name) | table["term"].str.startswith(f"{name}: ")]
    if len(own) > 1:
        raise InputError(f"{name} has over two categories, and so no one slope.")
    return own.to_dict("records")[0]


def _why_untested(finding: Finding) -> Notice:
    for notice in finding.result.notices:
        if notice.kind in ("fixed_design", "one_sham"):
            return notice
    run, least = finding.run, _FEWEST_PAIRS.get(finding.question.test, 2)
    if finding.n < least:
        kind = "pairs of two different tokens" if run.unit == "pair" else "participants"
        return Notice("too_few", f"There are too few {kind}: {finding.n}, where it needs {least}.")
    if finding.shams:
        return Notice("no_variation", "There is no variation: every sham gives the same mean.")
    if np.ptp(finding.pairs["value"]) <= rounding(finding.pairs):
        return Notice(
            "no_variation", f"There is no variation: every {run.unit} gives the same value."
        )
    return Notice("too_few", "It rests on too few different words.")


def _doubts(finding: Finding) -> Iterator[Notice]:
    run, question, rows = finding.run, finding.question, finding.result.rows
    if count := int(rows["identical"].sum()):
        text = f"This leaves out {counted(count, 'pair')} of a token with itself."
        yield Notice("identical", text, run.name)
    start = finding.pairs["initial"].median()
    if question.value == "delta" and start > _CEILING:
        text = (
            f"Half of the pairs start above a similarity of {start:.3f}, with little room to rise."
        )
        yield Notice("ceiling", text, run.name)
    if added := added_cells(run, finding.result.selection.conditions):
        text = f"It includes {listing(added)}, added by an extension. Say so in your report."
        yield Notice("added_levels", text, run.name)
    if question.test == "u_shape":
        yield from _doubts_of_u(finding)


def added_cells(run: Snapshot, names: Sequence[str]) -> list[str]:
    """Those that their design lacked when it entered the run."""
    if not run.conditions.cells:
        return []
    first: dict[str, Collection[str]] = {}
    for config in run.view.config_history:
        first = {**config.cells, **first}
    at_first = {cell for cells in first.values() for cell in cells}
    designs = run.conditions.stored_designs(names)
    cells = (cell for own in run.conditions.cells.values() for cell in own)
    return [cell for cell in cells if cell in designs and cell not in at_first]


def _doubts_of_u(finding: Finding) -> Iterator[Notice]:
    run, question, row = finding.run, finding.question, finding.row
    if row["is_u_with_identical"] and not row["is_u"]:
        text = (
            "A U appears only if pairs of a token with itself are counted. They are no test of the "
            "hypothesis."
        )
        yield Notice("u_of_identical", text, run.name)
    falls = question.value == "delta" and row["slope_low"] < 0
    if falls and abs(row["start_correlation"]) < _FORGOTTEN_BELOW:
        text = (
            f"Later similarity correlates only {row['start_correlation']:+.2f} with initial "
            "similarity, so the falling line may show only that the start is forgotten."
        )
        yield Notice("start_forgotten", text, run.name)
    if question.condition != PAIRED or finding.untested:
        return
    text = "This test has no control, so a change may come from position or exposure, not pairing."
    test = run.conditions.design(PAIRED).test
    against = [c.baseline for c in run.contrasts() if c.condition == PAIRED]
    if controls := [name for name in against if run.conditions.design(name).test == test]:
        yield Notice("uncontrolled", f"{text} Compare it with {listing(controls)}.", run.name)
    else:
        remedy = lacks.extension(run, "To add controls", control=True)
        yield Notice("uncontrolled", text, run.name, remedy)
