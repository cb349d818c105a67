"""Each question's outcome in each run, corrected within its family."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
# What runs are asked when they are set side by side, and none has a question.
_OF_ANY_RUN = Question(name="change", test="change")


@dataclass(frozen=True)
class Answer:
    """One run's answer to one question. With several runs, `difference` is from the first."""

    found: Estimate
    declared: str
    q: float
    alpha: float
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
    stored = {each.question: each.declared for each in run.run._stored_questions()}
    return stored or dict.fromkeys(default_questions(run), DEFAULT)


def answered(runs: Sequence[Snapshot], alpha: float = 0.05) -> list[list[Answer]]:
    """For each question, the answer of each run that can give one. Stored questions come first."""
    own = {run: questions_of(run) for run in runs}
    every = [item for questions in own.values() for item in questions.items()]
    every.sort(key=lambda item: item[1] == DEFAULT)
    by_test: dict[Question, tuple[Question, str]] = {}
    for question, declared in every or [(_OF_ANY_RUN, DEFAULT)] * (len(runs) > 1):
        by_test.setdefault(_test_of(question), (question, declared))
    groups: dict[Question, list[Answer]] = {test: [] for test in by_test}
    for run in runs:
        # A default that another run has stored goes by that run's name and words.
        asked = {
            by_test[_test_of(q)][0] if how == DEFAULT else q: how for q, how in own[run].items()
        }
        tests = set(map(_test_of, asked))
        borrowed = [item for test, item in by_test.items() if test not in tests]
        for answer in _of_run(run, asked, borrowed, alpha):
            groups[_test_of(answer.question)].append(answer)
    return _with_differences([group for group in groups.values() if group], alpha)


def _test_of(question: Question) -> Question:
    """Runs have the same question if its test is the same, whatever they call it."""
    return question.model_copy(update={"name": "", "ask": None})


def _of_run(
    run: Snapshot, own: dict[Question, str], borrowed: list[tuple[Question, str]], alpha: float
) -> Iterator[Answer]:
    """Each family adds to those before it, so nothing added later changes an earlier answer."""
    families = [
        [(estimate(run, question, alpha), how) for question, how in own.items() if how == kind]
        for kind in (BEFORE, AFTER, DEFAULT)
    ]
    others = [(estimate(run, question, alpha), how) for question, how in borrowed]
    families.append(
        [(e, how if how == DEFAULT else AFTER) for e, how in others if e.n or how != DEFAULT]
    )
    tested: list[float] = []
    for family in families:
        tested += [found.p for found, _ in family]
        q = _corrected(tested)[len(tested) - len(family) :]
        yield from (Answer(*item, each, alpha) for item, each in zip(family, q, strict=True))


def _corrected(p: list[float]) -> list[float]:
    return Criteria().corrected(pd.Series(p, dtype=float), pd.Series()).tolist()


def _with_differences(groups: list[list[Answer]], alpha: float) -> list[list[Answer]]:
    """A run's differences from the first are one family, whichever other runs are beside them."""
    gaps: dict[Snapshot, list[tuple[list[Answer], int, Difference]]] = {}
    for group in groups:
        base = next((answer for answer in group if answer.found.n), group[0])
        for place, answer in enumerate(group):
            if answer.run is not base.run:
                gap = difference(base.found, answer.found, alpha)
                gaps.setdefault(answer.run, []).append((group, place, gap))
    for own in gaps.values():
        for (group, place, gap), q in zip(own, _corrected([g.p for *_, g in own]), strict=True):
            group[place] = replace(group[place], difference=replace(gap, q=q))
    return groups
