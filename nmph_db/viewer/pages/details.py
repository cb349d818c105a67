"""The rest of a run's report: findings, warnings, methods, and each item on a page of its own."""

from __future__ import annotations

from typing import Any

import pandas as pd

from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.reporting.contents import sections
from nmph_db.analysis.reporting.findings import findings_of
from nmph_db.analysis.reporting.item import Item
from nmph_db.analysis.reporting.methods import methods_paragraph
from nmph_db.analysis.reporting.provenance import provenance
from nmph_db.analysis.reporting.readable import title_and_aside
from nmph_db.analysis.reporting.run_results import RunResults
from nmph_db.errors import InputError
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.calls import Call, analysed
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.views import Panel, View


def details() -> View:
    snapshot = named_run()
    results = RunResults(snapshot)
    findings = Call(
        "pd.DataFrame({'finding': analysis.findings(run)})",
        lambda: pd.DataFrame({"finding": list(findings_of(results))}),
        imports=("import pandas as pd", "from nmph_db import analysis"),
    )

    def context() -> dict[str, Any]:
        index: dict[str, dict[str, str]] = {}
        gaps: list[str] = []
        for section, items in sections([snapshot]).items():
            for each in items:
                able, lacks = each.sort([snapshot])
                gaps += lacks
                if able and not each.is_among_contrasts:
                    title, _ = title_and_aside(each.title)
                    index.setdefault(section, {}).setdefault(each.name, title)
        return {
            "shortfalls": snapshot.run.warnings(),
            "index": index,
            "gaps": list(dict.fromkeys(gaps)),
            "methods": methods_paragraph(results),
            "about": provenance(snapshot),
        }

    return run_view("details.html", snapshot, {"findings": Panel("Findings", findings)}, context)


def item() -> View:
    """A figure and its table share a name, and so a page."""
    snapshot = named_run()
    items = [each for section in sections([snapshot]).values() for each in section]
    if not (name := one_of("item", dict.fromkeys(each.name for each in items))):
        raise InputError("The address names no item.")
    panels = dict(_panel(each, snapshot) for each in items if each.name == name)
    return run_view("item.html", snapshot, panels)


def _panel(item: Item, snapshot: Snapshot) -> tuple[str, Panel]:
    kind = "figure" if item.function.__name__.startswith("plot_") else "table"
    title, _ = title_and_aside(item.title)
    return kind, Panel(title, analysed(item.function, snapshot, **item.options))
