"""How many pairs a t-test needs, and how to add them."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis import lacks
from nmph_db.analysis.notices import Notice, Remedy
from nmph_db.analysis.questions.finding import Finding
from nmph_db.analysis.stats.two_lines import MIN_PAIRS
from nmph_db.analysis.stats.words import list_variance
from nmph_db.config.limits import MAX_PAIRS, MAX_SHAMS
from nmph_db.errors import InputError

WANTED_POWER = 0.8


def hardest_level(alpha: float, family: int) -> float:
    """The p-value that a question must beat if the others of its family have no effect."""
    return alpha / family / sum(1 / rank for rank in range(1, family + 1))


def t_test_power(pilot: Finding, effect: float, level: float) -> Callable[[int], float]:
    """More pairs bring more words, which recur as in the pilot. Participants share one pool."""
    question, se, pilot_df = pilot.question, pilot.estimate.se, pilot.estimate.df
    terms, of_pool, words = 2 + len(question.held_equal), 0.0, 0
    if question.test != "regress":
        terms = 1
        of_pool, words = list_variance(pilot.pairs, pd.Series(0, pilot.pairs.index)).iloc[0]

    def power(pairs: int) -> float:
        df = (pilot_df + 1) * pairs / pilot.n - 1
        if of_pool and not pilot.run.conditions.reads_pair([question.condition]):
            df = min(pairs, words) - 1
        if df < terms:
            return 0.0
        shift = effect / np.sqrt((se**2 - of_pool) * pilot.n / pairs + of_pool)
        return float(scipy.stats.nct.sf(scipy.stats.t.isf(level / 2, df), df, min(shift, 30)))

    return power


def fewest_pairs(
    power: Callable[[int], float], most: int = MAX_PAIRS, roughly: bool = False
) -> int:
    """Doubles, then halves the gap: to one pair, or `roughly` to an eighth. At most `most`."""
    low, high = 1, 32
    while power(high) < WANTED_POWER and high < most:
        low, high = high, min(2 * high, most)
    while power(high) >= WANTED_POWER and high - low > (high // 8 if roughly else 1):
        middle = (low + high) // 2
        low, high = (low, middle) if power(middle) >= WANTED_POWER else (middle, high)
    return high


def more_data(finding: Finding, level: float) -> Notice | None:
    """For an answer that is inconclusive, or untested for lack of pairs."""
    run, question, unit = finding.run, finding.question, finding.run.unit
    if run.partial or len(finding.result.runs) > 1:  # no one extension adds to several runs
        return None
    if finding.shams and not finding.untested:
        shams = min(2 * run.config.shams, MAX_SHAMS)
        if not run.config.lesion or shams == run.config.shams:
            return None
        text = "This interval comes from the spread of the shams, so more of them could narrow it."
        return Notice("more_data", text, run.name, lacks.extension(run, "To add them", shams=shams))
    wanted, text = max(2 * finding.n, MIN_PAIRS), f"More {unit}s could settle this."
    if question.smallest and question.test == "u_shape":
        text += " analysis.power simulates how many."
    elif question.smallest and not finding.untested:
        power = t_test_power(finding, question.smallest, level)
        needed = fewest_pairs(power)
        goal = f"find an effect of {question.smallest:g} in {WANTED_POWER:.0%} of runs"
        if power(needed) < WANTED_POWER:
            return Notice("more_data", f"No number of {unit}s would {goal}.", run.name)
        if needed > finding.n:
            wanted, text = needed, f"About {needed:,} {unit}s would {goal}."
    if not finding.untested:
        text += " If you add them, say so in your report: each look is a chance of a false finding."
    if run.config.pairs and not run.config.participants:
        return Notice("more_data", f"{text} That takes a new run with a longer list.", run.name)
    return Notice("more_data", text, run.name, _more_pairs(finding, wanted))


def _more_pairs(finding: Finding, wanted: int) -> Remedy | None:
    """Some of a run's pairs may not count, or not be found, and so will some of the new ones."""
    config = finding.run.config
    option = "participants" if config.participants else "per_group"
    size = ceil((config.participants or config.per_group) * wanted / max(finding.n, 1))
    try:
        config.replace(**{option: size})
    except InputError:  # it is over a limit
        return None
    return lacks.extension(finding.run, "To add them", **{option: size})
