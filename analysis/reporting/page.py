"""The report: one page that opens offline, with its tables and figures saved beside it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nmph_db.analysis.core.alike import kept_apart, sets_of
from nmph_db.analysis.core.analysis import FIGURE, Entry
from nmph_db.analysis.core.checks import check_choice
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.notices import LACK, Notice, each_once
from nmph_db.analysis.core.public import call_text
from nmph_db.analysis.core.snapshot import Runs, Snapshot, read
from nmph_db.analysis.questions.answers import Answer, answered
from nmph_db.analysis.questions.defaults import unasked
from nmph_db.analysis.questions.display import figures_of, result_of
from nmph_db.analysis.reporting import first_screen, outputs
from nmph_db.analysis.reporting.contents import Item, findings_of, items_of, lacks_line
from nmph_db.analysis.reporting.methods import methods_of
from nmph_db.analysis.reporting.provenance import provenance
from nmph_db.version import __version__


def report(
    runs: Runs,
    out: str | os.PathLike[str],
    *,
    formats: str | Iterable[str] = ("png",),
    groups: str | int | None = None,
) -> Path:
    """Write `index.html` in the folder `out`, and return its path.

    The page leads with the answers. Other findings, warnings, every table and figure that the runs
    support, methods and provenance follow, folded. Figures are also saved in `out/figures` in each
    of `formats` (png, svg, pdf), and tables in `out/tables` as CSV. `groups` gives other similarity
    groups, as in `change`.

    >>> analysis.report(run, "report").name
    'index.html'
    """
    asked = formats.split(",") if isinstance(formats, str) else formats
    kinds = list(dict.fromkeys(str(kind).strip().lower() for kind in asked))
    for kind in kinds:
        check_choice("A figure's format", kind, outputs.FORMATS)
    snapshots, folder = regrouped(read(runs), groups), Path(out).expanduser()
    outputs.prepare_folder(folder)
    writer, answers = _Writer(snapshots, folder, kinds, groups), answered(snapshots)
    every = [answer for group in answers for answer in group]
    outputs.save_table(result_of(snapshots, every, Choices()).frame(), folder, "answers")
    sections: dict[str, list[dict[str, Any]]] = {}
    for item in items_of(snapshots):
        if parts := writer.parts_of(item):
            sections.setdefault(item.section, []).extend(parts)
    page = _render(
        unfinished=first_screen.unfinished(snapshots),
        unasked=writer.unasked(),
        answers=[(group, writer.figures_of(group, n)) for n, group in enumerate(answers, 1)],
        runs=[_about(run, every, writer.notices) for run in snapshots],
        warnings=_warnings(snapshots, writer.notices, every),
        sections=sections,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=__version__,
    )
    with outputs.writing(folder):
        (folder / "index.html").write_text(page, encoding="utf-8")
    return folder / "index.html"


@dataclass
class _Writer:
    """Saves each figure and table, and collects the notices that come with them."""

    runs: Sequence[Snapshot]
    folder: Path
    formats: Sequence[str]
    groups: str | int | None
    notices: list[Notice] = field(default_factory=list)

    def parts_of(self, item: Item) -> list[dict[str, Any]]:
        result, entry, parts = item.result(), item.entry, []
        if not entry.combines:
            self.notices += item.lacks
        if result is None:
            return []
        self.notices += result.notices
        options = item.options | ({} if self.groups is None else {"groups": self.groups})
        for part in (each for each in item.parts if len(result.table) or each != FIGURE):
            if part == FIGURE:
                figure = item.analysis.figure(result, **item.options)
                saved = outputs.save_figure(figure, self.folder, entry.name, self.formats)
            else:
                saved = outputs.save_table(result.frame(), self.folder, entry.name)
            some = [run.name for run in item.runs] if len(item.runs) < len(self.runs) else []
            about = {"title": entry.title, "aside": entry.aside, "runs": some}
            parts.append({**saved, **about, "call": call_text(item.analysis, part, options)})
        return parts if entry.shown and len(result.table) else []

    def figures_of(self, group: Sequence[Answer], number: int) -> list[dict[str, Any] | None]:
        saved: list[dict[str, Any] | None] = []
        for answer, figure in zip(group, figures_of(group, first_screen.FIGURE_SIZE), strict=True):
            words = re.findall("[A-Za-z0-9]+", answer.question.name)
            name = "_".join([f"answer_{number}", *words])[:60]
            name += f"_run_{self.runs.index(answer.run) + 1}" if self.runs[1:] else ""
            saved.append(
                outputs.save_figure(figure, self.folder, name, self.formats) if figure else None
            )
        return saved

    def unasked(self) -> list[dict[str, Any]]:
        found = []
        for suffix, runs in sets_of(self.runs, lambda run: repr(unasked(run))):
            if about := unasked(runs[0]):
                entry = Entry(f"side_by_side{suffix}", "Side by side", about.options, [FIGURE])
                figures = self.parts_of(Item(about.analysis, entry, runs, []))
                line = first_screen.asking_line(runs[0], about)
                found.append({"about": about, "line": line, "figures": figures})
        return found


def _about(run: Snapshot, answers: Sequence[Answer], notices: Sequence[Notice]) -> dict[str, Any]:
    lacks = each_once(each for each in notices if each.kind == LACK and each.run == run.name)
    return {
        "name": run.name,
        "basis": first_screen.basis_line(run),
        "findings": findings_of(run),
        "lacks": lacks,
        "lacks_line": lacks and lacks_line(lacks),
        "methods": methods_of(run, [answer for answer in answers if answer.run is run]),
        "notes": run.run.notes().to_dict("records"),
        **provenance(run),
    }


def _warnings(
    runs: Sequence[Snapshot], notices: Sequence[Notice], answers: Sequence[Answer]
) -> list[Notice]:
    """Each once, and none that the first screen or the run's own warnings give."""
    stored = [Notice("stored", text, run.name) for run in runs for text in run.run.warnings()]
    given = {notice.with_run for answer in answers for notice in answer.caveats}
    said = (LACK, "unfinished", "outside_groups")
    others = [each for each in notices if each.kind not in said and each.with_run not in given]
    return each_once([*stored, *others, *kept_apart(runs)])


def _render(**values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nmph_db.analysis.reporting", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(values)
