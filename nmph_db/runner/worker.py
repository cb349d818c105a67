"""A Slurm job that a release queued finds its pickled `Assignment` here."""

from nmph_db.runner.working.worker import Assignment

__all__ = ["Assignment"]
