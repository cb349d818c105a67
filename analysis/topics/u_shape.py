"""Is change against initial similarity a U, and does its trough lie below zero?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import OF_INTERFERENCE, made_alike
from nmph_db.analysis.core.analysis import TABLE, Analysis, Entry
from nmph_db.analysis.core.cells import repetitions_of
from nmph_db.analysis.core.checks import check_choice
from nmph_db.analysis.core.choices import TEST, Choices
from nmph_db.analysis.core.doubts import these_shams_only
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_pairs
from nmph_db.analysis.core.drawing.styles import GREY, PHASE_STYLES, Axes, Style
from nmph_db.analysis.core.estimates import Criteria, cell_names, number_cells, start_correlation
from nmph_db.analysis.core.notices import LackError, Notice
from nmph_db.analysis.core.observations import labelled, observe
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import capital, listing, signed
from nmph_db.analysis.core.two_lines import TwoLines, two_lines
from nmph_db.analysis.core.values import MOVEMENTS
from nmph_db.analysis.core.word_errors import numbered
from nmph_db.analysis.topics.change import SECTION, has_change
from nmph_db.analysis.topics.contrasts import controls_of

# Below this correlation, where a pair started explains under a tenth of where it ends up.
FORGOTTEN_BELOW = 0.3
DEPTHS = ("10%", "30%", "50%", "70%", "90%", "100%")

_LEADING = ["n", "breakpoint", "slope_low", "slope_high", "p", "q", "is_u", "differentiates"]
_LINES: Style = {"color": "black", "linewidth": 1.6}
_IDENTICAL: Style = {"color": GREY, "marker": "x", "markeredgewidth": 1, "linestyle": "none"}


def u_shape(runs: Sequence[Snapshot], choices: Choices, *, against: str = "layer") -> Result:
    """The two-lines test of change against initial similarity: one row per run and phase.

    `is_u` needs a significant fall and then a significant rise. Without one, `verdict` says whether
    the test was `inconclusive` or `untested`: it can never show that there is no U.
    `differentiates` (for another `value`, `trough_below_zero`) says whether the lowest stretch lies
    below zero. `is_u_with_identical` gives the result with any pairs of a token with itself.

    Initial similarity is that of the layer and condition analysed, or with `against="search"` the
    one that defines the groups. `start_correlation` is its correlation with later similarity.

    >>> table = analysis.u_shape(run)
    >>> supports_nmph = table.is_u & table.differentiates
    >>> against_control = analysis.u_shape(run, baseline="unpaired")
    """
    check_choice("against", against, ("layer", "search"))
    return tested_shapes(observe(runs, choices), against)


def tested_shapes(result: Result, against: str = "layer") -> Result:
    rows, choices = result.rows, result.choices
    lacks.require_pair(result.runs, choices.conditions)
    if against == "search":
        rows["initial"] = rows["search_initial"]
    cell = number_cells(labelled(result), choices.keys)
    table = cell_names(labelled(result), choices.keys, cell)

    def test(value: pd.Series[float]) -> pd.DataFrame:
        fits = fit_shapes(rows.assign(value=value), cell, choices.alpha)
        fits = judged_shapes(fits, table["run"], choices.criteria)
        return fits[[*_LEADING, *fits.columns.drop(_LEADING)]]

    everything, counts = test(rows["value"]), ~rows["identical"] | choices.identical
    table = table.join(everything if counts.all() else test(rows["value"].where(counts)))
    table["identical_share"] = rows["identical"].groupby(cell).mean()
    if not choices.identical:
        table = table.join(everything[["q", "is_u"]].add_suffix("_with_identical"))
    correlations = {key: start_correlation(part) for key, part in rows[counts].groupby(cell)}
    table["start_correlation"] = pd.Series(correlations, dtype=float)
    if choices.effects != MOVEMENTS:
        table = table.rename(columns={"differentiates": "trough_below_zero"})
    table["repetitions"] = repetitions_of(rows, cell)
    result.tell(*these_shams_only(result.runs, choices.baseline))
    if choices.pool and table["is_u"].any() and len(result.runs) > 1:
        text = "A pooled U describes the runs' average. Check that single runs show it too."
        result.tell(Notice("pooled_u", text))
    return result.of(in_order(table, choices.keys), against=against)


def fit_shapes(rows: pd.DataFrame, cell: pd.Series[int], alpha: float) -> pd.DataFrame:
    def fit(own: pd.DataFrame) -> TwoLines:
        x, y, run = (own[name].to_numpy() for name in ("initial", "value", "run"))
        return two_lines(x, y, numbered(own), run, alpha)

    fits = [fit(part.dropna(subset="value")) for _, part in rows.groupby(cell)]
    return pd.DataFrame(fits).assign(n=rows["value"].groupby(cell).count())


def judged_shapes(fits: pd.DataFrame, run: pd.Series[Any], criteria: Criteria) -> pd.DataFrame:
    """Add the corrected test and the verdicts to rows of `TwoLines`."""
    p = fits[["p_low", "p_high"]].max(axis=1, skipna=False)
    q = criteria.corrected(p, run)
    is_u = (q < criteria.alpha) & (fits["slope_low"] < 0) & (fits["slope_high"] > 0)
    verdict = np.select([is_u, q.isna()], ["found", "untested"], "inconclusive")
    return fits.assign(p=p, q=q, is_u=is_u, differentiates=fits["trough_high"] < 0, verdict=verdict)


def verdict_of(fit: pd.Series[Any]) -> str:
    return f"a U (q = {fit['q']:.2g})" if fit["is_u"] else f"U {fit['verdict']}"


def start_axis(result: Result, name: str) -> str:
    """Unlike a group, a pair's start here is that of the layer and the condition shown."""
    if result.more.get("against") == "search":
        return captions.grouping_axis(result)
    rows, condition = labelled(result), result.choices.condition
    place = result.layers[str(rows["layer"][rows["run"] == name].iloc[0])].name
    design = "" if condition == PAIRED else f" of {condition}"
    return f"Similarity at r = 1{design}, at {place}"


def _draw(canvas: Canvas, result: Result) -> None:
    """Every pair's change, with the two lines that `u_shape` fits, in one panel per run and phase.

    >>> figure = analysis.plot_u_shape(run)
    """
    captions.by_run(result)
    names = labelled(result)["run"]
    for ax, name, phase, fits in canvas.facets(result):
        if len(fits):
            fit = fits.iloc[0]
            pairs = result.rows[(names == name) & (result.rows["phase"] == phase)]
            draw_shape(canvas, ax, result, pairs, fit, PHASE_STYLES[phase])
            styles.title(ax, name, f"{phase}: {verdict_of(fit)}")
            styles.label(ax, start_axis(result, name), result.choices.label)
    canvas.notes.append(
        "One point per pair. A U needs a significant fall, then a significant rise."
    )
    canvas.notes.append("Lines allow for each run's own level." * result.choices.pool)
    canvas.notes.append(captions.pairs_note(result))


def draw_shape(
    canvas: Canvas, ax: Axes, result: Result, pairs: pd.DataFrame, fit: pd.Series[Any], look: Style
) -> None:
    distinct, same = pairs[~pairs["identical"]], pairs[pairs["identical"]]
    draw_pairs(canvas, ax, distinct["initial"], distinct["value"], distinct, look)
    if len(same):
        draw_pairs(canvas, ax, same["initial"], same["value"], same, _IDENTICAL)
        canvas.legend["x = y pair" + " (not fitted)" * (not result.choices.identical)] = _IDENTICAL
    if not np.isnan(point := fit["breakpoint"]):
        fitted = (pairs if result.choices.identical else distinct)["initial"]
        for side, end in (("low", fitted.min()), ("high", fitted.max())):
            start = fit[f"start_{side}"]
            ax.plot([point, end], [start, start + fit[f"slope_{side}"] * (end - point)], **_LINES)
        canvas.legend["two-lines fit"] = _LINES
    styles.zero_line(ax)


def slopes(fit: pd.Series[Any]) -> str:
    return (
        f"the slope is {signed(fit['slope_low'])} below an initial similarity of "
        f"{fit['breakpoint']:.2f}, and {signed(fit['slope_high'])} above it"
    )


def places_of_u(found: pd.DataFrame, zero: str) -> str:
    """The phases that have a U, sorted by whether it dips."""
    return ", and ".join(
        f"in {listing(part['phase'])}, with a trough {'' if dips else 'not reliably '}below {zero}"
        for dips, part in found.groupby("differentiates", sort=False)
    )


def _say(run: Snapshot) -> Iterator[str]:
    table = U_SHAPE.kept(run).table
    for _, fit in table.iterrows():
        subject = f"in {fit['phase']}, the test for a U"
        if fit["verdict"] == "untested":
            yield capital(f"{subject} has too little data or variation.")
            continue
        outcome = f"finds one (q = {fit['q']:.2g})" if fit["is_u"] else "is inconclusive"
        trough = [signed(fit[f"trough_{part}"]) for part in ("mean", "low", "high")]
        yield capital(
            f"{subject} {outcome}: {slopes(fit)}. The lowest stretch ({trough[0]}, interval "
            f"{trough[1]} to {trough[2]}) {'lies' if fit['differentiates'] else 'is not reliably'} "
            f"below zero. Similarity correlates {fit['start_correlation']:+.2f} with its start."
        )
    for notice in doubts_of_u(run, table):
        yield notice.text
    for control in controls_of(run):
        with suppress(LackError):
            against = U_SHAPE.kept(run, baseline=control).table
            if len(found := against[against["is_u"]]):
                yield f"The difference from {control} is a U {places_of_u(found, 'the control')}."
            elif len(lost := against.dropna(subset="q").merge(table[table["is_u"]], on="phase")):
                yield f"Against {control}, the U in {listing(lost['phase'])} is inconclusive."


def doubts_of_u(run: Snapshot, table: pd.DataFrame) -> Iterator[Notice]:
    """For one run's rows of `u_shape`."""
    if len(made := table[table["is_u_with_identical"] & ~table["is_u"]]):
        text = (
            f"A U appears in {listing(made['phase'])} only if pairs of a token with itself are "
            "counted. They are no test of the hypothesis."
        )
        yield Notice("u_of_identical", text, run.name)
    if len(forgotten := table[table["start_correlation"].abs() < FORGOTTEN_BELOW]):
        where = "" if set(table["phase"]) == {"all"} else f" in {listing(forgotten['phase'])}"
        text = (
            f"Similarity{where} is barely related to where pairs started. That alone makes change "
            "slope downward."
        )
        yield Notice("start_forgotten", text, run.name)


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    def table(name: str, title: str, section: str, **options: object) -> Entry:
        return Entry(f"u_shape_{name}", title, options, [TABLE], section=section)

    some = any((run.identical & run.own).any() for run in runs)
    yield Entry("u_shape", "Is it a U?")
    title = "The test for a U, with the x = y pairs"
    yield Entry("u_shape_with_identical", title, {"identical": True}, [TABLE], shown=some)
    for suffix, own in made_alike(runs, OF_INTERFERENCE):
        title = "The test for a U, pooled over runs"
        yield Entry(f"u_shape_pooled{suffix}", title, {"pool": True}, [TABLE], own, combines=True)
    for name in lacks.CONTROLS[::-1]:
        yield table(f"vs_{name}", f"The test for a U, against {name}", "Controls", baseline=name)
    yield table("by_level", "The test for a U, by level", "Interference", by="level")
    yield table(
        "by_layer", "The test for a U, by depth", "Layers", layer=list(DEPTHS), against="search"
    )


U_SHAPE = Analysis(
    name="u_shape",
    table="u_shape",
    title="Each pair, and the test for a U",
    section=SECTION,
    compute=u_shape,
    draw=_draw,
    say=_say,
    needs=has_change,
    takes=TEST,
    entries=_entries,
)
