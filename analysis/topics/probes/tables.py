"""The numbers behind each panel of a figure of probes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.checks import check_choice, check_whole, names_in
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.doubts import sink_of
from nmph_db.analysis.core.layers import LayerSet, layer_sets
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.observations import places_of
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Array, Mask, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.values import usual_layer
from nmph_db.analysis.topics.means import course
from nmph_db.config import Design
from nmph_db.config.grid import format_grid, parse_grid
from nmph_db.config.question_relations import PROBE_VALUES
from nmph_db.errors import InputError, did_you_mean

_NEEDS = {
    "matrix": "",
    "curve": "a list of single items, or a walk",
    "relations": "relations of its own",
    "map": "a walk with three probed items",
}
_COLUMNS = ["run", "condition", "panel", "value", "layer", "repetition", "relation", "lag"]
_COLUMNS += ["distance", "cue", "response", "item", "across", "up", "explained", "n", "mean", "sem"]


class _Extent(NamedTuple):
    """The repetitions that all the designs shown have, and the pairs that have all of those."""

    grid: list[int]
    pairs: Mask


def panels_of(design: Design) -> list[str]:
    """Those that it can have. The first two make its usual figure."""
    has = {
        "matrix": True,
        "curve": len(design.relation_names) > len(design.relations),
        "relations": bool(design.relations),
        "map": len({cue for cue, _ in design.distances}) > 2,
    }
    return [panel for panel in has if has[panel]]


def require_probes(run: Snapshot) -> None:
    if not run.probed:
        raise lacks.not_asked_for(run, "design that probes", designs="serial")
    if not any(each.measured.any() for each in run.probed.values()):
        raise lacks.no_rows(run, "probes")


def probes(
    runs: Sequence[Snapshot],
    choices: Choices,
    condition: str | Iterable[str] | None = None,
    *,
    show: str | None = None,
    value: str | None = None,
    at: int | None = None,
) -> Result:
    if show is not None:
        check_choice("show", show, list(_NEEDS))
    value = value or ("similarity" if show == "map" else "share")
    check_choice("value", value, ["similarity"] if show == "map" else PROBE_VALUES)
    result, parts = Result.start(runs, choices.but(value=value, condition="")), []
    for run in runs:
        designs = _designs(run, condition)
        panels = _panels(designs, show)
        usual = usual_layer(run, value, run.relations)
        sets = layer_sets([run], usual if choices.layer is None else choices.layer)
        if len(sets[0]) > 1:
            raise InputError("This figure shows one layer or band.")
        result.layers |= places_of([run], sets)
        extent = _extent(run, designs, choices, result)
        point = extent.grid[-1] if at is None else check_whole("at", at)
        if point not in extent.grid:
            raise lacks.lack(run, f"probes at r = {point}", f", only at {format_grid(extent.grid)}")
        result.tell(*(sink_of(run, designs) if result.choices.has_layer else ()))
        for design, panel in product(designs, panels[::-1]):
            if panel in ("curve", "relations"):
                part = _of_relations(run, design, panel, value, sets[0][0], extent)
            else:
                cells = _cells(run, design, value, sets[0][0], extent)
                part = (_map(design, cells) if panel == "map" else cells).assign(
                    n=extent.pairs.sum()
                )
            one_point = panel == "matrix" or (panel != "relations" and (at or designs[1:]))
            part = part[part["repetition"] == point] if one_point else part
            named = {"run": run.name, "condition": design.name, "panel": panel, "value": value}
            parts.append(part.assign(**named, layer=sets[0][0].label))
    table = pd.concat(parts, ignore_index=True)
    table = table.astype({name: "Int64" for name in ("lag", "distance") if name in table})
    hidden = [] if result.choices.has_layer else ["layer"]
    return result.of(table[[name for name in _COLUMNS if name in table and name not in hidden]])


def _designs(run: Snapshot, condition: str | Iterable[str] | None) -> list[Design]:
    require_probes(run)
    names = list(run.probed)[:1] if condition is None else names_in("condition", condition)
    for name in (name for name in names if name not in run.probed):
        raise InputError(
            f"{name!r} is no design of {run.name!r} that probes: use {', '.join(run.probed)}."
            + did_you_mean(name, run.probed)
        )
    return [run.probed[name].design for name in names]


def _panels(designs: Sequence[Design], show: str | None) -> list[str]:
    first, *others = map(panels_of, designs)
    if others and show in ("matrix", "map"):
        raise InputError(f"A {show} shows one design.")
    panels = [show] if show else (first[1:2] or ["curve"]) if others else first[:2]
    for design, panel in product(designs, panels):
        if panel not in panels_of(design):
            raise InputError(f"show={panel!r} needs {_NEEDS[panel]}, which {design.name} lacks.")
    return panels


def _extent(run: Snapshot, designs: Sequence[Design], choices: Choices, result: Result) -> _Extent:
    measured = np.all([run.probed[design.name].measured for design in designs], axis=0)
    points, names = measured[run.own].any(axis=0), [design.name for design in designs]
    if choices.repetitions is not None:
        asked = parse_grid(choices.repetitions)
        if absent := set(asked) - set(run.grid):
            raise lacks.no_repetitions(run, absent)
        points &= run.grid.isin(asked)
    whole = run.own & measured[:, points].all(axis=1)
    if not (points.any() and whole.any()):
        raise lacks.no_rows(run, f"probes of {listing(names)}")
    if whole.sum() < run.own.sum():
        text = f"Only {whole.sum()} of {run.own.sum()} {run.unit}s have these probes."
        result.tell(Notice("pairs_waiting", text, run.name))
    return _Extent(run.grid[points].tolist(), whole)


def _of_relations(
    run: Snapshot, design: Design, panel: str, value: str, chosen: LayerSet, extent: _Extent
) -> pd.DataFrame:
    """In a shuffled list of which only some items are probed, a pair may lack a lag."""
    is_own, parts = panel == "relations", []
    for name in (n for n in design.relation_names if (n in design.relations) == is_own):
        cells = course(
            run, extent.pairs, f"{design.name}:{name}", value, chosen.layers, extent.grid
        )
        kind = "lag" if name.startswith("lag") else "distance"
        steps = {} if is_own else {kind: int(name.removeprefix(kind))}
        parts.append(cells.assign(repetition=cells.index, relation=name, **steps))
    return pd.concat(parts).dropna(subset="mean")


def _cells(
    run: Snapshot, design: Design, value: str, chosen: LayerSet, extent: _Extent
) -> pd.DataFrame:
    """The mean over pairs of each cue and response, at each repetition."""
    probed, stored = run.probed[design.name], "similarity" if value == "delta" else value
    rows = pd.concat(map(probed.cells, chosen.layers if stored == "similarity" else [None]))
    rows = rows[
        rows["pair_id"].isin(run.pairs["pair_id"][extent.pairs])
        & rows["repetition"].isin(extent.grid)
    ]
    mean = rows.groupby(["repetition", "cue", "response"])[stored].mean()
    table = (mean - mean.loc[1] if value == "delta" else mean).rename("mean").reset_index()
    return table.assign(**{end: probed.symbols[table[end]] for end in ("cue", "response")})


def _map(design: Design, cells: pd.DataFrame) -> pd.DataFrame:
    """Classical scaling at each repetition, turned to match the last as well as it can."""
    nodes = list(dict.fromkeys(cue for cue, _ in design.distances))
    parts: list[pd.DataFrame] = []
    for point, own in reversed(list(cells.groupby("repetition"))):
        similarity = own.pivot(index="cue", columns="response", values="mean").loc[nodes, nodes]
        places, explained = _scaled(similarity.fillna(1).to_numpy())
        if parts:
            places = (
                places @ scipy.linalg.orthogonal_procrustes(places, parts[0][["across", "up"]])[0]
            )
        part = pd.DataFrame(places, columns=["across", "up"])
        parts.append(part.assign(repetition=point, item=nodes, explained=explained))
    return pd.concat(parts[::-1])


def _scaled(similarity: Array) -> tuple[Array, float]:
    """Places whose squared distances are nearest to 2 − 2 × similarity, and the share they keep."""
    centring = np.eye(len(similarity)) - 1 / len(similarity)
    variances, directions = np.linalg.eigh(centring @ similarity @ centring)
    variances = variances.clip(0)
    places = directions[:, :-3:-1] * np.sqrt(variances[:-3:-1])
    return places, float(variances[-2:].sum() / max(variances.sum(), np.finfo(float).tiny))
