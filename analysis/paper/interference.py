"""Distributions of vocabulary interference (the paper's Figs. 6, 12 and 16)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

import pandas as pd

from nmph_db.analysis.core.alike import OF_SURVEY, made_alike
from nmph_db.analysis.core.analysis import FIGURE, Analysis, Entry
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_density
from nmph_db.analysis.core.drawing.styles import COLOURS, INTERFERENCE, Style
from nmph_db.analysis.core.levels import interference_levels, interference_of
from nmph_db.analysis.core.pooling import require_same_groups, require_same_metric
from nmph_db.analysis.core.result import LEVELS, Result, in_order
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.paper.levels import SECTION
from nmph_db.analysis.paper.survey import count_bar, draw_counts
from nmph_db.display import counted

_THRESHOLD: Style = {"color": "black", "linestyle": "--", "linewidth": 0.9}


def _draw_levels(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 6: the density of interference with its tertiles, and counts by level.

    The runs are taken together, unless `per_run`.

    >>> figure = analysis.plot_interference(run)
    """
    parts = [[run] for run in result.runs] if result.choices.per_run else [list(result.runs)]
    for part, (left, right) in zip(parts, canvas.grid(len(parts), 2), strict=True):
        require_same_groups(part, "Pass per_run=True.")
        own = result.table[result.table["run"].isin([run.name for run in part])]
        name = part[0].name if len(part) == 1 else f"{len(part)} runs"
        low, high = result.more["thresholds"][part[0].name]
        draw_density(left, own["interference"], {"color": COLOURS[0]})
        for cut in (low, high):
            left.axvline(cut, **_THRESHOLD)
        styles.title(left, name, f"thresholds {low:.3f} and {high:.3f}")
        styles.label(left, INTERFERENCE, "Density")
        edges, counts = part[0].edges, pd.crosstab(own["level"], own["similarity_group"])
        values = counts.reindex(index=LEVELS, columns=edges[:-1], fill_value=0).to_numpy()
        count_bar(canvas.figure, draw_counts(right, edges, range(4), values, values.max()), [right])
        right.set_yticks([0.5, 1.5, 2.5], LEVELS)
        styles.label(right, captions.grouping_axis(result), "Interference level")
        styles.title(right, f"{counted(int(values.sum()), 'pair')} in the groups")
    canvas.legend, canvas.notes = {"tertiles": _THRESHOLD}, ["White cells are empty."]


def level_counts(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """Pairs in each interference level and similarity group, with the levels' thresholds.

    >>> analysis.level_counts(run).columns[:3].tolist()
    ['run', 'level', 'similarity_group']
    """
    levels, keys = interference_levels(runs, choices), ["run", "level", "similarity_group"]
    table = levels.table.groupby(keys, sort=False, dropna=False).agg(
        pairs=("pair_id", "size"),
        low_threshold=("low_threshold", "first"),
        high_threshold=("high_threshold", "first"),
    )
    return levels.of(in_order(table.reset_index(), keys))


def _vocabulary(run: Snapshot) -> str:
    return run.config.pairs or run.config.vocabulary


def _by_vocabulary(runs: Sequence[Snapshot], choices: Choices) -> Result:
    require_same_metric(runs, "Draw them in separate figures.")
    table = pd.concat(
        run.pairs[["x_id", "y_id"]].assign(
            model=f"{PurePath(run.model.name).name} (layer {run.layer})",
            commit=run.model.commit_hash,
            vocabulary=_vocabulary(run),
            interference=interference_of(run)[:, 0],
            tokens=run.tokens,
        )[run.own]
        for run in runs
    )
    table = table.drop_duplicates(["model", "commit", "vocabulary", "tokens"])
    return Result.start(runs, choices).of(table.drop(columns="tokens"))


def _draw_vocabularies(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 12: interference of pairs from each vocabulary, in one panel per model.

    Runs of one model, layer and vocabulary are taken together, without their balanced pairs.

    >>> figure = analysis.plot_interference_by_vocabulary([run])
    """
    parts = [own for _, own in result.table.groupby(["model", "commit"], sort=False)]
    for ax, own in zip(canvas.panels([own["model"].iloc[0] for own in parts]), parts, strict=True):
        for name, pairs in own.groupby("vocabulary", sort=False):
            look = {"color": COLOURS[len(canvas.legend) % len(COLOURS)]}
            draw_density(ax, pairs["interference"], canvas.legend.setdefault(str(name), look))
        styles.label(ax, INTERFERENCE, "Density")
    canvas.notes.append(_own_pairs(result))


def _by_layer(runs: Sequence[Snapshot], choices: Choices) -> Result:
    shares = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
    parts = {}
    for run in runs:
        values = pd.DataFrame(interference_of(run, range(run.model.layers + 1))[run.own])
        parts[run.name] = pd.DataFrame({name: values.quantile(at) for name, at in shares.items()})
    return Result.start(runs, choices).of(pd.concat(parts, names=["run", "layer"]).reset_index())


def _draw_layers(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 16: the distribution of interference at each layer, in one panel per run.

    >>> figure = analysis.plot_interference_by_layer(run)
    """
    canvas.legend = {"median": {"color": COLOURS[0], "marker": "o", "markersize": 2.5}}
    axes = canvas.panels([run.name for run in result.runs], share_y=True)
    for ax, (_, own) in zip(axes, result.table.groupby("run", sort=False), strict=True):
        for low, high, colour in ((5, 95, "#DDDAF0"), (25, 75, "#ABA3D6")):
            ax.fill_between(
                own["layer"], own[f"p{low}"], own[f"p{high}"], color=colour, linewidth=0
            )
            canvas.legend[f"middle {high - low}%"] = {"color": colour, "linewidth": 7}
        ax.plot(own["layer"], own["median"], **canvas.legend["median"])
        styles.whole_ticks(ax.xaxis)
        styles.label(ax, "Layer", INTERFERENCE)
    canvas.notes.append(_own_pairs(result))


def _own_pairs(result: Result) -> str:
    balanced = not all(run.own.all() for run in result.runs)
    return "Interference before learning." + " Balanced pairs are left out." * balanced


def _level_entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    yield Entry("interference", "Interference and its levels", parts=[FIGURE], aside="Fig. 6")
    for suffix, own in made_alike(runs, ()):
        name, title = f"interference_pooled{suffix}", "Pooled interference levels"
        yield Entry(name, title, {}, [FIGURE], own, "Fig. 6", combines=True)


def _vocabulary_entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    for suffix, own in made_alike(runs, ("vocabulary", "pairs", "repetitions", *OF_SURVEY)):
        if len(set(map(_vocabulary, own))) > 1:
            name, title = f"interference_by_vocabulary{suffix}", "Interference by vocabulary"
            yield Entry(name, title, {}, [FIGURE], own, "Fig. 12", combines=True)


LEVEL_OF_EACH = Analysis(
    name="interference",
    table="interference_levels",
    title="Interference and its levels",
    section=SECTION,
    compute=interference_levels,
    draw=_draw_levels,
    needs=interference_of,
    takes=("layer", "groups", "per_run"),
    entries=_level_entries,
)
LEVEL_COUNTS = Analysis(
    name="level_counts",
    table="level_counts",
    title="Pairs by level and group",
    section=SECTION,
    compute=level_counts,
    needs=interference_of,
    takes=("layer", "groups", "per_run"),
)
BY_VOCABULARY = Analysis(
    name="interference_by_vocabulary",
    title="Interference by vocabulary",
    section=SECTION,
    compute=_by_vocabulary,
    draw=_draw_vocabularies,
    needs=interference_of,
    entries=_vocabulary_entries,
    several_runs=True,
)
INTERFERENCE_BY_LAYER = Analysis(
    name="interference_by_layer",
    title="Interference by layer",
    section="Layers",
    compute=_by_layer,
    draw=_draw_layers,
    needs=interference_of,
    entries=[
        Entry("interference_by_layer", "Interference by layer", {}, [FIGURE], aside="Fig. 16")
    ],
)
