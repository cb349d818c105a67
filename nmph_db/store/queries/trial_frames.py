"""Trials, similarities, measures and probes as tidy DataFrames, for any of a run's conditions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from nmph_db import config
from nmph_db.config import Design
from nmph_db.config.built_in import BUILT_IN, CONTROLS, PAIRED, PROBING
from nmph_db.config.design import APART
from nmph_db.errors import InputError, did_you_mean
from nmph_db.store.models import (
    Condition,
    ControlContext,
    Measure,
    Probe,
    ProbeSimilarity,
    Similarity,
    Trial,
)
from nmph_db.store.queries import items, symbols
from nmph_db.store.queries.filters import Names, Numbers, PairFilter, among, listed
from nmph_db.store.queries.frames import numbers

Query = sa.Select[*tuple[Any, ...]]
# Every run's `condition` column has these categories first, so that frames of runs concatenate.
_ALWAYS = [design.name for design in (PAIRED, *CONTROLS)]
_USUAL = "x y"
_MOST_LAYERS = 2**16
_PROBE_TYPES: dict[str, Any] = {
    "pair_id": "int64",
    "condition": "category",
    "repetition": "int64",
    **dict.fromkeys(("cue", "response", "cue_text", "response_text"), str),
    **dict.fromkeys(("logprob", "share"), "float64"),
    "layer": "int64",
    "similarity": "float64",
    **dict.fromkeys(("lag", "distance"), "Int64"),
}


class Conditions(NamedTuple):
    """The categories of a run's `condition` column, and the id of each one that is wanted.

    `compared` has each category's two compared symbols, or nothing if all wanted compare `x y`.
    """

    categories: list[str]
    ids: dict[str, int]
    compared: list[str]


def choose_conditions(
    connection: sa.Connection, own: Mapping[str, config.Condition], wanted: Names
) -> Conditions:
    """A design that the run lacks has no rows. A name that is no design at all is refused."""
    own = {name: condition for name, condition in own.items() if not condition.design.probed}
    categories = list(dict.fromkeys([*_ALWAYS, *own]))
    ids = {row.name: row.id for row in connection.execute(sa.select(Condition))}
    names = known_conditions(connection, wanted, categories)
    compared = {name: " ".join(own[name].design.compared) for name in own}
    is_usual = all(compared.get(name, _USUAL) == _USUAL for name in names)
    return Conditions(
        categories,
        {name: ids[name] for name in categories if name in names},
        [] if is_usual else [compared.get(name, _USUAL) for name in categories],
    )


def known_conditions(connection: sa.Connection, wanted: Names, offered: list[str]) -> list[str]:
    """The names that are wanted, each of which is a design of some run, or is built in."""
    if wanted is None:
        return offered
    names, stored = listed(wanted), set(connection.scalars(sa.select(Condition.name)))
    for name in names:
        is_text = isinstance(name, str)
        if not is_text or not (name in stored or name.removesuffix(APART) in BUILT_IN | PROBING):
            choice = f": use {', '.join(offered)}" if offered else ""
            raise InputError(
                f"Unknown condition {name!r}{choice}.{did_you_mean(str(name), offered)}"
            )
    return names


def trials(
    connection: sa.Connection, chosen: PairFilter, conditions: Conditions, repetition: Numbers
) -> pd.DataFrame:
    query = (
        sa.select(Trial.pair_id, Trial.repetition, Trial.correct, Trial.predicted_id)
        .add_columns(Trial.target_logprob, Trial.target_rank)
        .where(*chosen.on(Trial), *among(Trial.repetition, repetition))
    )
    table = _by_condition(connection, query, Trial, conditions)
    return _with_compared(_with_contexts(connection, table, chosen, conditions), conditions)


def similarities(
    connection: sa.Connection,
    chosen: PairFilter,
    conditions: Conditions,
    repetition: Numbers,
    layers: list[int] | None,
) -> pd.DataFrame:
    row = Similarity
    query = sa.select(row.pair_id, row.repetition, row.layer, row.similarity)
    query = query.where(*chosen.on(row), *among(row.layer, layers))
    table = _by_condition(
        connection, query.where(*among(row.repetition, repetition)), row, conditions
    )
    start = table[table["repetition"] == 1]
    if start.empty and repetition is not None:
        start = _by_condition(connection, query.where(row.repetition == 1), row, conditions)

    def keys(rows: pd.DataFrame) -> Any:
        """One number for each pair, condition and layer, which is quick to look up."""
        series = rows["pair_id"] * len(conditions.categories) + rows["condition"].cat.codes
        return pd.Index(series * _MOST_LAYERS + rows["layer"])

    # A row with no start is found at -1, which is the NaN.
    initial = np.append(start["similarity"], np.nan)[keys(start).get_indexer(keys(table))]
    table.insert(4, "delta", table["similarity"].to_numpy() - initial)
    return _with_compared(_with_contexts(connection, table, chosen, conditions), conditions)


def measures(
    connection: sa.Connection,
    chosen: PairFilter,
    conditions: Conditions,
    repetition: Numbers,
    layers: list[int] | None,
    values: Sequence[str],
) -> pd.DataFrame:
    row = Measure
    codes = {name: code for code, name in enumerate(sorted(values))}
    code = sa.case(codes, value=row.measure) if codes else sa.literal(0)
    query = sa.select(
        row.pair_id, row.repetition, row.layer, code.label("measure"), row.value
    ).where(
        *chosen.on(row),
        *among(row.repetition, repetition),
        *among(row.layer, layers),
        row.measure.in_(codes),
    )
    table = _by_condition(connection, query, row, conditions)
    table["measure"] = pd.Categorical.from_codes(table["measure"], pd.Index(list(codes), dtype=str))
    columns = ["pair_id", "repetition", "layer", "condition", "measure", "value"]
    return _with_compared(table[columns], conditions)


def _by_condition(
    connection: sa.Connection,
    query: Query,
    row: type[Trial | Similarity | Measure],
    conditions: Conditions,
) -> pd.DataFrame:
    """Sorted by pair, and then by the run's own order of conditions."""
    query = query.order_by(*row.__table__.primary_key)
    ids = list(conditions.ids.values())
    places = [conditions.categories.index(name) for name in conditions.ids]
    if len(ids) == 1:
        columns = numbers(connection, query.where(row.condition_id == ids[0]))
        codes = np.full(len(columns["pair_id"]), places[0])
    else:
        query = query.add_columns(row.condition_id).where(row.condition_id.in_(ids))
        columns = numbers(connection, query)
        codes = np.array(places, int)[
            pd.Index(ids).get_indexer(pd.Index(columns.pop("condition_id")))
        ]
    table = pd.DataFrame(columns, copy=False)
    table["condition"] = pd.Categorical.from_codes(codes, pd.Index(conditions.categories))
    if ids == sorted(ids):
        return table
    return table.sort_values(["pair_id", "condition"], kind="stable", ignore_index=True)


def _with_compared(table: pd.DataFrame, conditions: Conditions) -> pd.DataFrame:
    if not conditions.compared:
        return table
    by_condition = pd.Categorical(conditions.compared)
    return table.assign(compared=by_condition[table["condition"].cat.codes.to_numpy()])


def _with_contexts(
    connection: sa.Connection, table: pd.DataFrame, chosen: PairFilter, conditions: Conditions
) -> pd.DataFrame:
    """Every condition but `paired` gains the id of the pair's `x2 y2`, if it has one."""
    if list(conditions.ids) == [PAIRED.name]:
        return table
    row = ControlContext
    contexts = numbers(
        connection, sa.select(row.pair_id, row.context_pair_id).where(*chosen.on(row))
    )
    by_pair = pd.Series(contexts["context_pair_id"], contexts["pair_id"], dtype="Int64")
    found = table["pair_id"].map(by_pair).astype("Int64")
    return table.assign(context_pair_id=found.where(table["condition"] != PAIRED.name))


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
        _probes_of(connection, chosen, design, repetition, layers)
        for name, design in designs.items()
        if name in wanted
    ]
    parts = [part for part in parts if len(part)] or [pd.DataFrame(columns=list(_PROBE_TYPES))]
    table = pd.concat(parts)[list(_PROBE_TYPES)]
    table = table.astype(_PROBE_TYPES | {"condition": pd.CategoricalDtype(list(designs))})
    return table.sort_values("pair_id", kind="stable", ignore_index=True)


def probed(connection: sa.Connection, chosen: PairFilter, design: Design) -> pd.DataFrame:
    """The stored pairs and repetitions. One cell stands for all, since they commit together."""
    cue, response = design.probed[:2]
    query = sa.select(Probe.pair_id, Probe.repetition).filter_by(cue=cue, response=response)
    query = query.where(*chosen.on(Probe), Probe.condition_id == _id_of(design))
    return pd.DataFrame(numbers(connection, query.order_by(Probe.pair_id, Probe.repetition)))


def _id_of(design: Design) -> sa.ScalarSelect[int]:
    return sa.select(Condition.id).filter_by(name=design.name).scalar_subquery()


def _probes_of(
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
