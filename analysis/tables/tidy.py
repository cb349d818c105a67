"""Every trial as one row, for a statistics package of the user's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import names_in, picked, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import Layers, LayerSet, layer_sets
from nmph_db.analysis.data.outcome import fetch_values, read_value
from nmph_db.analysis.data.snapshot import TRIAL_VALUES, Runs, Snapshot, read
from nmph_db.analysis.data.words import words_of
from nmph_db.analysis.phases.timeline import Phasing, Timeline, timelines
from nmph_db.analysis.results import entry_point
from nmph_db.analysis.statistics.selection import split_by, users_column, with_users_names

_OF_PAIR = ["x", "y", "x_word", "y_word", "source", "similarity_group", "initial_similarity"]
_OF_TRIAL = ["condition", "repetition", "phase", "layer"]
_VALUES = [*TRIAL_VALUES, "similarity", "delta"]


@entry_point
@takes(Grouping, Phasing)
def tidy(
    runs: Runs,
    layer: Layers = None,
    *,
    condition: str | Iterable[str] | None = None,
    **shared: Any,
) -> pd.DataFrame:
    """One row a trial: its words, the pair's own columns, its condition, phase and values.

    The values are `correct` (1 or 0, so that its mean is accuracy), `target_logprob`, `similarity`,
    `delta` and any measures. `x` and `y` are tokens, and `x_word` and `y_word` lack the leading
    space. Unlike the tests, the table keeps `r = 1`, pairs of a token with itself and balanced
    pairs. `condition` keeps one design or several. `layer` is as in `change`, and several layers
    give a row each.

    >>> trials = analysis.tidy(run, condition="paired")
    >>> accuracy = trials.groupby("phase").correct.mean()
    >>> trials.columns[:5].tolist()
    ['run', 'model', 'pair_id', 'x', 'y']
    """
    snapshots = picked(Grouping, shared).applied(read(runs))
    asked = None if condition is None else names_in("condition", condition)
    for snapshot in snapshots:
        missing_data.require_conditions(snapshot, asked or ())
    found, basis = timelines(snapshots, picked(Phasing, shared))
    parts, users = [], []
    for timeline, sets in zip(found, layer_sets(snapshots, layer), strict=True):
        snapshot = timeline.snapshot
        trials = pd.concat(_trials(timeline, sets, asked or list(snapshot.conditions)))
        pairs = _pairs(snapshot)
        users += list(pairs.columns.drop(_OF_PAIR))
        parts.append(
            trials.join(pairs, on="pair_id").assign(run=snapshot.name, model=snapshot.model.name)
        )
    table = pd.concat(parts).astype({"correct": "int64"})
    leading = ["run", "model", "pair_id", *_OF_PAIR, *dict.fromkeys(users), *_OF_TRIAL]
    return basis.attach(with_users_names(table[[*leading, *table.columns.drop(leading)]]))


def _pairs(snapshot: Snapshot) -> pd.DataFrame:
    pairs = snapshot.pairs.set_index("pair_id")
    users = split_by(snapshot.run.extra_columns, [snapshot])
    own = {name: users_column(pairs, name) for name in users}
    return pairs.assign(**words_of(pairs))[_OF_PAIR].assign(**own)


def _trials(
    timeline: Timeline, sets: Sequence[LayerSet], conditions: Sequence[str]
) -> Iterator[pd.DataFrame]:
    snapshot, values = timeline.snapshot, [*_VALUES, *timeline.snapshot.measure_values]
    layers = [layer for chosen in sets for layer in chosen.layers]
    for condition in conditions:
        fetch_values(snapshot, values, layers, condition, balanced=True)
        done = ~np.isnan(snapshot.trials(condition=condition)[:, timeline.columns])
        pair, point = np.nonzero(done & timeline.whole[:, None])
        trials = {
            "pair_id": snapshot.pairs["pair_id"].to_numpy()[pair],
            "condition": condition,
            "repetition": np.array(timeline.grid)[point],
            "phase": np.array(timeline.phases)[point],
        }
        cut = pair, timeline.columns[point]
        for chosen in sets:
            found = {
                v: read_value(snapshot, v, chosen.layers, condition, True)[cut] for v in values
            }
            yield pd.DataFrame({**trials, "layer": chosen.label, **found})
