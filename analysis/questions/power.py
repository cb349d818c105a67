"""With one run as the pilot: the pairs that a question needs, or the power of fixed sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_whole
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.observe import observe
from nmph_db.analysis.questions import sample_size
from nmph_db.analysis.questions.answers import questions_of
from nmph_db.analysis.questions.finding import Finding, find
from nmph_db.analysis.questions.sample_size import WANTED_POWER
from nmph_db.analysis.questions.simulation import Simulation, small_pilot
from nmph_db.analysis.result import Result
from nmph_db.analysis.selection import OF_VALUE, regrouped, select
from nmph_db.analysis.snapshot import OneRun, Snapshot, read_one
from nmph_db.config.grid import parse_repetitions
from nmph_db.config.limits import MAX_PAIRS
from nmph_db.config.question import Question, parse_questions
from nmph_db.config.question_scope import check_question
from nmph_db.errors import InputError, did_you_mean

Asked = Question | Mapping[str, Any] | str

_U_GROUPS = 4
_MOST_FOR_A_U = 4096


def power(
    run: OneRun,
    effect: float | None = None,
    per_group: int | Iterable[int] | None = None,
    *,
    question: Asked | None = None,
    test: str | Iterable[str] | None = None,
    phase: str | None = None,
    draws: int = 200,
    seed: int = 0,
    **choices: Any,
) -> pd.DataFrame:
    """With this run as the pilot: the pairs that a question needs, or the power of fixed sizes.

    `question` is a question, or the name of one of the run's. `pairs` is then the number that finds
    its `smallest` effect, or `effect`, in 80% of runs, after the correction for the run's other
    questions. For a U, the effect is how much lower a parabola is in the middle than at its ends.

    Without a question, it gives the share of `draws` new runs that detect `effect`, for each
    `per_group`. They are drawn from the pilot's residuals, and go through the real test and
    correction. `se` is the error of so many draws. The effect lies only in `phase`, by default
    consolidation. `choices` are as in `change`. `test` is one or several of these, by default all
    that the pilot supports:

    - `"group"`: `change` finds a shift in the middle group.
    - `"contrast"`: `contrasts` finds a shift in all pairs, for each contrast or that of `baseline`.
    - `"u_shape"`: `u_shape` finds the parabola, on top of the pilot's own slope.

    >>> question = nmph_db.Question(name="exposure", baseline="novel", smallest=0.05)
    >>> pairs = analysis.power(run, question=question).pairs[0]
    >>> analysis.power(run, 0.1, per_group=[12, 24], test="group", groups=2).per_group.tolist()
    [12, 24]
    """
    is_number = isinstance(effect, Real) and not isinstance(effect, bool) and np.isfinite(effect)
    if not is_number and (effect is not None or question is None):
        raise InputError(f"effect must be a number, such as 0.05, not {effect!r}.")
    draws, seed = check_whole("draws", draws), check_whole("seed", seed, least=0)
    if question is None:
        result = observe(*select(read_one(run), choices, (*OF_VALUE, "groups", "alpha")))
        simulation = Simulation(result, effect or 0, phase, draws, seed)
        return result.publish(simulation.table(test, per_group))
    if set(choices) - {"alpha"} or (per_group, test, phase) != (None, None, None):
        raise InputError("A question says what it tests, so give only effect and alpha with it.")
    (pilot,), selection = select(read_one(run), choices)
    result = Result([pilot], selection)
    return result.publish(_pairs_needed(result, question, effect, draws, seed))


def _pairs_needed(
    result: Result, asked: Asked, effect: float | None, draws: int, seed: int
) -> pd.DataFrame:
    (run,), alpha = result.runs, result.selection.alpha
    question, family = _with_family(run, asked)
    if not (size := abs(effect or question.smallest or 0)):
        raise InputError("power needs an effect to find: give effect, or the question a smallest.")
    pilot, level = find(run, question, alpha), sample_size.hardest_level(alpha, family)
    if pilot.shams:
        raise InputError(
            "A lesion is tested against the spread of its shams, so it needs more shams, and no "
            "number of pairs can be given."
        )
    if pilot.untested:
        raise lacks.lack(run, "answer whose noise is known", f". {pilot.untested.text.rstrip('.')}")
    if question.test == "u_shape":
        power, most = _power_for_a_u(pilot, size, level, draws, seed), _MOST_FOR_A_U
    else:
        power, most = sample_size.t_test_power(pilot, size, level), MAX_PAIRS
    pairs = sample_size.fewest_pairs(power, most, roughly=question.test == "u_shape")
    result.tell(*pilot.result.notices, *small_pilot(run, pilot.n))
    if power(pairs) < WANTED_POWER:
        text = f"Even {most:,} {run.unit}s give a power of only {power(pairs):.0%}."
        result.tell(Notice("out_of_reach", text, run.name))
    row = {"name": question.name, "test": question.test, "effect": size}
    row |= {"pairs": pairs if power(pairs) >= WANTED_POWER else None, "power": power(pairs)}
    row |= {"pilot_pairs": pilot.n, "pilot_power": power(pilot.n), "questions": family}
    return pd.DataFrame([row]).astype({"pairs": "Int64"})


def _with_family(run: Snapshot, asked: Asked) -> tuple[Question, int]:
    """The question, and how many the run would have with it."""
    if isinstance(asked, str):
        known = {question.name: question for question, _ in questions_of(run)}
        if asked not in known:
            hint = did_you_mean(asked, known)
            raise InputError(f"The run {run.name!r} has no question {asked!r}.{hint}")
        return known[asked], len(known)
    (question,) = parse_questions([asked])
    columns = run.view.extra_columns
    check_question(question, run.config, run.model, columns, run.measure_values, room=run.room)
    stored = {each.question.name for each in run.view.stored_questions()}
    return question, len(stored | {question.name})


def _power_for_a_u(
    pilot: Finding, depth: float, level: float, draws: int, seed: int
) -> Callable[[int], float]:
    points = parse_repetitions(pilot.row["repetitions"])
    selection = pilot.result.selection.but(phases=False, repetitions=points, alpha=level)
    result = observe(regrouped([pilot.run], _U_GROUPS), selection)
    simulation = Simulation(result, depth, None, draws, seed)

    @cache
    def power(pairs: int) -> float:
        return float(simulation.table("u_shape", max(2, pairs // _U_GROUPS))["power"].iloc[0])

    return power
