"""A run's answer to the hypothesis, for the first screen of the report and of the viewer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.figures.change_by_group import plot_change
from nmph_db.analysis.figures.shapes import plot_u_shape
from nmph_db.analysis.phases.rules import Rules
from nmph_db.analysis.reporting import requirements
from nmph_db.analysis.reporting.caveats import caveats_of
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.next_steps import NextSteps
from nmph_db.analysis.reporting.phrases import capital, group_effects, main_phase
from nmph_db.analysis.reporting.requirements import lacking
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.analysis.results import counted, listing

QUESTION = (
    "When the model learns that one token follows another, does their change in similarity "
    "follow a U, with moderately similar tokens moving apart?"
)
_ALONG = "with the similarity at which pairs start"


@dataclass(frozen=True)
class Verdict:
    """`basis` says what the answer rests on, and `caveats` what could change it."""

    headline: str
    sentences: list[str]
    basis: list[str]
    caveats: list[str] = field(default_factory=list)

    def without_commands(self, steps: NextSteps) -> Verdict:
        return replace(self, sentences=list(map(steps.take, self.sentences)))


def main_figure(snapshot: Snapshot) -> Item | None:
    """The group means; or each pair, if none lies in a group; or nothing, before any change."""
    if lacking(snapshot, requirements.change):
        return None
    if _has_groups(snapshot):
        return Item("change", "Change in similarity, by where pairs start", plot_change)
    return Item("u_shape", "Change in similarity of each pair", plot_u_shape)


def _has_groups(snapshot: Snapshot) -> bool:
    return bool((requirements.change(snapshot) & snapshot.grouped & ~snapshot.identical).any())


def verdict_of(results: RunResults) -> Verdict:
    """The hypothesis needs both a U and a trough below zero, in pairs of two different tokens."""
    snapshot = results.snapshot
    unanswered = "No answer yet" if snapshot.partial else "This run cannot answer the question"
    basis = [snapshot.model.name, f"layer {snapshot.layer} of {snapshot.model.layers}"]
    if reason := lacking(snapshot, requirements.change):
        return Verdict(unanswered, [reason], basis)
    peak = float(requirements.trials(snapshot).accuracy.max())
    basis += [_pairs(snapshot), f"accuracy peaks at {peak:.0%}"]
    fitted = results.shapes.dropna(subset="q")
    if fitted.empty:
        phase = main_phase(results.shapes)
        moves = [f"In {phase}, {text}." for text in _movements(results, phase)]
        sentences = [_why_untested(snapshot), *moves]
        return Verdict(unanswered, sentences, basis, list(caveats_of(results, None)))
    fit = fitted[fitted["phase"] == main_phase(fitted)].iloc[0]
    others = fitted[fitted["phase"] != fit["phase"]]
    moves = [f"{capital(text)}." for text in _movements(results, fit["phase"])]
    headline = _headline(fit, others)
    if peak < Rules().low_peak:
        headline += " (but few pairs were learned)" if peak else " (but no pair was learned)"
    return Verdict(
        f"So far: {headline}" if snapshot.partial else capital(headline),
        [_shape(fit), *moves, *_other_phases(fit, others)],
        basis,
        list(caveats_of(results, fit)),
    )


def _pairs(snapshot: Snapshot) -> str:
    measured = requirements.change(snapshot)
    same = int((measured & snapshot.identical).sum())
    text = counted(int(measured.sum()), "pair")
    return f"{text} ({same:,} of a token with itself, not tested)" if same else text


def _why_untested(snapshot: Snapshot) -> str:
    distinct = int((requirements.change(snapshot) & ~snapshot.identical).sum())
    if not distinct:
        return "Every pair measured is a token with itself, which is no test of the hypothesis."
    return (
        f"With {counted(distinct, 'pair')} of two different tokens, there is too little data or "
        "variation to test for a U."
    )


def _headline(fit: pd.Series[Any], others: pd.DataFrame) -> str:
    if fit["is_u"] and fit["differentiates"]:
        return f"the predicted U, with a dip below zero, appears in {fit['phase']}"
    if len(both := others[others["is_u"] & others["differentiates"]]):
        return f"the predicted U appears in {listing(both['phase'])}, not in {fit['phase']}"
    if fit["is_u"] or others["is_u"].any():
        return "there is a U, but it does not reliably dip below zero"
    return "the predicted U was not found"


def _shape(fit: pd.Series[Any]) -> str:
    where = f"In {fit['phase']} (repetitions {fit['repetitions'].replace(',', ', ')})"
    if not fit["is_u"]:
        # Its q is left out, since that is also small when both lines fall.
        return f"{where}, change does not reliably fall and then rise {_ALONG}."
    trough = f"its lowest stretch ({fit['trough_mean']:+.3f})"
    depth = (
        f"and {trough} lies below zero"
        if fit["differentiates"]
        else f"but {trough} is not reliably below zero"
    )
    return f"{where}, change falls and then rises {_ALONG} (q = {fit['q']:.2g}), {depth}."


def _movements(results: RunResults, phase: str) -> Iterator[str]:
    """By group where a group can be tested, and else over all pairs."""
    groups, overall = results.by_group, results.overall
    if len(groups) and groups["q"][groups["phase"] == phase].notna().any():
        cells = groups[groups["phase"] == phase]
        none = "no group of pairs moves reliably"
        yield group_effects(cells, "move together", "move apart", none)
        return
    for _, row in overall[overall["phase"] == phase].dropna(subset="q").iterrows():
        verbs = {"integration": "move together", "differentiation": "move apart"}
        verb = verbs.get(row["effect"], "do not move reliably")
        yield f"on average, pairs {verb} ({row['mean']:+.3f}, q = {row['q']:.2g})"


def _other_phases(fit: pd.Series[Any], others: pd.DataFrame) -> Iterator[str]:
    kinds = {
        "a U that dips below zero": others["is_u"] & others["differentiates"],
        "a U that does not reliably dip below zero": others["is_u"] & ~others["differentiates"],
        "no U": ~others["is_u"],
    }
    found = [
        f"{kind} in {listing(others['phase'][rows], 'or' if kind == 'no U' else 'and')}"
        for kind, rows in kinds.items()
        if rows.any()
    ]
    if found:
        also = "" if fit["is_u"] or others["is_u"].any() else " either"
        yield f"The test finds {', and '.join(found)}{also}."
