"""Work out the plan of each requested run. Nothing is stored."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import psutil
import torch

from nmph_db import display
from nmph_db.config.grid import format_grid
from nmph_db.display import counted
from nmph_db.errors import ComputeError, InputError
from nmph_db.lm.identity import Identity, identify, loading, read_config
from nmph_db.lm.loading import choose_device, device_label, load
from nmph_db.lm.memory import free_memory
from nmph_db.lm.model import LanguageModel
from nmph_db.lm.precision import full_precision
from nmph_db.lm.source import locate
from nmph_db.lm.weights import Footprint, choose_weights, footprint
from nmph_db.runner.costs import counts as assumed
from nmph_db.runner.costs import storage, timing
from nmph_db.runner.costs.counts import Counts
from nmph_db.runner.costs.jobs import Job, jobs_of
from nmph_db.runner.costs.memory import batch_tokens, peak_memory
from nmph_db.runner.costs.plans import RunPlan, StudyPlan, Unplanned
from nmph_db.runner.costs.rehearsal import Rehearsal, should_share_prefixes
from nmph_db.runner.costs.span import Span
from nmph_db.runner.models import check_weights, without_model
from nmph_db.runner.submission.preparation import Request, resolve
from nmph_db.store.writing.runs import NewRun

logger = logging.getLogger(__name__)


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
    info, counts, device = run.model, Counts.of(run), machine.device
    with loading(info.name):
        model_config = read_config(info.name, identity.source.folder())
        shares = should_share_prefixes(model_config)
    size = footprint(info, download=measure)
    held = machine.held(run, size)
    seconds, search = None, None
    if measure:
        logger.info("Timing a sample of %s.", run.name)
        with without_model(), full_precision(device):
            start = perf_counter()
            model = load(info, run.config.dtype, device, held)
            seconds = {"loading": Span.exactly(perf_counter() - start)}
            try:
                shares = model.shares_prefixes
                rehearsal = Rehearsal(model_config, info, shares, model.batch_tokens)
                if search := timing.sample_search(model, run, counts):
                    counts = replace(counts, search_steps=search.all_steps(counts))
                seconds |= _seconds(model, rehearsal, jobs_of(run, counts), counts, search)
            finally:
                model.release()
    rehearsal = Rehearsal(model_config, info, shares, batch_tokens(device.type))
    tokens: dict[str, Span] = {}
    passes = []
    for job in jobs_of(run, counts):
        passes += (own := rehearsal.passes(job.perform))
        before = tokens.get(job.stage, Span.exactly(0))
        tokens[job.stage] = before + job.times * sum(shape.tokens for shape in own)
    memory = peak_memory(info, counts.config, size, held, device.type, passes, len(counts.pairs))
    notes = [*run.origin["notices"], *_assumptions(counts, search)]
    if not shares:
        notes.append("This model cannot share prefixes, so it reads each whole prompt.")
    if machine.is_here and memory.device > (room := _room(device)):
        notes.append(f"It needs more memory than {device} has free ({display.size(room)}).")
    return RunPlan(
        name=run.name,
        model=info.name,
        pairs=Span.exactly(len(counts.pairs)) + counts.balanced,
        tokens=tokens,
        weights=held if run.config.dtype == "float32" else run.config.dtype,
        memory_bytes=memory.device,
        host_memory_bytes=memory.host,
        store_bytes=storage.store_bytes(
            run, counts, Span.total(tokens.values()), machine.on_sqlite, is_new_tokenizer
        ),
        seconds=seconds,
        notes=notes,
    )


def _seconds(
    model: LanguageModel,
    rehearsal: Rehearsal,
    jobs: list[Job],
    counts: Counts,
    search: timing.SearchSample | None,
) -> dict[str, Span]:
    if search is None:
        return timing.seconds_by_stage(model, rehearsal, jobs)
    others = [job for job in jobs if job.stage != "search"]
    searching = counts.search_steps * (search.seconds / search.steps)
    return {"search": searching, **timing.seconds_by_stage(model, rehearsal, others)}


def _room(device: torch.device) -> int:
    """On a CPU, what this process holds would be the run's too."""
    own = psutil.Process().memory_info().rss if device.type == "cpu" else 0
    return free_memory(device) + own


def _assumptions(counts: Counts, search: timing.SearchSample | None) -> list[str]:
    config, notes = counts.config, []
    if search:
        notes.append(
            f"The search is a range: {_between(timing.SEARCH_DOUBT)} times what {search.attempts} "
            f"real attempts imply, which took {counted(search.steps, 'step')} and found "
            f"{counted(search.found, 'pair')}."
        )
    elif config.searches and assumed.screens(config):
        cues = _between(assumed.CUES_PER_PAIR)
        notes.append(f"The screen is a range: it assumes {cues} cues per pair.")
    elif config.searches:
        steps = _between(assumed.STEPS_PER_PAIR)
        notes.append(f"The search is a range: it assumes {steps} steps per pair.")
    if config.searches:
        notes.append(
            "Later stages assume that the search fills every group. Fewer pairs cost less."
        )
    if counts.items and any(design.pairs_needed > 1 or design.probed for design in counts.able):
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
