"""The search strategies. Importing a module registers its strategy."""

from nmph_db.experiment.search import gcg, screen

__all__ = ["gcg", "screen"]
