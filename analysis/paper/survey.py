"""Counts of pairs by similarity and interference (the paper's Figs. 4 and 5)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import made_alike
from nmph_db.analysis.core.analysis import FIGURE, TABLE, Analysis, Entry
from nmph_db.analysis.core.checks import check_flags
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.styles import Axes, Figure
from nmph_db.analysis.core.groups import as_stored
from nmph_db.analysis.core.levels import interference_of
from nmph_db.analysis.core.pooling import require_poolable, require_same
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import POOLED, Array, Snapshot
from nmph_db.analysis.paper.levels import SECTION
from nmph_db.config import Groups

_CELL = ["run", "similarity_group", "interference_bin"]


def survey_counts(runs: Sequence[Snapshot], choices: Choices, *, balanced: bool = False) -> Result:
    """Pairs in each cell of similarity × interference, named by lower edges.

    It counts the whole survey, with the groups' grid continued beyond their range. With
    `balanced=True` it counts the run's pairs after balancing. `pool=True` sums over the runs.

    >>> int(analysis.survey_counts(run).pairs.sum()) == len(run.survey())
    True
    """
    check_flags(balanced=balanced)
    runs = [as_stored(run) for run in runs]
    if choices.pool:
        require_poolable(runs, None)
        bins = {run.name: run.config.interference_bin for run in runs}
        require_same("interference bins", bins, "Count them without pool=True.")
    result = Result.start(runs, choices)
    cells = result.rows = pd.concat([_cells(run, balanced) for run in runs], ignore_index=True)
    if choices.pool and balanced:
        cells = cells.sort_values("run").drop_duplicates(["weights", "tokens"])
    return result.of(
        _summed(cells.assign(run=POOLED) if choices.pool else cells), balanced=balanced
    )


def _summed(cells: pd.DataFrame) -> pd.DataFrame:
    return in_order(cells.groupby(_CELL, sort=False)["pairs"].sum().reset_index(), _CELL)


def _has_survey(run: Snapshot) -> None:
    if not run.config.survey:
        raise lacks.no_survey(run)


def _cells(run: Snapshot, balanced: bool) -> pd.DataFrame:
    config = run.config
    _has_survey(run)
    if balanced:
        if run.partial and run.own.all():
            raise lacks.no_survey(run, "balanced set")
        bins = _lower_edges(interference_of(run)[:, 0], config.interference_bins)
        cells = run.pairs[["similarity_group"]].assign(tokens=run.tokens, interference_bin=bins)
        return cells.dropna().assign(pairs=1, run=run.name, weights=run.model.commit_hash)
    if run.survey.empty:
        raise lacks.no_survey(run)
    similarity, interference = run.survey.to_numpy().T
    edges = {
        "similarity_group": _lower_edges(similarity, config.similarity_groups),
        "interference_bin": _lower_edges(interference, config.interference_bins),
    }
    return pd.DataFrame(edges).value_counts().reset_index(name="pairs").assign(run=run.name)


def _lower_edges(values: Array, groups: Groups) -> Array:
    """Edges are exact decimals, continued to cover -1 to 1. The top cell includes 1."""
    below, above = (int((end - groups.start) / groups.width) for end in (-1, 1))
    edges = np.array([float(groups.start + i * groups.width) for i in range(below - 1, above + 1)])
    edges = edges[edges < 1]
    found = edges[(np.searchsorted(edges, values, side="right") - 1).clip(0)]
    return np.where(np.isnan(values), np.nan, found)


def _draw(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 4, the survey; or with `balanced=True` its Fig. 5, the balanced set.

    One panel per run. `pool=True` adds one for their sum.

    >>> survey, balanced = analysis.plot_survey(run), analysis.plot_survey(run, balanced=True)
    """
    each = _summed(result.rows)
    parts = [(run.name, run.config, each[each["run"] == run.name]) for run in result.runs]
    parts += [(POOLED, result.runs[0].config, result.table)] * result.choices.pool
    axes = canvas.panels([f"{name} ({counts['pairs'].sum():,} pairs)" for name, _, counts in parts])
    most, meshes = result.table["pairs"].to_numpy().max(initial=1), []
    for ax, (_, config, counts) in zip(axes, parts, strict=True):
        styles.label(ax, captions.grouping_axis(result), styles.INTERFERENCE)
        if counts.empty:
            styles.say(ax, "No pair lies in a group")
            continue
        x, column = _edges(counts["similarity_group"], float(config.similarity_groups.width))
        y, row = _edges(counts["interference_bin"], config.interference_bin)
        values = np.zeros((len(y) - 1, len(x) - 1))
        values[row, column] = counts["pairs"]
        meshes.append(draw_counts(ax, x, y, values, most))
    if meshes:
        count_bar(canvas.figure, meshes[0], axes)
    balanced = "The run's pairs in its groups, balanced ones included."
    canvas.notes.append(balanced if result.more["balanced"] else "The surveyed pairs of tokens.")
    canvas.notes.append("White cells are empty.")


def _edges(lower: pd.Series[float], width: float) -> tuple[Any, Any]:
    """The edges that span the cells, and each cell's place among them."""
    place = ((lower - lower.min()) / width).round().astype(int).to_numpy()
    return lower.min() + width * np.arange(place.max() + 2), place


def draw_counts(ax: Axes, x: Any, y: Any, counts: Any, most: float) -> Any:
    from matplotlib.colors import LogNorm

    scale = LogNorm(1, max(most, 10))
    return ax.pcolormesh(x, y, np.ma.masked_equal(counts, 0), norm=scale, cmap="viridis")


def count_bar(figure: Figure, mesh: Any, axes: Sequence[Axes]) -> None:
    bar = figure.colorbar(mesh, ax=list(axes), label="Pairs (log scale)", format="{x:,.0f}")
    most = mesh.get_clim()[1]
    steps = (1, 2, 5) if most < 1000 else (1,)
    bar.set_ticks([s * 10**power for power in range(10) for s in steps if s * 10**power <= most])
    bar.minorticks_off()


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    yield Entry("survey_counts", "Pairs in each cell of the survey", parts=[TABLE])
    for name, title, aside in (
        ("survey", "survey", "Fig. 4"),
        ("balanced", "balanced set", "Fig. 5"),
    ):
        options = {"balanced": True} if name == "balanced" else {}
        yield Entry(name, f"The {title}", options, [FIGURE], aside=aside)
        for suffix, own in made_alike(runs, ()):
            pooled, both = options | {"pool": True}, f"The {title}s and their sum"
            yield Entry(f"{name}_pooled{suffix}", both, pooled, [FIGURE], own, aside, combines=True)


SURVEY = Analysis(
    name="survey",
    table="survey_counts",
    title="The survey",
    section=SECTION,
    compute=survey_counts,
    draw=_draw,
    needs=_has_survey,
    takes=("pool",),
    entries=_entries,
)
