"""Learning speed as the value of a regression or a comparison."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nmph_db.analysis.data.layers import LayerSet
from nmph_db.analysis.phases.timeline import Timeline
from nmph_db.analysis.results import counted
from nmph_db.analysis.statistics.learning_speed import ALL_PHASES, speeds
from nmph_db.analysis.statistics.observations import traits
from nmph_db.analysis.statistics.selection import Selection
from nmph_db.errors import InputError


def check_speed(selection: Selection) -> None:
    given = {
        "baseline": selection.baseline is not None,
        "minus": selection.minus is not None,
        "phases": selection.phases is not None,
        "correct_only": selection.correct_only,
        "by='repetition'": "repetition" in selection.by,
    }
    for name in (name for name, is_given in given.items() if is_given):
        raise InputError(
            f"{selection.value} belongs to one condition's whole grid, so {name} does not apply. "
            "For accuracy within phases, use 'correct'."
        )


def speed_rows(timeline: Timeline, sets: list[LayerSet], selection: Selection) -> pd.DataFrame:
    """Rows like those of `observe`. A layer matters only to `initial`."""
    snapshot, own = timeline.snapshot, speeds(timeline)
    own = own.assign(value=own[selection.value].astype(float), phase=ALL_PHASES, later=np.nan)
    own["points"] = [tuple(r for r in timeline.grid if r > 1)] * len(own)
    parts = []
    for chosen in sets:
        similarity = snapshot.at_layers("similarity", chosen.layers, selection.condition)
        initial = similarity[timeline.whole & snapshot.own, 0]
        parts.append(own.assign(layer=chosen.label, initial=initial))
    return pd.concat(parts, ignore_index=True).join(traits(snapshot, selection.by), on="pair_id")


def censoring_warnings(rows: pd.DataFrame) -> Iterator[str]:
    for run, own in rows.drop_duplicates(["run", "pair_id"]).groupby("run", sort=False):
        if count := int(own["censored"].sum()):
            yield (
                f"{run}: {count:,} of {counted(len(own), 'pair')} never reached the criterion, and "
                f"count as reaching it at the last repetition, {own['points'].iloc[0][-1]}."
            )
