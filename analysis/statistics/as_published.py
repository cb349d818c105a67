"""From the paper's recipe to our default, one step at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from nmph_db.analysis.arguments import check_choice, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping, spans
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import MOVEMENTS
from nmph_db.analysis.data.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.phases.timeline import Phasing, timelines
from nmph_db.analysis.results import PHASES, POOLED, entry_point
from nmph_db.analysis.statistics.contrasts import contrasts_of, has_trials
from nmph_db.analysis.statistics.estimates import Criteria, cell_means, cell_names, number_cells
from nmph_db.analysis.statistics.group_change import tested_cells
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.selection import Selection
from nmph_db.analysis.statistics.u_shape import fit_shapes, judged_shapes, u_shape
from nmph_db.errors import InputError, MissingDataError

MERGED = "merged"
PUBLISHED, PAIR_UNIT, DISTINCT = "as published", "pair as unit", "without x = y"
RUN_EFFECTS, APART = "a constant for each run", "each run alone"
AGAINST = "against "

_OF_U = ["n", "breakpoint", "slope_low", "slope_high", "q", "is_u", "differentiates"]


class Step(NamedTuple):
    """`cells` are as from `change`, and `shapes` as from `u_shape`."""

    name: str
    run: str
    cells: pd.DataFrame
    shapes: pd.DataFrame
    baseline: str | None = None


@entry_point
@takes(Grouping, Phasing)
def as_published(
    runs: Runs,
    layer: Layers = None,
    *,
    phase: str | None = None,
    alpha: float = 0.05,
    **shared: Any,
) -> pd.DataFrame:
    """The paper's recipe, and each step from there to our default: one row a step.

    The recipe keeps `x = y` pairs, counts each trial as independent, merges the runs and has no
    control. The steps undo these in turn. From the `default` step on, each run has its own row, and
    each control is a step from that one. `differentiation` and `integration` are the significant
    groups, and the other columns are those of `u_shape`. The table shows one `phase`, by default
    consolidation, but each step is corrected over all. `layer` is one, as in `change`.

    >>> analysis.as_published(run).step.tolist()
    ['as published', 'pair as unit', 'without x = y', 'against novel', 'against unpaired']
    """
    return published_steps(runs, layer, phase, alpha, **shared)[0]


def published_steps(
    runs: Runs,
    layer: Layers = None,
    phase: str | None = None,
    alpha: float = 0.05,
    controls: bool = True,
    **shared: Any,
) -> tuple[pd.DataFrame, list[Step]]:
    """The table, and the step behind each of its rows."""
    snapshots = read(runs)
    selection = Selection(layer=layer, pool=len(snapshots) > 1, **shared)
    snapshots, selection = selection.applied(snapshots, True), replace(selection, groups=None)
    criteria = Criteria(alpha)
    pairs, basis, details = observe(snapshots, selection)
    if pairs["layer"].nunique() > 1:
        raise InputError("as_published takes one layer or band.")
    if pairs["similarity_group"].isna().all():
        raise missing_data.no_groups(snapshots[0])
    phase = _phase(phase, pairs)
    trials = observe(snapshots, replace(selection, unit="trial")).rows
    name = MERGED if selection.pool else snapshots[0].name
    steps = [
        _merged(PUBLISHED, name, trials.assign(cue=trials.index), criteria),
        _merged(PAIR_UNIT, name, pairs, criteria),
        _merged(
            DISTINCT, name, pairs.assign(value=pairs["value"].mask(pairs["identical"])), criteria
        ),
        *_later_steps(snapshots, selection, criteria, controls),
    ]
    default = APART if selection.pool else DISTINCT
    shown = []
    for step in steps:
        basis.warn(step.cells.attrs.get("warnings", []))
        cells, shapes = (table[table["phase"] == phase] for table in (step.cells, step.shapes))
        if len(shapes):
            shown.append(step._replace(cells=cells, shapes=shapes))
        else:
            basis.warn([f"{step.run}: the step '{step.name}' has no trials in {phase}."])
    table = pd.DataFrame([_row(step, phase, snapshots[0].edges) for step in shown])
    table["default"] = table["step"] == default
    edges = {step.run: list(snapshots[0].edges) for step in shown}
    return basis.attach(table, alpha=alpha, groups=edges, layers=details["layers"]), shown


def _phase(phase: str | None, pairs: pd.DataFrame) -> str:
    present = [name for name in PHASES if name in set(pairs["phase"])]
    if phase is None:
        return "consolidation" if "consolidation" in present else present[0]
    check_choice("phase", phase, PHASES)
    if phase not in present:
        raise MissingDataError(
            f"No trial to analyse lies in {phase}, only in {', '.join(present)}."
        )
    return phase


def _merged(name: str, run: str, rows: pd.DataFrame, criteria: Criteria) -> Step:
    """All rows as if one run had given them."""
    rows = rows.assign(run=run)
    grouped, keys = rows.dropna(subset="similarity_group"), ["run", "phase", "similarity_group"]
    cell = number_cells(grouped, keys)
    cells = cell_names(grouped, keys, cell)
    tested = criteria.tested(cell_means(cell, grouped["value"], grouped["cue"]), cells["run"])
    curve = number_cells(rows, ["phase"])
    shapes = cell_names(rows, ["run", "phase"], curve)
    fits = judged_shapes(fit_shapes(rows, curve, criteria.alpha), shapes["run"], criteria)
    return Step(name, run, cells.join(tested), shapes.join(fits))


def _later_steps(
    snapshots: Sequence[Snapshot], selection: Selection, criteria: Criteria, controls: bool
) -> Iterator[Step]:
    def step(name: str, runs: Sequence[Snapshot], baseline: str | None = None) -> Step:
        own = replace(selection, pool=len(runs) > 1, baseline=baseline)
        shapes = u_shape(
            runs,
            own.layer,
            baseline=baseline,
            pool=own.pool,
            alpha=criteria.alpha,
            repetitions=own.repetitions,
            phases=own.phases,
            threshold=own.threshold,
        )
        try:
            cells = tested_cells(runs, own, criteria, identical=False, by_group=True)
        except MissingDataError:
            # A run whose pairs all lie outside the groups still has its test of the U.
            cells = pd.DataFrame(
                columns=["phase", "similarity_group", "mean", "sem", "q", "effect"]
            )
        return Step(name, POOLED if own.pool else runs[0].name, cells, shapes, baseline)

    if selection.pool:
        yield step(RUN_EFFECTS, snapshots)
        yield from (step(APART, [snapshot]) for snapshot in snapshots)
    for timeline in timelines(snapshots, selection)[0] if controls else ():
        for contrast in contrasts_of(timeline.snapshot):
            if contrast.condition == PAIRED and has_trials(timeline, contrast):
                yield step(AGAINST + contrast.baseline, [timeline.snapshot], contrast.baseline)


def _row(step: Step, phase: str, edges: Sequence[float]) -> dict[str, Any]:
    row: dict[str, Any] = {"step": step.name, "run": step.run, "phase": phase}
    for effect in MOVEMENTS:
        groups = step.cells["similarity_group"][step.cells["effect"] == effect].tolist()
        row[effect] = spans(groups, edges, "and") if groups else ""
    row["significant_groups"] = int(step.cells["effect"].isin(MOVEMENTS).sum())
    row["tested_groups"] = int(step.cells["q"].count())
    return row | {name: step.shapes[name].iloc[0] for name in _OF_U}
