"""The report: one page that opens offline, with its tables and figures saved beside it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_choice, takes
from nmph_db.analysis.data.groups import Grouping
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.reporting import outputs
from nmph_db.analysis.reporting.across_runs import kept_apart
from nmph_db.analysis.reporting.contents import sections
from nmph_db.analysis.reporting.findings import findings_of
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.methods import methods_paragraph
from nmph_db.analysis.reporting.provenance import provenance
from nmph_db.analysis.reporting.run_results import RunResults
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

    The page holds the findings, warnings, every table and figure that the runs support, methods
    and provenance. Figures are also saved in `out/figures` in each of `formats` (png, svg, pdf),
    and tables in `out/tables` as CSV.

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
    parts = {title: builder.section(items) for title, items in sections(snapshots).items() if items}
    page = _render(
        runs=[_about(snapshot) for snapshot in snapshots],
        sections=parts,
        warnings=list(dict.fromkeys([*builder.warnings, *kept_apart(snapshots)])),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=__version__,
    )
    with outputs.writing(folder):
        (folder / "index.html").write_text(page, encoding="utf-8")
    return folder / "index.html"


class _Builder:
    """Makes each item from the runs that support it, and collects the warnings."""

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
        self.warnings = [f"{s.name}: {text}" for s in snapshots for text in s.run.warnings()]

    def section(self, items: Iterable[Item]) -> dict[str, Any]:
        entries = []
        gaps: list[str] = []
        for item in items:
            able, lacks = item.sort(self._snapshots)
            gaps += lacks
            if able:
                entries.append(self._entry(item, able))
        return {"entries": entries, "gaps": list(dict.fromkeys(gaps))}

    def _entry(self, item: Item, able: Sequence[Snapshot]) -> dict[str, Any]:
        result = item.function(able, **item.options)
        self.warnings += result.attrs.get("warnings", [])
        if isinstance(result, pd.DataFrame):
            saved = outputs.save_table(result, self._folder, item.name)
        else:
            saved = outputs.save_figure(result, self._folder, item.name, self._formats)
        some = [snapshot.name for snapshot in able] if len(able) < len(self._snapshots) else []
        call = item.call(self._grouping.groups)
        return {"title": item.title, "call": call, "runs": some, **saved}


def _about(snapshot: Snapshot) -> dict[str, Any]:
    results = RunResults(snapshot)
    return {
        "name": snapshot.name,
        "model": snapshot.model.name,
        "status": snapshot.status,
        "partial": snapshot.partial,
        "findings": list(findings_of(results)),
        "methods": methods_paragraph(results),
        "config": snapshot.config.as_text(),
        "notes": snapshot.run.notes().to_dict("records"),
        **provenance(snapshot),
    }


def _render(**values: Any) -> str:
    import jinja2

    source = resources.files("nmph_db.analysis.reporting").joinpath("page.html")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source.read_text(encoding="utf-8")).render(values)
