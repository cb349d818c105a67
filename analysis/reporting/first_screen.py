"""What the report, the viewer, the shell and IPython lead with."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from nmph_db.analysis.notices import LackError, Notice
from nmph_db.analysis.paper.interference import interference_regression
from nmph_db.analysis.paper.phases import phase_table
from nmph_db.analysis.phase_rules import LOW_PEAK, main_phase
from nmph_db.analysis.pooling import READOUTS
from nmph_db.analysis.questions.answers import AFTER, BEFORE, BORROWED, DEFAULT, answered
from nmph_db.analysis.questions.defaults import Unasked, unasked
from nmph_db.analysis.reporting.items import on_a_page
from nmph_db.analysis.snapshot import Runs, Snapshot, read
from nmph_db.analysis.tables.change import change
from nmph_db.analysis.text import listing, q_text, signed, spans
from nmph_db.display import counted

DECLARED = {
    BEFORE: "declared beforehand",
    AFTER: "asked after the trials began",
    DEFAULT: "asked by default",
    BORROWED: "another run's question",
}


class AnswerText(NamedTuple):
    """`notices` are the caveats, and any remedy for an answer that is untested."""

    question: str
    answer: str
    designs: list[str]
    notices: list[Notice]


def findings(runs: Runs) -> list[str]:
    """Each question with its answer, in plain words. With several runs, each starts with its run.

    A run that searched for its pairs or measured interference gets up to three more sentences, on
    its phases, its groups and interference.

    >>> analysis.findings(run)[0]  # doctest: +ELLIPSIS
    '... pairs ...'
    """
    snapshots, sentences = read(runs), []
    names = {run: f"{run.name}: " if len(snapshots) > 1 else "" for run in snapshots}
    for group in answered(snapshots):
        sentences += [f"{names[each.run]}{each.ask} {each.sentence}" for each in group]
        sentences += [f"{each.ask} {each.difference_sentence}" for each in group if each.difference]
    return sentences + [names[run] + text for run in snapshots for text in of_the_study(run)]


def basis_line(run: Snapshot) -> str:
    """What a run is, in a few words."""
    config = run.config
    source = "" if config.participants else "supplied " if config.pairs else "searched "
    facts = [run.model.name, counted(len(run.pairs), source + run.unit)]
    if config.multi_token and run.view.item_tokens():
        facts.append(READOUTS[config.multi_token])
    if config.prefix:
        facts.append(f"prefix {textwrap.shorten(config.as_text()['prefix'], 80, placeholder=' …')}")
    if config.chat:
        facts.append("in the chat template")
    return " · ".join(facts)


def asking_line(run: Snapshot, about: Unasked) -> str:
    keys = ", ".join(f"{name}={value!r}" for name, value in about.example.items())
    return f"db[{run.view.name!r}].ask(name='mine', {keys})"


def answers_as_text(run: Snapshot) -> Iterator[AnswerText]:
    """For a terminal or a notebook."""
    if about := unasked(run):
        yield AnswerText(about.text, f"To ask one, in Python: {asking_line(run, about)}", [], [])
    for (answer,) in answered([run]):
        text = f"{answer.outcome.capitalize()} ({DECLARED[answer.declared]}). {answer.sentence}"
        notices, why = answer.caveats, answer.finding.untested
        if why and why.remedy:  # its text is in the sentence
            notices = [Notice(why.kind, "", why.run, why.remedy), *notices]
        yield AnswerText(answer.ask, text, answer.designs, notices)


def of_the_study(run: Snapshot) -> list[str]:
    """The paper's study in at most three sentences, for a run that follows it."""
    sentences = []
    for say in (_of_phases, _of_groups, _of_interference) if run.config.follows_the_paper else ():
        with suppress(LackError), on_a_page():
            sentences.append(say(run))
    return list(filter(None, sentences))


def _of_phases(run: Snapshot) -> str:
    table = phase_table(run)
    row, last = table.iloc[0], table.attrs["grid"][run.name][-1]
    subject, peak = f"Accuracy over {counted(row['pairs'], 'pair')}", row["peak_accuracy"]
    if last == 1 or peak == 0:
        return f"{subject} is {peak:.0%} {'at' if last == 1 else 'up to'} r = {last:,}."
    if peak < LOW_PEAK:
        return f"{subject} peaks at only {peak:.0%}, so its phases mean little."
    starts = [
        f"there is no {phase}" if start is None else f"{phase} starts at r = {start:,}"
        for phase, start in table.attrs["boundaries"][run.name].items()
    ]
    return f"{subject} peaks at {peak:.0%}; up to r = {last:,}, {listing(starts)}."


def _of_groups(run: Snapshot) -> str:
    table = change(run)
    cells = table[table["phase"] == main_phase(table["phase"])].dropna(subset="q")
    if cells.empty:
        return ""
    parts = [
        f"pairs that start at {spans(chosen['similarity_group'], run.edges)} move {direction}"
        for effect, direction in (("integration", "together"), ("differentiation", "apart"))
        if len(chosen := cells[cells["effect"] == effect])
    ]
    found = ", and ".join(parts) or "no single group changes significantly"
    tested = counted(len(cells), "group")
    return f"In {cells['phase'].iloc[0]}, {found} ({tested} tested, against no control)."


def _of_interference(run: Snapshot) -> str:
    table = interference_regression(run)
    phase = main_phase(table["phase"])
    rows = table[(table["phase"] == phase) & (table["term"] == "interference")].dropna(subset="q")
    if rows.empty:
        return ""
    slope, q, low, high = rows[["estimate", "q", "ci_low", "ci_high"]].iloc[0]
    margin, claim = (high - low) / 2, "the relation of change to interference is inconclusive"
    if q < 0.05:
        claim = f"change {'falls' if slope < 0 else 'rises'} with interference"
    return (
        f"In {phase} and at the mean initial similarity, {claim}: a slope of "
        f"{signed(slope, margin)} (95% interval {signed(low, margin)} to {signed(high, margin)}, "
        f"{q_text(q, 0.05)})."
    )
