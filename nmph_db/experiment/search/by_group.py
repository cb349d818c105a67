"""Strategies that fill each group with attempts of its own, a step at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from nmph_db import draws
from nmph_db.experiment.search.strategy import Advance, Job, Json, LastRound, Round, Strategy
from nmph_db.records import Attempt, Outcome, Row, Step, failures_in_a_row

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer


class Search:
    """An attempt under way. It has an `outcome` once it should go no further."""

    def __init__(self, strategy: ByGroup, group: int, search_id: int, steps: list[Step]) -> None:
        self._strategy, self._stimuli = strategy, strategy.stimuli
        self.group, self.search_id, self.steps = group, search_id, steps
        self.x = self._stimuli.cue(search_id)
        self.outcome = self._outcome_of_steps()

    def _outcome_of_steps(self) -> str | None:
        if not self.steps:
            return None
        last, stimuli = self.steps[-1], self._stimuli
        if stimuli.lands(self.group, last.similarity) and last.y_id not in stimuli.barred(self.x):
            return "found"
        return self._strategy.reason_to_stop(self.steps)

    def record(self, step: Step | None) -> list[Row]:
        """Move on by a step, or by None if no token is left to try. Gives the rows to store."""
        edge = self._stimuli.groups.edges[self.group]
        rows: list[Row] = [] if self.steps else [Attempt(self.search_id, edge, self.x)]
        if step is None:
            self.outcome = "no_candidates"
            return rows
        self.steps.append(step)
        self.outcome = self._outcome_of_steps()
        return [*rows, step]


class _Group:
    """One group's attempts. They may overlap, but count as if each had waited for the last."""

    def __init__(self, strategy: ByGroup, group: int, pairs: int) -> None:
        self._strategy, self._stimuli = strategy, strategy.stimuli
        self._group, self.pairs = group, pairs
        attempts = strategy.history.attempts(group)
        ended = [attempt.outcome for attempt in attempts if attempt.outcome != "unfinished"]
        self._ended, self._failures = len(ended), failures_in_a_row(ended)
        ids = [attempt.search_id for attempt in attempts[len(ended) :]]
        stored = strategy.history.steps(ids) if ids else []
        self._open = [Search(strategy, group, *each) for each in zip(ids, stored, strict=True)]

    @property
    def going(self) -> list[Search]:
        return [search for search in self._open if not search.outcome]

    def begin_attempt(self) -> bool:
        """Only if it will be needed however the open ones end, so that none is made in vain."""
        stimuli, config = self._stimuli, self._stimuli.config
        most_pairs, most_failures = self.pairs, self._failures
        for search in self._open:
            most_pairs += search.outcome in (None, "found")
            most_failures = 0 if search.outcome == "found" else most_failures + 1
        search_id = (self._ended + len(self._open)) * len(stimuli.groups) + self._group
        is_needed = most_pairs < config.per_group and most_failures < config.patience
        if begins := is_needed and search_id < len(stimuli.cues):
            self._open.append(Search(self._strategy, self._group, search_id, []))
        return begins

    def settle(self) -> list[Row]:
        """The pairs and outcomes of the attempts that have ended, as have all before them."""
        rows: list[Row] = []
        while self._open and (outcome := self._open[0].outcome):
            search = self._open.pop(0)
            if outcome == "found":
                rows.append(self._stimuli.pair(self._group, self.pairs, search.x, search.steps[-1]))
                self.pairs += 1
            rows.append(Outcome(search.search_id, outcome))
            self._failures = 0 if outcome == "found" else self._failures + 1
            self._ended += 1
        for search in self._open:
            if search.outcome == "no_candidates":  # no row says so yet, so a kill would forget it
                search.outcome = None
        return rows


class ByGroup(Strategy):
    """A job's searches take their steps in turns, and a turn's rows are stored together.

    So the stored rows say which searches share the next turn, and a kill changes no pass.
    """

    # The most searches in a turn.
    _full_turn: ClassVar[int] = 1

    @abstractmethod
    def _take_turn(self, scorer: Scorer, searches: Sequence[Search]) -> list[Row]:
        """Record the next step of each search, and return the rows."""

    def _groups_by_job(self, groups: list[int]) -> list[list[int]]:
        """The groups of each job."""
        return [[group] for group in groups]

    def reason_to_stop(self, steps: Sequence[Step]) -> str | None:
        """The outcome of an attempt that is not in its group and should go no further."""
        return "step_limit" if steps[-1].step >= self.config.max_steps else None

    def leftovers(self) -> Sequence[Row]:
        """Rows to add once every group has been searched."""
        return ()

    def plan(self, last: LastRound | None) -> Round:
        if last is not None:
            return Round(rows=self.leftovers())
        counts, wanted = self.history.pair_counts(), self.config.per_group
        # Groups differ greatly in cost, so the ETA is truer when they are mixed.
        order = draws.shuffled(np.arange(len(counts)), self.config.seed, "order of groups").tolist()
        jobs = []
        for groups in self._groups_by_job([group for group in order if counts[group] < wanted]):
            had = sum(counts[group] for group in groups)
            jobs.append(Job({"groups": groups, "had": had}, wanted * len(groups) - had))
        return Round(jobs)

    def work(self, scorer: Scorer, payload: Json) -> Iterator[Advance]:
        counts = self.history.pair_counts()
        groups = [_Group(self, number, counts[number]) for number in payload["groups"]]
        while searches := self._next_turn(groups):
            rows = self._take_turn(scorer, searches)
            rows += [row for group in groups for row in group.settle()]
            yield Advance(rows, sum(group.pairs for group in groups) - payload["had"])

    def _next_turn(self, groups: Sequence[_Group]) -> list[Search]:
        """Each free place goes to the group with the fewest searches that can use another."""
        for _ in range(self._full_turn - sum(len(group.going) for group in groups)):
            for group in sorted(groups, key=lambda group: len(group.going)):
                if group.begin_attempt():
                    break
        return [search for group in groups for search in group.going]


class GroupByGroup(ByGroup):
    """A subclass says how to take a step. Each follows from the stored ones, so kills are safe."""

    @abstractmethod
    def step(
        self, scorer: Scorer, group: int, search_id: int, steps: Sequence[Step]
    ) -> Step | None:
        """An attempt's next step, numbered `len(steps)`, or None if no token is left to try."""

    def _take_turn(self, scorer: Scorer, searches: Sequence[Search]) -> list[Row]:
        (search,) = searches
        return search.record(self.step(scorer, search.group, search.search_id, search.steps))
