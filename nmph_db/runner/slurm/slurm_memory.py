"""The memory that a job asks for when the user has not said."""

import logging
from contextlib import closing
from dataclasses import replace

from nmph_db.errors import NmphError
from nmph_db.runner.slurm.slurm_options import SlurmOptions
from nmph_db.runner.working.worker import Assignment
from nmph_db.store.access.schema import open_store

logger = logging.getLogger(__name__)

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
    from nmph_db.runner.costs.job_memory import job_gibibytes

    device_type = "cpu" if assignment.device == "cpu" else options.device
    with closing(store):
        needed = job_gibibytes(store, assignment, device_type)
    if needed is None:
        logger.warning(
            "No run is queued for them, so the jobs get Slurm's default memory, or --mem."
        )
        return options
    logger.info("Each job asks for %dG, for the largest queued run. --mem overrides it.", needed)
    return replace(options, mem=f"{needed}G")
