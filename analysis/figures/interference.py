"""Distributions of vocabulary interference (the paper's Figs. 4, 5, 6, 9, 12 and 16)."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.checks import check_flags
from nmph_db.analysis.figures import styles
from nmph_db.analysis.figures.groups import grouping_axis
from nmph_db.analysis.figures.kinds import curve, heat_map
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.figures.styles import COLOURS, PHASE_STYLES, Axes, Style
from nmph_db.analysis.layers import Layers
from nmph_db.analysis.levels import interference_of, levels_of
from nmph_db.analysis.paper.interference import around_forgetting, survey_counts
from nmph_db.analysis.pooling import require_same_groups, require_same_metric
from nmph_db.analysis.result import LEVELS, Result
from nmph_db.analysis.selection import OF_TIME, regrouped, select
from nmph_db.analysis.snapshot import Runs, read
from nmph_db.display import counted

_AXIS = "Vocabulary interference"
_THRESHOLD: Style = {"color": "black", "linestyle": "--", "linewidth": 0.9}
_OWN_PAIRS = "Interference before learning, without any balanced pairs."


def plot_interference(
    runs: Runs, *, layer: Layers = None, groups: str | int | None = None, figsize: Size = None
) -> Figure:
    """The paper's Fig. 6: the density of interference with its tertiles, and counts by level.

    >>> figure = analysis.plot_interference(run)
    """
    result = Result(regrouped(read(runs), groups, together=True))
    require_same_groups(result.runs, "Draw each alone.")
    with Sheet(result, levels_of(result, layer), figsize) as sheet:
        table, ((left, right),) = sheet.table, sheet.grid(1, 2)
        low, high = table[["low_threshold", "high_threshold"]].iloc[0]
        _density(sheet, left, table["interference"], {"color": COLOURS[0]})
        for cut in (low, high):
            left.axvline(cut, **sheet.legend.setdefault("tertiles", _THRESHOLD))
        name = result.runs[0].name if len(result.runs) == 1 else f"{len(result.runs)} runs"
        sheet.title(left, name, f"thresholds {low:.3f} and {high:.3f}")
        sheet.label(left, _AXIS, "Density")
        counts = pd.crosstab(table["level"], table["similarity_group"])
        counts = counts.reindex(index=LEVELS, columns=result.runs[0].edges[:-1], fill_value=0)
        _counts(sheet, right, counts, counts.max().max())
        sheet.label(right, grouping_axis(result), "Interference level")
        sheet.title(right, f"{counted(counts.sum().sum(), 'pair')} in the groups")
    return sheet.figure


def plot_survey(
    runs: Runs, *, balanced: bool = False, pool: bool = False, figsize: Size = None
) -> Figure:
    """The paper's Fig. 4, the survey; or with `balanced=True` its Fig. 5, the balanced set.

    One panel per run, or their sum with `pool=True`.

    >>> survey, balanced = analysis.plot_survey(run), analysis.plot_survey(run, balanced=True)
    """
    check_flags(balanced=balanced)
    result = Result(*select(runs, {"pool": pool}))
    with Sheet(result, survey_counts(result, balanced), figsize) as sheet:
        parts = {str(name): own for name, own in sheet.table.groupby("run", sort=False)}
        titles = [f"{name} ({counted(own['pairs'].sum(), 'pair')})" for name, own in parts.items()]
        for ax, (name, own) in zip(sheet.panels(titles), parts.items(), strict=True):
            config = result.run_called(name).config
            cells = own.round(9).set_index(["interference_bin", "similarity_group"])
            counts = cells["pairs"].unstack()
            counts = counts.reindex(
                index=_every_step(counts.index, config.interference_bin),
                columns=_every_step(counts.columns, float(config.similarity_groups.width)),
            )
            _counts(sheet, ax, counts, sheet.table["pairs"].max())
            sheet.label(ax, grouping_axis(result), _AXIS)
        which = "The run's pairs in its groups, balanced ones included."
        sheet.notes.insert(0, which if balanced else "The surveyed pairs of tokens.")
    return sheet.figure


def plot_forgetting(
    runs: Runs, *, at: Sequence[int] | None = None, figsize: Size = None, **choices: Any
) -> Figure:
    """The paper's Fig. 9: interference, and each group's mean similarity after learning.

    It shows the repetitions on either side of the start of forgetting, or the two in `at`.
    Interference is that at those repetitions if the run has it, else that before learning.

    >>> figure = analysis.plot_forgetting(run, at=run.config.grid[-2:])
    """
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    result = Result(*select(runs, choices, ("groups", *OF_TIME)))
    table = pd.concat(around_forgetting(result, run, at) for run in result.runs)
    with Sheet(result, table, figsize) as sheet:
        rows = sheet.grid(len(result.runs), 2, share_y="row")
        for run, axes in zip(result.runs, rows, strict=True):
            scale = ScalarMappable(Normalize(run.edges[0], run.edges[-1]), styles.shades())
            own = table[table["run"] == run.name].groupby("repetition", sort=False)
            for ax, (point, pairs) in zip(axes, own, strict=False):
                phase, later = pairs[["phase", "after_learning"]].iloc[0]
                _density(sheet, ax, pairs["interference"], {"color": PHASE_STYLES[phase]["color"]})
                means = pairs.groupby("similarity_group")["similarity"].mean()
                for colour, mean in zip(scale.to_rgba(means.index.to_numpy()), means, strict=True):
                    ax.axvline(mean, color=colour, linestyle="--", linewidth=0.9)
                when = "at this repetition" if later else "before learning"
                sheet.title(ax, run.name, f"r = {point:,} ({phase})")
                sheet.label(ax, f"Interference {when}; similarity", "Density")
            axes[1].sharex(axes[0])
            axes[0].autoscale(axis="x")
            sheet.figure.colorbar(scale, ax=axes, label="Similarity group")
        sheet.notes.append("Curves: density of interference. Dashed: each group's mean similarity.")
        sheet.note_identical()
    return sheet.figure


def plot_interference_by_vocabulary(runs: Runs, *, figsize: Size = None) -> Figure:
    """The paper's Fig. 12: interference of pairs from each vocabulary, in one panel per model.

    >>> figure = analysis.plot_interference_by_vocabulary([run])
    """
    result = Result(read(runs))
    require_same_metric(result.runs, "Draw them in separate figures.")
    table = pd.concat(
        run.pairs[["x", "y", "tokens"]].assign(
            model=f"{PurePath(run.model.name).name} (layer {run.layer})",
            commit=run.model.commit_hash,
            vocabulary=run.config.pairs or run.config.vocabulary,
            interference=interference_of(run, [run.layer])[run.layer],
        )
        for run in result.runs
    )
    table = table.drop_duplicates(["model", "commit", "vocabulary", "tokens"])
    with Sheet(result, table.drop(columns="tokens"), figsize) as sheet:
        parts = [own for _, own in table.groupby(["model", "commit"], sort=False)]
        axes = sheet.panels([own["model"].iloc[0] for own in parts])
        for ax, own in zip(axes, parts, strict=True):
            for name, pairs in own.groupby("vocabulary", sort=False):
                look = {"color": styles.series_style(len(sheet.legend))["color"]}
                _density(sheet, ax, pairs["interference"], sheet.legend.setdefault(str(name), look))
            sheet.label(ax, _AXIS, "Density")
        sheet.notes.append(_OWN_PAIRS)
    return sheet.figure


def plot_interference_by_layer(runs: Runs, *, figsize: Size = None) -> Figure:
    """The paper's Fig. 16: the distribution of interference at each layer, in one panel per run.

    >>> figure = analysis.plot_interference_by_layer(run)
    """
    result, parts = Result(read(runs)), {}
    shares = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
    for run in result.runs:
        values = interference_of(run, range(run.model.layers + 1)).loc[run.pairs.index]
        parts[run.name] = pd.DataFrame({name: values.quantile(at) for name, at in shares.items()})
    with Sheet(result, pd.concat(parts, names=["run"]).reset_index(), figsize) as sheet:
        sheet.legend["median"] = styles.series_style(0)
        for ax, own in zip(sheet.panels(list(parts), share_y=True), parts.values(), strict=True):
            for low, high, colour in ((5, 95, "#DDDAF0"), (25, 75, "#ABA3D6")):
                ax.fill_between(own.index, own[f"p{low}"], own[f"p{high}"], color=colour, lw=0)
                sheet.legend[f"middle {high - low}%"] = {"color": colour, "linewidth": 7}
            curve(sheet, ax, own.index, own["median"], sheet.legend["median"])
            styles.whole_ticks(ax.xaxis)
            sheet.label(ax, "Layer", _AXIS)
        sheet.notes.append(_OWN_PAIRS)
    return sheet.figure


def _density(sheet: Sheet, ax: Axes, sample: pd.Series[float], style: Style) -> None:
    """A Gaussian kernel density, or a single line for a sample without spread."""
    values = sample.dropna().to_numpy()
    if len(values) > 1 and np.ptp(values) > 1e-9:
        density = scipy.stats.gaussian_kde(values)
        margin = 3 * density.factor * values.std()
        x = np.linspace(max(values.min() - margin, -1), min(values.max() + margin, 1), 300)
        ax.fill_between(x, density(x), color=style["color"], alpha=0.15, linewidth=0)
        curve(sheet, ax, x, density(x), style)
    elif len(values):
        ax.axvline(values[0], **style)
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)


def _counts(sheet: Sheet, ax: Axes, counts: pd.DataFrame, most: float) -> None:
    from matplotlib.colors import LogNorm

    scale = LogNorm(1, max(most, 10))
    heat_map(sheet, ax, counts.where(counts > 0), "Pairs (log scale)", norm=scale)
    sheet.notes.append("Cells go by their lower edges. White ones are empty.")


def _every_step(edges: pd.Index[Any], width: float) -> list[float]:
    """The lower edges from the first to the last, with those of empty cells."""
    count = round((edges.max() - edges.min()) / width) + 1
    return [round(edges.min() + width * step, 9) for step in range(count)]
