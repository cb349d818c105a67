"""From our reading of the paper's recipe to our default, one step at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import OF_INTERFERENCE, made_alike
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.checks import check_choice
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_groups
from nmph_db.analysis.core.estimates import cell_means, cell_names, number_cells
from nmph_db.analysis.core.groups import regrouped, spans
from nmph_db.analysis.core.notices import LackError, Notice
from nmph_db.analysis.core.observations import have_trials, observe
from nmph_db.analysis.core.phase_rules import PHASES, main_phase
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, POOLED, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.timeline import timelines
from nmph_db.analysis.core.values import MOVEMENTS
from nmph_db.analysis.core.word_errors import numbered
from nmph_db.analysis.topics.change import SECTION, group_means, has_groups
from nmph_db.analysis.topics.contrasts import contrasts_of
from nmph_db.analysis.topics.u_shape import fit_shapes, judged_shapes, u_shape, verdict_of
from nmph_db.display import counted
from nmph_db.errors import InputError

PUBLISHED, PAIR_UNIT, DISTINCT = "as published", "pair as unit", "without x = y"
RUN_EFFECTS, APART = "a constant for each run", "each run alone"

_OF_U = ["n", "breakpoint", "slope_low", "slope_high", "q", "is_u", "differentiates"]
# A step's name and run, its rows as from `change`, and its rows as from `u_shape`.
Step = tuple[str, str, pd.DataFrame, pd.DataFrame]


def as_published(runs: Sequence[Snapshot], choices: Choices, *, phase: str | None = None) -> Result:
    """The paper's recipe as we read it, and each step from there to our default: one row per step.

    The recipe keeps `x = y` pairs, merges the runs and has no control. That it counts each trial as
    independent is our guess, and the test for a U is ours. The steps undo these in turn. From the
    `default` step on, each run has its own row, and each control is a step from that one.
    `differentiation` and `integration` are the significant groups, and the other columns are those
    of `u_shape`. The table shows one `phase`, by default consolidation.

    >>> analysis.as_published(run).step.tolist()
    ['as published', 'pair as unit', 'without x = y', 'against novel', 'against unpaired']
    """
    runs = regrouped(runs, choices.groups, together=True)
    choices = choices.but(groups=None, pool=len(runs) > 1)
    result = observe(runs, choices)
    pairs = observe(runs, choices.but(identical=True)).rows
    if pairs["layer"].nunique() > 1:
        raise InputError("as_published takes one layer or band.")
    if pairs["similarity_group"].isna().all():
        raise lacks.no_groups(runs[0])
    present = [name for name in PHASES if name in set(pairs["phase"])]
    check_choice("phase", phase := phase or main_phase(present), PHASES)
    if phase not in present:
        raise lacks.lack(runs[0], f"trial to analyse in {phase}", f", only in {listing(present)}")
    trials = observe(runs, choices.but(unit="trial", identical=True)).rows
    name = "merged" if choices.pool else runs[0].name
    steps = [
        _merged(PUBLISHED, name, trials.assign(x_word=trials.index, y_word=trials.index), choices),
        _merged(PAIR_UNIT, name, pairs, choices),
        _merged(
            DISTINCT,
            name,
            result.rows.assign(value=result.rows["value"].mask(result.rows["identical"])),
            choices,
        ),
        *_later_steps(runs, result),
    ]
    rows, curves = [], []
    for step, run, cells, shapes in steps:
        cells, shapes = (table[table["phase"] == phase] for table in (cells, shapes))
        if shapes.empty:
            result.tell(Notice("no_step", f"The step '{step}' has no trials in {phase}.", run))
            continue
        rows.append({"step": step, "run": run, "phase": phase, **_summary(cells, shapes, runs[0])})
        curves.append(cells.assign(step=step))
    table = pd.DataFrame(rows)
    table.insert(
        table.shape[1] - 1, "default", table["step"] == (APART if choices.pool else DISTINCT)
    )
    result.rows = pd.concat([cells for cells in curves if len(cells)])
    return result.of(table, groups={run: list(runs[0].edges) for run in table["run"]})


def _merged(name: str, run: str, rows: pd.DataFrame, choices: Choices) -> Step:
    """All rows as if one run had given them."""
    rows = rows.assign(run=run)
    grouped, keys = rows.dropna(subset="similarity_group"), ["run", "phase", "similarity_group"]
    cell = number_cells(grouped, keys)
    cells = cell_names(grouped, keys, cell)
    means = cell_means(cell, grouped["value"], numbered(grouped))
    curve = number_cells(rows, ["phase"])
    shapes = cell_names(rows, ["run", "phase"], curve)
    fits = judged_shapes(fit_shapes(rows, curve, choices.alpha), shapes["run"], choices.criteria)
    return name, run, cells.join(choices.criteria.tested(means, cells["run"])), shapes.join(fits)


def _later_steps(runs: Sequence[Snapshot], result: Result) -> Iterator[Step]:
    def step(name: str, own: Sequence[Snapshot], baseline: str | None = None) -> Step:
        choices = result.choices.but(pool=len(own) > 1, baseline=baseline)
        try:
            groups = group_means(own, choices)
        except LackError:  # a run whose pairs all lie outside the groups still has its test of a U
            cells = pd.DataFrame(columns=["phase", "similarity_group", "q", "effect"])
        else:
            cells = groups.table
            result.tell(*groups.notices)
        return name, POOLED if choices.pool else own[0].name, cells, u_shape(own, choices).table

    if result.choices.pool:
        yield step(RUN_EFFECTS, runs)
        yield from (step(APART, [run]) for run in runs)
    for timeline in timelines(runs, result.choices)[0]:
        for condition, baseline, _ in contrasts_of(timeline.snapshot):
            if condition == PAIRED and have_trials(timeline, [condition, baseline]):
                yield step(f"against {baseline}", [timeline.snapshot], baseline)


def _summary(cells: pd.DataFrame, shapes: pd.DataFrame, run: Snapshot) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for effect in MOVEMENTS:
        groups = cells["similarity_group"][cells["effect"] == effect].tolist()
        row[effect] = spans(groups, run.edges, "and") if groups else ""
    row["significant_groups"] = int(cells["effect"].isin(MOVEMENTS).sum())
    row["tested_groups"] = int(cells["q"].count())
    return row | {name: shapes[name].iloc[0] for name in [*_OF_U, "verdict"]}


def _draw(canvas: Canvas, result: Result) -> None:
    """Change by group, in a panel for each row of `as_published`.

    >>> figure = analysis.plot_as_published(run)
    """
    steps, phase = [row for _, row in result.table.iterrows()], result.table["phase"].iloc[0]
    canvas.legend = captions.phase_legend(result.table)
    titles = [f"{step['run']}: {step['step']}\n{verdict_of(step)}" for step in steps]
    for ax, step in zip(canvas.panels(titles, share_y=True), steps, strict=True):
        cells = result.rows[(result.rows[["step", "run"]] == step[["step", "run"]]).all(axis=1)]
        if cells.empty:
            styles.say(ax, "No pair lies in a group")
            continue
        draw_groups(canvas, ax, result, cells, styles.PHASE_STYLES[phase])
        if step["step"].startswith("against"):
            styles.label(ax, ax.get_xlabel(), f"Change in similarity, {step['step']}")
    canvas.marks.clear()  # the steps count other pairs and trials than a list of pairs would
    canvas.notes += [
        "Group means ± standard error.",
        captions.marker_note(result.rows, result),
        "The first panel is the paper's recipe as we read it. Its unit, the trial, is our guess.",
    ]


def _has_testable_group(run: Snapshot) -> None:
    has_groups(run)
    if not run.pairs["similarity_group"][run.own & ~run.identical].dropna().duplicated().any():
        raise lacks.lack(run, "group with two pairs of different tokens")


def _say(run: Snapshot) -> Iterator[str]:
    steps = AS_PUBLISHED.kept(run).table
    first, ours = steps.iloc[0], steps[steps["default"]].iloc[0]
    if first["tested_groups"] and not np.isnan(first["q"]):
        outcomes = [
            {"found": "finds one", "inconclusive": "is inconclusive"}.get(verdict, "cannot be made")
            for verdict in (first["verdict"], ours["verdict"])
        ]
        yield (
            "By our reading of the paper's recipe, which counts each trial as independent and so "
            f"finds effects that are not there, change in {first['phase']} is significant in "
            f"{first['significant_groups']} of {counted(first['tested_groups'], 'group')}, and the "
            f"test for a U {outcomes[0]}. With the pair as unit, it is significant in "
            f"{ours['significant_groups']} of {ours['tested_groups']}, and the test {outcomes[1]}."
        )


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    """The recipe merges runs, so each set of runs that were made alike has its own steps."""
    for suffix, own in made_alike(runs, OF_INTERFERENCE, fewest=1):
        yield Entry(f"as_published{suffix}", AS_PUBLISHED.title, {}, BOTH, own)


AS_PUBLISHED: Analysis = Analysis(
    name="as_published",
    table="as_published",
    title="The paper's recipe as we read it, undone step by step",
    section=SECTION,
    compute=as_published,
    draw=_draw,
    say=_say,
    needs=_has_testable_group,
    takes=("layer", "groups", "alpha", *TIME),
    entries=_entries,
)
