"""Search, trials and interference: a model in, plain records out."""

from nmph_db import draws

__all__ = ["draws"]
