"""The search strategies. Importing a module registers its strategy."""

from nmph_db.experiment.search import backtracking, gcg, screen

__all__ = ["backtracking", "gcg", "screen"]
