"""Low, mid and high similarity categories, and their course through the phases (Fig. 10)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import OF_INTERFERENCE, made_alike
from nmph_db.analysis.core.analysis import FIGURE, TABLE, Analysis, Entry
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.drawing import styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import aligned_mean, draw_band
from nmph_db.analysis.core.estimates import cell_means, cell_names, number_cells
from nmph_db.analysis.core.observations import observe
from nmph_db.analysis.core.result import LEVELS, Result, in_order
from nmph_db.analysis.core.snapshot import POOLED, Snapshot
from nmph_db.analysis.core.word_errors import numbered
from nmph_db.analysis.topics.change import SECTION, group_means, has_groups
from nmph_db.analysis.topics.phases import phases

_TAKES = ("condition", "groups", "identical", "pool", "alpha", "family", *TIME)


def categories(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """Each group's category: mid if it differentiates in consolidation, low below, high above.

    A group between two mid groups that is not significant itself has no row. A run with no mid
    group has no rows at all, and a warning says so.

    >>> analysis.categories(run).columns[:3].tolist()
    ['run', 'similarity_group', 'category']
    """
    result = group_means(runs, choices)
    tests, group = result.table, result.table["similarity_group"]
    is_mid = (tests["phase"] == "consolidation") & (tests["effect"] == "differentiation")
    mid = group.where(is_mid).groupby(tests["run"])
    places = [is_mid, group < mid.transform("min"), group > mid.transform("max")]
    category = np.select(places, ["mid", "low", "high"], "")
    table = tests.assign(category=category)[["run", "similarity_group", "category"]]
    table = in_order(table[category != ""].drop_duplicates(), ["run", "similarity_group"])
    for run in runs:
        if (name := POOLED if choices.pool else run.name) not in set(table["run"]):
            result.tell(lacks.lack(run, "similarity categories", f": {_why(result, name)}").notice)
    return result.of(table)


def _why(result: Result, name: str) -> str:
    if "consolidation" in result.points[name]:
        return "no group differentiates significantly in consolidation"
    return "no trial lies in a consolidation phase"


def category_change(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """Mean change of each category: one row per run, category and repetition after the first.

    With `pool=True` all runs share the pooled categories.

    >>> analysis.category_change(run).columns[:4].tolist()
    ['run', 'category', 'repetition', 'phase']
    """
    groups, result = categories(runs, choices), observe(runs, choices.but(by=("repetition",)))
    on = ["similarity_group"] if choices.pool else ["run", "similarity_group"]
    rows = result.rows[choices.identical | ~result.rows["identical"]]
    rows = rows.merge(groups.table[[*on, "category"]], on=on)
    keys = ["run", "category", "repetition", "phase"]
    cell = number_cells(rows, keys)
    means = cell_means(cell, rows["value"], numbered(rows))[["n", "mean", "sem"]]
    places = phases(runs, choices).table[["run", "repetition", "position"]]
    table = cell_names(rows, keys, cell).join(means).merge(places, on=["run", "repetition"])
    result.tell(*groups.notices)
    return result.of(in_order(table, keys[:3]))


def _draw(canvas: Canvas, result: Result) -> None:
    """The paper's Fig. 10: change of low, mid and high similarity pairs through the phases.

    One panel per run, or their mean with `pool=True`.

    >>> figure = analysis.plot_categories(run)
    """
    table, names = result.table, list(result.points)
    several = table["run"].nunique() > 1 and result.choices.pool
    # Change is 0 at the first repetition by definition.
    origin = pd.DataFrame({"position": [0.0], "mean": 0.0, "sem": 0.0, "phase": "encoding"})
    for ax, name in zip(canvas.panels(names, share_y=True), names, strict=True):
        own = table if result.choices.pool else table[table["run"] == name]
        for category, cells in own.groupby("category", sort=False):
            look = {"color": styles.COLOURS[LEVELS.index(category)]}
            canvas.legend[f"{category} similarity"] = look
            curves = [pd.concat([origin, curve]) for _, curve in cells.groupby("run")]
            whole = tuple(curves[0][column].to_numpy() for column in ("position", "mean", "sem"))
            for x, mean, error in aligned_mean(curves, "mean").values() if several else [whole]:
                draw_band(ax, x, mean, error, look["color"])
                ax.plot(x, mean, color=look["color"])
        if own.empty:
            styles.say(ax, f"No categories: {_why(result, name)}")
        styles.phase_axis(ax, result.choices.label)
        styles.zero_line(ax)
    if len(table):
        canvas.notes.append(
            f"Means ± standard error across {'runs' if several else 'pairs'}. Mid is the groups "
            "that differentiate significantly in consolidation, so its dip there is by selection."
        )


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    yield Entry("categories", COURSE.title, parts=[FIGURE], aside="Fig. 10")
    for suffix, own in made_alike(runs, OF_INTERFERENCE):
        name, title = f"categories_pooled{suffix}", "Pooled similarity categories"
        yield Entry(name, title, {"pool": True}, [FIGURE], own, "Fig. 10", combines=True)


COURSE: Analysis = Analysis(
    name="categories",
    table="category_change",
    title="Similarity categories through the phases",
    section=SECTION,
    compute=category_change,
    draw=_draw,
    needs=has_groups,
    takes=_TAKES,
    entries=_entries,
)
CATEGORIES = Analysis(
    name="category_of_each_group",
    table="categories",
    title="Similarity categories",
    section=SECTION,
    compute=categories,
    needs=has_groups,
    takes=_TAKES,
    entries=[Entry("categories", "Similarity categories", parts=[TABLE])],
)
