"""Work out the plan of each requested run. Nothing is stored."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from time import perf_counter

import psutil
import torch
from torch import Tensor

from nmph_db import display
from nmph_db.config.grid import format_grid
from nmph_db.config.symbols import FILLER, is_drawn, word_number
from nmph_db.errors import ComputeError, InputError
from nmph_db.lm.identity import Identity, identify
from nmph_db.lm.loading import choose_device, device_label, load, without_weights
from nmph_db.lm.memory import free_memory
from nmph_db.lm.model import LanguageModel
from nmph_db.lm.precision import full_precision
from nmph_db.lm.source import locate
from nmph_db.lm.weights import Footprint, choose_weights, footprint
from nmph_db.records import ModelInfo
from nmph_db.runner.costs import counts as assumed
from nmph_db.runner.costs import storage
from nmph_db.runner.costs.batches import Batch, Workload, pass_shapes, whole_prompts
from nmph_db.runner.costs.counts import Counts, Span
from nmph_db.runner.costs.memory import PassShape, peak_memory
from nmph_db.runner.costs.plans import RunPlan, StudyPlan, Unplanned
from nmph_db.runner.models import check_weights, without_model
from nmph_db.runner.submission.preparation import Request, resolve
from nmph_db.store.writing.runs import NewRun

logger = logging.getLogger(__name__)

# A quicker batch is repeated for this long, and its first time, which warms up, is left out.
SAMPLE_SECONDS = 1.0
# These stages are short, so they go by the rate of the trials.
UNTIMED_STAGES = ("calibrate", "heads", "score", "precision")


@dataclass(frozen=True)
class Machine:
    """Where the runs would be computed and stored. A GPU can be planned for without being here."""

    device: torch.device
    is_here: bool
    weights: str
    on_sqlite: bool

    @classmethod
    def of(cls, device: str | None, weights: str, on_sqlite: bool, measure: bool) -> Machine:
        check_weights(weights)
        if device == "cuda" and not measure and not torch.cuda.device_count():
            return cls(torch.device("cuda"), False, weights, on_sqlite)
        return cls(choose_device(device), True, weights, on_sqlite)

    @property
    def label(self) -> str:
        return device_label(self.device) if self.is_here else "cuda (there is none here)"

    def held(self, run: NewRun, size: Footprint) -> str:
        weights = "full" if self.weights == "auto" and not self.is_here else self.weights
        return choose_weights(run.model.name, size, run.config.dtype, self.device, weights)


def plan_runs(requests: Sequence[Request], machine: Machine, measure: bool) -> StudyPlan:
    """A run that cannot be had is listed with its reason, and the others are still planned."""
    for name, count in Counter(request.name for request in requests).items():
        if count > 1:
            raise InputError(f"Two runs are named {name!r}.")

    models = dict.fromkeys((each.config.model, each.config.revision) for each in requests)
    found = {model: _identity(*model) for model in models}
    study = [identity for identity in found.values() if isinstance(identity, Identity)]
    runs: list[RunPlan | Unplanned] = []
    tokenizers: set[str] = set()
    for request in requests:
        try:
            identity = found[request.config.model, request.config.revision]
            if isinstance(identity, InputError):
                raise identity
            run = resolve(request, identity, study)
            is_new = run.model.tokenizer_hash not in tokenizers
            planned = _plan(run, identity, machine, measure, is_new)
        except (InputError, ComputeError) as error:
            runs.append(Unplanned(request.name, request.config.model, str(error)))
            continue
        if request.config.shared_words and len(study) < len(found):
            planned.notes.append("The models that cannot be had may leave it fewer shared words.")
        if not tokenizers:
            empty = Span.exactly(storage.EMPTY_STORE.on(machine.on_sqlite))
            planned = replace(planned, store_bytes=planned.store_bytes + empty)
        tokenizers.add(run.model.tokenizer_hash)
        runs.append(planned)
    return StudyPlan(runs, machine.label, "SQLite" if machine.on_sqlite else "PostgreSQL")


def _identity(model: str, revision: str | None) -> Identity | InputError:
    try:
        return identify(locate(model, revision))
    except InputError as error:
        return error


def _plan(
    run: NewRun, identity: Identity, machine: Machine, measure: bool, is_new_tokenizer: bool
) -> RunPlan:
    info, counts, device = run.model, Counts(run), machine.device
    size = footprint(info, download=measure)
    held = machine.held(run, size)
    if measure:
        logger.info("Timing a sample of %s.", run.name)
        with without_model(), full_precision(device):
            start = perf_counter()
            model = load(info, run.config.dtype, device, held)
            seconds = {"loading": Span.exactly(perf_counter() - start)}
            try:
                shares, batches = model.shares_prefixes, Workload(counts, model).batches
                seconds |= _seconds(model, batches, counts.config.layer)
            finally:
                model.release()
    else:
        model = without_weights(identity, device)
        shares, batches = model.shares_prefixes, Workload(counts, model).batches
    tokens: dict[str, Span] = defaultdict(lambda: Span.exactly(0))
    for batch in batches:
        tokens[batch.stage] += batch.times * sum(shape.tokens for shape in batch.passes)
    passes = {shape for batch in batches for shape in batch.passes}
    memory = peak_memory(info, counts.config, size, held, device.type, passes, len(counts.pairs))
    notes = [*run.origin["notices"], *_assumptions(counts)]
    if not shares:
        notes.append("This model cannot share prefixes, so it reads each whole prompt.")
    if machine.is_here and memory.device > (room := _room(device)):
        notes.append(f"It needs more memory than {device} has free ({display.size(room)}).")
    return RunPlan(
        name=run.name,
        model=info.name,
        pairs=Span.exactly(len(counts.pairs)) + counts.balanced,
        tokens=dict(tokens),
        weights=held if run.config.dtype == "float32" else run.config.dtype,
        memory_bytes=memory.device,
        host_memory_bytes=memory.host,
        store_bytes=storage.store_bytes(
            counts, Span.total(tokens.values()), machine.on_sqlite, is_new_tokenizer
        ),
        seconds=seconds if measure else None,
        notes=notes,
    )


def _seconds(model: LanguageModel, batches: Sequence[Batch], layer: int) -> dict[str, Span]:
    """Each stage's costliest batch is timed, and the others are scaled by their arithmetic."""

    def arithmetic(batch: Batch) -> Span:
        return batch.times * _arithmetic(model.info, batch.passes)

    stages, rates = defaultdict(list), {}
    for batch in batches:
        stages[batch.stage].append(batch)
    for stage, own in stages.items():
        if stage not in UNTIMED_STAGES:
            costliest = max((b for b in own if b.trees), key=lambda b: arithmetic(b).likely)
            layers = [layer] if stage in ("search", "screen", "survey") else model.all_layers
            rates[stage] = _rate(model, costliest, layers)
    return {
        stage: Span.total(map(arithmetic, own)) * rates.get(stage, rates["trials"])
        for stage, own in stages.items()
    }


def _rate(model: LanguageModel, batch: Batch, layers: Sequence[int]) -> float:
    """Seconds for each multiplication."""
    trees = batch.trees
    if sum(shape.tokens for shape in batch.passes) > 2 * model.batch_tokens:  # too slow a sample
        length = min(trees[0].trunk_length, model.batch_tokens)
        trees = whole_prompts(length, model.batch_tokens // length)

    def reduce(layer: int, states: Tensor) -> Tensor:
        return states.square().sum(-1)

    def judge(part: slice, logits: Tensor) -> Tensor:
        return logits.log_softmax(-1).amax(-1)

    laps: list[float] = []
    while sum(laps) < SAMPLE_SECONDS:
        start = perf_counter()
        model.read_trees(trees, layers, reduce, judge).layers[-1].cpu()  # waits for the device
        laps.append(perf_counter() - start)
    return fmean(laps[1:] or laps) / _arithmetic(model.info, pass_shapes(model, trees))


def _arithmetic(info: ModelInfo, passes: Iterable[PassShape]) -> float:
    """Multiplications in the blocks, in causal attention and in the output head."""
    head = info.vocab_size * info.hidden_size
    blocks, attention = max(1, info.parameters - head), info.layers * info.hidden_size
    return sum(
        shape.tokens * (blocks + attention * shape.length) + shape.rows * shape.predictions * head
        for shape in passes
    )


def _room(device: torch.device) -> int:
    """On a CPU, what this process holds would be the run's too."""
    own = psutil.Process().memory_info().rss if device.type == "cpu" else 0
    return free_memory(device) + own


def _assumptions(counts: Counts) -> list[str]:
    config, notes = counts.config, []
    if config.searches and assumed.screens(config):
        cues = _between(assumed.CUES_PER_PAIR)
        notes.append(f"The screen is a range: it assumes {cues} cues per pair.")
    elif config.searches:
        steps = _between(assumed.STEPS_PER_PAIR)
        notes.append(f"The search is a range: it assumes {steps} steps per pair.")
    if config.searches:
        notes.append(
            "Later stages assume that the search fills every group. Fewer pairs cost less."
        )
    symbols = {symbol for design in counts.able for symbol in design.symbols}
    if counts.items and any(s == FILLER or is_drawn(s) or word_number(s) for s in symbols):
        notes.append("Items that are yet to be drawn are counted at their mean length.")
    if counts.balanced.high:
        notes.append(
            f"The balanced set is a range: up to {counts.balanced.high:,.0f} pairs, of which "
            f"{assumed.CELLS_FILLED.likely:.0%} are assumed."
        )
    return notes + [
        f"{name} leaves out r = {format_grid(left_out)}, where its prompts are too long."
        for name, (_, _, left_out) in counts.conditions.items()
        if left_out
    ]


def _between(span: Span) -> str:
    return f"{span.low:g} to {span.high:g}"
