"""Every result in words: a question, its answer, and the difference between two runs' answers."""

from __future__ import annotations

from math import prod

import numpy as np

from nmph_db.analysis.layers import layer_name, one_layer, usual_layer
from nmph_db.analysis.questions.differences import Difference
from nmph_db.analysis.questions.finding import Finding, slope_at, total_probability
from nmph_db.analysis.scores import members
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.stats.estimate import Estimate
from nmph_db.analysis.tables.change import SAME_START
from nmph_db.analysis.text import capital, coverage, listing, number, q_text, signed
from nmph_db.analysis.values import called
from nmph_db.config.conditions import Level
from nmph_db.config.factors import cells_of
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
    return subject_of(question) + where + _at(question)


def _at(question: Question) -> str:
    levels = [f"{factor} = {listing(own, 'or')}" for factor, own in question.at]
    return f" at {listing(levels)}" if levels else ""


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
        return f"Is {subject_of(question)} {link} in {question.baseline}{_at(question)}?"
    if question.test == "trend":
        link = f"{expect} than" if expect else "different from"
        other = f"that in {question.baseline}" if question.baseline else "0"
        return f"Is {_trend_of(question)} {link} {other}?"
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


def _trend_of(question: Question) -> str:
    if len(question.over) == 2:
        return f"the interaction of {listing(question.over)} on {_placed(question)}"
    return f"the trend of {_placed(question)} over {question.over[0]}"


def design_line(run: Snapshot, name: str) -> str:
    """What a condition is, such as `ab_ac: (x y) × 5, then (x a) × (r − 1); test x y`."""
    conditions, stored = run.conditions, members(run, name)
    design = conditions.written(name)
    parts = [design.study_text, f"test {design.test_text}"]
    if conditions.is_relation(name):
        relation = conditions.relations[stored[0]].name
        cells = design.relations.get(relation)
        parts[1] = (
            f"{', '.join(cells)} as cue and response" if cells else f"responses at {relation}"
        )
    if design.factors:
        parts += levels_text(run, name)
    if heads := run.lesions.get(conditions.design(name).name):
        draws = len({conditions.design(member).lesion for member in stored})
        which = f"{draws} random sets of {counted(len(heads), 'head')}, each"
        parts.append(f"{which if draws > 1 else 'heads ' + ', '.join(heads)} silenced")
    return f"{name}{f' ({design.description})' if design.description else ''}: {'; '.join(parts)}"


def levels_text(run: Snapshot, name: str) -> list[str]:
    """Each factor with its levels, and what its labels stand for."""
    symbols = {
        (factor, cell.levels[factor]): f" ({text})"
        for cell in cells_of(run.conditions.written(name).factors or ())
        for factor, text in cell.symbols.items()
    }
    factors = run.conditions.factors(name)
    lines = [
        f"{factor} = " + ", ".join(f"{level}{symbols.get((factor, level), '')}" for level in levels)
        for factor, levels in factors.items()
    ]
    cells = dict.fromkeys(
        ", ".join(map(str, run.conditions.levels_of(member).values()))
        for member in run.conditions.members(name)
    )
    if len(cells) == prod(map(len, factors.values())):
        return lines
    only = f"only ({', '.join(factors)}) = ({'), ('.join(cells)})"
    return [*lines, only] if symbols else [only]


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
        return f"the difference in {subject_of(question)} between {sides}{_at(question)}"
    if question.test == "trend":
        less = f", less that in {_side(finding, question.baseline)}," if question.baseline else ""
        return _trend_of(question) + less
    if question.test == "change":
        return f"the mean of {_placed(question)}"
    return f"the relation of {_placed(question)} to {column_name(question.predictor)}"


def _claim(finding: Finding) -> str:
    question, is_lower = finding.question, finding.estimate.value < 0
    direction = "lower" if is_lower else "higher"
    if question.test == "contrast":
        one, other = (_side(finding, name) for name in question.conditions)
        return f"{subject_of(question)} is {direction} in {one} than in {other}{_at(question)}"
    if question.test == "trend":
        return _claim_of_trend(finding, direction)
    if question.test == "change":
        return f"{_placed(question)} is {'below' if is_lower else 'above'} 0"
    if finding.row["term"] != question.predictor:
        return f"{_placed(question)} depends on {question.predictor}"
    verb = "falls" if is_lower else "rises"
    return f"{_placed(question)} {verb} with {column_name(question.predictor)}"


def _labels(finding: Finding) -> dict[str, list[Level]]:
    """The two labels of each factor of a trend that has some."""
    factors = finding.run.conditions.factors(finding.result.selection.condition)
    return {
        name: factors[name]
        for name in finding.question.over
        if isinstance(factors.get(name, [0])[0], str)
    }


def _claim_of_trend(finding: Finding, direction: str) -> str:
    question, labels = finding.question, _labels(finding)
    if question.baseline:
        return f"{_trend_of(question)} is {direction} than in {_side(finding, question.baseline)}"
    *first, last = sorted(question.over, key=lambda name: name in labels)
    subject = f"the slope of {_placed(question)} over {first[0]}" if first else _placed(question)
    if last in labels:
        return f"{subject} is {direction} for {last} = {labels[last][1]} than for {labels[last][0]}"
    return f"{subject} {'falls' if direction == 'lower' else 'rises'} with {last}"


def _size_of_trend(finding: Finding) -> str:
    """Where it is a difference of two slopes, it gives both, so that its sign cannot be misread."""
    question, labels, estimate = finding.question, _labels(finding), finding.estimate
    unit = "doubling" if question.scale == "log2" else "unit"
    steps = {name: f"for each {unit} of {name}" for name in question.over if name not in labels}
    steps |= {name: f"from {name} = {one} to {other}" for name, (one, other) in labels.items()}
    base, sides = None, []
    if question.baseline:
        base = finding.pairs["base"].mean()
        sides = [f" in {_side(finding, name)}" for name in question.conditions]
    elif labels and len(steps) == 2 and len(finding.result.runs) == 1:
        name, _ = steps.popitem()
        base = slope_at(finding, name, labels[name][0])
        sides = [f" for {name} = {labels[name][1]}", f" for {labels[name][0]}"]
    size = f"{signed(estimate.value, estimate.margin)} {' and '.join(steps.values())}"
    if base is None:
        return size
    own, other = (signed(each, estimate.margin) for each in (base + estimate.value, base))
    return f"a slope of {own}{sides[0]} against {other}{sides[1]}, a difference of {size}"


def _size(finding: Finding) -> str:
    question, margin = finding.question, finding.estimate.margin
    value = signed(finding.estimate.value, margin)
    if question.test == "contrast":
        base = finding.pairs["base"].mean()
        means = f"{number(base + finding.estimate.value, margin)} against {number(base, margin)}"
        return f"{means}, a difference of {value}"
    if question.test == "trend":
        return _size_of_trend(finding)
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
    if len(finding.result.runs) > 1:
        return f" in {layer_name(finding.row['layer'])}"
    usual = usual_layer(run, selection.value, selection.conditions)
    layers = one_layer(run, selection.layer, usual).layers
    return f" in the mean of layers {listing(layers)}" if layers[1:] else f" in layer {layers[0]}"


def _beside(finding: Finding) -> str:
    """What a reader needs beside the estimate, in order not to misread it."""
    if (count := len(finding.result.runs)) > 1:
        return f" This speaks for these {count} models only."
    if finding.question.value == "share":
        total = number(total_probability(finding))
        return f" All of a cue's responses together have a median probability of {total}."
    # Where two designs start apart, a difference in change does not tell where they end.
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
