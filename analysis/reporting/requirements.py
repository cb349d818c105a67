"""What each part of a report needs of a run. Each check looks at which rows exist, and no more.

A check raises `MissingDataError`, with its remedy, for a run that lacks the data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.interference_levels import interference_of
from nmph_db.analysis.data.layers import layer_sets
from nmph_db.analysis.data.measures import usual_layer
from nmph_db.analysis.data.snapshot import PAIRED, Mask, Snapshot
from nmph_db.analysis.figures.forgetting import around_forgetting
from nmph_db.analysis.phases.timeline import Timeline, timelines
from nmph_db.analysis.statistics.contrasts import contrasts_of, has_trials
from nmph_db.analysis.statistics.means import shared_curves
from nmph_db.analysis.statistics.observations import comparable_pairs, no_change
from nmph_db.errors import MissingDataError

Need: TypeAlias = Callable[[Snapshot], object]


def lacking(snapshot: Snapshot, need: Need) -> str | None:
    """Why a run does not meet a need."""
    try:
        need(snapshot)
    except MissingDataError as error:
        return str(error)
    return None


def nothing(snapshot: Snapshot) -> None:
    pass


def pairs(snapshot: Snapshot) -> None:
    if not snapshot.own.any():
        raise missing_data.no_rows(snapshot, "pairs")


def trials(snapshot: Snapshot) -> Timeline:
    (timeline,), _ = timelines([snapshot])
    return timeline


def change(snapshot: Snapshot, conditions: Sequence[str] = (PAIRED,)) -> Mask:
    """The pairs that have trials of these conditions after the first repetition."""
    timeline = trials(snapshot)
    missing_data.require_conditions(snapshot, conditions)
    found = comparable_pairs(timeline, conditions)
    if not found.any():
        raise no_change(timeline, conditions)
    return found


def groups(snapshot: Snapshot, conditions: Sequence[str] = (PAIRED,)) -> None:
    if not (change(snapshot, conditions) & snapshot.grouped).any():
        raise missing_data.no_groups(snapshot)


def testable_group(snapshot: Snapshot) -> None:
    groups(snapshot)
    held = snapshot.pairs["similarity_group"][change(snapshot) & ~snapshot.identical]
    if not held.dropna().duplicated().any():
        raise MissingDataError(
            f"No group of {snapshot.name!r} has two pairs of different tokens to test."
        )


def contrasts(snapshot: Snapshot) -> None:
    change(snapshot)
    timeline, supported = trials(snapshot), contrasts_of(snapshot)
    if not supported:
        raise missing_data.no_condition(snapshot, missing_data.CONTROLS[0])
    if not any(has_trials(timeline, contrast) for contrast in supported):
        raise no_change(timeline, supported[0][:2])


def curves(
    snapshot: Snapshot, values: Sequence[str], conditions: Sequence[str], identical: bool
) -> None:
    (sets,) = layer_sets([snapshot], None)
    shared_curves(trials(snapshot), sets, values, conditions, identical)


def measured(snapshot: Snapshot, values: Sequence[str]) -> list[int]:
    """The repetitions at which pairs of two tokens have these values."""
    timeline = trials(snapshot)
    (sets,) = layer_sets([snapshot], usual_layer(snapshot, values[0]))
    found, _ = shared_curves(timeline, sets, values, [PAIRED], identical=False)
    everywhere = np.all([points for _, points in found.values()], axis=0)
    return [point for point, has in zip(timeline.grid, everywhere, strict=True) if has]


def measured_change(snapshot: Snapshot, values: Sequence[str]) -> None:
    change(snapshot)
    if len(measured(snapshot, values)) < 2:
        raise missing_data.no_rows(snapshot, f"{values[0]} after the first repetition")


def head_scores(snapshot: Snapshot) -> None:
    if snapshot.head_scores.empty:
        raise missing_data.no_head_scores(snapshot)


def interference(snapshot: Snapshot) -> Mask:
    return np.asarray(~np.isnan(interference_of(snapshot, [snapshot.layer])[:, 0]))


def levels(snapshot: Snapshot) -> Mask:
    found: Mask = change(snapshot) & interference(snapshot)
    if not found.any():
        raise missing_data.no_rows(snapshot, "pair with both trials and interference")
    return found


def grouped_levels(snapshot: Snapshot) -> None:
    groups(snapshot)
    if not (levels(snapshot) & snapshot.grouped).any():
        raise missing_data.no_rows(snapshot, "interference for the pairs in its groups")


def survey(snapshot: Snapshot) -> None:
    if not snapshot.config.survey or snapshot.survey.empty:
        raise missing_data.no_survey(snapshot)


def balanced(snapshot: Snapshot) -> None:
    if not snapshot.config.survey:
        raise missing_data.no_survey(snapshot)
    if snapshot.partial and snapshot.own.all():
        raise missing_data.no_survey(snapshot, "balanced set")
    interference(snapshot)


def forgetting(snapshot: Snapshot) -> None:
    around_forgetting(trials(snapshot))
    interference(snapshot)
