"""Time a short sample of a run's work on the real model, and scale it to the whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from time import perf_counter
from typing import NamedTuple

from nmph_db.config import METRICS, STRATEGIES
from nmph_db.experiment import calibration
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.by_group import ByGroup
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.experiment.search.strategy import Advance, StoredAttempt
from nmph_db.lm.model import LanguageModel
from nmph_db.records import ModelInfo, Outcome, RangeSample, Step
from nmph_db.runner.costs.counts import Counts
from nmph_db.runner.costs.jobs import Job
from nmph_db.runner.costs.memory import PassShape
from nmph_db.runner.costs.rehearsal import Rehearsal
from nmph_db.runner.costs.span import Span
from nmph_db.runner.planning.plan import TASK_TOKENS
from nmph_db.store.writing.runs import NewRun

# A quicker sample is repeated for this long, and its first time, which warms up, is left out.
SAMPLE_SECONDS = 1.0
# These stages are short, so they go by the rate of the trials.
UNTIMED_STAGES = ("calibrate", "heads", "score", "precision")
# A search is tried once in each group, but no further once it has had both of these.
SEARCH_SECONDS = 20.0
SEARCH_STEPS = 10
# A few attempts say little of the others, so a search's range is these multiples of theirs.
SEARCH_DOUBT = Span(0.5, 1, 3)


def seconds_by_stage(
    model: LanguageModel, rehearsal: Rehearsal, jobs: Sequence[Job]
) -> dict[str, Span]:
    """Each stage's largest job is timed, and the others are scaled by their arithmetic."""

    def arithmetic(job: Job) -> Span:
        return job.times * _arithmetic(model.info, rehearsal.passes(job.perform))

    stages = {job.stage: [other for other in jobs if other.stage == job.stage] for job in jobs}
    rates = {
        stage: _rate(model, rehearsal, max(own, key=lambda job: arithmetic(job).likely))
        for stage, own in stages.items()
        if stage not in UNTIMED_STAGES
    }
    return {
        stage: Span.total(map(arithmetic, own)) * rates.get(stage, rates["trials"])
        for stage, own in stages.items()
    }


def _rate(model: LanguageModel, rehearsal: Rehearsal, job: Job) -> float:
    """Seconds for each operation, over about one batch."""
    laps: list[float] = []
    while sum(laps) < SAMPLE_SECONDS:
        start = perf_counter()
        job.sample(model)  # it ends by bringing its results to the host
        laps.append(perf_counter() - start)
    warm = laps[1:] or laps
    return sum(warm) / len(warm) / _arithmetic(model.info, rehearsal.passes(job.sample))


def _arithmetic(info: ModelInfo, passes: Iterable[PassShape]) -> float:
    """Multiplications in the blocks, in causal attention and in the output head."""
    head = info.vocab_size * info.hidden_size
    blocks, attention = max(1, info.parameters - head), info.layers * info.hidden_size
    return sum(
        shape.tokens * (blocks + attention * shape.length) + shape.rows * shape.predictions * head
        for shape in passes
    )


class SearchSample(NamedTuple):
    """Real attempts of a run's search. Those of its last job may have been cut short."""

    attempts: int
    found: int
    steps: int
    seconds: float

    def all_steps(self, counts: Counts) -> Span:
        config = counts.config
        attempts_in_a_group: float = config.patience
        if self.found:
            attempts_in_a_group = config.per_group * self.attempts / self.found
        attempts = attempts_in_a_group * len(config.similarity_groups)
        return SEARCH_DOUBT * (attempts * self.steps / self.attempts)


def sample_search(model: LanguageModel, run: NewRun, counts: Counts) -> SearchSample | None:
    """The run's own first attempts, if its strategy searches group by group."""
    config, kind = counts.config, STRATEGIES[counts.config.strategy]
    if not config.searches or not issubclass(kind, ByGroup):
        return None
    model.open_with(run.origin.get("opening", [model.info.bos_id]))
    metric, scales = METRICS[config.metric], []
    if metric.traits.uses_scales:
        scales = calibration.layer_scales(model, run.words, config.seed)
    scorer = Scorer(model, metric(scales, model.device), config.layer)
    stimuli = Stimuli(config.model_copy(update={"per_group": 1, "patience": 1}), run.eligible)
    strategy = kind(stimuli, _NoHistory(len(config.similarity_groups)), TASK_TOKENS)
    work = partial(strategy.work, scorer)
    attempts, found, steps, start = set(), 0, 0, perf_counter()
    advances: Iterator[Advance] = chain.from_iterable(
        work(job.payload) for job in strategy.plan(None).jobs
    )
    for advance in advances:
        for row in advance.rows:
            if isinstance(row, Step):
                attempts.add(row.search_id)
                steps += row.step > 0  # step 0 is the start, where no token is tried
            found += isinstance(row, Outcome) and row.outcome == "found"
        if steps >= SEARCH_STEPS and perf_counter() - start >= SEARCH_SECONDS:
            break
    return SearchSample(len(attempts), found, steps, perf_counter() - start) if steps else None


class _NoHistory:
    def __init__(self, groups: int) -> None:
        self._groups = groups

    def pair_counts(self) -> list[int]:
        return [0] * self._groups

    def attempts(self, group: int | None = None) -> list[StoredAttempt]:
        return []

    def steps(self, search_ids: Sequence[int]) -> list[list[Step]]:
        return []

    def range_sample(self) -> list[RangeSample]:
        return []
