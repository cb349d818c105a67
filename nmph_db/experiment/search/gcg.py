"""The greedy coordinate gradient search (section A.5 of the paper)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nmph_db.config.registry import SearchTraits
from nmph_db.experiment.search.by_group import GroupByGroup
from nmph_db.experiment.search.strategy import register_strategy
from nmph_db.records import Floats, Ints, Step

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer


class Candidates(NamedTuple):
    """Tokens in order of id, each with the loss's slope towards it."""

    tokens: Ints
    slopes: Floats


@register_strategy("gcg")
class Gcg(GroupByGroup):
    traits = SearchTraits(
        "a greedy coordinate gradient search (gcg)", starts_at_cue=True, directed=True
    )
    _last_gradient: tuple[tuple[int, int], tuple[float, Floats]] | None = None

    def step(
        self, scorer: Scorer, group: int, search_id: int, steps: Sequence[Step]
    ) -> Step | None:
        x = self.stimuli.cue(search_id)
        if not steps:
            similarity, _ = self._gradient(scorer, x, x)
            return Step(search_id, 0, x, similarity, self.stimuli.loss(group, similarity), True)
        similarity, gradient = self._gradient(scorer, x, last_accepted(steps).y_id)
        tokens, midpoint = self.stimuli.targets(x), self.stimuli.groups.midpoint(group)
        slopes = 2 * (similarity - midpoint) * gradient[tokens].astype(np.float64)
        return self.move(scorer, group, steps, Candidates(tokens, slopes))

    def move(
        self, scorer: Scorer, group: int, steps: Sequence[Step], candidates: Candidates
    ) -> Step | None:
        """Score the steepest candidates, and go to the one nearest the group's midpoint."""
        if not len(candidates.tokens):
            return None
        search_id = steps[0].search_id
        # Tokens are in order of id, so a stable sort and argmin give ties to the lower one.
        steepest = np.argsort(candidates.slopes, kind="stable")[: self.config.candidates]
        tokens = candidates.tokens[np.sort(steepest)]
        scores = scorer.candidates([self.stimuli.cue(search_id)], tokens[None])[0].astype(float)
        best = int(np.argmin(np.abs(scores - self.stimuli.groups.midpoint(group))))
        similarity = float(scores[best])
        loss = self.stimuli.loss(group, similarity)
        return Step(search_id, len(steps), int(tokens[best]), similarity, loss, True)

    def reason_to_stop(self, steps: Sequence[Step]) -> str | None:
        *earlier, last = steps
        if last.accepted and any(step.accepted and step.y_id == last.y_id for step in earlier):
            return "cycle"
        return super().reason_to_stop(steps)

    def _gradient(self, scorer: Scorer, x: int, y: int) -> tuple[float, Floats]:
        if self._last_gradient is None or self._last_gradient[0] != (x, y):
            self._last_gradient = (x, y), scorer.gradient(x, y)
        return self._last_gradient[1]


def last_accepted(steps: Sequence[Step]) -> Step:
    return next(step for step in reversed(steps) if step.accepted)
