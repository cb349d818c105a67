"""The models and the pairs of a study (the paper's Tables 1–7 and 9–11)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import Analysis, Entry
from nmph_db.analysis.core.checks import check_whole
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.layers import band_of
from nmph_db.analysis.core.pooling import require_poolable
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import POOLED, Snapshot
from nmph_db.analysis.core.timeline import timelines
from nmph_db.config.grid import format_grid


def model_table(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """The paper's Table 1: one row per model, with its size, context length and commit.

    >>> analysis.model_table(run).layers.tolist() == [run.model.layers]
    True
    """
    models = dict.fromkeys(snapshot.model for snapshot in runs)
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
    whole = {"context_length": "Int64", "sliding_window": "Int64"}
    return Result(runs, choices).of(table.astype(whole))


def design_table(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """One row per run and condition: its design, silenced heads, and the repetitions that fit.

    >>> analysis.design_table(run).condition[0]
    'paired'
    """
    table = pd.DataFrame(
        {
            "run": snapshot.name,
            "condition": name,
            "study": condition.design.study_text,
            "test": condition.design.test_text,
            "lesion": condition.design.lesion,
            "heads": ", ".join(snapshot.heads(name)),
            "repetitions": format_grid(condition.grid),
            "left_out": format_grid(condition.left_out),
        }
        for snapshot in runs
        for name, condition in snapshot.designs.items()
    )
    return Result.start(runs, choices).of(table)


def example_pairs(runs: Sequence[Snapshot], choices: Choices, per_group: int = 3) -> Result:
    """The paper's Tables 2–7, 9 and 10: the first pairs of each group, written `(x, y)`.

    >>> analysis.example_pairs(run, per_group=1).columns[:3].tolist()
    ['run', 'similarity_group', 'pair_1']
    """
    per_group = check_whole("per_group", per_group)
    runs, rows = regrouped(runs, choices.groups), []
    for snapshot in runs:
        pairs = snapshot.pairs[snapshot.own]
        if pairs.empty:
            raise lacks.no_rows(snapshot, "pairs")
        for group, own in pairs.groupby("similarity_group", dropna=False):
            first = own.head(per_group)
            texts = [f"({x}, {y})" for x, y in zip(first["x"], first["y"], strict=True)]
            examples = {f"pair_{number}": text for number, text in enumerate(texts, 1)}
            rows.append({"run": snapshot.name, "similarity_group": group, **examples})
    return Result.start(runs, choices).of(pd.DataFrame(rows))


def count_table(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """The paper's Table 11: pairs and trials by phase, band of the search layer, and group.

    `trials` is pairs × the phase's repetitions after the first. `pool=True` sums over the runs.

    >>> counts = analysis.count_table(run)
    >>> bool((counts.trials >= counts.pairs).all())
    True
    """
    runs = regrouped(runs, choices.groups, choices.pool)
    if choices.pool:
        require_poolable(runs, None)
    found, result = timelines(runs, choices)
    rows = []
    for timeline in found:
        snapshot = timeline.snapshot
        name = POOLED if choices.pool else snapshot.name
        band = band_of(snapshot.layer, snapshot.model.layers)
        counts = snapshot.pairs["similarity_group"][timeline.counted].value_counts()
        for phase, points in timeline.tested.items():
            for group in snapshot.edges[:-1] if points else ():
                pairs = int(counts.get(group, 0))
                rows.append((name, phase, band, group, pairs, pairs * len(points)))
    keys = ["run", "phase", "band", "similarity_group"]
    table = pd.DataFrame(rows, columns=[*keys, "pairs", "trials"])
    return result.of(in_order(table.groupby(keys, sort=False).sum().reset_index(), keys))


def _table(
    function: Callable[..., Result], file: str, title: str, aside: str = "", **more: Any
) -> Analysis:
    name, entries = function.__name__, [Entry(file, title, aside=aside)]
    fields: dict[str, Any] = {"section": "Models and pairs", "needs": id, "entries": entries} | more
    return Analysis(name=name, table=name, title=title, compute=function, **fields)


MODELS = _table(model_table, "models", "Models", "Table 1", of_pairs=False)
DESIGNS = _table(design_table, "designs", "The designs", of_pairs=False)
EXAMPLES = _table(
    example_pairs, "example_pairs", "Example pairs", "Tables 2–7, 9, 10", takes=["groups"]
)
COUNTS = _table(
    count_table,
    "counts",
    "Pairs and trials by phase and group",
    "Table 11",
    takes=("groups", "pool", "phase", *TIME),
)
