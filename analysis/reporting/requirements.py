"""Which runs have the data for each part of a report."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from nmph_db.analysis.data.interference_levels import interference_levels
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.figures.forgetting import around_forgetting
from nmph_db.analysis.phases.timeline import timelines
from nmph_db.analysis.statistics.group_change import change
from nmph_db.analysis.tables.interference_counts import survey_counts
from nmph_db.analysis.tables.stimuli import example_pairs
from nmph_db.errors import MissingDataError

# Each probe raises MissingDataError, with its remedy, for a run that lacks the data.
_PROBES: dict[str, Callable[[Snapshot], object]] = {
    "nothing": lambda run: None,
    "pairs": example_pairs,
    "trials": lambda run: timelines([run]),
    "change": lambda run: change(run, by_group=False),
    "groups": change,
    "controls": lambda run: change(run, baseline="unpaired"),
    "interference": interference_levels,
    "levels": lambda run: change(run, by="level"),
    "survey": survey_counts,
    "balanced": lambda run: survey_counts(run, balanced=True),
    "forgetting": lambda run: (around_forgetting(timelines([run])[0][0]), interference_levels(run)),
}


def lacking() -> Callable[[Snapshot, str], str | None]:
    """A function that says why a run lacks some data, and remembers its answers."""

    @cache
    def reason(snapshot: Snapshot, needs: str) -> str | None:
        try:
            _PROBES[needs](snapshot)
        except MissingDataError as error:
            return str(error)
        return None

    return reason
