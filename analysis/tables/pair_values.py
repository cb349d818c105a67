"""The pairs behind each mean of `change`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.phases.timeline import Phasing
from nmph_db.analysis.results import entry_point, in_order
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection

_COLUMNS = [
    *("run", "phase", "layer", "pair_id", "x", "y", "value", "initial", "similarity_group"),
    "identical",
]


@entry_point
@takes(Outcome, Grouping, Phasing)
def pair_values(
    runs: Runs, layer: Layers = None, baseline: str | None = None, **shared: Any
) -> pd.DataFrame:
    """The values that `change` averages and `u_shape` fits: one row a run, phase and pair.

    `value` is the pair's mean over the phase's repetitions, less that in `baseline` if one is
    named. `initial` is its similarity at the first repetition, in the layer and condition analysed.
    `identical` marks a token paired with itself. `layer` is as in `change`.

    >>> table = analysis.pair_values(run)
    >>> moved_furthest_apart = table.nsmallest(5, "value")[["x", "y", "phase", "value"]]
    """
    snapshots = read(runs)
    rows, basis, details = observe(snapshots, Selection(layer=layer, baseline=baseline, **shared))
    words = pd.concat(s.pairs[["pair_id", "x", "y"]].assign(run=s.name) for s in snapshots)
    table = rows.merge(words, on=["run", "pair_id"])[_COLUMNS]
    return basis.attach(in_order(table, ["run", "phase", "layer", "pair_id"]), **details)
