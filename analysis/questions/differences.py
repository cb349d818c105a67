"""How one run's answer to a question differs from another's. The means are those of `compare`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.notices import Notice, notice_of
from nmph_db.analysis.pooling import unlike_framings
from nmph_db.analysis.questions.finding import Finding, tested
from nmph_db.analysis.stats.estimate import Array, Estimate, welch_test
from nmph_db.analysis.stats.slopes import fit_slopes
from nmph_db.analysis.stats.words import numbered
from nmph_db.analysis.tables import compare
from nmph_db.analysis.tables.regress import terms
from nmph_db.config.question import INITIAL_SIMILARITY
from nmph_db.errors import InputError


@dataclass(frozen=True)
class Difference:
    """`own` minus `base`, which are the two findings on what the runs have in common.

    They are `matched` if they are on the same pairs, and else they are independent samples.
    """

    base: Finding
    own: Finding
    estimate: Estimate = field(default_factory=Estimate)
    matched: bool = False
    untested: str = ""
    notices: list[Notice] = field(default_factory=list)


def difference(own: Finding, earlier: Sequence[Finding]) -> Difference:
    """From the first `earlier` run that has most of its pairs, or failing that, from the first."""
    by_run, refused = {each.run: each for each in earlier}, []
    for run in compare.baseline_runs(own.run, list(by_run), own.result.selection):
        try:
            return _tested(by_run[run], own)
        except InputError as error:
            refused.append(Difference(by_run[run], own, untested=notice_of(error).text))
    return refused[0]


def _tested(base: Finding, own: Finding) -> Difference:
    question, selection, runs = own.question, own.result.selection, [base.run, own.run]
    if question.test == "u_shape":
        raise InputError("A U has no one size to compare.")
    if not (base.n and own.n):
        raise InputError(f"The run {(own if base.n else base).run.name} has no estimate.")
    compare.matched_layers(runs, selection)
    known = [*own.result.notices]
    results = compare.on_shared_repetitions(base.result, own.result)
    matched = compare.share_most(base.run, own.run, selection) and not base.shams
    if matched:
        # The one layer has another number in a model of another depth.
        first, second = (replace(each, rows=each.rows.assign(layer=0)) for each in results)
        results = compare.on_shared_words(first, second)
    notices = [each for each in results[1].notices if each not in known]
    base, own = (tested(question, result) for result in results)
    if base.row.get("term") != own.row.get("term"):
        raise InputError(f"The runs have other categories of {question.predictor}.")
    if not matched:
        estimate = welch_test(base.estimate, own.estimate, selection.alpha)
    elif question.test == "regress":
        estimate = _of_slopes(base, own, selection.alpha)
    else:
        estimate = compare.mean_difference(base.pairs, own.pairs, selection.alpha)
    untested = "There are too few pairs or shams, or no variation." if np.isnan(estimate.p) else ""
    notices += unlike_framings(runs, selection.conditions)
    return Difference(base, own, estimate, matched, untested, notices)


def _of_slopes(base: Finding, own: Finding, alpha: float) -> Estimate:
    """Both runs' regressions in one fit, whose first term is the difference of their slopes."""
    first, second = _design(base), _design(own)
    design = scipy.linalg.block_diag(second, first)
    # The first run's slope now holds for both runs, so the second's own is what it adds to that.
    design[:, second.shape[1]] += design[:, 0]
    rows = pd.concat([own.pairs, base.pairs])
    fit = fit_slopes(rows["value"].to_numpy(), design, numbered(rows), alpha)
    return Estimate(*fit.iloc[0])


def _design(finding: Finding) -> Array:
    """One run's terms, with the predictor's first."""
    design = terms(finding.pairs, finding.predictors).to_numpy(float)
    if INITIAL_SIMILARITY in finding.question.held_equal:
        design = np.column_stack([design, finding.pairs["initial"]])
    return np.column_stack([design, np.ones(len(design))])
