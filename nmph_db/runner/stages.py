"""Compute a claimed task. Each stage yields the commits that it wants made."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from nmph_db.experiment import calibration, screen
from nmph_db.experiment.gradient_search import GroupSearch, GroupState
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metric import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.trials import run_trials
from nmph_db.records import LayerScale, Pair, RangeSample, Record
from nmph_db.runner.context import RunContext
from nmph_db.runner.plan import plan
from nmph_db.store.queries import coverage
from nmph_db.store.queue.leases import Claim, Commit

CHECKPOINT_SECONDS = 1.0

Payload = dict[str, Any]


def compute(context: RunContext, claim: Claim) -> Iterator[Commit]:
    if claim.stage == "plan":
        yield plan(context, claim)
    elif claim.stage == "search":
        yield from _search(context, claim.payload)
    else:
        yield _ONE_COMMIT[claim.stage](context, claim.payload)


def _search(context: RunContext, payload: Payload) -> Iterator[Commit]:
    group = payload["group"]
    edge = context.stimuli.groups.edges[group]
    attempts = context.run.searches(group=edge)
    under_way = attempts.loc[attempts["outcome"] == "unfinished", "search_id"].tolist()
    state = GroupState(
        ended_attempts=len(attempts) - len(under_way),
        pairs=len(context.run.pairs(group=edge, source=("searched", "spillover"))),
        failures_in_a_row=coverage.failures_in_a_row(attempts["outcome"].tolist()),
        steps=context.steps(under_way)[0] if under_way else [],
    )
    pending: list[Record] = []
    due = time.monotonic() + CHECKPOINT_SECONDS
    for rows in GroupSearch(context.scorer, context.stimuli, group, state):
        pending += rows
        if time.monotonic() >= due:
            yield Commit(pending, done=False, progress=state.pairs - payload["had"])
            pending, due = [], time.monotonic() + CHECKPOINT_SECONDS
    yield Commit(pending)


def _calibrate(context: RunContext, payload: Payload) -> Commit:
    config, model, run = context.config, context.model, context.run

    def take_scales() -> list[LayerScale]:
        return calibration.layer_scales(model, run.token_ids("words"), config.seed)

    def take_sample(scales: list[LayerScale]) -> list[RangeSample]:
        scorer = Scorer(model, Metric(scales, model.device), config.layer_index)
        return calibration.range_sample(scorer, run.token_ids(), config)

    scales = take_scales() if config.metric == "standardized" else []
    sample = [] if config.pairs else take_sample(scales)
    advice = {}
    could_standardize = sample and not scales and len(run.token_ids("words")) > 1
    if could_standardize and coverage.beyond_reach(config, pd.DataFrame(sample)):
        standardized = pd.DataFrame(take_sample(take_scales()))
        advice["standardized_groups"] = str(coverage.fitting_groups(standardized))
    return Commit([*scales, *sample], result=advice)


def _score(context: RunContext, payload: Payload) -> Commit:
    groups = context.config.similarity_groups
    similarities = context.scorer.pairs([pair[1:] for pair in payload["pairs"]]).tolist()
    return Commit(
        [
            Pair(pair_id, x, y, groups.lower_edge_of(similarity), similarity, "supplied")
            for (pair_id, x, y), similarity in zip(payload["pairs"], similarities, strict=True)
        ]
    )


def _screen(context: RunContext, payload: Payload) -> Commit:
    cues = screen.score_cues(context.scorer, context.stimuli, payload["search_ids"])
    return Commit(result={"cues": cues})


def _trials(context: RunContext, payload: Payload) -> Commit:
    return Commit(run_trials(context.model, context.metric, **payload))


def _interference(context: RunContext, payload: Payload) -> Commit:
    model, metric = context.model, context.metric
    return Commit([measure_interference(model, metric, **payload, sample=context.sample)])


def _survey(context: RunContext, payload: Payload) -> Commit:
    model, metric, layer = context.model, context.metric, context.config.layer_index
    return Commit([survey_cue(model, metric, layer, x, context.sample) for x in payload["cues"]])


_ONE_COMMIT: dict[str, Callable[[RunContext, Payload], Commit]] = {
    "calibrate": _calibrate,
    "score": _score,
    "screen": _screen,
    "trials": _trials,
    "controls": _trials,
    "interference": _interference,
    "survey": _survey,
}
