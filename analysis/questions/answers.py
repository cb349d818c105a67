"""Each question's outcome in each run, corrected within its family."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nmph_db.analysis.core.cells import different_starts
from nmph_db.analysis.core.estimates import Criteria
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.questions import sentences
from nmph_db.analysis.questions.defaults import default_questions
from nmph_db.analysis.questions.differences import Difference, difference
from nmph_db.analysis.questions.estimates import Estimate, estimate
from nmph_db.config.question import Question

BEFORE, AFTER, DEFAULT = "before", "after", "default"
# What runs side by side are asked, if no other question gives a size to compare.
_OF_ANY_RUNS = (
    Question(name="accuracy", ask="How well are pairs learned?", test="change", value="correct"),
    Question(name="change", test="change"),
)
# A question's test, whatever it is called; and how often its run had that test before.
_Key = tuple[Question, int]


@dataclass(frozen=True)
class Answer:
    """One run's answer to one question. With several runs, `difference` is from the first.

    A question that is `borrowed` is another run's.
    """

    found: Estimate
    declared: str
    q: float
    alpha: float
    borrowed: bool = False
    difference: Difference | None = None

    @property
    def run(self) -> Snapshot:
        return self.found.run

    @property
    def question(self) -> Question:
        return self.found.question

    @property
    def ask(self) -> str:
        return sentences.worded(self.question)

    @property
    def outcome(self) -> str:
        found, expect, smallest = self.found, self.question.expect, self.question.smallest
        is_u = self.question.test == "u_shape"
        if np.isnan(self.q):
            return "untested"
        if self.q >= self.alpha:
            within = (
                smallest and not is_u and max(map(abs, found.interval(2 * self.alpha))) < smallest
            )
            return "negligible" if within else "inconclusive"
        if expect is None:
            return "found"
        if is_u and np.prod(found.interval(self.alpha)) <= 0:  # `expect` is about the trough
            return "inconclusive"
        return "supported" if (found.value < 0) == (expect == "lower") else "contradicted"

    @property
    def sentence(self) -> str:
        return sentences.answer_sentence(self.found, self.outcome, self.q, self.alpha)

    @property
    def difference_sentence(self) -> str:
        gap = self.difference
        return "" if gap is None else sentences.difference_sentence(self.found, gap, self.alpha)

    @cached_property
    def caveats(self) -> list[Notice]:
        """Only what bears on this answer."""
        found, notices = self.found, list(self.found.notices)
        if found.result and "similarity_difference" in found.fit:
            notices += different_starts(found.fit.to_frame().T, found.result.choices)
        return notices + (self.difference.notices if self.difference else [])


def questions_of(run: Snapshot) -> dict[Question, str]:
    """Each with how it was declared."""
    stored = {each.question: each.declared for each in run.run.stored_questions()}
    return stored or dict.fromkeys(default_questions(run), DEFAULT)


def answered(runs: Sequence[Snapshot], alpha: float = 0.05) -> list[list[Answer]]:
    """For each question, the answer of each run that can give one. Stored questions come first."""
    own = {run: _by_test(questions_of(run)) for run in runs}
    lists = list(own.values())
    if runs[1:] and all(test.test == "u_shape" for asked in lists for test, _ in asked):
        lists.insert(0, _by_test(dict.fromkeys(_OF_ANY_RUNS, DEFAULT)))
    first: dict[_Key, tuple[Question, str]] = {}
    for key, item in sorted(
        (i for each in lists for i in each.items()), key=lambda i: i[1][1] == DEFAULT
    ):
        first.setdefault(key, item)
    groups: dict[_Key, list[Answer]] = {key: [] for key in first}
    for run in runs:
        # A default that another run has stored goes by that run's name and words.
        asked = {k: (first[k][0] if how == DEFAULT else q, how) for k, (q, how) in own[run].items()}
        lent = [{key: first[key] for key in each if key not in asked} for each in lists]
        for key, answer in _of_run(run, asked, lent, alpha).items():
            groups[key].append(answer)
    _add_differences([group for group in groups.values() if group], alpha)
    return [group for group in groups.values() if group]


def _by_test(questions: dict[Question, str]) -> dict[_Key, tuple[Question, str]]:
    found: dict[_Key, tuple[Question, str]] = {}
    for question, declared in questions.items():
        test = question.model_copy(update={"name": "", "ask": None})
        found[test, sum(other == test for other, _ in found)] = question, declared
    return found


def _of_run(
    run: Snapshot,
    own: dict[_Key, tuple[Question, str]],
    lent: list[dict[_Key, tuple[Question, str]]],
    alpha: float,
) -> dict[_Key, Answer]:
    """Questions declared beforehand are one family. Any other is corrected over all of the run's.

    A borrowed one is corrected over those and the rest of its lender's, whichever runs are beside.
    """
    every = {key: item for each in (*lent, own) for key, item in each.items()}
    found = {key: estimate(run, question, alpha) for key, (question, _) in every.items()}
    before = [key for key, (_, how) in own.items() if how == BEFORE]
    answers: dict[_Key, Answer] = {}
    for family in (before, list(own), *([*own, *each] for each in lent)):
        for key, q in zip(family, _corrected([found[key].p for key in family]), strict=True):
            borrowed, how = key not in own, every[key][1]
            if not (borrowed and how == DEFAULT and not found[key].n):
                how = AFTER if borrowed and how == BEFORE else how
                answers.setdefault(key, Answer(found[key], how, q, alpha, borrowed))
    return answers


def _corrected(p: list[float]) -> list[float]:
    return Criteria().corrected(pd.Series(p, dtype=float), pd.Series()).tolist()


def _add_differences(groups: list[list[Answer]], alpha: float) -> None:
    """Two runs' differences are one family over their own questions, and any others come after."""
    gaps: dict[tuple[Snapshot, Snapshot], list[tuple[list[Answer], int, Difference, bool]]] = {}
    for group in groups:
        base = next((answer for answer in group if answer.found.n), group[0])
        for place, answer in enumerate(group):
            if answer is not base:
                gap, theirs = (
                    difference(base.found, answer.found, alpha),
                    not (base.borrowed and answer.borrowed),
                )
                gaps.setdefault((base.run, answer.run), []).append((group, place, gap, theirs))
    for every in gaps.values():
        for family in (every, [each for each in every if each[3]]):
            q = _corrected([gap.p for _, _, gap, _ in family])
            for (group, place, gap, _), each in zip(family, q, strict=True):
                group[place] = replace(group[place], difference=replace(gap, q=each))
