"""The report: one page that opens offline, with its tables and figures saved beside it."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from nmph_db.analysis.checks import check_choice
from nmph_db.analysis.figures.answers import page_figures
from nmph_db.analysis.figures.sheet import Figure
from nmph_db.analysis.notices import LACK, Notice, each_once
from nmph_db.analysis.questions.answers import Answer, answer_table, answered
from nmph_db.analysis.questions.defaults import unasked
from nmph_db.analysis.reporting import first_screen
from nmph_db.analysis.reporting.items import Item, on_a_page
from nmph_db.analysis.reporting.methods import methods_of, provenance
from nmph_db.analysis.reporting.readable import MOST_ROWS, readable
from nmph_db.analysis.reporting.sections import pooled_items, sections_of, side_by_side
from nmph_db.analysis.result import unfinished
from nmph_db.analysis.snapshot import Runs, Snapshot, read
from nmph_db.errors import MissingDataError
from nmph_db.output_folder import replace_folder
from nmph_db.spreadsheet import protect_frame
from nmph_db.version import __version__

FORMATS = ("png", "svg", "pdf")
_DPI = 200
_MAX_PIXELS = 16_000  # browsers refuse much taller images


def report(
    runs: Runs, out: str | os.PathLike[str], *, formats: str | Iterable[str] = "png"
) -> Path:
    """Write `index.html` in the folder `out`, and return its path.

    The page leads with the answers. Methods, warnings, further figures and tables, and provenance
    follow, folded. Figures are also saved in `out/figures` in each of `formats` (png, svg, pdf),
    and their numbers in `out/tables`.

    >>> analysis.report(run, "report").name
    'index.html'
    """
    asked = formats.split(",") if isinstance(formats, str) else formats
    kinds = list(dict.fromkeys(str(kind).strip().lower() for kind in asked))
    for kind in kinds:
        check_choice("A figure's format", kind, FORMATS)
    snapshots, folder = read(runs), Path(out).expanduser()
    with replace_folder(folder, "report", expected=["index.html"]) as staging, on_a_page():
        page = _page(_Files(staging, kinds, snapshots))
        (staging / "index.html").write_text(page, encoding="utf-8")
    return folder / "index.html"


@dataclass
class _Files:
    """Saves each figure and table under a name of its own, and keeps the notices that they give."""

    folder: Path
    formats: Sequence[str]
    runs: Sequence[Snapshot]
    notices: list[Notice] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)

    def name(self, wanted: str, runs: Sequence[Snapshot]) -> str:
        name = "_".join(re.findall("[a-z0-9]+", wanted.lower()))[:60]
        if len(runs) == 1 and len(self.runs) > 1:
            name += f"_run_{self.runs.index(runs[0]) + 1}"
        if name in self.taken:
            name += f"_{len(self.taken)}"
        self.taken.add(name)
        return name

    def item(self, item: Item) -> dict[str, Any] | None:
        """None for what the runs lack."""
        try:
            table, figure, notices = item.make()
        except MissingDataError:
            return None
        if table.empty:
            return None
        self.notices += notices
        name = self.name(item.name, item.runs)
        shown: dict[str, Any] = {}
        if figure:
            shown = self.figure(figure, name)
        else:
            shown["table"] = readable(table, slice(MOST_ROWS))
        files = [*shown.get("files", []), self.table(table, name)]
        names = [run.name for run in item.runs] if len(self.runs) > 1 else []
        about = {"title": item.title, "aside": item.aside, "runs": names, "call": item.python()}
        return shown | about | {"files": files}

    def figure(self, figure: Figure, name: str) -> dict[str, Any]:
        image = BytesIO()
        figure.savefig(image, format="png", dpi=min(_DPI, _MAX_PIXELS / figure.get_figheight()))
        files = [f"figures/{name}.{kind}" for kind in self.formats]
        for file in files:
            if file.endswith(".png"):
                self._path(file).write_bytes(image.getvalue())
            else:
                figure.savefig(self._path(file))
        encoded = base64.b64encode(image.getvalue()).decode()
        return {"image": encoded, "width": round(figure.get_figwidth() * 105), "files": files}

    def table(self, table: pd.DataFrame, name: str) -> str:
        file = f"tables/{name}.csv"
        # Without the byte-order mark, Excel garbles ▁ and names in other scripts.
        protect_frame(table).to_csv(self._path(file), index=False, encoding="utf-8-sig")
        return file

    def _path(self, file: str) -> Path:
        (self.folder / file).parent.mkdir(exist_ok=True)
        return self.folder / file


def _page(files: _Files) -> str:
    import jinja2

    runs, groups = files.runs, answered(files.runs)
    if groups:
        result, table = answer_table(runs, groups)
        files.table(result.publish(table), "answers")
    sections: dict[str, list[Item]] = {}
    leading = []
    for run in runs:
        about = unasked(run)
        first = side_by_side(run) if about else None
        if about:
            line = first_screen.asking_line(run, about)
            leading.append({"about": about, "line": line, "figure": first and files.item(first)})
        for title, items in sections_of(run).items():
            sections.setdefault(title, []).extend(item for item in items if item != first)
    sections["Runs pooled"] = list(pooled_items(runs))
    saved = {title: list(filter(None, map(files.item, items))) for title, items in sections.items()}
    loader = jinja2.PackageLoader("nmph_db.analysis.reporting", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html").render(
        unfinished=unfinished(runs),
        unasked=leading,
        answers=[(group, _figures(files, group, n)) for n, group in enumerate(groups, 1)],
        declared=first_screen.DECLARED,
        runs=[_about(run) for run in runs],
        methods=methods_of(runs, groups),
        warnings=_warnings(runs, files.notices, groups),
        sections={title: items for title, items in saved.items() if items},
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=__version__,
    )


def _figures(files: _Files, group: Sequence[Answer], number: int) -> list[dict[str, Any] | None]:
    name = f"answer {number} {group[0].question.name}"
    return [
        files.figure(figure, files.name(name, [each.run])) if figure else None
        for each, figure in zip(group, page_figures(group), strict=True)
    ]


def _about(run: Snapshot) -> dict[str, Any]:
    return {
        "name": run.name,
        "basis": first_screen.basis_line(run),
        "follows_the_paper": run.config.follows_the_paper,
        "findings": first_screen.of_the_study(run),
        "notes": run.view.notes().to_dict("records"),
        **provenance(run),
    }


def _warnings(
    runs: Sequence[Snapshot], notices: Sequence[Notice], groups: Sequence[Sequence[Answer]]
) -> list[Notice]:
    """Each once, and none that the first screen or the run's own warnings give."""
    stored = [Notice("stored", text, run.name) for run in runs for text in run.view.warnings()]
    given = {notice.with_run for group in groups for answer in group for notice in answer.caveats}
    others = [each for each in notices if each.kind not in (LACK, "unfinished", "outside_groups")]
    return [each for each in each_once([*stored, *others]) if each.with_run not in given]
