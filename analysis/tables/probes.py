"""The numbers behind each panel of a figure of probes: the matrix, the curves and the map."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_choice, check_whole, names_in
from nmph_db.analysis.layers import one_layer, usual_layer
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.observe import sink_of
from nmph_db.analysis.result import Result
from nmph_db.analysis.scores import cells, is_measured, members
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.stats.estimate import Array
from nmph_db.analysis.tables.means import by_repetition, trial_rows
from nmph_db.analysis.text import listing
from nmph_db.config import Design
from nmph_db.config.grid import format_grid
from nmph_db.errors import InputError

PANELS = {
    "matrix": "probes",
    "curve": "a list of single items, or a walk",
    "relations": "relations of its own",
    "map": "a walk with three probed items",
}
_COLUMNS = ["run", "condition", "panel", "value", "layer", "repetition", "relation", "lag"]
_COLUMNS += ["distance", "cue", "response", "item", "across", "up", "explained", "n", "mean", "sem"]


def panels_of(design: Design) -> list[str]:
    """Those that it can have. The first two make its usual figure."""
    has = {
        "matrix": True,
        "curve": len(design.relation_names) > len(design.relations),
        "relations": bool(design.relations),
        "map": len({cue for cue, _ in design.distances}) > 2,
    }
    return [panel for panel in has if has[panel]]


def panels_in(run: Snapshot, name: str) -> list[str]:
    """Those of a design, or of any of its cells."""
    designs = map(run.conditions.design, run.conditions.cells_of(name) or [name])
    found = {panel for design in designs for panel in panels_of(design)}
    return [panel for panel in PANELS if panel in found]


def probe_table(
    result: Result, condition: str | Iterable[str] | None, show: str | None, at: int | None
) -> pd.DataFrame:
    """The arguments are those of `plot_probes`."""
    parts = [_of_run(result, run, _designs(run, condition, show), show, at) for run in result.runs]
    table = pd.concat(parts, ignore_index=True)
    if not result.selection.has_layer:
        table = table.drop(columns="layer")
    table = table.astype({name: "Int64" for name in ("lag", "distance") if name in table})
    return table[[name for name in _COLUMNS if name in table]]


def _of_run(
    result: Result, run: Snapshot, names: list[str], show: str | None, at: int | None
) -> pd.DataFrame:
    value, designs = result.selection.value, [run.conditions.design(name) for name in names]
    usual = usual_layer(run, value, run.conditions.relations)
    label, layers = one_layer(run, result.selection.layer, usual)
    grid, pairs = _extent(result, run, names)
    point = grid[-1] if at is None else check_whole("at", at)
    if point not in grid:
        raise lacks.lack(run, f"probes at r = {point}", f", only at {format_grid(grid)}")
    if result.selection.has_layer:
        result.tell(*sink_of(run, designs))
    parts = []
    for design in designs:
        for panel in reversed(_panels(designs, show)):
            if panel in ("curve", "relations"):
                part = _of_relations(run, design, panel, value, layers, pairs)
            else:
                part = _of_cells(run, design, value, layers, pairs)
            part = part[part["repetition"].isin(grid)]
            if panel == "map":
                part = _map(design, part).assign(n=len(pairs))
            if panel == "matrix" or (panel != "relations" and (at or len(designs) > 1)):
                part = part[part["repetition"] == point]
            parts.append(part.assign(condition=design.name, panel=panel))
    return pd.concat(parts).assign(run=run.name, value=value, layer=label)


def _designs(run: Snapshot, condition: str | Iterable[str] | None, show: str | None) -> list[str]:
    probing = [name for name in run.conditions.listed if run.conditions.design(name).probed]
    if not probing:
        raise lacks.not_asked_for(run, "design that probes", designs="serial")
    names = probing[:1] if condition is None else names_in("condition", condition)
    for name in names:
        if not set(run.conditions.members(name)) <= set(run.conditions.probing):
            check_choice(f"A design of {run.name!r} that probes", name, probing)
    return [cell for name in names for cell in _cells_to_draw(run, name, show)]


def _cells_to_draw(run: Snapshot, name: str, show: str | None) -> list[str]:
    """A design with factors has a curve for each cell. A matrix or a map is of its last cell."""
    cells = run.conditions.cells_of(name)
    if len(cells) < 2:
        return cells or [name]
    panel = show or panels_in(run, name)[:2][-1]
    cells = [cell for cell in cells if panel in panels_of(run.conditions.design(cell))] or cells
    return cells[-1:] if panel in ("matrix", "map") else cells


def _panels(designs: Sequence[Design], show: str | None) -> list[str]:
    possible = panels_of(designs[0])
    if len(designs) == 1:
        panels = [show] if show else possible[:2]
    elif show in ("matrix", "map"):
        raise InputError(f"A {show} shows one design.")
    else:
        panels = [show] if show else possible[1:2] or ["curve"]
    for design, panel in product(designs, panels):
        if panel not in panels_of(design):
            raise InputError(f"show={panel!r} needs {PANELS[panel]}, which {design.name} lacks.")
    return panels


def _extent(result: Result, run: Snapshot, names: list[str]) -> tuple[list[int], pd.Index[int]]:
    """The repetitions that all these designs have, and the pairs that have all of those."""
    measured = is_measured(run, [each for name in names for each in members(run, name)])
    grid = run.grid[measured.any()].tolist()
    if asked := result.selection.repetitions:
        if absent := set(asked) - set(run.grid):
            raise lacks.no_repetitions(run, absent)
        grid = [point for point in grid if point in (1, *asked)]
    whole = measured[grid].all(axis=1)
    if not (grid and whole.any()):
        raise lacks.no_rows(run, f"probes of {listing(names)}")
    if not whole.all():
        text = f"Only {whole.sum()} of {len(whole)} {run.unit}s have these probes."
        result.tell(Notice("pairs_waiting", text, run.name))
    return grid, run.pairs.index[whole]


def _of_relations(
    run: Snapshot,
    design: Design,
    panel: str,
    value: str,
    layers: Sequence[int],
    pairs: pd.Index[int],
) -> pd.DataFrame:
    """In a shuffled list of which only some items are probed, a pair may lack a lag."""
    own = list(design.relations)
    if panel == "curve":
        own = [name for name in design.relation_names if name not in own]
    relations = {f"{design.name}:{name}": name for name in own}
    rows = trial_rows(run, list(relations), value, layers)
    table = by_repetition(rows[rows["pair_id"].isin(pairs)]).dropna(subset="mean")
    table["relation"] = table["condition"].map(relations)
    for kind in ("lag", "distance") if panel == "curve" else ():
        steps = {name: int(name.removeprefix(kind)) for name in own if name.startswith(kind)}
        if steps:
            table[kind] = table["relation"].map(steps)
    return table


def _of_cells(
    run: Snapshot, design: Design, value: str, layers: Sequence[int], pairs: pd.Index[int]
) -> pd.DataFrame:
    """The mean over pairs of each cue and response, at each repetition."""
    stored = "similarity" if value == "delta" else value
    wanted: Sequence[int | None] = layers if stored == "similarity" else [None]
    designs = members(run, design.name)
    rows = pd.concat(cells(run, name, layer) for name in designs for layer in wanted)
    rows = rows[rows["pair_id"].isin(pairs)]
    mean = rows.groupby(["repetition", "cue", "response"])[stored].mean()
    table = (mean - mean.loc[1] if value == "delta" else mean).rename("mean").reset_index()
    symbols = {end: np.take(design.probed, table[end]) for end in ("cue", "response")}
    return table.assign(**symbols, n=len(pairs))


def _map(design: Design, matrices: pd.DataFrame) -> pd.DataFrame:
    """Classical scaling at each repetition, turned to match the last as well as it can."""
    nodes = list(dict.fromkeys(cue for cue, _ in design.distances))
    parts: list[pd.DataFrame] = []
    for point, own in reversed(list(matrices.groupby("repetition"))):
        similarity = own.pivot(index="cue", columns="response", values="mean").loc[nodes, nodes]
        places, explained = _scaled(similarity.fillna(1).to_numpy())
        if parts:
            turn, _ = scipy.linalg.orthogonal_procrustes(places, parts[0][["across", "up"]])
            places = places @ turn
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
