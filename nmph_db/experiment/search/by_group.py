"""A strategy that fills each group on its own, one cue and one step at a time."""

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


class GroupByGroup(Strategy):
    """A subclass says how to take a step. Each follows from the stored ones, so kills are safe."""

    @abstractmethod
    def step(
        self, scorer: Scorer, group: int, search_id: int, steps: Sequence[Step]
    ) -> Step | None:
        """An attempt's next step, numbered `len(steps)`, or None if no token is left to try."""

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
        # Groups differ greatly in cost, so the ETA is truer when they are mixed. No result changes.
        order = draws.shuffled(np.arange(len(counts)), self.config.seed, "order of groups").tolist()
        return Round(
            [
                Job({"group": group, "had": counts[group]}, wanted - counts[group])
                for group in order
                if counts[group] < wanted
            ]
        )

    def work(self, scorer: Scorer, payload: Json) -> Iterator[Advance]:
        stimuli, group = self.stimuli, payload["group"]
        attempts, pairs = self.history.attempts(group), self.history.pair_counts()[group]
        under_way = [attempt.search_id for attempt in attempts if attempt.outcome == "unfinished"]
        steps = self.history.steps(under_way)[0] if under_way else []
        ended = len(attempts) - len(under_way)
        failures = failures_in_a_row([attempt.outcome for attempt in attempts])
        while pairs < self.config.per_group and failures < self.config.patience:
            search_id = ended * len(stimuli.groups) + group
            if search_id >= len(stimuli.cues):
                return
            x = stimuli.cue(search_id)
            rows: list[Row] = [] if steps else [Attempt(search_id, stimuli.groups.edges[group], x)]
            outcome: str | None = "no_candidates"
            if step := self.step(scorer, group, search_id, steps):
                steps.append(step)
                rows.append(step)
                found = stimuli.lands(group, step.similarity) and step.y_id not in stimuli.barred(x)
                outcome = "found" if found else self.reason_to_stop(steps)
            if outcome == "found":
                rows.append(stimuli.pair(group, pairs, x, steps[-1]))
                pairs += 1
            if outcome:
                rows.append(Outcome(search_id, outcome))
                failures = 0 if outcome == "found" else failures + 1
                ended, steps = ended + 1, []
            yield Advance(rows, pairs - payload["had"])
