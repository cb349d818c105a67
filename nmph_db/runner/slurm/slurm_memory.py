"""The memory that a job asks for when the user has not said."""

import logging
import math
from contextlib import closing
from dataclasses import replace

import sqlalchemy as sa

from nmph_db.errors import NmphError
from nmph_db.experiment.passes import PROBE_TOKENS, TOKENS_PER_PREDICTION
from nmph_db.lm.model import batch_tokens
from nmph_db.lm.weights import Footprint, room_for_full_weights
from nmph_db.runner.costs.memory import PassShape, peak_memory, process_bytes
from nmph_db.runner.slurm.slurm_options import SlurmOptions
from nmph_db.runner.working.worker import Assignment
from nmph_db.store.access.connection import Store
from nmph_db.store.access.schema import open_store
from nmph_db.store.models import Run, SuppliedPair
from nmph_db.store.queries import catalog
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue.models import UNFINISHED, Task

logger = logging.getLogger(__name__)

# Slurm kills a job that takes more than it asked for, and estimates can be this far off.
MARGIN = 1.25
_MEMORY_OPTIONS = {"mem", "mem-per-cpu", "mem-per-gpu"}


def with_enough_memory(
    options: SlurmOptions, db: str | None, assignment: Assignment, *, dry_run: bool = False
) -> SlurmOptions:
    """A dry run may have no store at hand."""
    named = {text.removeprefix("--").partition("=")[0] for text in options.sbatch}
    if options.mem is not None or named & _MEMORY_OPTIONS:
        return options
    try:
        store = open_store(db, read_only=True)
    except NmphError as error:
        if not dry_run:
            raise
        logger.warning("The script asks for no memory, since the runs cannot be read. %s", error)
        return options
    device_type = "cpu" if assignment.device == "cpu" else options.device
    with closing(store):
        needed = _job_gibibytes(store, assignment, device_type)
    if needed is None:
        logger.warning(
            "No run is queued for them, so the jobs get Slurm's default memory, or --mem."
        )
        return options
    logger.info("Each job asks for %dG, for the largest queued run. --mem overrides it.", needed)
    return replace(options, mem=f"{needed}G")


def _job_gibibytes(store: Store, assignment: Assignment, device_type: str) -> int | None:
    """Enough for any one of the runs that these workers would take. None if there are none."""
    has_work = sa.select(Task.wave).where(Task.run_id == Run.id, UNFINISHED).exists()
    supplied = sa.select(sa.func.count()).where(SuppliedPair.run_id == Run.id).scalar_subquery()
    query = sa.select(Run.id, supplied).where(has_work, Run.cancelled_at.is_(None))
    query = query.where(*catalog.in_scope(assignment.scope))
    with store.read() as connection:
        waiting = connection.execute(query).all()
    needs = [
        _host_bytes(RunView(store, run_id), pairs, device_type, assignment.weights)
        for run_id, pairs in waiting
    ]
    return math.ceil(MARGIN * max(needs) / 2**30) if needs else None


def _host_bytes(run: RunView, supplied: int, device_type: str, weights: str) -> int:
    """A login node may not have the model's files, so the worse way of storing it is assumed."""
    info, config, batch = run.model, run.config, batch_tokens(device_type)
    room, conditions = run.room, run.conditions.values()
    longest = max(room.length(design, max(grid, default=1)) for design, grid, _ in conditions)
    if any(design.probed for design, _, _ in conditions):
        longest += PROBE_TOKENS
    passes = [
        PassShape(1, max(batch, longest), len(config.grid)),
        PassShape(batch // TOKENS_PER_PREDICTION, TOKENS_PER_PREDICTION, 1),
    ]
    pairs = supplied or config.per_group * len(config.similarity_groups)
    full, held = 4 * info.parameters, "compact" if weights == "compact" else "full"
    checkpoints = [Footprint(half, full, full // 2) for half in ("bfloat16", "float16")]
    if held == "full" or config.dtype != "float32":  # compact weights need one of those
        checkpoints.append(Footprint("float32", full, None))
    needs = [
        peak_memory(info, config, size, held, device_type, passes, pairs).host
        for size in checkpoints
    ]
    if (weights, config.dtype, device_type) == ("auto", "float32", "cpu"):
        # With less, the worker would choose compact weights, and leave the memory unused.
        needs.append(process_bytes(info) + room_for_full_weights(full))
    return max(needs)
