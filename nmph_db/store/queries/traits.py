"""What a run says of its strategy and metric, which this process need not have registered."""

from collections.abc import Mapping
from typing import Any

from nmph_db.config import METRICS, STRATEGIES, RunConfig
from nmph_db.config.registry import MetricTraits, SearchTraits


def search_traits(config: RunConfig, origin: Mapping[str, Any]) -> SearchTraits:
    """Runs of format 0001 keep no copy, and could only use what is built in."""
    stored = origin.get("search_traits")
    return SearchTraits(**stored) if stored else STRATEGIES[config.strategy].traits


def metric_traits(config: RunConfig, origin: Mapping[str, Any]) -> MetricTraits:
    stored = origin.get("metric_traits")
    return MetricTraits(**stored) if stored else METRICS[config.metric].traits
