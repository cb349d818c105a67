"""`trend`: a question about a slope, asked from Python, of one run or across several."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.observe import is_fixed, observe
from nmph_db.analysis.pooling import unlike_framings
from nmph_db.analysis.questions.answers import Answer, answer_table
from nmph_db.analysis.questions.finding import Finding, in_one_phase, observed, selection_of, tested
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import check_keywords
from nmph_db.analysis.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.stats.estimate import corrected
from nmph_db.analysis.tables import compare
from nmph_db.analysis.tables.change import sham_notices
from nmph_db.config.question import Question
from nmph_db.config.trends import ACROSS_RUNS, NUMBERS, PARAMETERS, positions, slope_weights
from nmph_db.errors import InputError

Over = str | Mapping[str, float] | Iterable[str | Mapping[str, float]]
_KEYS: tuple[str, ...] = (
    "condition",
    "baseline",
    "value",
    "layer",
    "repetitions",
    "phase",
    "at",
    "scale",
)
_KEYS += ("expect", "smallest")


def trend(runs: Runs, over: Over, *, alpha: float = 0.05, **keys: Any) -> pd.DataFrame:
    """Each pair's least-squares slope, tested as a mean over pairs. The rows are like `answers`.

    `over` is a factor or `"repetition"`, or two of these for their interaction. For several runs it
    may also be `"parameters"`, or a mapping from each run's name to a number, such as its training
    step. That gives one row, on the pairs that all the runs share.

    `keys` are those of a `Question`, such as `baseline`, `scale`, `at` and `repetitions`. The
    `condition` is by default the first design with factors that fits, or else `paired`. The `value`
    is `delta`, or `target_logprob` for a design that does not grow.

    >>> analysis.trend(run, "repetition", value="correct", baseline="novel", scale="log2").test[0]
    'trend'
    """
    snapshots = read(runs)
    question, numbers = trend_question(snapshots, over, keys)
    if numbers is None:
        findings = [tested(question, observed(run, question, alpha)) for run in snapshots]
    else:
        findings = [across_runs(snapshots, question, numbers, alpha)]
    each_q = corrected(finding.estimate.p for finding in findings)
    answers = [Answer(each, "", q, len(findings)) for each, q in zip(findings, each_q, strict=True)]
    result, table = answer_table(snapshots, [answers])
    if numbers is not None:
        table["run"] = ", ".join(run.name for run in snapshots)
    return result.publish(table.drop(columns=["name", "declared"]))


def trend_question(
    runs: Sequence[Snapshot], over: Over, keys: Mapping[str, Any]
) -> tuple[Question, list[float] | None]:
    """The question, and if it goes across the runs, each one's number."""
    check_keywords(keys, _KEYS)
    is_one = isinstance(over, str | Mapping) or not isinstance(over, Iterable)
    given: list[Any] = [over] if is_one else list(over)
    names, numbers = [], []
    for each in given:
        if each == PARAMETERS:
            numbers.append([float(run.model.parameters) for run in runs])
        elif isinstance(each, Mapping):
            numbers.append([_number_of(run, each) for run in runs])
        names.append(NUMBERS if isinstance(each, Mapping) else each)
    if len(numbers) > 1 or (numbers and len(runs) < 2):
        raise InputError("A trend across runs needs two runs or more, and one number for each.")
    conditions = runs[0].conditions
    factors = {name: conditions.factors(name) for name in conditions.listed}
    factorial = [name for name in factors if factors[name]]
    usual = max(factorial, key=lambda name: sum(f in names for f in factors[name]), default=PAIRED)
    keys = {"name": "trend", "test": "trend", "over": names, "condition": usual, **keys}
    question = Question(**keys)
    name = question.condition
    has_trials = conditions.has(name) and not conditions.is_relation(name)
    if has_trials and is_fixed(conditions.design(name)):
        question = Question(**{"value": "target_logprob", **keys})
    return question, numbers[0] if numbers else None


def _number_of(run: Snapshot, numbers: Mapping[str, object]) -> float:
    number = numbers.get(run.name)
    if not isinstance(number, Real) or isinstance(number, bool) or not np.isfinite(float(number)):
        raise InputError(f"over needs a number for the run {run.name!r}, not {number!r}.")
    return float(number)


def on_common_ground(runs: Sequence[Snapshot], question: Question, alpha: float) -> list[Result]:
    """Each run's observations, on the repetitions and the pairs that all of them have."""
    selection = selection_of(question, alpha).at(runs[0], question.at)
    sets = compare.matched_layers(runs, selection)
    first, *others = (
        in_one_phase(observe([run], selection, [own]), question.phase)
        for run, own in zip(runs, sets, strict=True)
    )
    for shared in (compare.on_shared_repetitions, compare.on_shared_words):
        for other in others:  # the first run keeps only what every other has
            first, _ = shared(first, other)
        others = [shared(first, other)[1] for other in others]
    return [first, *others]


def across_runs(
    runs: Sequence[Snapshot], question: Question, numbers: Sequence[float], alpha: float
) -> Finding:
    results = on_common_ground(runs, question, alpha)
    (name,) = set(question.over) & set(ACROSS_RUNS)
    weights = slope_weights(positions(name, numbers, question.scale))
    rows = compare.weighted_sum([each.rows for each in results], weights)
    result = replace(results[0], runs=runs, rows=rows)
    for each in results:
        result.absorb(each)
        result.tell(*sham_notices(each, over_pairs=True))
    result.tell(*unlike_framings(runs, result.selection.conditions))
    return tested(question, result)
