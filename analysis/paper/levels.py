"""Does vocabulary interference matter to change, beyond initial similarity?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core.alike import made_alike
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.choices import VALUE, Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_groups
from nmph_db.analysis.core.estimates import start_correlation
from nmph_db.analysis.core.levels import interference_of
from nmph_db.analysis.core.observations import labelled, observe
from nmph_db.analysis.core.phase_rules import main_phase
from nmph_db.analysis.core.result import LEVELS, Result, in_order
from nmph_db.analysis.core.snapshot import POOLED, Snapshot
from nmph_db.analysis.core.text import q_text, signed
from nmph_db.analysis.core.word_errors import clustered_fit, doubts_of_slopes, numbered
from nmph_db.analysis.topics.change import BY_GROUP, group_means, has_change
from nmph_db.analysis.topics.u_shape import U_SHAPE, places_of_u
from nmph_db.config.grid import format_grid

SECTION = "Interference"
TERMS = ("intercept", "similarity", "interference", "similarity:interference")
_STATISTICS = ["estimate", "se", "ci_low", "ci_high", "t", "p"]
_OF_THE_TEST = ["df", "carriers"]


def _has_levels(run: Snapshot) -> None:
    has_change(run)
    interference_of(run)


def _draw(canvas: Canvas, result: Result) -> None:
    """The paper's main result: change at low, mid and high vocabulary interference.

    Balanced pairs are included.

    >>> figure = analysis.plot_change_by_level(run)
    """
    captions.by_run(result)
    for ax, name, level, own in canvas.facets(result, "level"):
        for phase, cells in own.groupby("phase", sort=False):
            draw_groups(canvas, ax, result, cells, styles.PHASE_STYLES[str(phase)])
        cuts = {
            tuple(two) for run, two in result.more["thresholds"].items() if name in (run, POOLED)
        }
        span = ""
        if len(cuts) == 1:
            low, high = (f"{cut:.3f}" for cut in cuts.pop())
            span = [f" (≤ {low})", f" ({low}–{high})", f" (> {high})"][LEVELS.index(level)]
        styles.title(ax, name, f"{level} interference{span}")
    canvas.marks.clear()  # a list of pairs has no levels, and no balanced pairs
    canvas.legend = captions.phase_legend(result.table)
    canvas.notes.append(captions.group_note(result))


def interference_regression(runs: Sequence[Snapshot], choices: Choices) -> Result:
    """Regress change on initial similarity, interference and their product, in each phase.

    One point per pair, balanced pairs included, with errors as in `regress`. Both predictors are
    centred, so each main effect is the slope at the other's mean. `q` leaves intercepts out.
    `start_correlation` is that of later with initial similarity.

    >>> analysis.interference_regression(run).term.unique().tolist()
    ['intercept', 'similarity', 'interference', 'similarity:interference']
    """
    result, parts = observe(runs, choices.but(with_interference=True)), []
    for key, cell in labelled(result).groupby(choices.keys, sort=False):
        own = result.rows.loc[cell.index]
        own = own[own["value"].notna() & (choices.identical | ~own["identical"])]
        named = pd.DataFrame({**dict(zip(choices.keys, key, strict=True)), "term": TERMS})
        parts.append(
            named.join(_fit(own, choices.alpha)).assign(
                q=np.nan,
                n=len(own),
                cues=own["x_word"].nunique(),
                start_correlation=start_correlation(own),
                repetitions="; ".join(map(format_grid, cell["points"].unique())),
            )
        )
    table = in_order(pd.concat(parts), choices.keys)
    is_slope = table["term"] != "intercept"
    result.tell(*doubts_of_slopes(table[is_slope]))
    q = choices.criteria.corrected(table["p"].where(is_slope), table["run"])
    return result.of(table.assign(q=q).drop(columns=_OF_THE_TEST))


def _fit(rows: pd.DataFrame, alpha: float) -> pd.DataFrame:
    runs = pd.get_dummies(rows["run"], dtype=float).to_numpy()
    if rows["x_word"].nunique() <= len(TERMS) + runs.shape[1]:
        return pd.DataFrame(np.nan, range(len(TERMS)), [*_STATISTICS, *_OF_THE_TEST])
    similarity, interference = (rows[n] - rows[n].mean() for n in ("initial", "interference"))
    terms = [np.ones(len(rows)), similarity, interference, similarity * interference]
    design = np.column_stack([*terms, runs[:, 1:] - runs[:, :1]])
    fit = clustered_fit(rows["value"].to_numpy(), design, numbered(rows), alpha)
    return fit[_STATISTICS].where(fit["se"].notna(), axis=0).join(fit[_OF_THE_TEST])


def _say(run: Snapshot) -> Iterator[str]:
    table = REGRESSION.kept(run).table
    phase = main_phase(table["phase"])
    terms = table[table["phase"] == phase].set_index("term")
    slope, (main, joint) = terms["estimate"]["interference"], terms["q"][list(TERMS[2:])]
    if not np.isnan(main):
        yield (
            f"At the mean initial similarity, the slope of change on interference in {phase} is "
            f"{signed(slope)}, which is {_verdict(main)}. Their interaction is {_verdict(joint)}."
        )
    shapes = U_SHAPE.kept(run, by="level").table
    for level, found in shapes[shapes["is_u"]].groupby("level", sort=False):
        yield f"At {level} interference, change is a U {places_of_u(found, 'zero')}."


def _verdict(q: float, alpha: float = 0.05) -> str:
    if np.isnan(q):
        return "untested"
    return f"{'reliable' if q < alpha else 'inconclusive'} ({q_text(q, alpha)})"


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    yield Entry("change_by_level", BY_LEVEL.title, aside="main result")
    for suffix, own in made_alike(runs, ()):
        name, title = f"change_by_level_pooled{suffix}", "Pooled change by level of interference"
        yield Entry(name, title, {"pool": True}, BOTH, own, combines=True)


BY_LEVEL: Analysis = Analysis(
    name="change_by_level",
    title="Change by level of interference",
    section=SECTION,
    compute=group_means,
    draw=_draw,
    needs=_has_levels,
    takes=BY_GROUP,
    sets={"by": "level"},
    entries=_entries,
)
REGRESSION: Analysis = Analysis(
    name="interference_regression",
    table="interference_regression",
    title="Regression of change on similarity and interference",
    section=SECTION,
    compute=interference_regression,
    say=_say,
    needs=_has_levels,
    takes=(*VALUE, "identical", "correct_only", "pool", "alpha", "family"),
)
