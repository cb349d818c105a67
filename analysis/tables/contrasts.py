"""The differences between a run's conditions, each with the question that it answers."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.notices import LackError
from nmph_db.analysis.observe import observe
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import PAIRED, Runs, Snapshot
from nmph_db.analysis.tables.change import judged, mean_tests
from nmph_db.config.contrasts import Contrast
from nmph_db.config.values import OF_PROBES
from nmph_db.errors import InputError

_LEADING = [*Contrast._fields, "n", "mean", "ci_low", "ci_high", "q", "effect"]


def contrasts(
    runs: Runs, *, condition: str | None = None, baseline: str | None = None, **choices: Any
) -> pd.DataFrame:
    """Each contrast that the runs support, with its question: one row per run, phase and contrast.

    `mean` is `condition` minus `baseline`, pair by pair, over all groups and the repetitions that
    both have. One correction covers all contrasts. Naming a `condition` or a `baseline` keeps only
    its contrasts, and naming both gives that one. For change, `similarity_difference` is the same
    difference in similarity itself. Contrasts of relations come with `value="share"` or
    `"logprob"`, or in a run that only probes. `choices` are as in `change`.

    >>> analysis.contrasts(run, baseline="novel").question[0]
    'Does seeing the tokens matter, beyond their position?'
    """
    result, table = contrast_tests(runs, condition, baseline, choices)
    return result.publish(table)


def contrast_tests(
    runs: Runs, condition: str | None, baseline: str | None, choices: dict[str, Any]
) -> tuple[Result, pd.DataFrame]:
    snapshots, selection = select(runs, choices)
    having: dict[Contrast, list[Snapshot]] = {}
    for run in snapshots:
        for contrast in _asked(run, condition, baseline, selection.value):
            having.setdefault(contrast, []).append(run)
    result, parts, lacking = Result(snapshots, selection), [], []
    for contrast, own in having.items():
        named = {"condition": contrast.condition, "baseline": contrast.baseline}
        for together in [own] if selection.pool else [[run] for run in own]:
            try:
                part = observe(*select(together, choices | named))
                parts.append(mean_tests(part).assign(**contrast._asdict()))
            except LackError as error:
                lacking.append(error)
                continue
            result.absorb(part)
            result.selection = part.selection
    if not parts:
        raise lacking[0]
    result.tell(*(error.notice for error in lacking))
    table = judged(pd.concat(parts, ignore_index=True), result.selection)
    order = {run.name: place for place, run in enumerate(snapshots)}
    table = table.sort_values("run", key=lambda names: names.map(order), kind="stable")
    leading = [*selection.keys, *_LEADING]
    return result, in_order(table, selection.keys)[[*leading, *table.columns.drop(leading)]]


def _asked(
    run: Snapshot, condition: str | None, baseline: str | None, value: str
) -> list[Contrast]:
    names = [name for name in (condition, baseline) if name is not None]
    if not all(isinstance(name, str) for name in names):
        raise InputError("condition and baseline each name one design.")
    lacks.require_conditions(run, names)
    relations = any(map(run.conditions.is_relation, names))
    if not names and run.conditions.relations:
        relations = run.only_probes or value in OF_PROBES
    if not relations and run.conditions.with_trials == [PAIRED]:
        lacks.require_conditions(run, lacks.CONTROLS)
    every = run.contrasts(relations=relations)
    asked = [each for each in every if condition in (None, each.condition)]
    if asked := [each for each in asked if baseline in (None, each.baseline)]:
        return asked
    if condition is not None and baseline is not None:
        reverse = [c.question for c in every if (c.baseline, c.condition) == (condition, baseline)]
        question = reverse[0] if reverse else f"Does {condition} differ from {baseline}?"
        return [Contrast(condition, baseline, question)]
    raise InputError(
        f"The contrasts of {run.name!r} are "
        f"{', '.join(f'{c.condition} minus {c.baseline}' for c in every) or 'none'}. "
        "For another, name both its condition and its baseline."
    )
