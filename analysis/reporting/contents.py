"""Which tables and figures some runs have, from the analyses that are registered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nmph_db.analysis.core.analysis import ANALYSES, TABLE, Analysis, Entry
from nmph_db.analysis.core.notices import LackError, Notice
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import listing


@dataclass
class Item:
    """An analysis's entry, with the `runs` that can have it, and what the others `lack`."""

    analysis: Analysis
    entry: Entry
    runs: list[Snapshot]
    lacks: list[Notice]

    @property
    def section(self) -> str:
        return self.entry.section or self.analysis.section

    @property
    def parts(self) -> list[str]:
        return [part for part in self.entry.parts if part == TABLE or self.analysis.draw]

    @property
    def options(self) -> dict[str, Any]:
        """A run's results must not depend on which other runs share its page."""
        apart = (
            {"family": "run", "per_run": True} if self.runs[1:] and not self.entry.combines else {}
        )
        taken = {name: value for name, value in apart.items() if name in self.analysis.takes}
        return {**self.entry.options, **taken}

    @property
    def is_possible(self) -> bool:
        return len(self.runs) > self.entry.combines

    def result(self) -> Result | None:
        """Some lacks show only in the attempt. Such a run is then left out too."""
        while self.is_possible:
            try:
                if self.runs[1:]:
                    return self.analysis.result(self.runs, **self.options)
                return self.analysis.kept(self.runs[0], **self.options)
            except LackError as error:
                self.lacks.append(error.notice)
                rest = [run for run in self.runs if run.name != error.notice.run]
                self.runs = rest if len(rest) < len(self.runs) else []
        return None


def items_of(runs: Sequence[Snapshot]) -> Iterator[Item]:
    """In the order of their analyses. Nothing long is computed."""
    for analysis in ANALYSES.values():
        suited = list(filter(analysis.suits, runs))
        entries, lacking = analysis.entries_for(suited) if suited else [], {}
        for run in suited if entries else ():
            try:
                analysis.needs(run)
            except LackError as error:
                lacking[run] = error.notice
        for entry in entries:
            among = suited if entry.among is None else entry.among
            able = [run for run in among if run not in lacking]
            yield Item(analysis, entry, able, [lacking[run] for run in among if run in lacking])


def findings_of(run: Snapshot) -> list[str]:
    """What each analysis says of a run, apart from its answers."""
    sentences: list[str] = []
    for analysis in ANALYSES.values():
        with suppress(LackError):
            if analysis.say and analysis.suits(run):
                analysis.needs(run)
                sentences.extend(analysis.say(run))
    return sentences


def lacks_line(lacks: Sequence[Notice]) -> str:
    """All that one run lacks, in one sentence."""
    return f"It has no {listing(dict.fromkeys(each.facts['what'] for each in lacks), 'or')}."
