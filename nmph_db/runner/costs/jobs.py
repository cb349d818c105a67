"""A run's work as jobs that any model can do on stand-in tokens, by the experiment's own code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nmph_db.config import MEASURES, METRICS, Design
from nmph_db.config.symbols import FILLER
from nmph_db.experiment import calibration, lesions
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Cosine
from nmph_db.experiment.passes import tokens_read
from nmph_db.experiment.prompts import Cast
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.trials import run_trials
from nmph_db.lm.model import CPU_BATCH_TOKENS, LanguageModel
from nmph_db.records import Ints, PairTokens
from nmph_db.runner import missing_work, tasks
from nmph_db.runner.costs.counts import Counts, screens
from nmph_db.runner.costs.span import Span
from nmph_db.runner.half_precision import SAMPLE_PAIRS
from nmph_db.runner.plan import TASK_TOKENS
from nmph_db.store.writing.runs import NewRun

# Trials use ids below this, so that a stand-in model needs no more logits.
STAND_IN_TOKENS = 4
# A timed sample of trials leaves out the repetitions that would take it beyond this.
LONGEST_SAMPLE = 2 * CPU_BATCH_TOKENS

Perform = Callable[[LanguageModel, int], object]


@dataclass(frozen=True)
class Job:
    """`perform(model, n)` does `n` of its `units`, such as pairs, up to a task's `per_task`."""

    stage: str
    units: Span
    perform: Perform
    per_task: int = 1
    shortened: Perform | None = None


def jobs_of(run: NewRun, counts: Counts) -> list[Job]:
    """In the order of the run's stages."""
    config = counts.config
    jobs = [*_calibration(run, counts), *_selection(run, counts), *_trials(counts)]
    if config.interference_sample:
        jobs += _interference(counts)
    if config.survey:
        sample = _sample(config.interference_sample)

        def survey(model: LanguageModel, _: int) -> object:
            return survey_cue(model, Cosine(), _layer(model, counts), 0, sample)

        jobs.append(Job("survey", Span.exactly(len(sample)), survey))
    return jobs


def _calibration(run: NewRun, counts: Counts) -> Iterator[Job]:
    config, once = counts.config, Span.exactly(1)

    def scales(model: LanguageModel, _: int) -> object:
        return calibration.layer_scales(model, run.words, config.seed)

    def range_sample(model: LanguageModel, _: int) -> object:
        return calibration.range_sample(_scorer(model, counts), run.eligible, config)

    def score_heads(model: LanguageModel, _: int) -> object:
        prompts = model.ids(lesions.scoring_prompts(run.words, model.info.bos_id, config.seed))
        count, length = prompts.shape
        return model.in_batches(
            count, length, lambda rows: model.read_positions(prompts[rows], [0], [0])
        )

    uses_scales = METRICS[config.metric].traits.uses_scales
    if uses_scales:
        yield Job("calibrate", once, scales)
    if not config.pairs:
        yield Job("calibrate", once, range_sample)
        if not uses_scales and len(run.words) > 1:
            # If some groups seem beyond reach, the run also tries the standardised metric.
            yield from (Job("calibrate", Span(0, 0, 1), each) for each in (scales, range_sample))
    if config.scores_heads:
        yield Job("heads", once, score_heads)


def _selection(run: NewRun, counts: Counts) -> Iterator[Job]:
    config = counts.config

    def score(model: LanguageModel, pairs: int) -> object:
        return _scorer(model, counts).pairs([(0, 1)] * pairs)

    def try_tokens(batch: int, model: LanguageModel, cues: int) -> object:
        tokens = run.eligible[:batch]
        return _scorer(model, counts).candidates([0] * cues, np.tile(tokens, (cues, 1)))

    if config.pairs:
        per_task = len(next(tasks.chunks(counts.pairs, 3, TASK_TOKENS)))
        yield Job("score", Span.exactly(len(counts.pairs)), score, per_task)
    elif screens(config):
        per_task = max(1, min(len(counts.pairs), TASK_TOKENS // (2 * config.screen_batch)))
        yield Job("screen", counts.search_steps, partial(try_tokens, config.screen_batch), per_task)
    else:
        yield Job("search", counts.search_steps, partial(try_tokens, config.candidates))
        yield Job("search", counts.search_steps, score)  # as many tokens as a gradient reads
    if config.dtype != "float32":
        compared = min(len(counts.pairs), SAMPLE_PAIRS)
        yield Job("precision", Span.exactly(compared), score, compared)


def _trials(counts: Counts) -> list[Job]:
    needs = {design: {grid: counts.able[design]} for design, grid, _ in counts.conditions.values()}
    families: dict[tuple[str, ...], Job] = {}
    for task in missing_work.trial_tasks(needs, (), TASK_TOKENS):
        names = tuple(task.payload["conditions"])
        if names not in families:
            designs = [counts.conditions[name].design for name in names]
            grid = counts.conditions[names[0]].grid
            short = [r for r in grid if r == 1 or tokens_read(designs, [r]) <= LONGEST_SAMPLE]
            whole = partial(_run_trials, designs, grid, counts.config.measures)
            shortened = partial(_run_trials, designs, short, counts.config.measures)
            units = counts.pairs_in(designs[0])
            families[names] = Job(task.stage, units, whole, task.size, shortened)
    return list(families.values())


def _run_trials(
    designs: Sequence[Design],
    grid: Sequence[int],
    measures: Sequence[str],
    model: LanguageModel,
    pairs: int,
) -> object:
    symbols = {symbol: 0 for design in designs for symbol in design.symbols - {FILLER}}
    cast = Cast(0, symbols | {"x": 0, "y": 1}, 0, words=np.arange(STAND_IN_TOKENS))
    # A user's measure may need real states. These built-in ones make a model read the same.
    alike = [{"states": "drift", "logits": "prediction"}[MEASURES[m].reads] for m in measures]
    return run_trials(model, Cosine(), designs, [cast] * pairs, grid, alike)


def _interference(counts: Counts) -> Iterator[Job]:
    size = counts.config.interference_sample

    def measure(repetition: int, targets: int, model: LanguageModel, _: int) -> object:
        pairs = [PairTokens(0, 0, 0)] * targets
        return measure_interference(model, Cosine(), pairs, repetition, _sample(size))

    for repetition in counts.config.interference_repetitions:
        targets_by_pass: Counter[int] = Counter()
        for task in missing_work.interference_tasks(counts.pairs, repetition, size, TASK_TOKENS):
            cues = Counter(pair.x_id for pair in task.pairs)
            targets_by_pass.update(cues.values() if repetition == 1 else [1] * len(task.pairs))
        for targets, passes in targets_by_pass.items():
            yield Job("interference", Span.exactly(passes), partial(measure, repetition, targets))
        units = counts.balanced
        if repetition == 1:  # a cue's balanced pairs share their pass
            units = Span(units.low, min(units.likely, size), units.high)
        if units.high:
            yield Job("interference", units, partial(measure, repetition, 1))


def _sample(size: int) -> Ints:
    return np.arange(1, size + 1)


def _layer(model: LanguageModel, counts: Counts) -> int:
    return min(counts.config.layer, model.info.layers)  # a stand-in has fewer


def _scorer(model: LanguageModel, counts: Counts) -> Scorer:
    return Scorer(model, Cosine(), _layer(model, counts))
