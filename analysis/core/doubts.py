"""Notices about observations, whichever test they then go into."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.columns import BUILT_IN, is_continuous, users_name
from nmph_db.analysis.core.notices import ANALYSE, Notice, Remedy
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.timeline import Timeline
from nmph_db.analysis.core.values import called, to_criterion
from nmph_db.config import Design
from nmph_db.config.lesion import Lesion
from nmph_db.display import counted
from nmph_db.reserved_names import SUPPLIED
from nmph_db.store.queries.coverage import attention_sink

ENOUGH_SHAMS = 8


def is_fixed(run: Snapshot, condition: str) -> bool:
    """Whether a design's prompt is the same at every repetition."""
    design = run.known[run.baselines(condition)[0]].design
    return design.length(2) == design.length(1)


def never_changes(run: Snapshot, choices: Choices, condition: str) -> list[str]:
    """Those of a condition and its baseline whose change is 0 by construction."""
    names = filter(None, [condition, choices.baseline]) if choices.is_change else ()
    return [name for name in names if is_fixed(run, name)]


def doubts_of(found: Sequence[Timeline], choices: Choices, rows: pd.DataFrame) -> Iterator[Notice]:
    for timeline in found:
        run = timeline.snapshot
        yield from _fixed_designs(run, choices)
        if choices.has_layer and (
            choices.is_change or 1 in timeline.tested.get(timeline.phases[0], ())
        ):
            yield from sink_of(
                run, (run.known[run.baselines(n)[0]].design for n in choices.conditions)
            )
        if "to_criterion" in choices.values:
            yield from _censoring(timeline, choices)
        for name in choices.by:
            if name in BUILT_IN and SUPPLIED + name in run.run.extra_columns:
                remedy = Remedy("For that", ANALYSE, options={"by": SUPPLIED + name})
                text = f"Here, {name} is not the pairs' own column."
                yield Notice("built_in_column", text, run.name, remedy)
    for column in choices.by:
        if column not in BUILT_IN and column in rows and is_continuous(rows[column]):
            name = users_name(column)
            text = (
                f"by={name!r} makes a cell for each of its {rows[column].nunique():,} values. For "
                f"a continuous column, use analysis.regress(run, {name!r})."
            )
            yield Notice("continuous_column", text, facts={"column": name})


def these_shams_only(runs: Sequence[Snapshot], baseline: str | None) -> Iterator[Notice]:
    """For a test over pairs, in which the heads of a sham are fixed."""
    for run in runs if baseline else ():
        names = run.baselines(str(baseline))
        design = run.known[names[0]].design
        if design.lesion and Lesion.parse(design.lesion).sham:
            which = "this one sham" if len(names) == 1 else f"these {len(names)} shams"
            text = f"This test is over {run.unit}s, so it speaks of {which} alone."
            if len(names) == 1:
                text = "One sham cannot show how much other heads differ, so there is no test."
            can_grow = run.config.shams == 1 and design in run.config.lesion_designs()
            more = lacks.extension(run, "To test against more shams", shams=ENOUGH_SHAMS)
            yield Notice("these_shams", text, run.name, more if can_grow else None)


def _fixed_designs(run: Snapshot, choices: Choices) -> Iterator[Notice]:
    names = choices.side_by_side or [choices.condition]
    fixed = list(dict.fromkeys(n for name in names for n in never_changes(run, choices, name)))
    if fixed:
        text = (
            f"The prompt of {listing(fixed)} does not grow with the repetitions, so its "
            f"{called(choices.value)} is 0 by construction, and is no effect. Compare similarity "
            "or accuracy."
        )
        yield Notice("fixed_design", text, run.name, facts={"conditions": fixed})


def sink_of(run: Snapshot, designs: Iterable[Design]) -> Iterator[Notice]:
    """It bears on similarity at r = 1, and so on change, if the sink's token is compared."""
    if any(map(_compares_first_place, designs)) and (sink := run.run.sink):
        for text in attention_sink(run.config, sink):
            yield Notice("sink", text, run.name, facts=sink)


def _compares_first_place(design: Design) -> bool:
    if any(block.passes(1) for block in design.study):
        return False
    if len(design.tests) == 1:
        return 0 in design.compared_places
    return min(map(len, design.tests)) == 1


def _censoring(timeline: Timeline, choices: Choices) -> Iterator[Notice]:
    run, grid = timeline.snapshot, timeline.grid
    for name in choices.conditions:
        correct = run.trials(condition=run.baselines(name)[0])[timeline.whole & run.own]
        _, censored = to_criterion(correct[:, timeline.columns], np.array(grid))
        if count := int(censored.sum()):
            text = (
                f"In {name}, {count:,} of {counted(len(censored), 'pair')} never reached the "
                f"criterion, and count as reaching it at the last repetition, {grid[-1]}."
            )
            yield Notice("censored", text, run.name, facts={"condition": name, "pairs": count})
