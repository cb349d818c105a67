"""What the results say, in sentences."""

from __future__ import annotations

from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.snapshot import Runs, read
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.reporting.contents import findings_of


def findings(runs: Runs, *, groups: str | int | None = None) -> list[str]:
    """The results in plain words: each answer, and then what the other analyses show.

    Each run is tested on its own. With several runs, a sentence about one starts with its name.
    `groups` gives other similarity groups, as in `change`.

    >>> analysis.findings(run)[0]  # doctest: +ELLIPSIS
    '... pairs ...'
    """
    snapshots, sentences = regrouped(read(runs), groups), []
    names = {run: f"{run.name}: " if snapshots[1:] else "" for run in snapshots}
    for group in answered(snapshots):
        sentences += [f"{names[each.run]}{each.ask} {each.sentence}" for each in group]
        sentences += [f"{each.ask} {each.difference_sentence}" for each in group if each.difference]
    return sentences + [names[run] + text for run in snapshots for text in findings_of(run)]
