"""Do the columns of supplied pairs predict learning or change, beyond initial similarity?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.alike import sets_of
from nmph_db.analysis.core.analysis import BOTH, TABLE, Analysis, Entry
from nmph_db.analysis.core.checks import check_flags, names_in
from nmph_db.analysis.core.choices import TEST, Choices
from nmph_db.analysis.core.columns import INITIAL, predictor, terms_of, usable_predictors
from nmph_db.analysis.core.doubts import these_shams_only
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_pairs
from nmph_db.analysis.core.drawing.styles import GREY, PHASE_STYLES, Axes, Style
from nmph_db.analysis.core.estimates import start_correlation
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.observations import labelled, observe
from nmph_db.analysis.core.phase_rules import main_phase
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import capital, listing, signed
from nmph_db.analysis.core.values import called
from nmph_db.analysis.core.word_errors import (
    clustered_fit,
    doubts_of_slopes,
    least_squares,
    numbered,
)
from nmph_db.analysis.topics.change import has_change
from nmph_db.config.grid import format_grid
from nmph_db.display import counted

SECTION = "The pairs' own columns"
# The values that a report relates to those columns.
PREDICTED = ("accuracy", "delta")
# Where predictors are fitted together, this starts the name of each term's column in the rows.
TERM = "term: "

_COLUMNS = ["term", "estimate", "se", "ci_low", "ci_high", "t", "df", "p", "q", "unadjusted"]
_COLUMNS += ["n", "cues", "targets", "q_by_word", "start_correlation", "repetitions"]
_ESTIMATE: Style = {"color": "black", "linewidth": 1.6}
_UNADJUSTED: Style = {"color": GREY, "linewidth": 1.2, "linestyle": "--"}
_ENTANGLED = 0.95
_MOST_DRAWN = 3
_MOST_NAMED = 5


def regress(
    runs: Sequence[Snapshot],
    choices: Choices,
    predictors: str | Iterable[str],
    adjust: bool = True,
    *,
    separately: bool = False,
) -> Result:
    """Regress a value on columns of the supplied pairs: one row per run, phase and term.

    `predictors` are fitted together, or with `separately=True` one at a time. Every pair has the
    lengths `x_tokens` and `y_tokens`. A text column gives a term for each category.
    `estimate` is the change for one unit of the predictor, at equal initial
    similarity unless `adjust=False`; `unadjusted` is the same without that. Errors allow for words
    that recur on either side, and `q_by_word` then equals `q`. `outcome` is another name for
    `value`.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> pairs["rating"] = pairs.index % 7
    >>> rated = db.run(run.config.model, "rated", pairs=pairs, repetitions="1-3", progress=False)
    >>> analysis.regress(rated, "rating", value="accuracy")[["phase", "term"]]
      phase    term
    0   all  rating
    """
    check_flags(adjust=adjust, separately=separately)
    names = names_in("predictors", predictors)
    known = {n: pd.concat({r.name: predictor(r, n) for r in runs}) for n in names if n != INITIAL}
    result = observe(runs, choices)
    lacks.require_pair(runs, choices.conditions)
    rows = result.rows
    usable = rows["value"].notna() & (choices.identical | ~rows["identical"])
    places = pd.MultiIndex.from_frame(rows[["run", "pair_id"]])
    columns = pd.DataFrame(
        {n: known[n].reindex(places).to_numpy() if n in known else rows["initial"] for n in names}
    )
    parts, points = [], []
    for key, cell in labelled(result).groupby(choices.keys, sort=False, dropna=False):
        named: dict[str, Any] = dict(zip(choices.keys, key, strict=True))
        named["repetitions"] = "; ".join(map(format_grid, cell["points"].unique()))
        for together in [[name] for name in names] if separately else [names]:
            complete = columns.loc[cell.index, together].notna().all(axis=1)
            own = rows.loc[cell.index[usable[cell.index] & complete]]
            terms = pd.concat([terms_of(n, columns.loc[own.index, n]) for n in together], axis=1)
            fit, each = _fit(own, terms, adjust and INITIAL not in together, choices.alpha)
            parts.append(fit.assign(**named))
            if adjust and INITIAL not in together:
                result.tell(*_entangled(own, terms, named["run"]))
            amounts = own.join(terms.add_prefix(TERM)) if len(together) > 1 else own
            points += [amounts.assign(**point, cell=named["run"]) for point in each]
    table = in_order(pd.concat(parts, ignore_index=True), choices.keys)
    for kind in ("", "_by_word"):
        table[f"q{kind}"] = choices.criteria.corrected(table[f"p{kind}"], table["run"])
    result.tell(*_left_out(rows[usable], columns[usable]), *doubts_of_slopes(table))
    result.tell(*_untested(table[table["carriers"].isna()]))
    result.tell(*these_shams_only(result.runs, choices.baseline))
    result.rows = pd.concat(points, ignore_index=True)
    return result.of(table[[*choices.keys, *_COLUMNS]], adjust=adjust, separately=separately)


def _fit(
    rows: pd.DataFrame, terms: pd.DataFrame, adjust: bool, alpha: float
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Each run has its own constant, and its own slope on initial similarity.

    Also, for each term, every pair's `amount` of it and its `partial` residual.
    """
    value, count = rows["value"].to_numpy(), terms.shape[1]
    runs = pd.get_dummies(rows["run"], dtype=float).to_numpy()
    # Standard units keep the rank of the design from depending on a column's own.
    spread = terms.std().where(lambda sd: sd > 0, 1.0).to_numpy()
    centred = (terms - terms.mean()).to_numpy()
    plain = np.column_stack([centred / spread, runs])
    start = (rows["initial"] - rows["initial"].mean()).to_numpy()
    design = np.column_stack([plain, runs * start[:, None]]) if adjust else plain
    fit = clustered_fit(value, design, numbered(rows), alpha)
    residual = value - design @ fit["estimate"].to_numpy()
    table = fit[:count].assign(unadjusted=least_squares(value, plain)[:count])
    scaled = ["estimate", "se", "ci_low", "ci_high", "unadjusted"]
    table[scaled] = table[scaled].div(spread, axis=0)
    partial = (residual + rows["value"].mean())[:, None] + centred * table["estimate"].to_numpy()
    table = table.assign(
        term=terms.columns,
        n=len(rows),
        cues=rows["x_word"].nunique(),
        targets=rows["y_word"].nunique(),
        start_correlation=start_correlation(rows),
    )
    each = zip(terms.items(), partial.T, strict=True)
    return table, [{"term": term, "amount": x, "partial": y} for (term, x), y in each]


def _left_out(rows: pd.DataFrame, columns: pd.DataFrame) -> Iterator[Notice]:
    for name, values in columns.items():
        for run, count in rows[values.isna()].groupby("run")["pair_id"].nunique().items():
            text = f"The regression leaves out {counted(count, 'pair')} with no {name}."
            yield Notice("missing_values", text, str(run), facts={"column": name, "pairs": count})


def _entangled(rows: pd.DataFrame, terms: pd.DataFrame, run: str) -> Iterator[Notice]:
    for name, term in terms.items():
        varies = min(term.nunique(), rows["initial"].nunique()) > 1
        if varies and abs(correlation := term.corr(rows["initial"])) > _ENTANGLED:
            text = (
                f"The column {name} correlates {correlation:+.2f} with initial similarity, so its "
                "slope at equal initial similarity rests on very small differences."
            )
            yield Notice("entangled", text, run, facts={"term": name})


def _untested(table: pd.DataFrame) -> Iterator[Notice]:
    for run, terms in table[table["p"].isna()].groupby("run", sort=False)["term"].unique().items():
        text = (
            f"A regression on {', '.join(terms)} is untested. It needs more cues and targets than "
            "terms, a value that varies, and predictors that vary independently."
        )
        yield Notice("untested", text, str(run))


def _draw(canvas: Canvas, result: Result) -> None:
    """The pairs and the lines of `regress`, in one panel per run, phase and term.

    >>> figure = analysis.plot_regress(run, "initial_similarity", value="accuracy")
    """
    parts, fits = captions.by_run(result), [fit for _, fit in result.table.iterrows()]
    for ax, fit in zip(canvas.panels([""] * len(fits)), fits, strict=True):
        draw_slope(canvas, ax, result, fit, PHASE_STYLES[fit["phase"]])
        test = (
            "untested" if np.isnan(fit["q"]) else f"{signed(fit['estimate'])}, q = {fit['q']:.2g}"
        )
        name = captions.with_layer(fit["run"], parts[fit["run"]], result)
        styles.title(ax, name, f"{'slope' if fit['phase'] == 'all' else fit['phase']}: {test}")
    canvas.notes.append(captions.pairs_note(result))


def draw_slope(canvas: Canvas, ax: Axes, result: Result, fit: pd.Series[Any], look: Style) -> None:
    rows = result.rows
    own = (rows["cell"] == fit["run"]) & (rows["phase"] == fit["phase"])
    pairs = rows[own & (rows["term"] == fit["term"])]
    styles.label(ax, capital(fit["term"].replace("_", " ")), result.choices.label)
    if np.isnan(fit["estimate"]):
        styles.say(ax, "This term cannot be estimated")
        return
    x, y = pairs["amount"], pairs["partial"]
    draw_pairs(canvas, ax, x, y, pairs, {"color": look["color"]})
    ends = np.array([x.min(), x.max()])
    ax.plot(ends, y.mean() + fit["estimate"] * (ends - x.mean()), **_ESTIMATE)
    canvas.notes.append("Each point is a pair, minus what any other terms explain.")
    if fit["unadjusted"] != fit["estimate"]:
        ax.plot(ends, y.mean() + fit["unadjusted"] * (ends - x.mean()), **_UNADJUSTED)
        canvas.legend = {"at equal initial similarity": _ESTIMATE, "unadjusted": _UNADJUSTED}


def _say(run: Snapshot) -> Iterator[str]:
    for entry in _entries([run]):
        table = REGRESS.kept(run, **entry.options).table.dropna(subset="q")
        subject = called(entry.options["value"])
        if table.empty:
            yield f"There is too little data or variation to relate the columns to {subject}."
            continue
        phase = main_phase(table["phase"])
        rows = table[table["phase"] == phase].sort_values("q", kind="stable")
        subject += "" if phase == "all" else f" in {phase}"
        found, rest = rows[rows["q"] < 0.05], rows[rows["q"] >= 0.05]
        for _, row in found[:_MOST_NAMED].iterrows():
            yield (
                f"At equal initial similarity, {subject} is related to {row['term']} (slope "
                f"{signed(row['estimate'])}, interval {signed(row['ci_low'])} to "
                f"{signed(row['ci_high'])}, q = {row['q']:.2g}, {counted(row['n'], 'pair')})."
            )
        if len(found) > _MOST_NAMED:
            yield f"Also related to {subject}: {listing(found['term'][_MOST_NAMED:])}."
        if len(rest):
            named = (
                listing(rest["term"]) if len(rest) <= _MOST_NAMED else counted(len(rest), "term")
            )
            yield f"For {named}, the relation to {subject} is inconclusive."


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    for suffix, own in sets_of(runs, lambda run: tuple(usable_predictors(run))):
        names = usable_predictors(own[0])
        for value in PREDICTED if names else ():
            options = {"predictors": names, "value": value, "separately": True}
            parts = BOTH if len(names) <= _MOST_DRAWN else [TABLE]
            title = f"Does each column predict {called(value)}?"
            yield Entry(f"regress_{value}{suffix}", title, options, parts, own)


REGRESS = Analysis(
    name="regress",
    table="regress",
    title="A value against the pairs' own columns",
    section=SECTION,
    compute=regress,
    draw=_draw,
    say=_say,
    needs=has_change,
    takes=TEST,
    entries=_entries,
)
