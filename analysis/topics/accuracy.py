"""Accuracy through the repetitions (the paper's Figs. 7, 11a, 13a and 14)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core.alike import OF_INTERFERENCE, made_alike, sets_of
from nmph_db.analysis.core.analysis import FIGURE, Analysis, Entry
from nmph_db.analysis.core.checks import check_flags, check_whole, names_in
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.captions import phase_legend
from nmph_db.analysis.core.drawing.curves import aligned_mean, draw_band, draw_course
from nmph_db.analysis.core.drawing.styles import PHASE_STYLES, Axes
from nmph_db.analysis.core.phase_rules import PHASES
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.topics.means import means
from nmph_db.analysis.topics.phases import SECTION, phases
from nmph_db.display import counted
from nmph_db.errors import InputError

_LIMITS = (-0.03, 1.03)


def _accuracy(
    runs: Sequence[Snapshot], choices: Choices, *, condition: str | Iterable[str] | None = None
) -> Result:
    names = [] if condition is None else names_in("condition", condition)
    if len(names) > 1:
        return means(runs, choices, value="correct", condition=names)
    result = phases(runs, choices, condition=names[0] if names else None)
    table = result.table.rename(columns={"accuracy": "mean"})
    return result.of(table.assign(condition=result.more["condition"]))


def _draw(
    canvas: Canvas,
    result: Result,
    *,
    aligned: bool = False,
    overlay: bool = False,
    up_to: int | None = None,
) -> None:
    """Accuracy by repetition, coloured by phase, in one panel per run.

    `condition` is another design, or a list of them to overlay on the pairs that they share.
    `overlay=True` puts the runs in one panel, and `aligned=True` does so on an axis that gives each
    phase the same width. `up_to` shows only the first repetitions, without changing the phases.

    >>> figure = analysis.plot_accuracy(run)
    >>> with_control = analysis.plot_accuracy(run, condition=["paired", "unpaired"])
    """
    check_flags(aligned=aligned, overlay=overlay)
    table = result.table
    first, *others = table["condition"].unique()
    label = "Accuracy" if others or first == PAIRED else f"Accuracy, {first}"
    if aligned:
        if others:
            raise InputError("aligned=True shows one condition, on that condition's own phases.")
        _aligned(canvas, result, label)
        return
    table = table[table["repetition"] <= (np.inf if up_to is None else check_whole("up_to", up_to))]
    runs, looks = {run.name: run for run in result.runs}, styles.run_styles(result.runs)
    titles = [counted(len(runs), "run")] if overlay else list(runs)
    axes = canvas.panels(titles, share_y=True) * (len(runs) if overlay else 1)
    for ax, (name, run) in zip(axes, runs.items(), strict=True):
        curves = table[table["run"] == name].groupby("condition", sort=False)
        for index, (condition, curve) in enumerate(curves):
            if overlay:
                line = f"{name}, {condition}" if others else name
                style = looks[name] | {"linestyle": styles.LINE_STYLES[index % 4]} if others else {}
                style = style or looks[name]
            elif others:
                line = run.legend_name(str(condition))
                style = styles.condition_style(run, str(condition))
            else:
                _by_phase(ax, curve)
                canvas.legend = phase_legend(table)
                continue
            draw_course(ax, curve, "repetition", canvas.legend.setdefault(line, style))
        styles.repetition_axis(ax, int(table["repetition"].max()), label)
        ax.set_ylim(*_LIMITS)
    counts = ", ".join(map(str, table.groupby("run", sort=False)["n"].first()))
    canvas.notes.append(
        f"Share of pairs whose target is the top prediction, ± standard error (n = {counts})."
    )


def _by_phase(ax: Axes, curve: pd.DataFrame) -> None:
    x, y, error = (curve[name].to_numpy() for name in ("repetition", "mean", "sem"))
    for phase, style in phase_legend(curve).items():
        own = (curve["phase"] == phase).to_numpy()
        # The step that leads into a phase takes its colour.
        led = own | (curve["phase"].shift(-1) == phase).to_numpy()
        draw_band(ax, x[led], y[led], error[led], style["color"])
        ax.plot(x[led], y[led], color=style["color"])
        ax.plot(x[own], y[own], **style, linestyle="none", zorder=3)
        if phase != PHASES[0]:
            start = x[own][0]
            ax.axvline(start, color=style["color"], linewidth=0.7, linestyle=":", zorder=0)
            look = {"color": style["color"], "size": 8, "ha": "right", "rotation": 90}
            ax.annotate(
                f"r = {start:,}", (start, 0.02), (-2, 0), textcoords="offset points", **look
            )


def _aligned(canvas: Canvas, result: Result, label: str) -> None:
    curves = {str(name): own for name, own in result.table.groupby("run", sort=False)}
    (ax,) = canvas.panels([f"{len(curves)} runs" if len(curves) > 1 else next(iter(curves))])
    for name, look in styles.run_styles(result.runs).items() if len(curves) > 1 else ():
        style: styles.Style = {**look, "linewidth": 0.9, "marker": ""}
        canvas.legend[name] = style
        canvas.notes = ["Thick lines: mean ± standard error across the runs that have the phase."]
        for x, y, _ in aligned_mean([curves[name]], "mean").values():
            ax.plot(x, y, **style, zorder=3)
    for phase, (x, mean, error) in aligned_mean(list(curves.values()), "mean").items():
        draw_band(ax, x, mean, error, PHASE_STYLES[phase]["color"])
        ax.plot(x, mean, color=PHASE_STYLES[phase]["color"], linewidth=2.8)
    styles.phase_axis(ax, label)
    ax.set_ylim(*_LIMITS)


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    def entry(name: str, title: str, among: Sequence[Snapshot] = runs, **options: object) -> Entry:
        return Entry(f"accuracy{name}", title, options, [FIGURE], among)

    yield Entry("accuracy", "Accuracy by repetition", parts=[FIGURE], aside="Fig. 7")
    yield entry("_aligned", "Accuracy, with each phase at the same width", aligned=True)
    if len(runs) > 1:
        yield entry("_overlaid", "Accuracy of each run", overlay=True)
    for suffix, own in made_alike(runs, OF_INTERFERENCE):
        yield entry(f"_pooled{suffix}", "Mean accuracy over runs", own, aligned=True)
    for suffix, own in sets_of(runs, lambda run: tuple(run.conditions)):
        every = own[0].conditions
        lesioned = [name for name, condition in every.items() if condition.design.lesion]
        if len(every) > 1:
            title = "Accuracy in each condition"
            yield entry(f"_by_condition{suffix}", title, own, condition=list(every))
        if lesioned:
            title = "Accuracy with and without lesions"
            yield entry(f"_lesioned{suffix}", title, own, condition=[PAIRED, *lesioned])


ACCURACY = Analysis(
    name="accuracy",
    title="Accuracy and phases",
    section=SECTION,
    compute=_accuracy,
    draw=_draw,
    takes=TIME,
    entries=_entries,
)
