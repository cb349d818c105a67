"""How quickly each pair is learned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.outcome import SPEED_LABELS
from nmph_db.analysis.data.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.phases.timeline import Phasing, Timeline, timelines
from nmph_db.analysis.results import Basis, entry_point
from nmph_db.analysis.statistics.observations import no_change
from nmph_db.analysis.statistics.selection import split_by, users_column, with_users_names
from nmph_db.errors import InputError

SPEEDS = tuple(SPEED_LABELS)
# In the `phase` column, for a value that belongs to the whole grid.
ALL_PHASES = "all"


@entry_point
@takes(Phasing, without=["phases", "threshold"])
def learning_speed(runs: Runs, *, condition: str = PAIRED, **shared: Any) -> pd.DataFrame:
    """How quickly each pair is learned in a `condition`: one row a pair, with its own columns.

    `accuracy` is the mean over the repetitions after the first. `to_criterion` is the first
    repetition that is correct and is followed by a correct one, or is the last. A pair that never
    gets there is `censored`, and has the last repetition, as survival analysis expects.

    >>> speed = analysis.learning_speed(run)
    >>> never_learned = speed[speed.censored]
    """
    found, basis = speed_timelines(read(runs), Phasing(**shared), condition)
    parts = []
    for timeline in found:
        snapshot = timeline.snapshot
        pairs = snapshot.pairs.set_index("pair_id")
        users = split_by(snapshot.run.extra_columns, [snapshot])
        own = pairs[["x", "y", "similarity_group", "initial_similarity"]].assign(
            **{name: users_column(pairs, name) for name in users}
        )
        parts.append(speeds(timeline).join(own, on="pair_id"))
    table = pd.concat(parts)
    leading = ["run", "pair_id", "x", "y"]
    table = with_users_names(table[[*leading, *table.columns.drop(leading)]])
    return basis.attach(table, condition=condition)


def speed_timelines(
    snapshots: Sequence[Snapshot], phasing: Phasing, condition: str
) -> tuple[list[Timeline], Basis]:
    if not isinstance(condition, str):
        raise InputError(f"condition names one design, not {condition!r}.")
    # Speed needs no phases, and fixing them keeps doubts about them out of the warnings.
    one_phase = Phasing(repetitions=phasing.repetitions, phases={"encoding": 1})
    found, basis = timelines(snapshots, one_phase, condition)
    basis.boundaries = {}
    for timeline in found:
        if len(timeline.grid) == 1:
            if phasing.repetitions is not None:
                raise InputError("repetitions leaves no point after the first to learn from.")
            raise no_change(timeline, [condition])
    return found, basis


def speeds(timeline: Timeline) -> pd.DataFrame:
    snapshot, grid, correct = timeline.snapshot, np.array(timeline.grid), timeline.correct == 1
    met = correct.copy()
    met[:, :-1] &= correct[:, 1:]
    reached = met.any(axis=1)
    return pd.DataFrame(
        {
            "run": snapshot.name,
            "pair_id": snapshot.pairs["pair_id"].to_numpy()[timeline.whole & snapshot.own],
            "accuracy": correct[:, grid > 1].mean(axis=1),
            "to_criterion": np.where(reached, grid[met.argmax(axis=1)], grid[-1]),
            "censored": ~reached,
        }
    )
