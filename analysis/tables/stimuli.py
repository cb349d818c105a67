"""The models and the pairs of a study (the paper's Tables 1–7 and 9–11)."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_flags, check_whole, picked, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.layers import band_of
from nmph_db.analysis.data.pooling import require_poolable
from nmph_db.analysis.data.snapshot import Runs, basis_of, read
from nmph_db.analysis.phases.timeline import Phasing, timelines
from nmph_db.analysis.results import PHASES, POOLED, entry_point, in_order
from nmph_db.config.grid import format_grid


@entry_point
def model_table(runs: Runs) -> pd.DataFrame:
    """The paper's Table 1: one row a model, with its size, context length and commit.

    >>> analysis.model_table(run).layers.tolist() == [run.model.layers]
    True
    """
    models = dict.fromkeys(snapshot.model for snapshot in read(runs))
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
        for model in models
    )
    return table.astype({"context_length": "Int64", "sliding_window": "Int64"})


@entry_point
def design_table(runs: Runs) -> pd.DataFrame:
    """One row a run and condition: its design, silenced heads, and the repetitions that fit.

    >>> analysis.design_table(run).condition[0]
    'paired'
    """
    snapshots = read(runs)
    table = pd.DataFrame(
        {
            "run": snapshot.name,
            "condition": name,
            "study": condition.design.study_text,
            "test": condition.design.test_text,
            "lesion": condition.design.lesion,
            "heads": ", ".join(
                f"{head.block}.{head.head}"
                for head in snapshot.lesions.itertuples()
                if head.condition == name
            ),
            "repetitions": format_grid(condition.grid),
            "left_out": format_grid(condition.left_out),
        }
        for snapshot in snapshots
        for name, condition in snapshot.conditions.items()
    )
    return basis_of(snapshots).attach(table)


@entry_point
@takes(Grouping)
def example_pairs(runs: Runs, per_group: int = 3, **shared: Any) -> pd.DataFrame:
    """The paper's Tables 2–7, 9 and 10: the first pairs of each group, written `(x, y)`.

    >>> analysis.example_pairs(run, per_group=1).columns[:3].tolist()
    ['run', 'similarity_group', 'pair_1']
    """
    per_group = check_whole("per_group", per_group)
    snapshots, rows = Grouping(**shared).applied(read(runs)), []
    for snapshot in snapshots:
        pairs = snapshot.pairs[snapshot.own]
        if pairs.empty:
            raise missing_data.no_rows(snapshot, "pairs")
        for group, own in pairs.groupby("similarity_group", dropna=False):
            first = own.head(per_group)
            texts = [f"({x}, {y})" for x, y in zip(first["x"], first["y"], strict=True)]
            examples = {f"pair_{number}": text for number, text in enumerate(texts, 1)}
            rows.append({"run": snapshot.name, "similarity_group": group, **examples})
    return basis_of(snapshots).attach(pd.DataFrame(rows))


@entry_point
@takes(Grouping, Phasing)
def count_table(
    runs: Runs,
    *,
    pool: bool = False,
    **shared: Any,
) -> pd.DataFrame:
    """The paper's Table 11: pairs and trials by phase, band of the search layer, and group.

    `trials` is pairs × the phase's repetitions after the first. `pool=True` sums over the runs.

    >>> counts = analysis.count_table(run)
    >>> bool((counts.trials >= counts.pairs).all())
    True
    """
    check_flags(pool=pool)
    snapshots = picked(Grouping, shared).applied(read(runs), together=pool)
    if pool:
        require_poolable(snapshots, None)
    found, basis = timelines(snapshots, picked(Phasing, shared))
    rows = []
    for timeline in found:
        snapshot = timeline.snapshot
        name, band = (
            POOLED if pool else snapshot.name,
            band_of(snapshot.layer, snapshot.model.layers),
        )
        counts = snapshot.pairs["similarity_group"][timeline.whole & snapshot.own].value_counts()
        for phase in PHASES:
            if points := len(set(timeline.points(phase)) - {1}):
                for group in snapshot.edges[:-1]:
                    pairs = int(counts.get(group, 0))
                    rows.append((name, phase, band, group, pairs, pairs * points))
    keys = ["run", "phase", "band", "similarity_group"]
    table = pd.DataFrame(rows, columns=[*keys, "pairs", "trials"])
    return basis.attach(in_order(table.groupby(keys, sort=False).sum().reset_index(), keys))
