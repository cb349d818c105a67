"""The rows of a run's probing designs as tidy DataFrames."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from nmph_db.config import Design
from nmph_db.store.models import Condition, Probe, ProbeSimilarity
from nmph_db.store.queries import items, symbols
from nmph_db.store.queries.filters import Numbers, PairFilter, among
from nmph_db.store.queries.frames import numbers

_TYPES: dict[str, Any] = {
    "pair_id": "int64",
    "condition": "category",
    "repetition": "int64",
    **dict.fromkeys(("cue", "response", "cue_text", "response_text"), str),
    **dict.fromkeys(("logprob", "share"), "float64"),
    "layer": "int64",
    "similarity": "float64",
    **dict.fromkeys(("lag", "distance"), "Int64"),
}


def probes(
    connection: sa.Connection,
    chosen: PairFilter,
    designs: Mapping[str, Design],
    wanted: list[str],
    repetition: Numbers,
    layers: list[int] | None,
) -> pd.DataFrame:
    """Sorted by pair, and then by the run's own order of designs and of their symbols."""
    parts = [
        _of_design(connection, chosen, design, repetition, layers)
        for name, design in designs.items()
        if name in wanted
    ]
    parts = [part for part in parts if len(part)] or [pd.DataFrame(columns=list(_TYPES))]
    table = pd.concat(parts)[list(_TYPES)]
    table = table.astype(_TYPES | {"condition": pd.CategoricalDtype(list(designs))})
    return table.sort_values("pair_id", kind="stable", ignore_index=True)


def probed(connection: sa.Connection, chosen: PairFilter, design: Design) -> pd.DataFrame:
    """The stored pairs and repetitions. One cell stands for all, since they commit together."""
    cue, response = design.probed[:2]
    query = sa.select(Probe.pair_id, Probe.repetition).filter_by(cue=cue, response=response)
    query = query.where(*chosen.on(Probe), Probe.condition_id == _id_of(design))
    return pd.DataFrame(numbers(connection, query.order_by(Probe.pair_id, Probe.repetition)))


def _id_of(design: Design) -> sa.ScalarSelect[int]:
    return sa.select(Condition.id).filter_by(name=design.name).scalar_subquery()


def _of_design(
    connection: sa.Connection,
    chosen: PairFilter,
    design: Design,
    repetition: Numbers,
    layers: list[int] | None,
) -> pd.DataFrame:
    names = design.probed
    places = {name: place for place, name in enumerate(names)}
    query = (
        sa.select(Probe.pair_id, Probe.repetition, Probe.logprob, Probe.share)
        .add_columns(ProbeSimilarity.layer, ProbeSimilarity.similarity)
        .add_columns(sa.func.coalesce(Probe.lag, 0).label("lag"))
        .add_columns(sa.case(places, value=Probe.cue).label("cue"))
        .add_columns(sa.case(places, value=Probe.response).label("response"))
        .join_from(Probe, ProbeSimilarity)
        .where(*chosen.on(Probe), Probe.condition_id == _id_of(design))
        .where(*among(Probe.repetition, repetition), *among(ProbeSimilarity.layer, layers))
    )
    table = pd.DataFrame(numbers(connection, query), copy=False)
    if table.empty:
        return table
    table = table.sort_values(["pair_id", "repetition", "cue", "response", "layer"])
    cue, response = table["cue"].to_numpy(), table["response"].to_numpy()
    pair_ids, pair = np.unique(table["pair_id"], return_inverse=True)
    stored = symbols.of_pairs(connection, chosen.run_id, pair_ids.tolist())
    ids = [[stored[pair_id].tokens[name] for name in names] for pair_id in pair_ids.tolist()]
    known = items.texts(connection, chosen.run_id, np.unique(ids))
    texts = np.array([[known.get(each) for each in row] for row in ids], object)
    steps = design.distances
    distances = np.array([[steps.get((a, b), np.nan) for b in names] for a in names])
    return table.assign(
        condition=design.name,
        cue=np.array(names, object)[cue],
        response=np.array(names, object)[response],
        cue_text=texts[pair, cue],
        response_text=texts[pair, response],
        lag=table["lag"].where(table["lag"] != 0),
        distance=distances[cue, response],
    )
