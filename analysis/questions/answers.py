"""Each question's outcome in each run, corrected within its family."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import check_share
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.questions import sentences
from nmph_db.analysis.questions.defaults import default_questions
from nmph_db.analysis.questions.differences import Difference, difference
from nmph_db.analysis.questions.finding import Finding, find
from nmph_db.analysis.questions.sample_size import hardest_level, more_data
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import Runs, Snapshot, read
from nmph_db.analysis.stats.estimate import corrected, t_test
from nmph_db.config.question import Question
from nmph_db.errors import InputError, did_you_mean

BEFORE, AFTER, DEFAULT, BORROWED = "before", "after", "default", "borrowed"
_COLUMNS = ["run", "name", "outcome", "estimate", "ci_low", "ci_high", "q", "n", "declared"]
_COLUMNS += ["sentence", "ask", "test", "se", "t", "df", "p", "repetitions"]
# What runs side by side are asked, if no other question gives a size to compare.
_OF_ANY_RUNS = (
    Question(name="accuracy", ask="How well are pairs learned?", test="change", value="correct"),
    Question(name="change", test="change"),
)


class Asked(NamedTuple):
    question: Question
    declared: str


class Test(NamedTuple):
    """A question without its name and wording. `copy` tells apart a run's equal questions."""

    unnamed: Question
    copy: int


@dataclass
class Answer:
    """One run's answer to one question, whose `q` is corrected over a `family` of that size."""

    finding: Finding
    declared: str
    q: float
    family: int
    difference: Difference | None = None
    difference_q: float = np.nan

    @property
    def run(self) -> Snapshot:
        return self.finding.run

    @property
    def question(self) -> Question:
        return self.finding.question

    @property
    def ask(self) -> str:
        return sentences.worded(self.question)

    @property
    def outcome(self) -> str:
        estimate, question = self.finding.estimate, self.question
        alpha = self.finding.result.selection.alpha
        if np.isnan(self.q):
            return "untested"
        if self.q >= alpha:
            narrow = t_test(estimate.value, estimate.se, estimate.df, 2 * alpha)
            reach = max(abs(narrow.ci_low), abs(narrow.ci_high))  # NaN for a U
            return "negligible" if reach < (question.smallest or 0) else "inconclusive"
        if question.expect is None:
            return "found"
        if question.test == "u_shape" and not estimate.ci_low * estimate.ci_high > 0:
            return "inconclusive"  # `expect` is about the trough
        as_expected = (estimate.value < 0) == (question.expect == "lower")
        return "supported" if as_expected else "contradicted"

    @property
    def sentence(self) -> str:
        return sentences.answer_sentence(self.finding, self.outcome, self.q)

    @property
    def difference_sentence(self) -> str:
        if self.difference is None:
            return ""
        return sentences.difference_sentence(self.difference, self.difference_q)

    @property
    def designs(self) -> list[str]:
        """A line on what each of its conditions is."""
        known = filter(self.run.conditions.has, self.finding.result.selection.conditions)
        return [sentences.design_line(self.run, name) for name in known]

    @cached_property
    def caveats(self) -> list[Notice]:
        """Only what bears on this answer, apart from the reason why it is untested."""
        finding = self.finding
        notices = [each for each in finding.result.notices if each != finding.untested]
        too_few = finding.untested and finding.untested.kind == "too_few"
        level = hardest_level(finding.result.selection.alpha, self.family)
        if (too_few or self.outcome == "inconclusive") and (advice := more_data(finding, level)):
            notices.append(advice)
        return notices + (self.difference.notices if self.difference else [])


def answers(runs: Runs, question: str | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
    """The answer to each question: one row per question and run.

    `outcome` is `supported`, `contradicted`, `found`, `negligible`, `inconclusive` or `untested`.
    `declared` is `before` or `after` the trials, `default` for a run with no stored question, or
    `borrowed` for another run's. For a U, `estimate` is the trough. Naming a `question` keeps its
    rows, corrected as before.

    With several runs, each answers the others' questions too. The `difference` columns then give
    each run minus its `baseline_run`, corrected as one family.

    >>> analysis.answers(run).name[0]
    'u_shape'
    """
    snapshots = read(runs)
    result, table = answer_table(snapshots, named(answered(snapshots, alpha), question))
    return result.publish(table)


def named(groups: list[list[Answer]], name: str | None) -> list[list[Answer]]:
    """The answers to the question of that name, or without one, to all."""
    names = list(dict.fromkeys(answer.question.name for group in groups for answer in group))
    if name is not None and name not in names:
        raise InputError(f"There is no question {name!r}, only {names}.{did_you_mean(name, names)}")
    return [group for group in groups if name in (None, *(each.question.name for each in group))]


def answer_table(
    runs: Sequence[Snapshot], groups: Sequence[Sequence[Answer]]
) -> tuple[Result, pd.DataFrame]:
    every = [answer for group in groups for answer in group]
    alpha = every[0].finding.result.selection.alpha if every else 0.05
    result = Result(runs, Selection(alpha=alpha))
    for answer in every:
        result.tell(*filter(None, [answer.finding.untested]), *answer.caveats)
    rows = [_row(answer) for answer in every]
    return result, pd.DataFrame(rows) if rows else pd.DataFrame(columns=_COLUMNS)


def _row(answer: Answer) -> dict[str, Any]:
    finding, question = answer.finding, answer.question
    known = finding.estimate._asdict() | {
        "run": answer.run.name,
        "name": question.name,
        "outcome": answer.outcome,
        "estimate": finding.estimate.value,
        "q": answer.q,
        "n": finding.n,
        "declared": answer.declared,
        "sentence": answer.sentence,
        "ask": answer.ask,
        "test": question.test,
        "repetitions": finding.row.get("repetitions", ""),
    }
    row = {name: known[name] for name in _COLUMNS}
    if gap := answer.difference:
        row["baseline_run"] = gap.base.run.name
        row["difference"] = gap.estimate.value
        row["difference_low"], row["difference_high"] = gap.estimate.ci_low, gap.estimate.ci_high
        row["difference_q"] = answer.difference_q
        row["difference_sentence"] = answer.difference_sentence
    return row


def questions_of(run: Snapshot) -> list[Asked]:
    stored = [Asked(each.question, each.declared) for each in run.view.stored_questions()]
    return stored or [Asked(question, DEFAULT) for question in default_questions(run)]


def answered(runs: Sequence[Snapshot], alpha: float = 0.05) -> list[list[Answer]]:
    """For each question, the answer of each run that can give one. Stored questions come first."""
    check_share("alpha", alpha)
    own = [_by_test(questions_of(run)) for run in runs]
    lists = own.copy()
    if len(runs) > 1 and all(test.unnamed.test == "u_shape" for each in own for test in each):
        lists.insert(0, _by_test([Asked(question, DEFAULT) for question in _OF_ANY_RUNS]))
    every = [item for each in lists for item in each.items()]
    first: dict[Test, Asked] = {}
    for test, asked in sorted(every, key=lambda item: item[1].declared == DEFAULT):
        first.setdefault(test, asked)
    by_run = [_of_run(run, mine, lists, first, alpha) for run, mine in zip(runs, own, strict=True)]
    groups = [[each[test] for each in by_run if test in each] for test in first]
    _add_differences(groups)
    return [group for group in groups if group]


def _by_test(questions: Sequence[Asked]) -> dict[Test, Asked]:
    found: dict[Test, Asked] = {}
    for asked in questions:
        unnamed = asked.question.model_copy(update={"name": "", "ask": None})
        found[Test(unnamed, sum(test.unnamed == unnamed for test in found))] = asked
    return found


def _of_run(
    run: Snapshot,
    own: dict[Test, Asked],
    lists: Sequence[dict[Test, Asked]],
    first: dict[Test, Asked],
    alpha: float,
) -> dict[Test, Answer]:
    """A run's answers to its `own` questions, and to those of every other run in `lists`.

    Questions declared beforehand are corrected among themselves. The run's other questions are
    corrected over all of its own. A question of another run is corrected over all of this run's
    and all of that run's. So the `q` of a run's own question never depends on the other runs.
    """
    asked = {}
    for test, (question, declared) in first.items():
        if test not in own:
            asked[test] = Asked(question, DEFAULT if declared == DEFAULT else BORROWED)
        elif own[test].declared == DEFAULT:  # it takes the words of a run that has stored it
            asked[test] = Asked(question, DEFAULT)
        else:
            asked[test] = own[test]
    findings = {test: find(run, question, alpha) for test, (question, _) in asked.items()}
    before = [test for test in own if own[test].declared == BEFORE]
    answers: dict[Test, Answer] = {}
    for family in (before, list(own), *(list(own | other) for other in lists)):
        each_q = corrected(findings[test].estimate.p for test in family)
        for test, q in zip(family, each_q, strict=True):
            declared = asked[test].declared
            # Another run's default is left out where it does not apply.
            if test in own or declared != DEFAULT or findings[test].n:
                answers.setdefault(test, Answer(findings[test], declared, q, len(family)))
    return answers


def _add_differences(groups: Sequence[Sequence[Answer]]) -> None:
    """All differences between the runs are one family."""
    gaps = []
    for group in groups:
        # A run with no estimate goes last, so that it is nobody's baseline.
        ordered = sorted(group, key=lambda answer: answer.finding.n == 0)
        for place, answer in enumerate(ordered[1:], 1):
            earlier = [each.finding for each in ordered[:place]]
            answer.difference = difference(answer.finding, earlier)
            gaps.append((answer, answer.difference.estimate.p))
    for (answer, _), q in zip(gaps, corrected(p for _, p in gaps), strict=True):
        answer.difference_q = q
