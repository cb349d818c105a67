"""The `screen` search: score random tokens for each cue, then hand the cues out in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db import draws
from nmph_db.config.registry import SearchTraits
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.experiment.search.strategy import (
    Advance,
    Job,
    Json,
    LastRound,
    Round,
    Strategy,
    register_strategy,
)
from nmph_db.records import Attempt, Outcome, RangeSample, Row, Step

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer

SMALLEST_ROUND = 4
MOST_CUES_PER_JOB = 256


@register_strategy("screen")
class Screen(Strategy):
    traits = SearchTraits("screening random tokens (screen)", shares_cues=True)
    stage = "screen"

    def plan(self, last: LastRound | None) -> Round:
        """Hand out the last round's cues, and start another round if groups are still open."""
        history, rows = self.history, []
        failures = last.notes["failures"] if last else 0
        tally = Screening(self.stimuli, history.pair_counts(), len(history.attempts()), failures)
        if last:
            scored = (cue for result in last.results for cue in result["cues"])
            rows = tally.assign(scored, history.range_sample())
        if tally.is_over:
            return Round(rows=rows)
        # A cue fills one slot at most, so a round of this size scores few cues in vain.
        stop = tally.next_cue + max(tally.open_slots, SMALLEST_ROUND)
        cues = list(range(tally.next_cue, min(stop, len(self.stimuli.cues))))
        # Besides its candidates, a cue's row has BOS and the cue twice.
        size = max(1, min(MOST_CUES_PER_JOB, self.job_tokens // (self.config.screen_batch + 3)))
        chunks = [cues[start : start + size] for start in range(0, len(cues), size)]
        jobs = [Job({"search_ids": chunk}, len(chunk)) for chunk in chunks]
        return Round(jobs, rows, {"failures": tally.failures_in_a_row})

    def work(self, scorer: Scorer, payload: Json) -> Iterator[Advance]:
        yield Advance(result={"cues": score_cues(scorer, self.stimuli, payload["search_ids"])})


def score_cues(scorer: Scorer, stimuli: Stimuli, search_ids: Sequence[int]) -> list[Any]:
    """For each cue, its id and each group's nearest candidate as `[y_id, similarity]`."""
    config, groups = stimuli.config, stimuli.groups
    cues = stimuli.cues[list(search_ids)].tolist()
    batches = np.array(
        [
            draws.sample(stimuli.eligible, config.screen_batch, config.seed, "screen", x)
            for x in cues
        ]
    )
    midpoints = np.array([groups.midpoint(group) for group in range(len(groups))])
    scored = []
    for search_id, x, tokens, scores in zip(
        search_ids, cues, batches, scorer.candidates(cues, batches), strict=True
    ):
        allowed = ~np.isin(tokens, stimuli.barred(x))
        tokens, scores = tokens[allowed], scores[allowed]
        nearest = np.abs(scores - midpoints[:, None]).argmin(1) if len(tokens) else []
        scored.append([search_id, [[int(tokens[i]), float(scores[i])] for i in nearest]])
    return scored


@dataclass
class Screening:
    """The tally of a screen. `counts` holds each group's pairs so far."""

    stimuli: Stimuli
    counts: list[int]
    next_cue: int
    failures_in_a_row: int

    @property
    def open_slots(self) -> int:
        return sum(max(0, self.stimuli.config.per_group - count) for count in self.counts)

    @property
    def is_over(self) -> bool:
        return (
            not self.open_slots
            or self.failures_in_a_row >= self.stimuli.config.patience
            or self.next_cue >= len(self.stimuli.cues)
        )

    def assign(self, scored: Iterable[Any], sample: Iterable[RangeSample]) -> list[Row]:
        """Give each cue to the rarest open group that it hits. A miss counts for the rarest."""
        stimuli, groups = self.stimuli, self.stimuli.groups
        hits = Counter(groups.index_of(pair.similarity) for pair in sample)
        # Of two groups sampled equally often, the one further from the usual is the rarer.
        usual = max(range(len(groups)), key=lambda group: hits[group])
        by_rarity = sorted(range(len(groups)), key=lambda g: (hits[g], -abs(g - usual), g))
        rows: list[Row] = []
        for search_id, nearest in scored:
            if self.is_over:
                break
            x = stimuli.cue(search_id)
            wanting = [g for g in by_rarity if self.counts[g] < stimuli.config.per_group]
            hit = [g for g in wanting if nearest and groups.index_of(nearest[g][1]) == g]
            group = (hit or wanting)[0]
            rows += [
                Attempt(search_id, groups.edges[group], x),
                Outcome(search_id, "found" if hit else "missed"),
            ]
            if nearest:
                y, similarity = nearest[group]
                step = Step(search_id, 1, y, similarity, stimuli.loss(group, similarity), bool(hit))
                rows.append(step)
            if hit:
                rows.append(stimuli.pair(group, self.counts[group], x, step))
                self.counts[group] += 1
            self.failures_in_a_row = 0 if hit else self.failures_in_a_row + 1
            self.next_cue = search_id + 1
        return rows
