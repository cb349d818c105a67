"""The gradient searches: greedy (section A.5 of the paper), and with backtracking (D.1)."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nmph_db.config.registry import SearchTraits
from nmph_db.experiment.search.by_group import ByGroup, Search
from nmph_db.experiment.search.strategy import register_strategy
from nmph_db.records import Floats, Ints, Pair, Row, Step

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer

# Larger jobs share more of their passes, and more jobs give work to more workers.
FEWEST_JOBS = 3
SEARCHES_IN_A_TURN = 8


class Candidates(NamedTuple):
    """Tokens in order of id, each with the loss's slope towards it, and any bound on the slopes."""

    tokens: Ints
    slopes: Floats
    bound: float | None = None

    def steepest(self, count: int) -> Candidates:
        """Ties go to the lower id."""
        if len(self.tokens) <= count:
            return self
        near = np.flatnonzero(self.slopes <= np.partition(self.slopes, count - 1)[count - 1])
        kept = np.sort(near[np.argsort(self.slopes[near], kind="stable")[:count]])
        return Candidates(self.tokens[kept], self.slopes[kept], self.bound)


@register_strategy("gcg")
class Gcg(ByGroup):
    traits = SearchTraits(
        "a greedy coordinate gradient search (gcg)", starts_at_cue=True, directed=True
    )
    _full_turn = SEARCHES_IN_A_TURN

    def _groups_by_job(self, groups: list[int]) -> list[list[int]]:
        jobs = count_jobs(len(groups))
        return [groups[start::jobs] for start in range(jobs)]

    def _take_turn(self, scorer: Scorer, searches: Sequence[Search]) -> list[Row]:
        """One pass gives every search its gradient, and then their candidates are scored together.

        No gradient is kept for the next turn. After a kill it would be computed beside other
        pairs, and so be rounded otherwise.
        """
        stimuli = self.stimuli
        pairs = [(s.x, last_accepted(s.steps).y_id if s.steps else s.x) for s in searches]
        similarities, gradients = scorer.gradients(pairs)
        rows: list[Row] = []
        by_count = defaultdict(list)  # a pass takes rows of one length
        for search, similarity, gradient in zip(
            searches, similarities.tolist(), gradients, strict=True
        ):
            if not search.steps:
                rows += search.record(self._step(search, search.x, similarity))
                if search.outcome:  # the attempt ended where it began
                    continue
            tokens, midpoint = stimuli.targets(search.x), stimuli.groups.midpoint(search.group)
            slopes = 2 * (similarity - midpoint) * gradient[tokens].astype(np.float64)
            allowed = self.allowed(search.steps, Candidates(tokens, slopes))
            if len(allowed.tokens):
                steepest = allowed.steepest(self.config.candidates)
                by_count[len(steepest.tokens)].append((search, steepest))
            else:
                rows += search.record(None)
        for alike in by_count.values():
            cues = [search.x for search, _ in alike]
            scored = scorer.candidates(cues, np.stack([steepest.tokens for _, steepest in alike]))
            for (search, steepest), scores in zip(alike, scored.astype(float), strict=True):
                rows += search.record(self._nearest(search, steepest, scores))
        return rows

    def allowed(self, steps: Sequence[Step], candidates: Candidates) -> Candidates:
        """Those of which the steepest are scored."""
        return candidates

    def accepts(self, search: Search, step: Step, slope: float) -> bool:
        """Whether the attempt goes on from the step's token."""
        return True

    def reason_to_stop(self, steps: Sequence[Step]) -> str | None:
        *earlier, last = steps
        if last.accepted and any(step.accepted and step.y_id == last.y_id for step in earlier):
            return "cycle"
        return super().reason_to_stop(steps)

    def _nearest(self, search: Search, candidates: Candidates, scores: Floats) -> Step:
        """The step to the candidate nearest the group's midpoint. Ties go to the lower id."""
        best = int(np.argmin(np.abs(scores - self.stimuli.groups.midpoint(search.group))))
        step = self._step(search, int(candidates.tokens[best]), float(scores[best]))
        accepted = self.accepts(search, step, float(candidates.slopes[best]))
        return step._replace(accepted=accepted, bound=candidates.bound)

    def _step(self, search: Search, y: int, similarity: float) -> Step:
        loss = self.stimuli.loss(search.group, similarity)
        return Step(search.search_id, len(search.steps), y, similarity, loss, True)


def count_jobs(groups: int) -> int:
    return min(groups, max(FEWEST_JOBS, math.ceil(groups / SEARCHES_IN_A_TURN)))


def last_accepted(steps: Sequence[Step]) -> Step:
    return next(step for step in reversed(steps) if step.accepted)


@register_strategy("backtracking")
class Backtracking(Gcg):
    traits = replace(Gcg.traits, description="a gradient search with backtracking")

    def allowed(self, steps: Sequence[Step], candidates: Candidates) -> Candidates:
        tokens, slopes, _ = candidates
        bound = self._bound_after(steps[-1]) or float(-slopes.min(initial=0))
        within = (-bound <= slopes) & (slopes < 0)
        return Candidates(tokens[within], slopes[within], bound)

    def accepts(self, search: Search, step: Step, slope: float) -> bool:
        gains_enough = step.loss <= last_accepted(search.steps).loss + self.config.armijo * slope
        return self.stimuli.lands(search.group, step.similarity) or gains_enough

    def reason_to_stop(self, steps: Sequence[Step]) -> str | None:
        if reason := super().reason_to_stop(steps):
            return reason
        bound = self._bound_after(steps[-1])
        return "bound_limit" if bound is not None and bound < self.config.min_bound else None

    def leftovers(self) -> list[Pair]:
        """Give each failed attempt's best pair, in order of id, to a short group it falls in."""
        stimuli, counts, pairs = self.stimuli, self.history.pair_counts(), []
        failed = [attempt.search_id for attempt in self.history.attempts() if not attempt.has_pair]
        for steps in self.history.steps(failed):
            x = stimuli.cue(steps[0].search_id)
            allowed = [step for step in steps if step.y_id not in stimuli.barred(x)]
            best = min(allowed, key=lambda step: (step.loss, step.y_id), default=None)
            group = None if best is None else stimuli.groups.index_of(best.similarity)
            if best and group is not None and counts[group] < self.config.per_group:
                pairs.append(stimuli.pair(group, counts[group], x, best, "spillover"))
                counts[group] += 1
        return pairs

    def _bound_after(self, step: Step) -> float | None:
        return step.bound if step.accepted or not step.bound else step.bound * self.config.shrink
