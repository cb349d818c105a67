"""The table of scores: one row per condition, pair and repetition, and a column per value.

Every test and figure starts from it. A relation of a design that probes is a condition like any
other, whose score is the mean over its cues and responses. A trial that is still to come is NaN.
Only what is asked for is read, and it is kept in the snapshot as arrays of pair × repetition.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.stats.estimate import Array, Ints, Mask
from nmph_db.analysis.values import has_layer
from nmph_db.config.grid import format_grid
from nmph_db.config.values import SAID
from nmph_db.errors import MissingDataError
from nmph_db.run_prompts import said
from nmph_db.store.queries.probe_cells import probe_cells

_OF_TRIALS = ("correct", "target_logprob", "target_rank", "predicted_id")
_OF_ROLES = [f"said_{role}" for role in SAID]


def scores(
    run: Snapshot, conditions: Sequence[str], values: Sequence[str], layers: Sequence[int] = ()
) -> pd.DataFrame:
    """A value that differs by layer is its mean over `layers`."""
    columns = {value: np.ravel(_arrays(run, conditions, value, layers)) for value in values}
    return pd.DataFrame(columns, _index(run, conditions))


def is_measured(run: Snapshot, conditions: Sequence[str]) -> pd.DataFrame:
    """Pair × repetition: whether all these conditions, or designs that probe, have their rows."""
    in_all = np.asarray(_measured(run, conditions).all(axis=0))
    return pd.DataFrame(in_all, run.pairs.index, run.grid)


def members(run: Snapshot, name: str) -> list[str]:
    """The stored conditions behind a name. Shams that silence the same heads count once.

    A sham that still lacks some pairs is left out, so that it takes none from the others.
    """
    found = run.conditions.members(name)
    if len(found) == 1 or not run.conditions.is_sham(name):
        return found
    draws: dict[str, list[str]] = {}  # by lesion; with factors, each has several cells
    for member in found:
        draws.setdefault(str(run.conditions.design(member).lesion), []).append(member)
    shams = list(draws.values())
    if run.partial:
        pairs = [_measured(run, own).any(axis=2).sum() for own in shams]
        shams = [own for own, count in zip(shams, pairs, strict=True) if count == max(pairs)]
    first_with: dict[object, list[str]] = {}
    for own in shams:
        heads = run.lesions.get(run.conditions.design(own[0]).name, own)
        first_with.setdefault(frozenset(heads), own)
    return [member for own in first_with.values() for member in own]


def word_parts(
    run: Snapshot, relations: Sequence[str], value: str, layers: Sequence[int]
) -> pd.DataFrame:
    """In the rows of `scores`, how far the cells of each probed symbol move a relation's mean."""
    symbols = run.list_words(relations).columns
    stored = "similarity" if value == "delta" else value
    arrays = []
    for relation in relations:
        design, name = run.conditions.relations[relation]
        each = [_parts(run, design, stored, n)[name] for n in _layers_for(stored, layers)]
        parts = np.mean(each, axis=0)
        if value == "delta":
            parts = parts - parts[:, :1]
        places = pd.Index(run.conditions.designs[design].design.probed).get_indexer(symbols)
        # A symbol that only another design probes has no part here.
        arrays.append(np.where(places < 0, 0, parts[..., places]))
    index = _index(run, relations)
    return pd.DataFrame(np.reshape(arrays, (len(index), len(symbols))), index, symbols)


def cells(run: Snapshot, design: str, layer: int | None = None) -> pd.DataFrame:
    """The rows of `probe_cells`. `trial` is each one's place in an array of pair × repetition."""
    if layer is not None and layer not in run.config.probed_layers:
        raise MissingDataError(
            f"{run.name} has probes at layer {format_grid(run.config.probed_layers)}, and not at "
            f"{layer}. Name the layers with probe_layers when you start a run."
        )
    if ("cells", design, layer) not in run.cache:
        with run.view.reading() as connection:
            own = run.conditions.designs[design].design
            rows = probe_cells(connection, run.view.id, own, layer)
        rows["trial"] = _places(run, rows)
        run.cache["cells", design, layer] = rows[rows["trial"] >= 0]
    found: pd.DataFrame = run.cache["cells", design, layer]
    return found


def _index(run: Snapshot, conditions: Sequence[str]) -> pd.MultiIndex:
    levels: list[Any] = [conditions, run.pairs.index, run.grid]
    return pd.MultiIndex.from_product(levels, names=["condition", "pair_id", "repetition"])


def _layers_for(value: str, layers: Sequence[int]) -> Sequence[int | None]:
    return layers if has_layer(value) and value not in _OF_TRIALS else [None]


def _measured(run: Snapshot, conditions: Sequence[str]) -> Mask:
    """Condition × pair × repetition."""
    with_trials = [name for name in conditions if name in run.conditions.with_trials]
    found = dict(zip(with_trials, _arrays(run, with_trials, "correct", ()), strict=True))
    trials = np.arange(len(run.pairs) * len(run.grid)).reshape(len(run.pairs), len(run.grid))
    for name in conditions:
        if name in run.conditions.relations:
            found[name] = _arrays(run, [name], "share", ())[0]
        elif name in run.conditions.probing:
            found[name] = np.where(np.isin(trials, cells(run, name)["trial"]), 0, np.nan)
    return ~np.isnan([found[name] for name in conditions])


def _arrays(run: Snapshot, conditions: Sequence[str], value: str, layers: Sequence[int]) -> Array:
    """Condition × pair × repetition."""
    if value == "delta":
        similarity = _arrays(run, conditions, "similarity", layers)
        return np.asarray(similarity - similarity[..., :1])
    wanted = _layers_for(value, layers)
    # Trials are read first, so that every trial that is known has all of its values.
    is_known = True if wanted == [None] else _measured(run, conditions)
    unread = [c for c in conditions if any((c, value, n) not in run.cache for n in wanted)]
    relations = run.conditions.relations
    for design in {relations[name].design for name in unread if name in relations}:
        for layer in wanted:
            _read_relations(run, design, value, layer)
    if with_trials := [name for name in unread if name not in relations]:
        _read_trials(run, with_trials, value, wanted)
    found = [[run.cache[name, value, layer] for layer in wanted] for name in conditions]
    shape = len(conditions), len(wanted), len(run.pairs), len(run.grid)
    return np.where(is_known, np.reshape(found, shape).mean(axis=1), np.nan)


def _read_trials(run: Snapshot, conditions: list[str], value: str, layers: Any) -> None:
    # With every part of the key named, the store finds these rows without reading the others.
    sources = run.pairs["source"].unique().tolist()
    if value in _OF_TRIALS:
        rows, values = run.view.trials(conditions, source=sources), list(_OF_TRIALS)
    elif value in _OF_ROLES:
        rows, values = said(run.view, conditions), _OF_ROLES
        rows = rows.join(pd.get_dummies(rows["said"], prefix="said"))
    elif value == "similarity":
        rows = run.view.similarities(layers, run.config.grid, conditions, source=sources)
        values = [value]
    else:
        rows = run.view.measures(value, layers, run.config.grid, conditions, source=sources)
        rows, values = rows.rename(columns={"value": value}), [value]
    condition = pd.Index(conditions).get_indexer(pd.Index(rows["condition"]))
    trial = _places(run, rows)
    for layer in layers:
        kept = trial >= 0
        if layer is not None:
            kept &= rows["layer"].to_numpy() == layer
        for name in values:
            arrays = np.full((len(conditions), len(run.pairs) * len(run.grid)), np.nan)
            arrays[condition[kept], trial[kept]] = rows[name].to_numpy()[kept]
            for each, array in zip(conditions, arrays, strict=True):
                run.cache.setdefault((each, name, layer), array)


def _places(run: Snapshot, rows: pd.DataFrame) -> Ints:
    """Of each row in a flat array of pair × repetition, or -1 if it came after the snapshot."""
    pair = run.pairs.index.get_indexer(pd.Index(rows["pair_id"]))
    point = run.grid.get_indexer(pd.Index(rows["repetition"]))
    return np.where((pair < 0) | (point < 0), -1, pair * len(run.grid) + point)


def _by_relation(run: Snapshot, name: str, layer: int | None) -> pd.DataFrame:
    """A design's cells, each once for every `relation` that has it, which goes by its number."""
    rows, design = cells(run, name, layer), run.conditions.designs[name].design
    numbers = {relation: number for number, relation in enumerate(design.relation_names)}
    # A lag is stored with each cell, since a shuffled list moves it.
    lags = {
        int(each.removeprefix("lag")): n for each, n in numbers.items() if each not in design.cells
    }
    listed = rows[rows["lag"].isin(lags)]
    found = [listed.assign(relation=listed["lag"].map(lags))]
    places = {symbol: place for place, symbol in enumerate(design.probed)}
    cell = rows["cue"] * len(places) + rows["response"]
    for relation, own in design.cells.items():
        wanted = [places[cue] * len(places) + places[response] for cue, response in own]
        found.append(rows[cell.isin(wanted)].assign(relation=numbers[relation]))
    return pd.concat(found, ignore_index=True).astype({"relation": int})


def _read_relations(run: Snapshot, design: str, value: str, layer: int | None) -> None:
    rows = _by_relation(run, design, layer)
    names = run.conditions.designs[design].design.relation_names
    trials = len(run.pairs) * len(run.grid)
    means = rows[value].astype(float).groupby(rows["relation"] * trials + rows["trial"]).mean()
    arrays = means.reindex(range(len(names) * trials)).to_numpy()
    for name, array in zip(names, np.split(arrays, len(names)), strict=True):
        run.cache[f"{design}:{name}", value, layer] = array


def _parts(run: Snapshot, name: str, value: str, layer: int | None) -> dict[str, Array]:
    """For each relation of a design: pair × repetition × symbol."""
    if ("parts", name, value, layer) not in run.cache:
        rows, design = _by_relation(run, name, layer), run.conditions.designs[name].design
        shape = len(design.relation_names), len(run.pairs), len(run.grid), len(design.probed)
        trial = (rows["relation"] * shape[1] * shape[2] + rows["trial"]).to_numpy()
        mean = rows.groupby(["relation", "repetition"])[value].transform("mean")
        part = (rows[value] - mean).to_numpy(float) / np.bincount(trial)[trial]
        parts = sum(
            np.bincount(trial * shape[3] + rows[end], part, int(np.prod(shape)))
            for end in ("cue", "response")
        )
        by_name = zip(design.relation_names, np.reshape(parts, shape), strict=True)
        run.cache["parts", name, value, layer] = dict(by_name)
    found: dict[str, Array] = run.cache["parts", name, value, layer]
    return found
