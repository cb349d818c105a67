"""Means at each level of a design's factors, for the figures of trends and of what was said."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.layers import one_layer, usual_layer
from nmph_db.analysis.observe import averaged
from nmph_db.analysis.result import Result
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.stats.estimate import t_tests
from nmph_db.analysis.stats.means import cell_means
from nmph_db.analysis.tables.change import cells_of
from nmph_db.analysis.tables.means import trial_rows
from nmph_db.config.trends import REPETITION, positions, require_factors, slope_weights
from nmph_db.errors import InputError


def level_means(result: Result, run: Snapshot, over: Sequence[str], value: str) -> pd.DataFrame:
    """One row per condition and `level` of the first of `over`, and `second_level` of any second.

    It is on the pairs and the repetitions that `result` observed. Other factors are averaged.
    """
    selection, factors = result.selection, [name for name in over if name != REPETITION]
    cells = {}
    for condition in selection.conditions:
        require_factors(run.conditions, condition, factors)
        for member in run.conditions.members(condition):
            at = {name: run.conditions.levels_of(member)[name] for name in factors}
            if (condition, *at.values()) not in cells:
                (name,) = run.conditions.narrowed([condition], {k: [v] for k, v in at.items()})
                cells[condition, *at.values()] = name
    layers = one_layer(run, selection.layer, usual_layer(run, value, selection.conditions)).layers
    rows = trial_rows(run, list(cells.values()), value, layers)
    own = result.rows[result.rows["counted"] & (result.rows["of_run"] == run.name)]
    if own.empty:
        raise lacks.lack(run, "pair of two different tokens with trials")
    points = result.trials.loc[result.trials["of_run"] == run.name, "repetition"]
    rows = rows[rows["pair_id"].isin(own["pair_id"]) & rows["repetition"].isin(points)]
    keys = ["condition", REPETITION] if REPETITION in over else ["condition"]
    rows = averaged(rows, [*keys, "pair_id"])
    cell, table = cells_of(rows, keys)
    means = cell_means(rows, cell)
    tests = t_tests(means["mean"], means["sem"], means["df"], selection.alpha)
    named = {name: key for key, name in cells.items()}
    places = pd.DataFrame(
        table["condition"].map(named).tolist(), table.index, ["condition", *factors]
    )
    places[REPETITION] = table.get(REPETITION)
    levels = places[list(over)].set_axis(["level", "second_level"][: len(over)], axis=1)
    table = places[["condition"]].join(levels).join(means[["n", "mean", "sem"]])
    table = table.assign(ci_low=tests["ci_low"], ci_high=tests["ci_high"])
    table.insert(0, "run", run.name)
    return with_fit(table, over[0], selection.scale) if over else table


def with_fit(table: pd.DataFrame, factor: str, scale: str) -> pd.DataFrame:
    """Add `fit`: the least-squares line through the means of one condition and second level."""
    table = table.assign(fit=np.nan)
    for _, line in table.groupby([key for key in ("condition", "second_level") if key in table]):
        with suppress(InputError):  # one level, or more than two labels, give no line
            x = np.array(positions(factor, line["level"].tolist(), scale))
            slope = np.dot(slope_weights(x.tolist()), line["mean"])
            table.loc[line.index, "fit"] = line["mean"].mean() + slope * (x - x.mean())
    return table
