"""The models and the pairs of a study (the paper's Tables 1–7 and 9–11)."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_whole
from nmph_db.analysis.layers import band_of
from nmph_db.analysis.pooling import require_poolable
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import OF_TIME, regrouped, select
from nmph_db.analysis.snapshot import PAIRED, Runs, read
from nmph_db.analysis.timeline import correct


def model_table(runs: Runs) -> pd.DataFrame:
    """The paper's Table 1: one row per model, with its size, context length and commit.

    >>> analysis.model_table(run).layers.tolist() == [run.model.layers]
    True
    """
    result = Result(read(runs))
    table = pd.DataFrame(
        {
            "model": model.name,
            "architecture": model.architecture,
            "parameters": model.parameters,
            "layers": model.layers,
            "hidden_size": model.hidden_size,
            "vocab_size": model.vocab_size,
            "context_length": model.max_positions,
            "sliding_window": model.sliding_window,
            "commit": model.commit_hash,
        }
        for model in dict.fromkeys(run.model for run in result.runs)
    )
    return result.publish(table.astype({"context_length": "Int64", "sliding_window": "Int64"}))


def example_pairs(
    runs: Runs, per_group: int = 3, *, groups: str | int | None = None
) -> pd.DataFrame:
    """The paper's Tables 2–7, 9 and 10: the first pairs of each group, written `(x, y)`.

    >>> analysis.example_pairs(run, per_group=1).columns[:3].tolist()
    ['run', 'similarity_group', 'pair_1']
    """
    per_group = check_whole("per_group", per_group)
    result, rows = Result(regrouped(read(runs), groups)), []
    for run in result.runs:
        if run.pairs.empty:
            raise lacks.no_rows(run, "pairs")
        for group, own in run.pairs.groupby("similarity_group", dropna=False):
            first = own[["x", "y"]].head(per_group).to_numpy()
            examples = {f"pair_{number}": f"({x}, {y})" for number, (x, y) in enumerate(first, 1)}
            rows.append({"run": run.name, "similarity_group": group, **examples})
    return result.publish(pd.DataFrame(rows))


def count_table(runs: Runs, **choices: Any) -> pd.DataFrame:
    """The paper's Table 11: pairs and trials by phase, band of the search layer, and group.

    `trials` is pairs × the phase's repetitions after the first. `pool=True` sums over the runs.

    >>> counts = analysis.count_table(run)
    >>> bool((counts.trials >= counts.pairs).all())
    True
    """
    result, rows = Result(*select(runs, choices, ("groups", "pool", "phase", *OF_TIME))), []
    if result.selection.pool:
        require_poolable(result.runs, across_bands=True)
    for run in result.runs:
        timeline = result.timeline(run)
        pairs = correct(run, PAIRED, timeline.pairs, result.selection.identical).index
        counts = run.pairs.loc[pairs, "similarity_group"].value_counts()
        band = band_of(run.layer, run.model.layers)
        for phase, points in timeline.phases.iloc[1:].value_counts().items():
            for group in run.edges[:-1]:
                count = int(counts.get(group, 0))
                rows.append((result.name_of(run), phase, band, group, count, count * points))
    keys = ["run", "phase", "band", "similarity_group"]
    table = pd.DataFrame(rows, columns=[*keys, "pairs", "trials"])
    return result.publish(in_order(table.groupby(keys, sort=False).sum().reset_index(), keys))
