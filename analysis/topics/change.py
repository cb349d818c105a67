"""The mean of each phase and group, and its test against zero (the paper's Figs. 8 and 11b)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import OF_INTERFERENCE, made_alike
from nmph_db.analysis.core.analysis import BOTH, FIGURE, TABLE, Analysis, Entry
from nmph_db.analysis.core.cells import tested_cells
from nmph_db.analysis.core.checks import check_flags
from nmph_db.analysis.core.choices import TEST, VALUE, Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas, shares_scale
from nmph_db.analysis.core.drawing.captions import by_run, group_note, phase_legend, with_layer
from nmph_db.analysis.core.drawing.curves import draw_groups, over_groups
from nmph_db.analysis.core.drawing.styles import GREY, PHASE_STYLES, Style
from nmph_db.analysis.core.groups import spans
from nmph_db.analysis.core.notices import LackError
from nmph_db.analysis.core.observations import have_trials, no_change, observe
from nmph_db.analysis.core.phase_rules import main_phase
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import listing, signed
from nmph_db.analysis.core.timeline import usual_timeline
from nmph_db.analysis.core.values import called, measures_of, usual_layer
from nmph_db.analysis.topics import measures
from nmph_db.display import counted
from nmph_db.errors import InputError

SECTION = "Change in similarity"
BY_GROUP = (*TEST, "groups", "unit", "alternative")

_WITH_IDENTICAL: Style = {"linestyle": ":", "linewidth": 1.1, "marker": "x", "markersize": 3.5}
_CURVES_PER_PANEL = 6


def has_change(run: Snapshot) -> None:
    if not have_trials(timeline := usual_timeline(run), [PAIRED]):
        raise no_change(timeline, [PAIRED])


def has_groups(run: Snapshot) -> None:
    has_change(run)
    if not (usual_timeline(run).whole & run.own & run.grouped).any():
        raise lacks.no_groups(run)


def change(runs: Sequence[Snapshot], choices: Choices, *, by_group: bool = True) -> Result:
    """The mean change in similarity and its corrected t-test: one row per run, phase and group.

    Pairs of a token with itself are left out unless `identical=True`.
    `by_group=False` takes all groups together.

    >>> table = analysis.change(run, identical=False)
    >>> significant = table[table.q < 0.05]
    >>> by_level = analysis.change(run, by="level", baseline="unpaired")
    >>> by_level.columns[:5].tolist()
    ['run', 'phase', 'layer', 'level', 'similarity_group']
    """
    check_flags(by_group=by_group)
    return tested_cells(runs, choices, by_group, with_distinct=True)


def group_means(runs: Sequence[Snapshot], choices: Choices) -> Result:
    return tested_cells(runs, choices, by_group=True)


def _draw(canvas: Canvas, result: Result, *, overlay: bool = False) -> None:
    """Change against initial similarity in each phase, with corrected significance.

    One panel per run, or one for all with `pool=True`. `overlay=True` shows the runs together, in
    one panel per phase. Dotted lines show the means with any pairs of a token with itself.

    >>> figure = analysis.plot_change(run)
    >>> in_quartiles = analysis.plot_change(run, baseline="unpaired", groups=4)
    """
    check_flags(overlay=overlay)
    parts, choices = by_run(result), result.choices
    canvas.notes.append(group_note(result))
    if overlay and not choices.pool:
        _overlaid(canvas, result, parts)
        return
    titles = [with_layer(name, own, result) for name, own in parts.items()]
    axes = dict(zip(parts, canvas.panels(titles, share_y=shares_scale(result)), strict=True))
    canvas.legend = phase_legend(result.table)
    for (name, phase), cells in result.table.groupby(["run", "phase"], sort=False):
        draw_groups(canvas, axes[str(name)], result, cells, PHASE_STYLES[str(phase)])
    if choices.identical or not result.table["identical_share"].any():
        return
    canvas.legend["with x = y pairs"] = {"color": GREY, **_WITH_IDENTICAL}
    everything = group_means(result.runs, choices.but(identical=True, groups=None)).table
    shown = everything[everything["phase"].isin(result.table["phase"])]
    for (name, phase), cells in shown.groupby(["run", "phase"]):
        cells = over_groups(cells, result.edges[str(name)])
        differs = cells["identical_share"] > 0
        near = differs | differs.shift(1, fill_value=False) | differs.shift(-1, fill_value=False)
        style = {"color": PHASE_STYLES[str(phase)]["color"], "markevery": differs.tolist()}
        axes[str(name)].plot(cells.index, cells["mean"].where(near), **_WITH_IDENTICAL, **style)


def _overlaid(canvas: Canvas, result: Result, parts: dict[str, pd.DataFrame]) -> None:
    """Runs of one metric share a row of panels."""
    metrics = {run.name: "" if shares_scale(result) else run.config.metric for run in result.runs}
    rows = list(dict.fromkeys(metrics[name] for name in parts))
    phases = in_order(result.table, ["phase"])["phase"].unique().tolist()
    axes = canvas.grid(len(rows), len(phases), share_y="row")
    for metric, row in zip(rows, axes, strict=True):
        for ax, phase in zip(row, phases, strict=True):
            styles.title(ax, f"{phase} ({metric})" if metric else phase)
    for name, style in styles.run_styles(result.runs).items():
        if name not in parts:
            canvas.legend[f"{name}: no pair lies in a group"] = {"linestyle": "none"}
            continue
        canvas.legend[with_layer(name, parts[name], result)] = style
        for phase, cells in parts[name].groupby("phase", sort=False):
            ax = axes[rows.index(metrics[name])][phases.index(phase)]
            draw_groups(canvas, ax, result, cells, style)


def _draw_by_repetition(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 8: change at about six repetitions, spread evenly over the phases.

    >>> figure = analysis.plot_change_by_repetition(run)
    """
    if result.choices.pool:
        raise InputError("Runs reach a phase at different repetitions, so these are not pooled.")
    parts = by_run(result)
    titles = [with_layer(name, own, result) for name, own in parts.items()]
    axes = canvas.panels(titles, share_y=shares_scale(result))
    for ax, own in zip(axes, parts.values(), strict=True):
        lines, count = {}, min(_CURVES_PER_PANEL // own["phase"].nunique(), len(styles.LINE_STYLES))
        for phase, cells in own.groupby("phase", sort=False):
            points = cells["repetition"].unique()
            places = np.unique(np.linspace(0, len(points) - 1, count).round().astype(int))
            for point, dashes in zip(points[places][::-1], styles.LINE_STYLES, strict=False):
                style = {**PHASE_STYLES[str(phase)], "linestyle": dashes, "markersize": 3.5}
                curve = cells[cells["repetition"] == point]
                lines[point] = draw_groups(canvas, ax, result, curve, style, band=False)
        labels = [f"r = {point:,}" for point in sorted(lines)]
        ax.legend([lines[r] for r in sorted(lines)], labels, ncols=2, fontsize=7, handlelength=4)
    # On the user's axes, a second legend would replace the first.
    canvas.legend = {} if canvas.is_users else phase_legend(result.table)
    canvas.notes.append(group_note(result, band=False))


def sizes(cells: pd.DataFrame) -> str:
    """Each phase's mean, with its repetitions and its test."""
    return listing(
        signed(row["mean"])
        + ("" if row["phase"] == "all" else f" in {row['phase']}")
        + f" (r = {row['repetitions']}; "
        + ("untested)" if np.isnan(row["q"]) else f"q = {row['q']:.2g})")
        for _, row in cells.iterrows()
    )


def group_effects(result: Result, positive: str, negative: str) -> str:
    """What the groups of one run show in its main phase."""
    phase, (edges,) = main_phase(result.table["phase"]), result.edges.values()
    cells = result.table[result.table["phase"] == phase]
    if not (tested := cells["q"].notna()).any():
        return f"in {phase}, no group has enough pairs and variation to be tested"
    parts = [
        f"pairs that start at {spans(chosen['similarity_group'].tolist(), edges)} {verb} "
        f"({counted(chosen['n'].sum(), 'pair')})"
        for effect, verb in (("integration", positive), ("differentiation", negative))
        if len(chosen := cells[cells["effect"] == effect])
    ]
    text = f"in {phase}, " + (", and ".join(parts) or "no single group is significant")
    if not tested.all():
        text += f"; {counted(int((~tested).sum()), 'group')} of {len(cells)} could not be tested"
    return text


def _asymmetries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    """For each measure of two values, the test of their difference."""
    for name, file, own in measures.each_measure(runs):
        if len(values := measures_of(own[0])[name]) == 2:
            layer = usual_layer(own[0], values[0])
            options = {"value": values[0], "minus": values[1], "by_group": False}
            options |= {} if layer is None else {"layer": layer}
            title = f"Do the two items differ in {name}?"
            yield Entry(f"{file}_difference", title, options, [TABLE], own, section="Measures")


def _say(run: Snapshot) -> Iterator[str]:
    overall = CHANGE.kept(run, by_group=False).table
    if overall["n"].any():
        yield f"Over all groups, similarity changes by {sizes(overall)}."
    with suppress(LackError):
        yield f"By group, {group_effects(CHANGE.kept(run), 'move together', 'move apart')}."
    for entry in _asymmetries([run]):
        with suppress(LackError):
            table = CHANGE.kept(run, **entry.options).table
            first, second = (called(entry.options[name]) for name in ("value", "minus"))
            yield (
                f"{entry.title} Pair by pair, the {first} minus the {second} is {sizes(table)}. "
                "This includes any effect of their place in the prompt."
            )


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    some = any((run.identical & run.own).any() for run in runs)
    overall = {"by_group": False}
    yield Entry("change", "Change by group and phase", aside="Figs. 11b, 13b")
    title = "Change by group, with the x = y pairs"
    yield Entry("change_with_identical", title, {"identical": True}, [TABLE], shown=some)
    yield Entry("change_overall", "Change over all groups", overall, [TABLE])
    for suffix, own in made_alike(runs, OF_INTERFERENCE):
        title = "Change, pooled over runs"
        yield Entry(f"change_pooled{suffix}", title, {"pool": True}, BOTH, own, combines=True)
    for control in lacks.CONTROLS[::-1]:
        name, title = f"change_vs_{control}", f"Difference from the {control} control"
        against = {"baseline": control}
        yield Entry(name, title, against, section="Controls")
        # The table of contrasts has these rows.
        yield Entry(
            f"{name}_overall", title, against | overall, [TABLE], section="Controls", shown=False
        )
    yield from _asymmetries(runs)


def pair_values(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """The values that `change` averages and `u_shape` fits: one row per run, phase and pair.

    `value` is the pair's mean over the phase's repetitions. `initial` is its similarity at the
    first repetition, in the layer and condition analysed. `identical` marks a token paired with
    itself.

    >>> table = analysis.pair_values(run)
    >>> moved_furthest_apart = table.nsmallest(5, "value")[["x", "y", "phase", "value"]]
    """
    result, keys = observe(runs, choices), ["run", "phase", "layer", "pair_id"]
    columns = [*keys, "x", "y", "value", "initial", "similarity_group", "identical"]
    return result.of(
        in_order(result.rows[choices.identical | ~result.rows["identical"]][columns], keys)
    )


CHANGE = Analysis(
    name="change",
    table="change",
    title="Group means",
    section=SECTION,
    compute=change,
    draw=_draw,
    say=_say,
    needs=has_change,
    takes=BY_GROUP,
    entries=_entries,
)
BY_REPETITION = Analysis(
    name="change_by_repetition",
    title="Change at single repetitions",
    section=SECTION,
    compute=group_means,
    draw=_draw_by_repetition,
    needs=has_groups,
    takes=BY_GROUP,
    sets={"by": "repetition"},
    entries=[
        Entry("change_by_repetition", "Change at single repetitions", {}, [FIGURE], aside="Fig. 8")
    ],
)
PAIR_VALUES = Analysis(
    name="pair_values",
    table="pair_values",
    title="Each pair's value",
    section=SECTION,
    compute=pair_values,
    takes=(*VALUE, "groups", "correct_only", "identical"),
    entries=(),
)
