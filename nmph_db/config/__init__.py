"""The options of a run, and the small grammars that they are written in."""

from nmph_db.config.groups import Groups
from nmph_db.config.options import RunConfig

__all__ = ["Groups", "RunConfig"]
