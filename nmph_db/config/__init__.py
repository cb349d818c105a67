"""The options of a run, its designs, and the small grammars that they are written in."""

from nmph_db.config.built_in import PAIRED, built_in_design
from nmph_db.config.design import Design
from nmph_db.config.groups import Groups
from nmph_db.config.options import Kind, RunConfig, options_of
from nmph_db.config.question import Question
from nmph_db.config.registry import MEASURES, METRICS, STRATEGIES
from nmph_db.config.resolved import Condition, ResolvedConfig

__all__ = [
    "MEASURES",
    "METRICS",
    "PAIRED",
    "STRATEGIES",
    "Condition",
    "Design",
    "Groups",
    "Kind",
    "Question",
    "ResolvedConfig",
    "RunConfig",
    "built_in_design",
    "options_of",
]
