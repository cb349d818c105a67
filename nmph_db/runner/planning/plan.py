"""Plan tasks: each compares a run's rows with its config and queues what is missing.

A plan task runs alone, after every earlier wave of its run. What it queues therefore depends on
the config's history and the seed, and not on which worker did what, or when.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence

from nmph_db import draws
from nmph_db.config import PAIRED, ResolvedConfig
from nmph_db.experiment.balancing import balanced_pairs
from nmph_db.experiment.search.strategy import LastRound
from nmph_db.records import PairTokens, Record, SampledToken
from nmph_db.runner import tasks
from nmph_db.runner.context import RunContext
from nmph_db.runner.planning import drawing, missing_work
from nmph_db.runner.tasks import Plan
from nmph_db.store.queries import coverage
from nmph_db.store.queue import planning
from nmph_db.store.queue.leases import Commit, NewTask

logger = logging.getLogger(__name__)

# A task is what a kill can cost. Its size is fixed in tokens, whatever hardware will run it.
# That size is one batch of a GPU's.
TASK_TOKENS = 8192


def plan(context: RunContext, task: Plan, wave: int) -> Commit:
    if task.step == "search":
        results = planning.wave_results(context.store, context.run_id, wave - 1)
        return _search(context, LastRound(task.notes, results))
    return _STEPS[task.step](context, task)


def _then(step: Plan | None, work: Sequence[NewTask] = (), rows: Sequence[Record] = ()) -> Commit:
    """Write `rows`, do `work`, and then plan `step`."""
    waves = [work, [step.queued()] if step else []]
    return Commit(rows, then=[wave for wave in waves if wave])


def _calibrate(context: RunContext, task: Plan) -> Commit:
    config, run, before = context.config, context.run, context.previous_config
    rows = []
    if config.interference_sample and not run.interference_sample_ids:
        sample = draws.sample(
            context.words, config.interference_sample, config.seed, "interference"
        )
        rows = list(map(SampledToken, sample.tolist()))
    work = calibration_tasks(config, before, run.metric_traits.uses_scales)
    return _then(Plan(step="select"), work, rows)


def calibration_tasks(
    config: ResolvedConfig, before: ResolvedConfig | None, uses_scales: bool
) -> list[NewTask]:
    work = []
    if not before and (config.searches or uses_scales):
        work.append(tasks.Calibrate().queued())
    if config.scores_heads and not (before and before.scores_heads):
        work.append(tasks.ScoreHeads().queued())
    return work


def _select(context: RunContext, task: Plan) -> Commit:
    config, before = context.config, context.previous_config
    counts = ("per_group", "patience", "participants")
    if before and all(getattr(before, name) == getattr(config, name) for name in counts):
        return _then(Plan(step="measure"))
    if config.searches:
        return _search(context, None)
    supplied = planning.supplied_pairs(context.store, context.run_id)
    scored = {pair.pair_id for pair in planning.pairs(context.store, context.run_id)}
    waiting = [pair for pair in supplied if pair.pair_id not in scored]
    return _then(Plan(step="measure"), scoring_tasks(waiting, context.blank.items))


def scoring_tasks(
    supplied: Sequence[PairTokens], items: Mapping[int, Sequence[int]]
) -> list[NewTask]:
    lengths = missing_work.pair_lengths(supplied, items)
    parts = [
        part
        for length, alike in tasks.grouped(supplied, lambda pair: lengths[pair.pair_id])
        for part in tasks.chunks(alike, 1 + length, TASK_TOKENS)
    ]
    return [tasks.ScorePairs(pairs=part).queued(len(part)) for part in parts]


def _search(context: RunContext, last: LastRound | None) -> Commit:
    strategy = context.strategy(TASK_TOKENS)
    planned = strategy.plan(last)
    if not planned.jobs:
        return _then(Plan(step="measure"), rows=planned.rows)
    work = [
        tasks.Search(stage=strategy.stage, job=job.payload).queued(job.size) for job in planned.jobs
    ]
    return _then(Plan(step="search", notes=planned.notes), work, planned.rows)


def _measure(context: RunContext, task: Plan) -> Commit:
    """Draw what the designs need, a page of pairs at a time."""
    if context.config.pairs and not context.revision and task == Plan(step="measure"):
        for warning in coverage.outside_groups(context.config, context.run.pairs()):
            logger.warning("%s: %s", context.run.name, warning)
    rows, last = drawing.draw_page(context, task.after)
    if last is not None:
        return _then(Plan(step="measure", balanced=task.balanced, after=last), rows=rows)
    return _then(
        Plan(step="trials", balanced=task.balanced), rows=[*rows, *drawing.new_lesions(context)]
    )


def _trials(context: RunContext, task: Plan) -> Commit:
    config = context.config
    work = []
    if not task.balanced:
        if logger.isEnabledFor(logging.INFO):
            drawing.show_prompts(context)
        work += missing_work.new_measures(context, TASK_TOKENS)
    is_first = not context.revision and not task.balanced
    work += measuring_tasks(config, missing_work.Lacking.of(context), is_first)
    return _then(Plan(step="balance") if config.survey and not task.balanced else None, work)


def measuring_tasks(
    config: ResolvedConfig, lacking: missing_work.Lacking, is_first: bool
) -> list[NewTask]:
    work = list(lacking.tasks(config, TASK_TOKENS))
    if is_first and config.dtype != "float32" and lacking.trials[PAIRED]:
        work.insert(0, tasks.CheckPrecision().queued())
    return work


def _balance(context: RunContext, task: Plan) -> Commit:
    run, config = context.run, context.config
    before = run.interference(config.layer, 1)[["pair_id", "interference"]]
    own = run.pairs()[["pair_id", "x_id", "y_id", "initial_similarity", "source"]].merge(before)
    drawn = balanced_pairs(config, own, run.survey())
    return _then(Plan(step="measure", balanced=True), rows=drawn)


_STEPS: dict[str, Callable[[RunContext, Plan], Commit]] = {
    "calibrate": _calibrate,
    "select": _select,
    "measure": _measure,
    "trials": _trials,
    "balance": _balance,
}
