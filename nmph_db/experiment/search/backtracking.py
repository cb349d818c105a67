"""The gradient search with backtracking and spill-over (section D.1 of the paper)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nmph_db.experiment.search.by_group import Search
from nmph_db.experiment.search.gcg import Candidates, Gcg, last_accepted
from nmph_db.experiment.search.strategy import register_strategy
from nmph_db.records import Pair, Step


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
