"""The report: one page that opens offline, with its tables and figures saved beside it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_choice, takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.reporting import outputs
from nmph_db.analysis.reporting.across_runs import kept_apart
from nmph_db.analysis.reporting.caveats import as_caveat
from nmph_db.analysis.reporting.contents import sections
from nmph_db.analysis.reporting.findings import findings_of
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.methods import methods_paragraph
from nmph_db.analysis.reporting.next_steps import NextSteps
from nmph_db.analysis.reporting.provenance import provenance
from nmph_db.analysis.reporting.readable import ReadableTable, title_and_aside
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.analysis.reporting.verdict import QUESTION, main_figure, verdict_of
from nmph_db.analysis.results import entry_point
from nmph_db.version import __version__


@entry_point
@takes(Grouping)
def report(
    runs: Runs,
    out: str | os.PathLike[str],
    *,
    formats: str | Iterable[str] = ("png",),
    **shared: Any,
) -> Path:
    """Write `index.html` in the folder `out`, and return its path.

    The page leads with the verdict, its figure and its caveats. Findings, warnings, every table and
    figure that the runs support, methods and provenance follow, folded. Figures are also saved in
    `out/figures` in each of `formats` (png, svg, pdf), and tables in `out/tables` as CSV.

    >>> analysis.report(run, "report").name
    'index.html'
    """
    asked = formats.split(",") if isinstance(formats, str) else formats
    kinds = list(dict.fromkeys(str(kind).strip().lower() for kind in asked))
    for kind in kinds:
        check_choice("A figure's format", kind, outputs.FORMATS)
    grouping = Grouping(**shared)
    snapshots, folder = grouping.applied(read(runs)), Path(out).expanduser()
    outputs.prepare_folder(folder)
    builder = _Builder(snapshots, folder, kinds, grouping)
    main = builder.main_figure()
    parts = {title: builder.section(items) for title, items in sections(snapshots).items()}
    steps = NextSteps(snapshot.run.name for snapshot in snapshots)
    about = [_about(snapshot, steps) for snapshot in snapshots]
    messages = [*builder.warnings, *kept_apart(snapshots), *builder.gaps]
    warnings = _not_yet_given(steps.without_remedy(messages), snapshots, about)
    steps.add(["nmph", "ui"], "Look at other layers, conditions and single pairs in a browser:")
    page = _render(
        question=QUESTION,
        runs=about,
        main=main,
        sections={title: entries for title, entries in parts.items() if entries},
        warnings=warnings,
        steps=steps,
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=__version__,
    )
    with outputs.writing(folder):
        (folder / "index.html").write_text(page, encoding="utf-8")
    return folder / "index.html"


class _Builder:
    """Makes each item from the runs that support it. Collects warnings, and what runs lack."""

    def __init__(
        self,
        snapshots: Sequence[Snapshot],
        folder: Path,
        formats: Sequence[str],
        grouping: Grouping,
    ) -> None:
        self._snapshots = snapshots
        self._folder = folder
        self._formats = formats
        self._grouping = grouping
        self._main: Item | None = None
        self._tables: list[ReadableTable] = []
        self.warnings = [f"{s.name}: {text}" for s in snapshots for text in s.run.warnings()]
        self.gaps: list[str] = []

    def main_figure(self) -> dict[str, Any] | None:
        """The report's own item for the first run's main figure. No section then repeats it."""
        main = next(filter(None, map(main_figure, self._snapshots)), None)
        if main is None:
            return None
        items = (item for section in sections(self._snapshots).values() for item in section)
        self._main = next(i for i in items if (i.name, i.function) == (main.name, main.function))
        able, _ = self._main.sort(self._snapshots)
        return self._entry(self._main, able) | {"title": main.title}

    def section(self, items: Iterable[Item]) -> list[dict[str, Any]]:
        entries = []
        for item in items:
            able, lacks = item.sort(self._snapshots)
            self.gaps += lacks
            if able and item != self._main:
                entries.append(self._entry(item, able))
        return entries

    def _entry(self, item: Item, able: Sequence[Snapshot]) -> dict[str, Any]:
        result = item.function(able, **item.options)
        # With the run's own groups, its own warning has told of the pairs outside them.
        own_groups = self._grouping.groups is None
        self.warnings += [
            warning
            for warning in result.attrs.get("warnings", [])
            if not (own_groups and warning.endswith("outside every group."))
        ]
        if isinstance(result, pd.DataFrame):
            saved = outputs.save_table(result, self._folder, item.name)
            saved["repeats"] = item.is_among_contrasts or any(
                map(saved["table"].repeats, self._tables)
            )
            self._tables.append(saved["table"])
        else:
            saved = outputs.save_figure(result, self._folder, item.name, self._formats)
        some = [snapshot.name for snapshot in able] if len(able) < len(self._snapshots) else []
        title, aside = title_and_aside(item.title)
        call = item.call(self._grouping.groups)
        return {"title": title, "aside": aside, "call": call, "runs": some, **saved}


def _about(snapshot: Snapshot, steps: NextSteps) -> dict[str, Any]:
    results = RunResults(snapshot)
    verdict = verdict_of(results).without_commands(steps)
    findings = [steps.take(sentence) for sentence in findings_of(results)]
    # The first screen has said that much.
    findings = [text for text in findings if not text.startswith("The run is unfinished")]
    return {
        "name": snapshot.name,
        "model": snapshot.model.name,
        "verdict": verdict,
        "findings": [sentence for sentence in findings if sentence not in verdict.sentences],
        "methods": methods_paragraph(results),
        "config": snapshot.config.as_text(),
        "notes": snapshot.run.notes().to_dict("records"),
        **provenance(snapshot),
    }


def _not_yet_given(
    warnings: Iterable[str], snapshots: Sequence[Snapshot], about: Sequence[dict[str, Any]]
) -> list[str]:
    """Each warning once, and none that the first screen gives as a caveat."""
    verdicts = [(snapshot, run["verdict"]) for snapshot, run in zip(snapshots, about, strict=True)]
    return [
        warning
        for warning in dict.fromkeys(warnings)
        if not any(as_caveat(warning, s) in [*v.caveats, *v.sentences] for s, v in verdicts)
    ]


def _render(**values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nmph_db.analysis.reporting", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(values)
