"""Interference against learned similarity where forgetting starts (the paper's Fig. 9)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_flags, check_whole, picked, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.interference_levels import has_interference, interference_of
from nmph_db.analysis.data.snapshot import Runs, read
from nmph_db.analysis.figures import layout
from nmph_db.analysis.figures.canvas import Canvas, Size
from nmph_db.analysis.figures.captions import identical_note
from nmph_db.analysis.figures.interference import draw_density
from nmph_db.analysis.figures.layout import PHASE_STYLES, figure_function
from nmph_db.analysis.phases.timeline import Phasing, Timeline, timelines
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@figure_function
@takes(Grouping, Phasing)
def plot_forgetting(
    runs: Runs,
    *,
    at: Sequence[int] | None = None,
    after_learning: bool | None = None,
    identical: bool = False,
    figsize: Size = None,
    **shared: Any,
) -> Figure:
    """The paper's Fig. 9: interference, and each group's mean similarity after learning.

    It shows the repetitions on either side of the start of forgetting, or the two in `at`.
    Interference is that at those repetitions if the run has it, else that before learning;
    `after_learning` insists on one or the other.

    >>> figure = analysis.plot_forgetting(run, at=run.config.grid[-2:])
    """
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    check_flags(identical=identical, after_learning=after_learning or False)
    canvas, snapshots = Canvas(figsize), picked(Grouping, shared).applied(read(runs))
    found, basis = timelines(snapshots, picked(Phasing, shared))
    rows = canvas.grid(len(found), 2, share_y="row")
    for timeline, axes in zip(found, rows, strict=True):
        snapshot, points = timeline.snapshot, around_forgetting(timeline, at)
        measured = all(has_interference(snapshot, point) for point in points)
        later = measured if after_learning is None else after_learning
        if not measured and after_learning is not False:
            missing = missing_data.no_interference(snapshot, points)
            if later:
                raise missing
            basis.warn([f"Interference is shown as it was before learning. {missing}"])
        pairs, edges = snapshot.pairs, snapshot.edges
        chosen = timeline.whole & snapshot.own & (identical | ~snapshot.identical)
        scale = ScalarMappable(Normalize(edges[0], edges[-1]), layout.shades())
        for ax, point in zip(axes, points, strict=True):
            phase = timeline.phases[timeline.grid.index(point)]
            values = interference_of(snapshot, [snapshot.layer], point if later else 1)[chosen, 0]
            draw_density(ax, values, {"color": PHASE_STYLES[phase]["color"]})
            similarity = snapshot.at_layers("similarity", [snapshot.layer])[
                :, snapshot.config.grid.index(point)
            ]
            means = pd.Series(similarity)[chosen].groupby(pairs["similarity_group"]).mean()
            for colour, mean in zip(scale.to_rgba(means.index.to_numpy()), means, strict=True):
                ax.axvline(mean, color=colour, linestyle="--", linewidth=0.9)
            when = "at this repetition" if later else "before learning"
            layout.title(ax, snapshot.name, f"r = {point:,} ({phase})")
            layout.label(ax, f"Interference {when}; similarity", "Density")
        axes[1].sharex(axes[0])
        axes[0].autoscale(axis="x")
        canvas.figure.colorbar(scale, ax=axes, label="Group (similarity before learning)")
    notes = ["Curves: density of interference."]
    if any(line.get_linestyle() == "--" for row in rows for line in row[0].lines):
        notes.append("Dashed lines: each group's mean similarity at this repetition.")
    if any((snapshot.identical & snapshot.own).any() for snapshot in snapshots):
        notes.append(identical_note(identical))
    return canvas.finish(vars(basis), {}, *notes)


def around_forgetting(timeline: Timeline, at: Sequence[int] | None = None) -> list[int]:
    if at is None:
        start = timeline.boundaries["forgetting"]
        if start is None or start == 1:
            raise missing_data.no_longer_grid(timeline.snapshot, "forgetting phase")
        return [timeline.grid[timeline.grid.index(start) - 1], start]
    points = [check_whole("A repetition in at", point) for point in np.atleast_1d(at)]
    if len(points) != 2:
        raise InputError(f"at takes two repetitions, as in at=(30, 40), not {at!r}.")
    if absent := set(points) - set(timeline.snapshot.config.grid):
        raise missing_data.no_repetitions(timeline.snapshot, absent)
    if not set(points) <= set(timeline.grid):
        raise InputError(f"at={at!r} is not on the grid of this analysis.")
    return points
