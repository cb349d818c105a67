"""The tasks for the trials, measures, interference and survey rows that a run still lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pandas as pd

from nmph_db.config import PAIRED, Design, RunConfig
from nmph_db.config.built_in import CONTROLS
from nmph_db.experiment.passes import can_share, tokens_read
from nmph_db.records import PairTokens
from nmph_db.runner import tasks
from nmph_db.runner.context import RunContext
from nmph_db.store.queue import planning
from nmph_db.store.queue.leases import NewTask

# Stored rows are compared with the config a page at a time, as a run can have millions.
ROWS_PER_PAGE = 10_000
# The most designs in one pass. A model that cannot share prefixes holds all of their logits.
LARGEST_FAMILY = 16

Grid = tuple[int, ...]
# For one design: sets of repetitions, each with the ids of the pairs that need them.
Needs = Mapping[Grid, list[int]]


@dataclass(frozen=True)
class Lacking:
    """The pairs that lack trials or interference, and the cues that the survey lacks."""

    trials: Mapping[Design, Needs]
    interference: Mapping[int, Sequence[PairTokens]]  # by repetition
    cues: Sequence[int]
    lengths: Mapping[int, int]  # see `pair_lengths`

    @classmethod
    def of(cls, context: RunContext) -> Lacking:
        config, run, key = context.config, context.run, (context.store, context.run_id)
        trials, interference, cues = {}, {}, []
        for design, grid, _ in context.conditions.values():
            able = planning.able_pairs(*key, design)
            stored = partial(run.probed_trials if design.probed else run.trials, design.name)
            trials[design] = _by_missing(able, grid, stored)
        pairs = {pair.pair_id: pair for pair in planning.pairs(*key)}
        if config.interference_sample:
            for point in config.interference_repetitions:
                ids = _by_missing(list(pairs), [point], partial(run.interference, 0, point))
                interference[point] = [pairs[pair_id] for pair_id in ids.get((point,), [])]
        if config.survey:
            surveyed = planning.surveyed_cues(*key)
            cues = [x for x in context.sample.tolist() if x not in surveyed]
        return cls(trials, interference, cues, pair_lengths(pairs.values(), context.blank.items))

    def tasks(self, config: RunConfig, task_tokens: int) -> Iterator[NewTask]:
        stages, size = ["trials", "controls", "designs"], config.interference_sample
        trials = _trial_tasks(self.trials, self.lengths, config.measures, task_tokens)
        yield from sorted(trials, key=lambda task: stages.index(task.stage))
        for repetition, pairs in self.interference.items():
            yield from _interference_tasks(pairs, repetition, size, task_tokens)
        for part in tasks.chunks(self.cues, size, task_tokens) if self.cues else ():
            yield tasks.Survey(cues=part).queued(len(part))


def pair_lengths(pairs: Iterable[PairTokens], items: Mapping[int, Sequence[int]]) -> dict[int, int]:
    """For each pair's id, the tokens of its `x` and `y` together."""
    return {n: len(items.get(x, [x])) + len(items.get(y, [y])) for n, x, y in pairs}


def new_measures(context: RunContext, task_tokens: int) -> list[NewTask]:
    """The measures that an extension has added, for the trials from before it."""
    before = context.previous_config
    added = [name for name in context.config.measures if before and name not in before.measures]
    needs: dict[Design, Needs] = {}
    if not added:
        return []
    for design, grid, _ in (c for c in context.conditions.values() if not c.design.probed):
        able = planning.able_pairs(context.store, context.run_id, design)
        lacking = _by_missing(able, grid, partial(context.run.trials, design.name), complete=True)
        stored = {tuple(sorted(set(grid) - set(missing))): ids for missing, ids in lacking.items()}
        needs[design] = {points: ids for points, ids in stored.items() if points}
    lengths = pair_lengths(planning.pairs(context.store, context.run_id), context.blank.items)
    return list(_trial_tasks(needs, lengths, added, task_tokens, "measures"))


def _trial_tasks(
    needs: Mapping[Design, Needs],
    lengths: Mapping[int, int],
    measures: Sequence[str],
    task_tokens: int,
    stage: Literal["measures"] | None = None,
) -> Iterator[NewTask]:
    """Designs that can share their passes, and that the same pairs need, share their tasks."""
    families: list[list[Design]] = []
    for design in needs:
        for family in families:
            # Designs that agree with both ends of a family all vary in the same block.
            fits = can_share(family[0], design) and can_share(family[-1], design)
            if fits and len(family) < LARGEST_FAMILY and needs[family[0]] == needs[design]:
                family.append(design)
                break
        else:
            families.append([design])
    for family in families:
        for grid, pair_ids in needs[family[0]].items():
            for part in _parts(family, grid, pair_ids, lengths, task_tokens):
                yield tasks.Trials(
                    stage=stage or stage_of(family[0]),
                    conditions=[design.name for design in family],
                    repetitions=list(grid),
                    pair_ids=part,
                    measures=[] if family[0].probed else list(measures),
                ).queued(len(part))


def _parts(
    family: Sequence[Design],
    grid: Grid,
    pair_ids: Sequence[int],
    lengths: Mapping[int, int],
    task_tokens: int,
) -> Iterator[list[int]]:
    """A design that probes is not about `x` and `y`, so their length says nothing of its own."""
    tokens = tokens_read(family, grid)
    for length, alike in tasks.grouped(pair_ids, lambda n: 2 if family[0].probed else lengths[n]):
        yield from tasks.chunks(alike, tokens * length // 2, task_tokens)


def stage_of(design: Design) -> Literal["trials", "controls", "designs"]:
    """The name under which progress and provenance show a design's trials."""
    if design == PAIRED:
        return "trials"
    return "controls" if design in CONTROLS else "designs"


def _interference_tasks(
    pairs: Sequence[PairTokens], repetition: int, sample_size: int, task_tokens: int
) -> Iterator[NewTask]:
    passes = defaultdict(list)  # before any repetition, a cue's pairs share their pass
    for pair in pairs:
        passes[pair.x_id if repetition == 1 else pair.pair_id].append(pair)
    bounded = [p for members in passes.values() for p in tasks.chunks(members, 1, task_tokens)]
    for part in tasks.chunks(bounded, sample_size + PAIRED.length(repetition), task_tokens):
        members = [pair for sharing in part for pair in sharing]
        yield tasks.Interference(repetition=repetition, pairs=members).queued(len(members))


def _by_missing(
    pair_ids: Sequence[int],
    grid: Sequence[int],
    read: Callable[..., pd.DataFrame],
    complete: bool = False,
) -> dict[Grid, list[int]]:
    """Pairs by the repetitions that `read(pair_id=...)` lacks; if `complete`, also by none."""
    lacking = defaultdict(list)
    size = max(1, ROWS_PER_PAGE // max(1, len(grid)))
    for start in range(0, len(pair_ids), size):
        page = pair_ids[start : start + size]
        stored = read(pair_id=page)
        have = set(zip(stored["pair_id"].tolist(), stored["repetition"].tolist(), strict=True))
        for pair_id in page:
            missing = tuple(r for r in grid if (pair_id, r) not in have)
            if missing or complete:
                lacking[missing].append(pair_id)
    return lacking
