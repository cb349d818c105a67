"""What the report, the viewer, the shell and IPython lead with."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.pooling import READOUTS
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.questions.answers import DEFAULT, answered
from nmph_db.analysis.questions.defaults import Unasked, unasked
from nmph_db.display import counted

# In inches. Two answers fit side by side on a page, and one on a phone.
FIGURE_SIZE = (4.6, 3.0)


def basis_line(run: Snapshot) -> str:
    """What a run is, in a few words."""
    config = run.config
    source = "" if config.participants else "supplied " if config.pairs else "searched "
    facts = [run.model.name, counted(int(run.own.sum()), source + run.unit)]
    if config.multi_token:
        facts.append(READOUTS[config.multi_token])
    if config.prefix:
        facts.append(f"prefix {textwrap.shorten(config.as_text()['prefix'], 80, placeholder=' …')}")
    facts += ["in the chat template"] * config.chat
    if heads := run.heads("lesioned") if run.config.lesion else None:
        facts.append(f"silenced heads (block.head): {listing(heads)}")
    return " · ".join(facts)


def unfinished(runs: Sequence[Snapshot]) -> list[Notice]:
    text = "The run is unfinished ({}), so its answers can still change."
    partial = [run for run in runs if run.partial]
    return [Notice("unfinished", text.format(r.state), r.name, r.resumption) for r in partial]


def asking_line(run: Snapshot, about: Unasked) -> str:
    keys = ", ".join(f"{name}={value!r}" for name, value in about.example.items())
    return f"db[{run.run.name!r}].ask(name='mine', {keys})"


def answers_as_text(run: Snapshot) -> Iterator[tuple[str, str, list[Notice]]]:
    """For a terminal or a notebook: each question, its answer, and the caveats."""
    if about := unasked(run):
        yield about.text, f"To ask one, in Python: {asking_line(run, about)}", []
    for (answer,) in answered([run]):
        how = "asked by default" if answer.declared == DEFAULT else f"declared {answer.declared}"
        caveats = [each for each in answer.caveats if each.text != answer.found.untested]
        yield answer.ask, f"{answer.outcome.capitalize()} ({how}). {answer.sentence}", caveats
