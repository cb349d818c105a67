"""Every result in words: a question, its answer, and the difference between two runs' answers."""

from __future__ import annotations

import numpy as np

from nmph_db.analysis.layers import one_layer, usual_layer
from nmph_db.analysis.questions.differences import Difference
from nmph_db.analysis.questions.finding import Finding
from nmph_db.analysis.scores import members
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.stats.estimate import Estimate
from nmph_db.analysis.tables.change import SAME_START
from nmph_db.analysis.text import capital, coverage, listing, number, q_text, signed
from nmph_db.analysis.values import called
from nmph_db.config.question import INITIAL_SIMILARITY, Question
from nmph_db.display import counted

_EXPECTATIONS = {"supported": ", as expected", "contradicted": ", against the expectation"}


def subject_of(question: Question) -> str:
    value = called(question.value)
    return value if value in ("accuracy", "similarity") else f"the {value}"


def column_name(name: object) -> str:
    return "initial similarity" if name == INITIAL_SIMILARITY else str(name)


def _placed(question: Question) -> str:
    """The subject, with its condition unless that is the usual one."""
    where = "" if question.condition == PAIRED else f" in {question.condition}"
    return subject_of(question) + where


def worded(question: Question) -> str:
    """The user's own words, or else ours."""
    expect = question.expect
    if question.ask:
        return question.ask
    if question.test == "contrast":
        link = (
            f"{expect} in {question.condition} than"
            if expect
            else f"different in {question.condition} and"
        )
        return f"Is {subject_of(question)} {link} in {question.baseline}?"
    if question.test == "change":
        side = {"lower": "below", "higher": "above", None: "different from"}[expect]
        return f"Is {_placed(question)} {side} 0 on average?"
    if question.test == "u_shape":
        trough = {
            "lower": ", with its trough below 0",
            "higher": ", with its trough above 0",
            None: "",
        }
        return f"Does {_placed(question)} follow a U over initial similarity{trough[expect]}?"
    verb = {"lower": "fall", "higher": "rise", None: "vary"}[expect]
    return f"Does {_placed(question)} {verb} with {column_name(question.predictor)}?"


def design_line(run: Snapshot, name: str) -> str:
    """What a condition is, such as `ab_ac: (x y) × 5, then (x a) × (r − 1); test x y`."""
    design, count = run.conditions.design(name), len(members(run, name))
    text = f"{design.study_text}; test {design.test_text}"
    if name in run.conditions.relations:
        relation = run.conditions.relations[name].name
        cells = design.relations.get(relation)
        which = f"{', '.join(cells)} as cue and response" if cells else f"responses at {relation}"
        text = f"{design.study_text}; {which}"
    if heads := run.lesions.get(design.name):
        silenced = f"heads {', '.join(heads)}"
        if count > 1:
            silenced = f"{count} random sets of {counted(len(heads), 'head')}, each"
        text += f"; {silenced} silenced"
    return f"{name}{f' ({design.description})' if design.description else ''}: {text}"


def answer_sentence(finding: Finding, outcome: str, q: float) -> str:
    """What was found, and then its figures."""
    estimate, alpha = finding.estimate, finding.result.selection.alpha
    why = finding.untested.text if finding.untested else ""
    if np.isnan(estimate.value):
        return f"No test could be made. {why}"
    if finding.question.test == "u_shape":
        return _of_u(finding, outcome, q)
    size, scope = _size(finding), scope_of(finding)
    if outcome == "untested":
        return f"{capital(_matter(finding))} is untested. {why} As it stands: {size}, {scope}."
    if outcome == "negligible":
        within = f"its {coverage(2 * alpha)} interval lies within ±{finding.question.smallest:g}"
        head = f"{_matter(finding)} is negligible, since {within}"
    elif outcome == "inconclusive":
        head = f"{_matter(finding)} is inconclusive"
        if estimate.p < alpha:
            head += " once the other questions are allowed for"
    else:
        head = _claim(finding) + _EXPECTATIONS.get(outcome, "")
    return f"{capital(head)}: {size} {_figures(estimate, q, alpha)}, {scope}.{_beside(finding)}"


def _figures(estimate: Estimate, q: float, alpha: float) -> str:
    low, high = (signed(end, estimate.margin) for end in (estimate.ci_low, estimate.ci_high))
    return f"({coverage(alpha)} interval {low} to {high}, {q_text(q, alpha)})"


def _side(finding: Finding, name: object) -> str:
    is_sham = finding.run.conditions.is_sham(str(name))
    return f"the {finding.shams} shams" if is_sham and finding.shams > 1 else str(name)


def _matter(finding: Finding) -> str:
    """What is estimated, without a direction."""
    question = finding.question
    if question.test == "contrast":
        sides = " and ".join(_side(finding, name) for name in question.conditions)
        return f"the difference in {subject_of(question)} between {sides}"
    if question.test == "change":
        return f"the mean of {_placed(question)}"
    return f"the relation of {_placed(question)} to {column_name(question.predictor)}"


def _claim(finding: Finding) -> str:
    question, is_lower = finding.question, finding.estimate.value < 0
    direction = "lower" if is_lower else "higher"
    if question.test == "contrast":
        one, other = (_side(finding, name) for name in question.conditions)
        return f"{subject_of(question)} is {direction} in {one} than in {other}"
    if question.test == "change":
        return f"{_placed(question)} is {'below' if is_lower else 'above'} 0"
    if finding.row["term"] != question.predictor:
        return f"{_placed(question)} depends on {question.predictor}"
    verb = "falls" if is_lower else "rises"
    return f"{_placed(question)} {verb} with {column_name(question.predictor)}"


def _size(finding: Finding) -> str:
    question, margin = finding.question, finding.estimate.margin
    value = signed(finding.estimate.value, margin)
    if question.test == "contrast":
        base = finding.pairs["base"].mean()
        means = f"{number(base + finding.estimate.value, margin)} against {number(base, margin)}"
        return f"{means}, a difference of {value}"
    if question.test == "change":
        return f"{value} on average"
    term = finding.row["term"]
    step = "for each unit" if term == question.predictor else f"for {term}"
    held = list(map(column_name, question.held_equal))
    return f"{value} {step}, at equal {listing(held)}" if held else f"{value} {step}"


def scope_of(finding: Finding) -> str:
    """Which pairs, repetitions and layer."""
    row, run = finding.row, finding.run
    text = f"over {counted(finding.n, run.unit)}{' so far' if run.partial else ''}"
    text += f" at r = {row['repetitions'].replace(',', ', ')}"
    if finding.result.selection.by_phase:
        text += f" ({row['phase']})"
    return text + in_layers(finding)


def in_layers(finding: Finding) -> str:
    run, selection = finding.run, finding.result.selection
    if not selection.has_layer:
        return ""
    usual = usual_layer(run, selection.value, selection.conditions)
    layers = one_layer(run, selection.layer, usual).layers
    return f" in the mean of layers {listing(layers)}" if layers[1:] else f" in layer {layers[0]}"


def _beside(finding: Finding) -> str:
    """Where two designs start apart, a difference in change does not tell where they end."""
    similarity, estimate = finding.row.get("similarity_difference", np.nan), finding.estimate
    if abs(similarity - estimate.value) > SAME_START:
        return f" Similarity itself differs by {signed(similarity, estimate.margin)}."
    return ""


def _of_u(finding: Finding, outcome: str, q: float) -> str:
    row, estimate, alpha = finding.row, finding.estimate, finding.result.selection.alpha
    head = "The test for a U is inconclusive"
    if q < alpha:
        head = f"{capital(_placed(finding.question))} follows a U"
        head += _EXPECTATIONS.get(
            outcome, "" if outcome == "found" else ", but its trough is unclear"
        )
    mean, low, high = (signed(each, estimate.margin) for each in (estimate.value, *estimate[-2:]))
    return (
        f"{head} ({q_text(q, alpha)}): the slope is {row['slope_low']:+.2g} below an initial "
        f"similarity of {row['breakpoint']:.2f}, and {row['slope_high']:+.2g} above it, "
        f"{scope_of(finding)}. The test seeks a trough among the middle 80% of the pairs, and "
        f"takes the {row['trough_n']} that start from {row['trough_from']:.2f} to "
        f"{row['trough_to']:.2f}. Their mean is {mean} (interval {low} to {high})."
    )


def difference_sentence(gap: Difference, q: float) -> str:
    """Both estimates come before their difference, so that their signs cannot be misread."""
    name, other, estimate = gap.own.run.name, gap.base.run.name, gap.estimate
    if gap.untested:
        return f"The difference between {name} and {other} is untested. {gap.untested}"
    alpha = gap.own.result.selection.alpha
    head = f"The difference between {name} and {other} is inconclusive"
    if q < alpha:
        head = f"The runs {name} and {other} differ"
    what = {"contrast": "contrast", "change": "mean"}.get(gap.own.question.test, "slope")
    own, base, value = (
        signed(each.value, estimate.margin)
        for each in (gap.own.estimate, gap.base.estimate, estimate)
    )
    basis = "as two independent samples"
    if gap.matched:
        basis = f"on the {counted(gap.own.n, gap.own.run.unit)} that they share"
    return (
        f"{head}: the {what} is {own} in {name} and {base} in {other}, a difference of {value} "
        f"{_figures(estimate, q, alpha)}, at r = {gap.own.row['repetitions'].replace(',', ', ')} "
        f"{basis}."
    )
