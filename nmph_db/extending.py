"""What a new search strategy, metric or measure is made from. docs/development.md has examples."""

from nmph_db.config.registry import MetricTraits, SearchTraits
from nmph_db.experiment.measures import Logits, States, register_measure
from nmph_db.experiment.metrics import Metric, register_metric
from nmph_db.experiment.search.by_group import GroupByGroup
from nmph_db.experiment.search.strategy import (
    Advance,
    Job,
    LastRound,
    Round,
    Strategy,
    register_strategy,
)
from nmph_db.records import Attempt, Outcome, Step

__all__ = [
    "Advance",
    "Attempt",
    "GroupByGroup",
    "Job",
    "LastRound",
    "Logits",
    "Metric",
    "MetricTraits",
    "Outcome",
    "Round",
    "SearchTraits",
    "States",
    "Step",
    "Strategy",
    "register_measure",
    "register_metric",
    "register_strategy",
]
