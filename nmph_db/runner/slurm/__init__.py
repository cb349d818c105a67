"""Workers as Slurm jobs."""

# A job that a release queued names it here.
from nmph_db.runner.slurm.slurm import work_in_job

__all__ = ["work_in_job"]
