"""The one estimate that a question gives for one run, by its test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.cells import tested_cells
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.columns import predictor
from nmph_db.analysis.core.notices import LACK, LackError, Notice
from nmph_db.analysis.core.observations import observe
from nmph_db.analysis.core.phase_rules import main_phase
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.two_lines import MIN_PAIRS
from nmph_db.analysis.core.values import usual_layer
from nmph_db.analysis.core.word_errors import NO_VARIANCE
from nmph_db.analysis.topics.contrasts import controls_of
from nmph_db.analysis.topics.regression import regress
from nmph_db.analysis.topics.u_shape import doubts_of_u, tested_shapes
from nmph_db.config.question import Question
from nmph_db.config.question_scope import goes_by_phase
from nmph_db.display import counted
from nmph_db.errors import InputError

_CEILING = 0.95


@dataclass(frozen=True)
class Estimate:
    """`fit` is the test's own row, and `pairs` the observations behind it.

    `p` is missing if there was no test, and `untested` then says why.
    """

    run: Snapshot
    question: Question
    value: float = np.nan
    se: float = np.nan
    df: float = np.nan
    p: float = np.nan
    untested: str = ""
    notices: list[Notice] = field(default_factory=list)
    result: Result | None = None
    fit: pd.Series[Any] = field(default_factory=pd.Series)
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def n(self) -> int:
        return int(self.fit.get("n", 0))

    @property
    def shams(self) -> int:
        """How many shams it was tested against as one case; 0 for a test over pairs."""
        return int(count) if (count := self.fit.get("shams", 0)) > 1 else 0

    def interval(self, alpha: float) -> tuple[float, float]:
        if "trough_low" in self.fit:
            return self.fit["trough_low"], self.fit["trough_high"]
        margin = scipy.stats.t.isf(alpha / 2, self.df) * self.se
        return self.value - margin, self.value + margin


def choices_of(run: Snapshot, question: Question, alpha: float = 0.05) -> Choices:
    usual = usual_layer(run, question.value, [question.condition, question.baseline])
    return Choices(
        condition=question.condition,
        baseline=question.baseline,
        value="correct" if question.value == "accuracy" else question.value,
        layer=usual if question.layer is None else question.layer,
        exactly=None if goes_by_phase(question) else question.repetitions or (),
        alpha=alpha,
    )


def estimate(run: Snapshot, question: Question, alpha: float = 0.05) -> Estimate:
    try:
        result = _TESTS[question.test](run, choices_of(run, question, alpha), question)
        return _of_result(run, question, result)
    except LackError as error:
        return Estimate(run, question, untested=error.notice.text, notices=[error.notice])
    except InputError as error:  # the question is another run's, and does not suit this one
        return Estimate(run, question, untested=str(error))


def _of_result(run: Snapshot, question: Question, result: Result) -> Estimate:
    table = result.table
    phase = question.phase or table["phase"].iloc[0]
    if phase not in set(table["phase"]):
        raise lacks.lack(
            run, f"trial to analyse in {phase}", f", only in {listing(table['phase'])}"
        )
    table = table[table["phase"] == phase]
    if len(table) > 1:
        raise InputError(f"{question.predictor} has over two categories, and so no one slope.")
    fit, pairs = table.iloc[0], result.rows[result.rows["phase"] == phase]
    pairs = pairs[pairs["term"] == fit["term"]] if "term" in fit else pairs
    # A sign that comes from different starts is told for this phase alone, with the answer.
    notices = [n for n in result.notices if n.kind not in (LACK, "untested", "different_starts")]
    notices = [n for n in notices if n.kind != "rare_values" or n.facts["term"] == fit["term"]]
    notices += _unused_template(run)
    if result.has_identical:
        count = int((run.identical & run.own).sum())
        text = f"This leaves out {counted(count, 'pair')} of a token with itself."
        notices.append(Notice("identical", text, run.name, facts={"pairs": count}))
    start = pairs["initial"][~pairs["identical"]].median()
    if question.value == "delta" and start > _CEILING:
        text = (
            f"Half of the pairs start above a similarity of {start:.3f}, with little room to rise."
        )
        notices.append(Notice("ceiling", text, run.name, facts={"median": start}))
    found = Estimate(run, question, notices=notices, result=result, fit=fit, pairs=pairs)
    if question.test == "u_shape":
        notices += [*doubts_of_u(run, table), *_uncontrolled(found)]
        falls_then_rises = fit["slope_low"] < 0 < fit["slope_high"]
        p = fit["p"] if falls_then_rises or np.isnan(fit["p"]) else 1.0
        found = replace(found, value=float(fit["trough_mean"]), p=float(p))
    else:
        value, se = fit[["estimate", "se"] if "se" in fit else ["mean", "sem"]]
        found = replace(found, value=float(value), se=float(se), df=fit["df"], p=float(fit["p"]))
    return replace(found, untested=_why_untested(found)) if np.isnan(found.p) else found


def _why_untested(found: Estimate) -> str:
    for notice in found.notices:
        if notice.kind in ("fixed_design", "rare_values", "these_shams"):
            return notice.text
    values = found.pairs["value"][~found.pairs["identical"]].dropna()
    least = {"u_shape": MIN_PAIRS, "regress": 4}.get(found.question.test, 2)
    if found.n < least:
        kind = "pairs of two different tokens" if found.run.unit == "pair" else "participants"
        return f"There are too few {kind}: {found.n}, where it needs {least}."
    if found.shams:
        return "There is no variation: every sham gives the same mean."
    if np.ptp(values) <= NO_VARIANCE:
        return f"There is no variation: every {found.run.unit} gives the same value."
    return "There are too few different words, or too little variation among the pairs."


def _unused_template(run: Snapshot) -> list[Notice]:
    text = (
        "The model has a chat template, which this run does not use. If it was tuned to follow "
        "instructions, it may learn much better in a new run with the option chat."
    )
    unused = run.run.row.origin.get("has_chat_template") and not run.config.chat
    return [Notice("unused_template", text, run.name)] if unused else []


def _uncontrolled(found: Estimate) -> list[Notice]:
    run = found.run
    if found.question.condition != PAIRED:
        return []
    text = "This test has no control, so a change may come from position or exposure, not pairing."
    if controls := controls_of(run):
        return [Notice("uncontrolled", f"{text} Compare it with {listing(controls)}.", run.name)]
    remedy = lacks.extension(run, "To add controls", control=True)
    return [Notice("uncontrolled", text, run.name, remedy)]


def _u_shape(run: Snapshot, choices: Choices, question: Question) -> Result:
    """The fit takes a while, so only the question's own phase gets one."""
    result = observe([run], choices)
    phases = result.rows["phase"]
    if (own := phases == (question.phase or main_phase(phases))).any():
        result.rows = result.rows[own]
    return tested_shapes(result)


def _regress(run: Snapshot, choices: Choices, question: Question) -> Result:
    """A column that is the same for every pair needs no adjusting for."""
    name = str(question.predictor)
    others = [each for each in question.covariates if predictor(run, each).nunique() > 1]
    result = regress([run], choices, [name, *others], bool(question.adjust))
    terms = result.table["term"]
    return result.of(result.table[(terms == name) | terms.str.startswith(f"{name}: ")])


_TESTS: dict[str, Callable[[Snapshot, Choices, Question], Result]] = {
    "contrast": lambda run, choices, _: tested_cells([run], choices, by_group=False),
    "change": lambda run, choices, _: tested_cells([run], choices, by_group=False),
    "regress": _regress,
    "u_shape": _u_shape,
}
