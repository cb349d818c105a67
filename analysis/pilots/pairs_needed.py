"""The number of pairs that a question needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.list_errors import shared_variance
from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.pilots.simulation import simulated_power, small_pilot
from nmph_db.analysis.questions.answers import questions_of
from nmph_db.analysis.questions.estimates import Estimate, estimate
from nmph_db.analysis.questions.sentences import adjusted_for
from nmph_db.config.limits import MAX_PAIRS
from nmph_db.config.question import Question, parse_questions
from nmph_db.config.question_scope import check_question
from nmph_db.errors import InputError, did_you_mean

Asked = Question | Mapping[str, Any] | str

WANTED_POWER = 0.8
_U_GROUPS = 4
_MOST_FOR_A_U = 4096


def pairs_needed(
    run: Snapshot, asked: Asked, effect: float | None, alpha: float, draws: int, seed: int
) -> Result:
    """The run's other questions are taken to have no effect, which makes the correction hardest."""
    known = {question.name: question for question in questions_of(run)}
    if isinstance(asked, str) and asked not in known:
        hint = did_you_mean(asked, known)
        raise InputError(f"The run {run.name!r} has no question {asked!r}.{hint}")
    question = known[asked] if isinstance(asked, str) else parse_questions([asked])[0]
    check_question(
        question, run.config, run.model, run.run.extra_columns, run.measure_values, room=run.room
    )
    if not (size := abs(effect or question.smallest or 0)):
        raise InputError("power needs an effect to find: give effect, or the question a smallest.")
    stored = {each.question.name for each in run.run.stored_questions()}
    family = len(known) if isinstance(asked, str) else len(stored | {question.name})
    level = alpha / family / sum(1 / rank for rank in range(1, family + 1))
    pilot = estimate(run, question, alpha)
    if pilot.result is None or np.isnan(pilot.p):
        raise lacks.lack(run, "answer whose noise is known", f". {pilot.untested}".rstrip("."))
    if pilot.shams:
        raise InputError(
            "A lesion is tested against the spread of its shams, so it needs more shams, and no "
            "number of pairs can be given."
        )
    if question.test == "u_shape":
        power, most = _of_u(pilot, size, level, draws, seed), _MOST_FOR_A_U
    else:
        power, most = _of_t_test(pilot, size, level), MAX_PAIRS
    pairs = _fewest(power, most, roughly=question.test == "u_shape")
    result = Result(pilot.result.runs, pilot.result.choices, notices=list(pilot.notices))
    result.tell(*small_pilot(run, pilot.n))
    if power(pairs) < WANTED_POWER:
        text = f"Even {most:,} {run.unit}s give a power of only {power(pairs):.0%}."
        result.tell(Notice("out_of_reach", text, run.name))
    row = {"name": question.name, "test": question.test, "effect": size}
    row |= {"pairs": pairs if power(pairs) >= WANTED_POWER else None, "power": power(pairs)}
    row |= {"pilot_pairs": pilot.n, "pilot_power": power(pilot.n), "questions": family}
    return result.of(pd.DataFrame([row]).astype({"pairs": "Int64"}), run=run.name)


def _of_t_test(pilot: Estimate, effect: float, level: float) -> Callable[[int], float]:
    """More pairs bring more words, which recur as in the pilot. Participants share one pool."""
    question = pilot.question
    terms = 1 if question.test != "regress" else 2 + len(adjusted_for(question))
    of_pool, words = (0.0, 0) if question.test == "regress" else shared_variance(pilot.pairs)

    def power(pairs: int) -> float:
        df = (pilot.df + 1) * pairs / pilot.n - 1
        df = (
            min(pairs, words) - 1
            if of_pool and not pilot.run.reads_pair([question.condition])
            else df
        )
        if df < terms:
            return 0.0
        shift = effect / np.sqrt((pilot.se**2 - of_pool) * pilot.n / pairs + of_pool)
        return float(scipy.stats.nct.sf(scipy.stats.t.isf(level / 2, df), df, min(shift, 30)))

    return power


def _of_u(
    pilot: Estimate, depth: float, level: float, draws: int, seed: int
) -> Callable[[int], float]:
    assert pilot.result is not None
    points = tuple(pilot.pairs["points"].iloc[0])
    choices = pilot.result.choices.but(exactly=points, groups=_U_GROUPS, alpha=level)

    @cache
    def power(pairs: int) -> float:
        each = max(2, pairs // _U_GROUPS)
        found = simulated_power(pilot.run, choices, depth, each, "u_shape", None, None, draws, seed)
        return float(found.table["power"].iloc[0])

    return power


def _fewest(power: Callable[[int], float], most: int, roughly: bool) -> int:
    """Doubles, then halves the gap: to one pair, or for a simulation to an eighth."""
    low, high = 1, 32
    while power(high) < WANTED_POWER and high < most:
        low, high = high, min(2 * high, most)
    while power(high) >= WANTED_POWER and high - low > (high // 8 if roughly else 1):
        middle = (low + high) // 2
        low, high = (low, middle) if power(middle) >= WANTED_POWER else (middle, high)
    return high
