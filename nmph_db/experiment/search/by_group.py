"""Strategies that fill each group on its own, one cue and one step at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nmph_db.experiment import draws
from nmph_db.experiment.search.strategy import Advance, Job, Json, LastRound, Round, Strategy
from nmph_db.records import Attempt, Outcome, Row, Step, failures_in_a_row

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer


class GroupSearch:
    """Where one group's search stands. `steps` are those of the attempt under way."""

    def __init__(self, strategy: ByGroup, group: int, pairs: int) -> None:
        self._strategy, self._stimuli = strategy, strategy.stimuli
        self.group, self.pairs = group, pairs
        attempts = strategy.history.attempts(group)
        under_way = [attempt.search_id for attempt in attempts if attempt.outcome == "unfinished"]
        self.steps = strategy.history.steps(under_way)[0] if under_way else []
        self._ended = len(attempts) - len(under_way)
        self._failures = failures_in_a_row([attempt.outcome for attempt in attempts])

    @property
    def search_id(self) -> int:
        return self._ended * len(self._stimuli.groups) + self.group

    @property
    def x(self) -> int:
        return self._stimuli.cue(self.search_id)

    @property
    def goes_on(self) -> bool:
        config = self._stimuli.config
        return (
            self.pairs < config.per_group
            and self._failures < config.patience
            and self.search_id < len(self._stimuli.cues)
        )

    def record(self, step: Step | None) -> list[Row]:
        """Move on by a step, or by None if no token is left to try. Gives the rows to store."""
        stimuli, group, search_id, x = self._stimuli, self.group, self.search_id, self.x
        rows: list[Row] = [] if self.steps else [Attempt(search_id, stimuli.groups.edges[group], x)]
        outcome: str | None = "no_candidates"
        if step:
            self.steps.append(step)
            rows.append(step)
            found = stimuli.lands(group, step.similarity) and step.y_id not in stimuli.barred(x)
            outcome = "found" if found else self._strategy.reason_to_stop(self.steps)
        if outcome == "found":
            rows.append(stimuli.pair(group, self.pairs, x, self.steps[-1]))
            self.pairs += 1
        if outcome:
            rows.append(Outcome(search_id, outcome))
            self._failures = 0 if outcome == "found" else self._failures + 1
            self._ended, self.steps = self._ended + 1, []
        return rows


class ByGroup(Strategy):
    """A job's groups take their steps in turns, and a turn's rows are stored together.

    So the stored rows say which searches share the next turn, and a kill changes no pass.
    """

    @abstractmethod
    def _take_turn(self, scorer: Scorer, searches: Sequence[GroupSearch]) -> list[Row]:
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
            # Earlier stores, and users' own `plan` and `work`, have a lone group under this key.
            which: Json = {"group": groups[0]} if len(groups) == 1 else {"groups": groups}
            jobs.append(Job(which | {"had": had}, wanted * len(groups) - had))
        return Round(jobs)

    def work(self, scorer: Scorer, payload: Json) -> Iterator[Advance]:
        groups = [payload["group"]] if "group" in payload else payload["groups"]
        counts = self.history.pair_counts()
        searches = [GroupSearch(self, group, counts[group]) for group in groups]
        while going := [search for search in searches if search.goes_on]:
            rows = self._take_turn(scorer, going)
            yield Advance(rows, sum(search.pairs for search in searches) - payload["had"])


class GroupByGroup(ByGroup):
    """A subclass says how to take a step. Each follows from the stored ones, so kills are safe."""

    @abstractmethod
    def step(
        self, scorer: Scorer, group: int, search_id: int, steps: Sequence[Step]
    ) -> Step | None:
        """An attempt's next step, numbered `len(steps)`, or None if no token is left to try."""

    def _take_turn(self, scorer: Scorer, searches: Sequence[GroupSearch]) -> list[Row]:
        (search,) = searches
        return search.record(self.step(scorer, search.group, search.search_id, search.steps))
