"""Plan tasks: each compares a run's rows with its config and queues what is missing.

A plan task runs alone, after every earlier wave of its run. What it queues therefore depends on
the config's history and the seed, and not on which worker did what, or when.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.config.grid import fitting, prompt_length
from nmph_db.experiment import draws
from nmph_db.experiment.gradient_search import spill_over
from nmph_db.experiment.screen import Screening
from nmph_db.experiment.selection import balanced_pairs, draw_contexts
from nmph_db.records import RangeSample, Record, SampledToken
from nmph_db.runner.context import RunContext
from nmph_db.store.queue import planning
from nmph_db.store.queue.leases import Claim, Commit, NewTask

# A task is what a kill can cost. Its size is fixed in tokens, whatever hardware will run it.
TASK_TOKENS = 4400
MOST_PAIRS_PER_TASK = 256
SMALLEST_SCREEN_ROUND = 4
# Stored rows are compared with the config a page at a time, as a run can have millions.
ROWS_PER_PAGE = 10_000


def plan(context: RunContext, claim: Claim) -> Commit:
    return _STEPS[claim.payload.get("step", "calibrate")](context, claim)


def _then(
    step: str | None, tasks: Sequence[NewTask] = (), rows: Sequence[Record] = (), **state: Any
) -> Commit:
    """Write `rows`, run `tasks`, and then plan `step`."""
    waves = [tasks, [NewTask("plan", {"step": step, **state})] if step else []]
    return Commit(rows, then=[wave for wave in waves if wave])


def _chunks(items: Sequence[Any], tokens_each: int) -> Iterator[list[Any]]:
    size = max(1, min(MOST_PAIRS_PER_TASK, TASK_TOKENS // tokens_each))
    return (list(items[start : start + size]) for start in range(0, len(items), size))


def _calibrate(context: RunContext, claim: Claim) -> Commit:
    config, run = context.config, context.run
    rows = []
    if config.interference_sample and not run.interference_sample_ids:
        words = run.token_ids("words")
        sample = draws.sample(words, config.interference_sample, config.seed, "interference")
        rows = list(map(SampledToken, sample.tolist()))
    needed = not context.revision and (not config.pairs or config.metric == "standardized")
    return _then("select", [NewTask("calibrate", {})] if needed else [], rows)


def _select(context: RunContext, claim: Claim) -> Commit:
    config, before = context.config, context.previous_config
    if before and (before.per_group, before.patience) == (config.per_group, config.patience):
        return _measure(context, claim)
    if config.pairs:
        supplied = _chunks(planning.supplied_pairs(context.store, context.run_id), 3)
        return _then("measure", [NewTask("score", {"pairs": c}, len(c)) for c in supplied])
    if config.strategy == "screen":
        return _screen(context, claim)
    counts = context.group_counts()
    # Groups differ greatly in cost, so the ETA is truer when they are mixed. No result changes.
    order = draws.shuffled(np.arange(len(counts)), config.seed, "order of groups").tolist()
    tasks = [
        NewTask("search", {"group": group, "had": counts[group]}, config.per_group - counts[group])
        for group in order
        if counts[group] < config.per_group
    ]
    return _then("spill" if config.strategy == "backtracking" else "measure", tasks)


def _screen(context: RunContext, claim: Claim) -> Commit:
    """Hand out the last round's cues, and start another round if groups are still open."""
    run, stimuli = context.run, context.stimuli
    failures = claim.payload.get("failures")
    tally = Screening(stimuli, context.group_counts(), len(run.searches()), failures or 0)
    rows = []
    if failures is not None:
        results = planning.wave_results(context.store, context.run_id, claim.wave - 1)
        sample = map(RangeSample._make, run.range_sample().itertuples(index=False))
        rows = tally.assign((cue for result in results for cue in result["cues"]), sample)
    if tally.is_over:
        return _then("measure", rows=rows)
    # A cue fills one slot at most, so a round of this size scores few cues in vain.
    stop = tally.next_cue + max(tally.open_slots, SMALLEST_SCREEN_ROUND)
    cues = range(tally.next_cue, min(stop, len(stimuli.cues)))
    tasks = [
        NewTask("screen", {"search_ids": chunk}, len(chunk))
        for chunk in _chunks(cues, 2 * context.config.screen_batch)
    ]
    return _then("screen", tasks, rows, failures=tally.failures_in_a_row)


def _spill(context: RunContext, claim: Claim) -> Commit:
    searches = context.run.searches()
    failed = context.steps(searches.loc[searches["pair_id"].isna(), "search_id"].tolist())
    return _then("measure", rows=spill_over(context.stimuli, failed, context.group_counts()))


def _measure(context: RunContext, claim: Claim) -> Commit:
    config, run = context.config, context.run
    pairs = planning.pairs(context.store, context.run_id)
    tasks = _trial_tasks(context, "paired", pairs, config.grid)
    rows = []
    if config.control:
        contexts = planning.control_contexts(context.store, context.run_id)
        needing = [pair for pair in pairs if pair[0] not in contexts]
        others = planning.pairs(context.store, context.run_id, balanced=False)
        rows = list(draw_contexts(needing, others, config.seed))
        contexts |= dict(rows)
        tokens = {pair_id: (x, y) for pair_id, x, y in pairs}
        in_context = [[*pair, *tokens[contexts[pair[0]]]] for pair in pairs if pair[0] in contexts]
        for condition in ("novel", "unpaired"):
            grid = fitting(config.control_grid, run.model.max_positions, condition)
            tasks += _trial_tasks(context, condition, in_context, grid)
    if config.interference_sample:
        tasks += _interference_tasks(context, pairs)
    if config.survey:
        surveyed = planning.surveyed_cues(context.store, context.run_id)
        cues = _chunks(
            [x for x in context.sample.tolist() if x not in surveyed], len(context.sample)
        )
        tasks += [NewTask("survey", {"cues": chunk}, len(chunk)) for chunk in cues]
    more = config.survey and not claim.payload.get("balanced")
    return _then("balance" if more else None, tasks, rows)


def _balance(context: RunContext, claim: Claim) -> Commit:
    run, config = context.run, context.config
    before = run.interference(config.layer_index, 1)[["pair_id", "interference"]]
    own = run.pairs()[["pair_id", "x_id", "y_id", "initial_similarity", "source"]].merge(before)
    return _then("measure", rows=balanced_pairs(config, own, run.survey()), balanced=True)


def _by_missing(
    pairs: Sequence[list[int]], grid: Sequence[int], read: Callable[..., pd.DataFrame]
) -> dict[tuple[int, ...], list[list[int]]]:
    """Pairs, keyed by the repetitions of `grid` that `read(pair_id=...)` lacks for them."""
    lacking = defaultdict(list)
    size = max(1, ROWS_PER_PAGE // max(1, len(grid)))
    for start in range(0, len(pairs), size):
        page = pairs[start : start + size]
        stored = read(pair_id=[pair[0] for pair in page])
        have = set(zip(stored["pair_id"].tolist(), stored["repetition"].tolist(), strict=True))
        for pair in page:
            if missing := tuple(r for r in grid if (pair[0], r) not in have):
                lacking[missing].append(pair)
    return lacking


def _trial_tasks(
    context: RunContext, condition: str, pairs: Sequence[list[int]], grid: Sequence[int]
) -> list[NewTask]:
    stage = "trials" if condition == "paired" else "controls"
    lacking = _by_missing(pairs, grid, partial(context.run.trials, condition))
    return [
        NewTask(stage, {"condition": condition, "repetitions": missing, "pairs": chunk}, len(chunk))
        for missing, members in lacking.items()
        for chunk in _chunks(members, prompt_length(max(missing), condition))
    ]


def _interference_tasks(context: RunContext, pairs: Sequence[list[int]]) -> list[NewTask]:
    tasks = []
    for repetition in context.config.interference_repetitions:
        read = partial(context.run.interference, 0, repetition)
        passes = defaultdict(list)
        for pair in _by_missing(pairs, [repetition], read).get((repetition,), []):
            passes[pair[1] if repetition == 1 else pair[0]].append(pair)
        bounded = [part for members in passes.values() for part in _chunks(members, 1)]
        for chunk in _chunks(bounded, len(context.sample) + prompt_length(repetition)):
            members = [pair for sharing in chunk for pair in sharing]
            payload = {"repetition": repetition, "pairs": members}
            tasks.append(NewTask("interference", payload, len(members)))
    return tasks


_STEPS: dict[str, Callable[[RunContext, Claim], Commit]] = {
    "calibrate": _calibrate,
    "select": _select,
    "screen": _screen,
    "spill": _spill,
    "measure": _measure,
    "balance": _balance,
}
