"""The differences between a run's conditions, each with the question that it answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_flags, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import PAIRED, Runs, Snapshot, read
from nmph_db.analysis.phases.timeline import Phasing, Timeline, timelines
from nmph_db.analysis.results import entry_point, in_order
from nmph_db.analysis.statistics.estimates import Criteria
from nmph_db.analysis.statistics.group_change import tested_cells
from nmph_db.analysis.statistics.observations import comparable_pairs, no_change
from nmph_db.analysis.statistics.selection import By, Selection, split_by
from nmph_db.config.contrasts import Contrast, supported
from nmph_db.errors import InputError
from nmph_db.reserved_names import IN_RESULTS

_LEADING = ["condition", "baseline", "question"]
_STATISTICS = ["n", "mean", "ci_low", "ci_high", "q", "effect", "sem", "t", "df", "p"]


@entry_point
@takes(Outcome, Phasing)
def contrasts(
    runs: Runs,
    layer: Layers = None,
    by: By = None,
    *,
    condition: str | None = None,
    baseline: str | None = None,
    identical: bool = False,
    correct_only: bool = False,
    pool: bool = False,
    per_run: bool = False,
    alpha: float = 0.05,
    family: str = "table",
    **shared: Any,
) -> pd.DataFrame:
    """Each contrast that the runs support, with its question: one row a run, phase and contrast.

    `mean` is `condition` less `baseline`, pair by pair, over all groups and the repetitions that
    both have. One correction covers all contrasts. Naming a `condition` or a `baseline` keeps only
    its contrasts, and naming both gives that one. Other arguments are as in `change`.

    >>> table = analysis.contrasts(run, baseline="novel")
    >>> table.question[0]
    'Does seeing the tokens matter, beyond their position?'
    >>> in_accuracy = analysis.contrasts(run, value="correct")
    """
    check_flags(identical=identical)
    criteria, snapshots = Criteria(alpha, family=family), read(runs)
    selection = Selection(
        layer=layer,
        by=split_by(by, snapshots),
        pool=pool,
        correct_only=correct_only,
        per_run=per_run,
        **shared,
    )
    found, basis = timelines(snapshots, selection)
    having: dict[Contrast, list[Snapshot]] = {}
    for timeline in found:
        asked = _asked(timeline.snapshot, condition, baseline)
        ready = [contrast for contrast in asked if has_trials(timeline, contrast)]
        if not ready:
            raise no_change(timeline, asked[0][:2])
        basis.warn(str(no_change(timeline, c[:2])) for c in asked if c not in ready)
        for contrast in ready:
            having.setdefault(contrast, []).append(timeline.snapshot)
    parts = []
    layers: dict[str, Any] = {}
    for contrast, own in having.items():
        one = replace(selection, condition=contrast.condition, baseline=contrast.baseline)
        part = tested_cells(own, one, criteria, identical, by_group=False)
        basis.warn(part.attrs["warnings"])
        layers |= part.attrs["layers"]
        part.attrs = {}
        # A user's column can have one of the names that are added here.
        clashes = {name: IN_RESULTS + name for name in _LEADING}
        parts.append(part.rename(columns=clashes).assign(**contrast._asdict()))
    table = pd.concat(parts, ignore_index=True)
    if not pool:
        order = {snapshot.name: place for place, snapshot in enumerate(snapshots)}
        table = table.sort_values("run", key=lambda names: names.map(order), kind="stable")
    table = criteria.judged(table, table["run"], selection.effects)
    keys = list(table.columns[: list(table.columns).index("n")])
    rest = ["runs"] if pool else []
    table = in_order(table, keys)[
        [*keys, *_LEADING, *_STATISTICS, *rest, "identical_share", "repetitions"]
    ]
    details = {"value": selection.value, "minus": selection.minus, "correct_only": correct_only}
    return basis.attach(table, **details, **asdict(criteria), identical=identical, layers=layers)


def contrasts_of(snapshot: Snapshot) -> list[Contrast]:
    designs = [condition.design for condition in snapshot.conditions.values()]
    return supported(designs)


def has_trials(timeline: Timeline, contrast: Contrast) -> bool:
    return bool(comparable_pairs(timeline, [contrast.condition, contrast.baseline]).any())


def _asked(snapshot: Snapshot, condition: str | None, baseline: str | None) -> Sequence[Contrast]:
    named = [name for name in (condition, baseline) if name is not None]
    if not all(isinstance(name, str) for name in named):
        raise InputError("condition and baseline each name one design.")
    missing_data.require_conditions(snapshot, named)
    if list(snapshot.conditions) == [PAIRED]:
        raise missing_data.no_condition(snapshot, missing_data.CONTROLS[0])
    every = contrasts_of(snapshot)
    asked = [
        c for c in every if condition in (None, c.condition) and baseline in (None, c.baseline)
    ]
    if asked:
        return asked
    if condition is not None and baseline is not None:
        reverse = [c.question for c in every if (c.baseline, c.condition) == (condition, baseline)]
        question = reverse[0] if reverse else f"Does {condition} differ from {baseline}?"
        return [Contrast(condition, baseline, question)]
    raise InputError(
        f"The contrasts of {snapshot.name!r} are "
        f"{', '.join(f'{c.condition} less {c.baseline}' for c in every)}. "
        "For another, name both its condition and its baseline."
    )
