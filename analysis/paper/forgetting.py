"""Interference against learned similarity where forgetting starts (the paper's Fig. 9)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import FIGURE, Analysis, Entry
from nmph_db.analysis.core.checks import check_flags, check_whole
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_density
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.levels import interference_of
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.timeline import Timeline, timelines, usual_timeline
from nmph_db.analysis.paper.levels import SECTION
from nmph_db.errors import InputError


def _around_forgetting(
    runs: Sequence[Snapshot],
    choices: Choices,
    *,
    at: Sequence[int] | None = None,
    after_learning: bool | None = None,
) -> Result:
    check_flags(after_learning=after_learning or False)
    found, result = timelines(regrouped(runs, choices.groups), choices)
    parts = []
    for timeline in found:
        run, points = timeline.snapshot, _points(timeline, at)
        measured = all(pd.notna(run.interference([run.layer], point)).any() for point in points)
        later = measured if after_learning is None else after_learning
        if not measured and after_learning is not False:
            missing = lacks.no_interference(run, points)
            if later:
                raise missing
            text = f"{missing.notice.text} So it is shown as it was before learning."
            result.tell(replace(missing.notice, text=text))
        for point in points:
            part = run.pairs[["pair_id", "similarity_group"]].assign(
                run=run.name,
                repetition=point,
                phase=timeline.phases[timeline.grid.index(point)],
                similarity=run.at_layers("similarity", [run.layer])[:, run.grid.get_loc(point)],
                interference=interference_of(run, repetition=point if later else 1)[:, 0],
                after_learning=later,
            )
            parts.append(part[timeline.whole & run.own & (choices.identical | ~run.identical)])
    return result.of(pd.concat(parts))


def _points(timeline: Timeline, at: Sequence[int] | None = None) -> list[int]:
    if at is None:
        start = timeline.boundaries["forgetting"]
        if start is None or start == 1:
            raise lacks.no_longer_grid(timeline.snapshot, "forgetting phase")
        return [timeline.grid[timeline.grid.index(start) - 1], start]
    points = [check_whole("A repetition in at", point) for point in np.atleast_1d(at)]
    if len(set(points)) != 2 or len(points) != 2:
        raise InputError(f"at takes two repetitions, as in at=(30, 40), not {at!r}.")
    if absent := set(points) - set(timeline.snapshot.config.grid):
        raise lacks.no_repetitions(timeline.snapshot, absent)
    if not set(points) <= set(timeline.grid):
        raise InputError(f"at={at!r} is not on the grid of this analysis.")
    return points


def _draw(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 9: interference, and each group's mean similarity after learning.

    It shows the repetitions on either side of the start of forgetting, or the two in `at`.
    Interference is that at those repetitions if the run has it, else that before learning;
    `after_learning` insists on one or the other.

    >>> figure = analysis.plot_forgetting(run, at=run.config.grid[-2:])
    """
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    canvas.notes.append("Curves: density of interference.")
    for run, axes in zip(result.runs, canvas.grid(len(result.runs), 2, share_y="row"), strict=True):
        scale = ScalarMappable(Normalize(run.edges[0], run.edges[-1]), styles.shades())
        own = result.table[result.table["run"] == run.name].groupby("repetition", sort=False)
        for ax, (point, pairs) in zip(axes, own, strict=False):
            phase, later = pairs.iloc[0][["phase", "after_learning"]]
            draw_density(ax, pairs["interference"], {"color": styles.PHASE_STYLES[phase]["color"]})
            means = pairs.groupby("similarity_group")["similarity"].mean()
            for colour, mean in zip(scale.to_rgba(means.index.to_numpy()), means, strict=True):
                ax.axvline(mean, color=colour, linestyle="--", linewidth=0.9)
                canvas.notes.append(
                    "Dashed lines: each group's mean similarity at this repetition."
                )
            when = "at this repetition" if later else "before learning"
            styles.title(ax, run.name, f"r = {point:,} ({phase})")
            styles.label(ax, f"Interference {when}; similarity", "Density")
        axes[1].sharex(axes[0])
        axes[0].autoscale(axis="x")
        canvas.figure.colorbar(scale, ax=axes, label="Group (similarity before learning)")
    canvas.notes.append(captions.pairs_note(result))


FORGETTING = Analysis(
    name="forgetting",
    title="Interference where forgetting starts",
    section=SECTION,
    compute=_around_forgetting,
    draw=_draw,
    needs=lambda run: (_points(usual_timeline(run)), interference_of(run)),
    takes=("groups", "identical", *TIME),
    entries=[
        Entry("forgetting", "Interference where forgetting starts", {}, [FIGURE], aside="Fig. 9")
    ],
)
