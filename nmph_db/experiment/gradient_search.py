"""The `gcg` and `backtracking` searches (sections A.5 and D.1 of the paper)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from nmph_db.experiment.stimuli import Stimuli
from nmph_db.records import Attempt, Outcome, Pair, Row, Step

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer


@dataclass
class GroupState:
    """Where a group's search stands. All of it can be read back from stored rows."""

    ended_attempts: int = 0
    pairs: int = 0
    failures_in_a_row: int = 0
    steps: list[Step] = field(default_factory=list)


class GroupSearch:
    """Fills one group. Each step follows from the stored ones, so it can resume after any."""

    def __init__(self, scorer: Scorer, stimuli: Stimuli, group: int, state: GroupState) -> None:
        self.scorer = scorer
        self.stimuli = stimuli
        self.config = stimuli.config
        self.group = group
        self.state = state
        self._gradient = lru_cache(maxsize=1)(scorer.gradient)

    def __iter__(self) -> Iterator[list[Row]]:
        """The rows of one step at a time."""
        state, stimuli = self.state, self.stimuli
        while (
            state.pairs < self.config.per_group and state.failures_in_a_row < self.config.patience
        ):
            search_id = state.ended_attempts * len(stimuli.groups) + self.group
            if search_id >= len(stimuli.cues):
                return
            x = int(stimuli.cues[search_id])
            rows: list[Row] = []
            if state.steps:
                step = self._move(x, state.steps)
            else:
                rows.append(Attempt(search_id, stimuli.groups.edges[self.group], x))
                similarity, _ = self._gradient(x, x)
                step = Step(search_id, 0, x, similarity, stimuli.loss(self.group, similarity), True)
            if step:
                state.steps.append(step)
                rows.append(step)
            if outcome := self._outcome(x, state.steps) if step else "no_candidates":
                rows += self._end(x, outcome)
            yield rows

    def _move(self, x: int, steps: Sequence[Step]) -> Step | None:
        here = next(step for step in reversed(steps) if step.accepted)
        similarity, gradient = self._gradient(x, here.y_id)
        midpoint = self.stimuli.groups.midpoint(self.group)
        tokens = self.stimuli.targets(x)
        slopes = 2 * (similarity - midpoint) * gradient[tokens].astype(np.float64)
        bound = None
        if self.config.strategy == "backtracking":
            bound = self._bound_after(steps[-1]) or float(-slopes.min(initial=0))
            within = (-bound <= slopes) & (slopes < 0)
            tokens, slopes = tokens[within], slopes[within]
        if not len(tokens):
            return None
        # Tokens are in order of id, so a stable sort and argmin give ties to the lower one.
        steepest = np.sort(np.argsort(slopes, kind="stable")[: self.config.candidates])
        scores = self.scorer.candidates([x], tokens[None, steepest])[0].astype(np.float64)
        best = int(np.argmin(np.abs(scores - midpoint)))
        similarity = float(scores[best])
        loss = self.stimuli.loss(self.group, similarity)
        accepted = (
            bound is None
            or self._in_group(similarity)
            or loss <= here.loss + self.config.armijo * float(slopes[steepest[best]])
        )
        y = int(tokens[steepest[best]])
        return Step(here.search_id, len(steps), y, similarity, loss, accepted, bound)

    def _bound_after(self, step: Step) -> float | None:
        return step.bound if step.accepted or not step.bound else step.bound * self.config.shrink

    def _in_group(self, similarity: float) -> bool:
        return self.stimuli.groups.index_of(similarity) == self.group

    def _outcome(self, x: int, steps: Sequence[Step]) -> str | None:
        *earlier, last = steps
        if self._in_group(last.similarity) and last.y_id not in self.stimuli.barred(x):
            return "found"
        if last.accepted and any(step.accepted and step.y_id == last.y_id for step in earlier):
            return "cycle"
        if last.step >= self.config.max_steps:
            return "step_limit"
        bound = self._bound_after(last)
        return "bound_limit" if bound is not None and bound < self.config.min_bound else None

    def _end(self, x: int, outcome: str) -> list[Row]:
        state, last = self.state, self.state.steps[-1]
        rows: list[Row] = [Outcome(last.search_id, outcome)]
        if outcome == "found":
            rows.append(self.stimuli.pair(self.group, state.pairs, x, last))
            state.pairs += 1
        state.failures_in_a_row = 0 if outcome == "found" else state.failures_in_a_row + 1
        state.ended_attempts += 1
        state.steps = []
        return rows


def spill_over(stimuli: Stimuli, failed: Sequence[Sequence[Step]], counts: list[int]) -> list[Pair]:
    """Give each failed attempt's best pair, in the order given, to a short group it falls in."""
    pairs, counts = [], list(counts)
    for steps in failed:
        x = int(stimuli.cues[steps[0].search_id])
        allowed = [step for step in steps if step.y_id not in stimuli.barred(x)]
        best = min(allowed, key=lambda step: (step.loss, step.y_id), default=None)
        group = None if best is None else stimuli.groups.index_of(best.similarity)
        if best and group is not None and counts[group] < stimuli.config.per_group:
            pairs.append(stimuli.pair(group, counts[group], x, best, "spillover"))
            counts[group] += 1
    return pairs
