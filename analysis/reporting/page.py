"""The report: one page that opens offline, with its tables and figures saved beside it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd

from nmph_db.analysis.arguments import check_choice
from nmph_db.analysis.data.layers import layer_sets
from nmph_db.analysis.data.pooling import require_poolable
from nmph_db.analysis.data.snapshot import Runs, Snapshot, read
from nmph_db.analysis.reporting import outputs
from nmph_db.analysis.reporting.contents import sections
from nmph_db.analysis.reporting.findings import findings_of
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.methods import methods_paragraph, provenance
from nmph_db.analysis.reporting.requirements import lacking
from nmph_db.analysis.results import entry_point
from nmph_db.errors import InputError
from nmph_db.version import __version__


@entry_point
def report(
    runs: Runs, out: str | os.PathLike[str], *, formats: str | Iterable[str] = ("png",)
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
    snapshots, folder = read(runs), Path(out).expanduser()
    outputs.prepare_folder(folder)
    builder = _Builder(snapshots, folder, kinds)
    parts = {title: builder.section(items) for title, items in sections(snapshots).items() if items}
    page = _render(
        runs=[_about(snapshot) for snapshot in snapshots],
        sections=parts,
        warnings=list(dict.fromkeys([*builder.warnings, *_pooling_refusal(snapshots)])),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=__version__,
    )
    with outputs.writing(folder):
        (folder / "index.html").write_text(page, encoding="utf-8")
    return folder / "index.html"


class _Builder:
    """Makes each item from the runs that support it, and collects the warnings."""

    def __init__(self, snapshots: Sequence[Snapshot], folder: Path, formats: Sequence[str]) -> None:
        self._snapshots = snapshots
        self._folder = folder
        self._formats = formats
        self._lacks: Callable[[Snapshot, str], str | None] = lacking()
        self.warnings = [f"{s.name}: {text}" for s in snapshots for text in s.run.warnings()]

    def section(self, items: Iterable[Item]) -> dict[str, Any]:
        entries = []
        gaps: list[str] = []
        for item in items:
            reasons = {s: self._lacks(s, item.needs) for s in item.among or self._snapshots}
            able = [snapshot for snapshot, reason in reasons.items() if not reason]
            if not item.among:
                gaps += filter(None, reasons.values())
            if item.can_use(able):
                try:
                    entries.append(self._entry(item, able))
                except InputError as refusal:
                    if isinstance(refusal.__context__, OSError):
                        raise
                    gaps.append(f"{item.title}: {refusal}")
        return {"entries": entries, "gaps": list(dict.fromkeys(gaps))}

    def _entry(self, item: Item, able: Sequence[Snapshot]) -> dict[str, Any]:
        result = item.function(able, **item.options)
        self.warnings += result.attrs.get("warnings", [])
        if isinstance(result, pd.DataFrame):
            saved = outputs.save_table(result, self._folder, item.name)
        else:
            saved = outputs.save_figure(result, self._folder, item.name, self._formats)
        some = [snapshot.name for snapshot in able] if len(able) < len(self._snapshots) else []
        return {"title": item.title, "call": item.call, "runs": some, **saved}


def _pooling_refusal(snapshots: Sequence[Snapshot]) -> list[str]:
    try:
        require_poolable(snapshots, layer_sets(snapshots, None, pool=True))
    except InputError as refusal:
        return [str(refusal)]
    return []


def _about(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "name": snapshot.name,
        "model": snapshot.model.name,
        "status": snapshot.status,
        "partial": snapshot.partial,
        "findings": findings_of(snapshot),
        "methods": methods_paragraph(snapshot),
        "config": snapshot.config.as_text(),
        "notes": snapshot.run.notes().to_dict("records"),
        **provenance(snapshot),
    }


def _render(**values: Any) -> str:
    import jinja2

    source = resources.files("nmph_db.analysis.reporting").joinpath("page.html")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source.read_text(encoding="utf-8")).render(values)
