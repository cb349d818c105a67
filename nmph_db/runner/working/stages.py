"""Compute a claimed task. Each stage yields the commits that it wants made."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, assert_never

import pandas as pd

from nmph_db.config import METRICS
from nmph_db.errors import StoreError
from nmph_db.experiment import calibration, draws, lesions
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Metric, Standardized
from nmph_db.experiment.probes import run_probes
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.trials import initial_similarities, run_trials
from nmph_db.lm.heads import score_heads, with_lesion
from nmph_db.records import MeasureBatch, Pair, RangeSample, Record
from nmph_db.run_prompts import read_bindings
from nmph_db.runner import tasks
from nmph_db.runner.context import RunContext
from nmph_db.runner.planning import plan
from nmph_db.runner.working.half_precision import distance_from_float32
from nmph_db.store.queries import coverage
from nmph_db.store.queue import planning
from nmph_db.store.queue.leases import Claim, Commit

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 1.0


def compute(context: RunContext, claim: Claim) -> Iterator[Commit]:
    model, config = context.model, context.config
    match task := tasks.task_of(claim):
        case tasks.Plan():
            planned = plan.plan(context, task, claim.wave)
            yield planned if claim.wave else replace(planned, result=_sink(context))
        case tasks.Calibrate():
            yield _calibrate(context)
        case tasks.ScoreHeads():
            model.open_with([model.info.bos_id])  # head scores keep their own prompts
            prompts = lesions.scoring_prompts(context.words, model.info.bos_id, config.seed)
            yield Commit(score_heads(model, prompts))
        case tasks.CheckPrecision():
            result = distance_from_float32(context)
            logger.warning("%s: %s", context.run.name, *coverage.half_precision(config, result))
            yield Commit(result=result)
        case tasks.ScorePairs():
            yield _score(context, task)
        case tasks.Search():
            yield from _search(context, task)
        case tasks.Trials():
            yield _trials(context, task)
        case tasks.Interference(pairs=pairs, repetition=repetition):
            metric, bindings = context.metric, context.bindings(pairs)
            yield Commit(
                [measure_interference(model, metric, bindings, repetition, context.sample)]
            )
        case tasks.Survey(cues=cues):
            metric, sample = context.metric, context.sample
            yield Commit([survey_cue(model, metric, config.layer, x, sample) for x in cues])
        case _:
            assert_never(task)


def _search(context: RunContext, task: tasks.Search) -> Iterator[Commit]:
    pending: list[Record] = []
    result, due = None, time.monotonic() + CHECKPOINT_SECONDS
    for advance in context.strategy(plan.TASK_TOKENS).work(context.scorer, task.job):
        pending += advance.rows
        result = advance.result
        if pending and time.monotonic() >= due:
            yield Commit(pending, done=False, progress=advance.done)
            pending, due = [], time.monotonic() + CHECKPOINT_SECONDS
    yield Commit(pending, result=result)


def _sink(context: RunContext) -> dict[str, Any]:
    """Measured on the first tokens of some of the run's pairs, or of words that it will search."""
    room, seed, count = context.run.room, context.config.seed, calibration.SINK_PAIRS
    if room.positions is not None and room.opening + 3 > room.positions:
        return {}
    if supplied := planning.supplied_pairs(context.store, context.run_id):
        chosen = [supplied[n][1:] for n in draws.below(len(supplied), count, seed, "sink")]
    else:
        words = draws.with_replacement(context.run.token_ids(), 2 * count, seed, "sink")
        chosen = words.reshape(-1, 2).tolist()
    pairs = [[context.blank.spell([item])[0] for item in pair] for pair in chosen]
    return {"sink": calibration.attention_sink(context.model, pairs)}


def _calibrate(context: RunContext) -> Commit:
    config, model, run = context.config, context.model, context.run

    def take_sample(metric: Metric) -> list[RangeSample]:
        return calibration.range_sample(
            Scorer(model, metric, config.layer), run.token_ids(), config
        )

    scales = []
    if run.metric_traits.uses_scales:
        scales = calibration.layer_scales(model, context.words, config.seed)
    sample = take_sample(METRICS[config.metric](scales, model.device)) if config.searches else []
    advice = {}
    could_standardize = sample and not scales and len(context.words) > 1
    if could_standardize and coverage.beyond_reach(config, run.search_traits, pd.DataFrame(sample)):
        trial_scales = calibration.layer_scales(model, context.words, config.seed)
        standardized = pd.DataFrame(take_sample(Standardized(trial_scales, model.device)))
        advice["standardized_groups"] = str(coverage.fitting_groups(standardized))
    return Commit([*scales, *sample], result=advice)


def _score(context: RunContext, task: tasks.ScorePairs) -> Commit:
    groups, layer = context.config.similarity_groups, context.config.layer
    bindings = context.bindings(task.pairs)
    similarities = initial_similarities(context.model, context.metric, layer, bindings).tolist()
    return Commit(
        [
            Pair(*pair, groups.lower_edge_of(similarity), similarity, "supplied")
            for pair, similarity in zip(task.pairs, similarities, strict=True)
        ]
    )


def _trials(context: RunContext, task: tasks.Trials) -> Commit:
    model, metric = context.model, context.metric
    designs = [context.conditions[name].design for name in task.conditions]
    bindings = read_bindings(context.run, designs, task.pair_ids)
    if len(bindings) != len(task.pair_ids):
        raise StoreError("A pair or one of its symbols is missing. Run `nmph db check`.")
    heads = planning.lesioned_heads(context.store, context.run_id) if designs[0].lesion else []
    outputs = lesions.replacements(designs[0], heads, context.head_scores if heads else [])
    if designs[0].probed:
        layers = context.config.probed_layers
        probe = partial(run_probes, model, metric, designs[0], bindings, task.repetitions, layers)
        return Commit(with_lesion(model, outputs, probe))
    test = partial(run_trials, model, metric, designs, bindings, task.repetitions, task.measures)
    batches = with_lesion(model, outputs, test)
    return Commit(list(map(MeasureBatch, batches)) if task.stage == "measures" else batches)
