"""The tasks that the planner would queue for a run, as jobs that any model can do."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nmph_db.config import MEASURES, METRICS
from nmph_db.experiment import calibration, lesions
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Cosine
from nmph_db.experiment.passes import tokens_read
from nmph_db.experiment.probes import run_probes
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.gcg import SEARCHES_IN_A_TURN, count_jobs
from nmph_db.experiment.trials import initial_similarities, run_trials
from nmph_db.lm.model import CPU_BATCH_TOKENS, LanguageModel
from nmph_db.records import PairTokens
from nmph_db.runner import tasks
from nmph_db.runner.costs.counts import Counts, screens
from nmph_db.runner.costs.span import Span
from nmph_db.runner.costs.stand_ins import StandIns
from nmph_db.runner.planning import plan
from nmph_db.runner.working.half_precision import SAMPLE_PAIRS
from nmph_db.store.queue.leases import NewTask
from nmph_db.store.writing.runs import NewRun

# A timed sample of trials leaves out the repetitions that would take it beyond this.
LONGEST_SAMPLE = 2 * CPU_BATCH_TOKENS

Perform = Callable[[LanguageModel], object]


class Job(NamedTuple):
    """Work that a run does so many `times`. `sample` is about one batch of it, to be timed."""

    stage: str
    times: Span
    perform: Perform
    sample: Perform


def jobs_of(run: NewRun, counts: Counts) -> list[Job]:
    """In the order of the run's stages."""
    config, once, stand_ins = counts.config, Span.exactly(1), StandIns(run, counts)
    uses_scales = METRICS[config.metric].traits.uses_scales

    def jobs(work: Iterable[NewTask], times: Span = once) -> Iterator[Job]:
        for task, count in _by_shape(work, counts, stand_ins):
            perform = partial(_perform, run, counts, stand_ins, task)
            yield Job(task.stage, times * count, perform, partial(perform, briefly=True))

    def sink(model: LanguageModel) -> None:
        _open(model, run)
        calibration.attention_sink(model, [(0, 1)] * calibration.SINK_PAIRS)

    found = [
        Job("calibrate", once, sink, sink),
        *jobs(plan.calibration_tasks(config, None, uses_scales)),
    ]
    if not config.searches:
        found += jobs(plan.scoring_tasks(counts.pairs, counts.items))
    else:
        found += _searching(run, counts, may_standardize=not uses_scales and len(run.words) > 1)
    found += jobs(plan.measuring_tasks(config, counts.lacking(), is_first=True))
    if counts.balanced.high:
        for_each = plan.measuring_tasks(config, counts.lacking_of_one_pair(), is_first=False)
        for task in for_each:
            times = counts.balanced
            if task.payload.get("repetition") == 1:  # a cue's balanced pairs share their pass
                times = replace(times, likely=min(times.likely, config.interference_sample))
            found += jobs([task], times)
    return found


def _open(model: LanguageModel, run: NewRun) -> None:
    """A worker reads the run's prefix once in each task."""
    model.open_with(run.origin.get("opening", [model.info.bos_id]))


def _by_shape(
    work: Iterable[NewTask], counts: Counts, stand_ins: StandIns
) -> list[tuple[tasks.Task, int]]:
    """Tasks that differ only in their tokens cost the same, so the first stands for all."""
    alike = defaultdict(list)
    for task in work:
        rest = {k: v for k, v in task.payload.items() if k not in ("pairs", "pair_ids", "cues")}
        cues = (
            Counter(x for _, x, _ in task.payload["pairs"]) if task.stage == "interference" else {}
        )
        lengths: Counter[object] = Counter()
        if counts.items:
            designs = [counts.conditions[name].design for name in rest.get("conditions", ())]
            ids = task.payload.get("pair_ids") or [
                pair[0] for pair in task.payload.get("pairs", ())
            ]
            lengths.update(stand_ins.lengths(designs, pair_id) for pair_id in ids)
        shape = task.stage, task.size, str(rest), frozenset(lengths.items())
        alike[*shape, *sorted(cues.values())].append(task)
    return [(tasks.task_of(same[0]), len(same)) for same in alike.values()]


def _perform(
    run: NewRun,
    counts: Counts,
    stand_ins: StandIns,
    task: tasks.Task,
    model: LanguageModel,
    briefly: bool = False,
) -> None:
    """What a worker would give the model to read, with the cosine and without any lesion."""
    config, scorer = counts.config, _scorer(model, counts)
    sample, part = np.arange(1, config.interference_sample + 1), slice(1 if briefly else None)
    _open(model, run)
    match task:
        case tasks.Calibrate():
            if METRICS[config.metric].traits.uses_scales:
                calibration.layer_scales(model, run.words, config.seed)
            if config.searches:
                calibration.range_sample(scorer, run.eligible, config)
        case tasks.ScoreHeads():
            model.open_with([model.info.bos_id])
            prompts = model.ids(lesions.scoring_prompts(run.words, 0, config.seed))
            count, length = prompts.shape
            model.in_batches(count, length, lambda p: model.read_positions(prompts[p], [0], [0]))
        case tasks.ScorePairs(pairs=pairs):
            _score(stand_ins, pairs, scorer)
        case tasks.CheckPrecision():
            _score(stand_ins, counts.pairs[:SAMPLE_PAIRS], scorer)
        case tasks.Trials():
            _trials(counts, stand_ins, task, model, briefly)
        case tasks.Interference(pairs=pairs, repetition=repetition):
            bindings = [Binding(n, {"x": x, "y": y}, [0], items=counts.items) for n, x, y in pairs]
            measure_interference(model, Cosine(), bindings[part], repetition, sample)
        case tasks.Survey(cues=cues):
            for x in cues[part]:
                survey_cue(model, Cosine(), scorer.layer, x, sample)
        case _:
            raise NotImplementedError(f"the stage {task.stage} has no cost")


def _score(stand_ins: StandIns, pairs: Iterable[PairTokens], scorer: Scorer) -> None:
    bindings = [stand_ins.binding((), pair.pair_id) for pair in pairs]
    initial_similarities(scorer.model, scorer.metric, scorer.layer, bindings)


def _trials(
    counts: Counts, stand_ins: StandIns, task: tasks.Trials, model: LanguageModel, briefly: bool
) -> None:
    designs = [counts.conditions[name].design for name in task.conditions]
    grid, pairs = task.repetitions, len(task.pair_ids)
    if briefly:
        grid = [r for r in grid if r == 1 or tokens_read(designs, [r]) <= LONGEST_SAMPLE]
        pairs = max(1, min(pairs, model.batch_tokens // tokens_read(designs, grid)))
    bindings = [stand_ins.binding(designs, pair_id) for pair_id in task.pair_ids[:pairs]]
    if designs[0].probed:
        run_probes(model, Cosine(), designs[0], bindings, grid, [model.info.layers])
        return
    # A user's measure may need real states. These built-in ones make a model read the same.
    alike = [{"states": "drift", "logits": "prediction"}[MEASURES[m].reads] for m in task.measures]
    run_trials(model, Cosine(), designs, bindings, grid, alike)


def _searching(run: NewRun, counts: Counts, may_standardize: bool) -> Iterator[Job]:
    """How long a search goes on depends on what it finds, so no planner can say."""
    config, groups = counts.config, len(counts.config.similarity_groups)
    together = min(SEARCHES_IN_A_TURN, config.per_group * math.ceil(groups / count_jobs(groups)))

    def standardize(model: LanguageModel) -> None:
        _open(model, run)
        calibration.layer_scales(model, run.words, config.seed)
        calibration.range_sample(_scorer(model, counts), run.eligible, config)

    def screen(model: LanguageModel) -> None:
        _open(model, run)
        tokens = np.tile(run.eligible[: config.screen_batch], (cues, 1))
        _scorer(model, counts).candidates([0] * cues, tokens)

    def turn(model: LanguageModel) -> None:
        _open(model, run)  # a little too often, since a task has many turns
        tokens = np.tile(run.eligible[: config.candidates], (together, 1))
        _scorer(model, counts).candidates([0] * together, tokens)
        _scorer(model, counts).pairs([(0, 1)] * together)  # as many tokens as the gradients read

    if may_standardize:  # it does if some groups seem beyond reach
        yield Job("calibrate", Span(0, 0, 1), standardize, standardize)
    if screens(config):
        cues = max(1, min(len(counts.pairs), CPU_BATCH_TOKENS // config.screen_batch))
        yield Job("screen", counts.search_steps * (1 / cues), screen, screen)
    else:
        yield Job("search", counts.search_steps * (1 / together), turn, turn)


def _scorer(model: LanguageModel, counts: Counts) -> Scorer:
    layer = min(counts.config.layer, model.info.layers)  # a stand-in has fewer
    return Scorer(model, Cosine(), layer)
