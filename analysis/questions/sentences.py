"""A question, its answer, and the difference between two runs' answers, in words."""

from __future__ import annotations

import numpy as np

from nmph_db.analysis.core.columns import INITIAL
from nmph_db.analysis.core.snapshot import PAIRED
from nmph_db.analysis.core.text import capital, coverage, listing, number, q_text, signed
from nmph_db.analysis.core.values import called
from nmph_db.analysis.questions.differences import Difference
from nmph_db.analysis.questions.estimates import Estimate
from nmph_db.analysis.topics.u_shape import slopes
from nmph_db.config.question import Question
from nmph_db.display import counted


def subject_of(question: Question) -> str:
    value = called(question.value)
    return value if value in ("accuracy", "similarity") else f"the {value}"


def predictor_of(question: Question) -> str:
    return "initial similarity" if question.predictor == INITIAL else str(question.predictor)


def adjusted_for(question: Question) -> list[str]:
    has_start = bool(question.adjust) and question.predictor != INITIAL
    return [*["initial similarity"] * has_start, *question.covariates]


def worded(question: Question) -> str:
    """The user's own words, or else ours."""
    subject, expect = subject_of(question), question.expect
    where = "" if question.condition == PAIRED else f" in {question.condition}"
    if question.ask:
        return question.ask
    if question.test == "contrast":
        link = (
            f"{expect} in {question.condition} than"
            if expect
            else f"different in {question.condition} and"
        )
        return f"Is {subject} {link} in {question.baseline}?"
    if question.test == "change":
        side = {"lower": "below", "higher": "above", None: "different from"}[expect]
        return f"Is {subject}{where} {side} 0 on average?"
    if question.test == "regress":
        verb = {"lower": "fall", "higher": "rise", None: "vary"}[expect]
        return f"Does {subject}{where} {verb} with {predictor_of(question)}?"
    trough = {"lower": ", with its trough below 0", "higher": ", with its trough above 0", None: ""}
    return f"Does {subject}{where} follow a U over initial similarity{trough[expect]}?"


def answer_sentence(found: Estimate, outcome: str, q: float, alpha: float) -> str:
    if np.isnan(found.value):
        return f"This is untested. {found.untested}"
    if outcome == "untested":
        return f"{capital(_scope(found))}, {_size(found)}, but this is untested. {found.untested}"
    if found.question.test == "u_shape":
        return f"{capital(_scope(found))}, {_shape(found, outcome, q, alpha)}."
    low, high = found.interval(alpha)
    figures = f"({coverage(alpha)} interval {signed(low)} to {signed(high)}, {q_text(q, alpha)})"
    verdict = _verdict(found, outcome, alpha)
    return f"{capital(_scope(found))}, {_size(found)} {figures}{_beside(found)}: {verdict}."


def _scope(found: Estimate) -> str:
    """Which pairs, repetitions and layer."""
    assert found.result is not None
    fit, where = found.fit, ""
    if found.result.choices.has_layer:
        where = f", in {layer_name(found)}"
    phase = "" if fit["phase"] == "all" else f" ({fit['phase']})"
    points = fit["repetitions"].replace(",", ", ")
    over = "so far, " * found.run.partial + f"over {counted(found.n, found.run.unit)}"
    if found.question.value == "to_criterion":
        return f"{over} up to r = {found.pairs['points'].iloc[0][-1]}"
    return f"{over} at r = {points}{phase}{where}"


def layer_name(found: Estimate) -> str:
    assert found.result is not None
    place = found.result.layers[str(found.fit["layer"])]
    return (
        f"the mean of layers {listing(place.layers)}"
        if place.layers[1:]
        else f"layer {place.layers[0]}"
    )


def _size(found: Estimate) -> str:
    question, subject = found.question, subject_of(found.question)
    where = "" if question.condition == PAIRED else f" in {question.condition}"
    if question.test == "contrast":
        base = found.pairs["base"][~found.pairs["identical"]].mean()
        against = f"the {found.shams} shams" if found.shams else question.baseline
        return (
            f"{subject} is {number(base + found.value)} in {question.condition} and {number(base)} "
            f"in {against}, a difference of {signed(found.value)}"
        )
    if question.test == "change":
        return f"{subject}{where} is {signed(found.value)} on average"
    term = found.fit["term"]
    step = (
        f"for each unit of {predictor_of(question)}"
        if ": " not in term or term == question.predictor
        else f"for {term}"
    )
    equal = f", at equal {listing(adjusted)}" if (adjusted := adjusted_for(question)) else ""
    return f"{subject}{where} differs by {signed(found.value)} {step}{equal}"


def _beside(found: Estimate) -> str:
    """Where two designs start apart, a difference in change does not tell where they end."""
    similarity = found.fit.get("similarity_difference", np.nan)
    if not abs(similarity - found.value) > 1e-4:
        return ""
    return f", while similarity itself differs by {signed(similarity)}"


def _verdict(found: Estimate, outcome: str, alpha: float) -> str:
    question = found.question
    direction = "lower" if found.value < 0 else "higher"
    effect = {
        "contrast": f"it is {direction} in {question.condition}",
        "change": f"it is {'below' if found.value < 0 else 'above'} 0",
        "regress": f"it {'falls' if found.value < 0 else 'rises'}",
    }[question.test]
    if outcome == "negligible":
        within = f"the {coverage(2 * alpha)} interval lies within ±{question.smallest:g}"
        return f"{within}, so it is negligible"
    if outcome == "inconclusive":
        corrected = " once the run's other questions are allowed for" * (found.p < alpha)
        return f"this is inconclusive{corrected}"
    endings = {"supported": ", as expected", "contradicted": ", against the expectation"}
    return effect + endings.get(outcome, "")


def _shape(found: Estimate, outcome: str, q: float, alpha: float) -> str:
    low, high = found.interval(alpha)
    side = "lies below" if high < 0 else "lies above" if low > 0 else "cannot be told from"
    trough = f"{signed(found.value)} (interval {signed(low)} to {signed(high)})"
    if q < alpha:
        ending = {"inconclusive": ", so this is inconclusive", "supported": ", as expected"}
        ending["contradicted"] = ", against the expectation"
        return (
            f"{subject_of(found.question)} follows a U ({q_text(q, alpha)}): "
            f"{slopes(found.fit)}, and its trough of {trough} {side} 0"
            f"{ending.get(outcome, '')}"
        )
    return (
        f"the test for a U is inconclusive: {slopes(found.fit)}, and {subject_of(found.question)} "
        f"in the lowest stretch is {trough}"
    )


def difference_sentence(found: Estimate, gap: Difference, alpha: float) -> str:
    name = found.run.name
    if gap.untested:
        return f"The difference between {name} and {gap.baseline} is untested. {gap.untested}"
    what = {"contrast": "the contrast", "change": "the mean", "regress": "the slope"}
    basis = (
        f"On the {counted(gap.matched, found.run.unit)} that they share"
        if gap.matched
        else "As two independent samples"
    )
    direction = "lower" if gap.value < 0 else "higher"
    verdict = f"it is {direction} in {name}" if gap.q < alpha else "the difference is inconclusive"
    return (
        f"{basis}, {what[found.question.test]} in {name} minus that in {gap.baseline} is "
        f"{signed(gap.value)} ({coverage(alpha)} interval {signed(gap.low)} to {signed(gap.high)}, "
        f"{q_text(gap.q, alpha)}): {verdict}."
    )
