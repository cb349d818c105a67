"""How one run's answer to a question differs from another's."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core.columns import INITIAL
from nmph_db.analysis.core.estimates import mean_fit
from nmph_db.analysis.core.list_errors import widened
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.pooling import unlike_framings
from nmph_db.analysis.core.word_errors import WORDS, clustered_fit, numbered
from nmph_db.analysis.questions.estimates import Estimate, choices_of, estimate
from nmph_db.analysis.topics.comparison import matched_layers, matching_notices
from nmph_db.analysis.topics.regression import TERM
from nmph_db.analysis.topics.run_order import mostly_shared
from nmph_db.errors import InputError


@dataclass(frozen=True)
class Difference:
    """A run minus the `baseline` run. `matched` counts the shared pairs that it is on, if any."""

    baseline: str
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    q: float = np.nan
    matched: int = 0
    untested: str = ""
    notices: list[Notice] = field(default_factory=list)


def difference(base: Estimate, own: Estimate, alpha: float) -> Difference:
    """On the same words where the runs share most, and else as two independent samples."""
    name, question = base.run.name, base.question
    if question.test == "u_shape":
        return Difference(name, untested="A U has no one size to compare.")
    if not (base.n and own.n):
        return Difference(name, untested="One of the runs has no answer.")
    if base.fit.get("term") != own.fit.get("term"):
        return Difference(name, untested=f"The runs have other categories of {question.predictor}.")
    try:
        matched_layers([base.run, own.run], choices_of(base.run, question))
    except InputError as error:
        return Difference(name, untested=str(error))
    notices = list(unlike_framings([base.run, own.run], f"{own.run.name} and {name}"))
    points = [set(each.pairs["points"].iloc[0]) for each in (base, own)]
    if points[0] != points[1]:
        if not (shared := tuple(sorted(points[0] & points[1]))):
            return Difference(name, untested="The runs share no repetition to compare.")
        if question.value == "to_criterion":  # it is counted from the first
            shared = tuple(sorted({1, *shared}))
        common = question.model_copy(update={"repetitions": shared, "phase": None})
        base, own = (estimate(each.run, common, alpha) for each in (base, own))
        text = f"The difference is at the repetitions that both have: {base.fit['repetitions']}."
        notices.append(Notice("shared_repetitions", text))
    first, second = (
        each.pairs[~each.pairs["identical"]].dropna(subset="value") for each in (base, own)
    )
    words = [set(rows[WORDS].itertuples(index=False)) for rows in (first, second)]
    count = 0
    if mostly_shared(*words) and not (base.shams or own.shams):
        both = first[WORDS].drop_duplicates().merge(second[WORDS].drop_duplicates())
        notices += matching_notices(first, second, both, f"{own.run.name} and {name}")
        count, fit = len(both), _on_same_words(first.merge(both), second.merge(both), own, alpha)
        value, se, df = fit[["estimate", "se", "df"]]
    else:
        value, se = own.value - base.value, np.hypot(own.se, base.se)
        df = se**4 / (own.se**4 / own.df + base.se**4 / base.df) if se > 0 else np.nan  # Welch's
    if np.isnan(df):
        return Difference(name, value, untested="There are too few pairs, or no variation.")
    margin, p = scipy.stats.t.isf(alpha / 2, df) * se, 2 * scipy.stats.t.sf(abs(value / se), df)
    return Difference(
        name, value, value - margin, value + margin, p, matched=count, notices=notices
    )


def _on_same_words(
    first: pd.DataFrame, second: pd.DataFrame, own: Estimate, alpha: float
) -> pd.Series[float]:
    if own.question.test != "regress":
        base, other = (rows.groupby(WORDS)["value"].mean() for rows in (first, second))
        rows = (other - base).reset_index()
        fit = mean_fit(rows["value"].to_numpy(), numbered(rows), alpha)
        return widened(fit, second, first, alpha).iloc[0]
    # Each run has a regression of its own, and the first term is the difference of the slopes.
    rows = pd.concat([first, second], ignore_index=True)
    later = (rows["run"] == own.run.name).to_numpy(float)[:, None]
    adjusted = bool(own.question.adjust) and own.question.predictor != INITIAL
    terms = rows[["amount", *["initial"] * adjusted]].assign(constant=1.0).to_numpy(float)
    # A column that is adjusted for is missing from a run in which it does not vary.
    others = [n for n in rows.columns if n.startswith(TERM) and n != TERM + own.fit["term"]]
    sides = np.hstack([np.nan_to_num(rows[others].to_numpy(float)) * s for s in (later, 1 - later)])
    design = np.hstack([terms * later, terms, sides[:, sides.any(axis=0)]])
    return clustered_fit(rows["value"].to_numpy(), design, numbered(rows), alpha).iloc[0]
