"""The rest of a run's report: findings, warnings, methods, and each item on a page of its own."""

from __future__ import annotations

import pandas as pd

from nmph_db import analysis
from nmph_db.analysis.core.notices import Notice, each_once
from nmph_db.analysis.reporting.contents import findings_of, items_of, lacks_line
from nmph_db.analysis.reporting.methods import methods_of
from nmph_db.analysis.reporting.provenance import provenance
from nmph_db.errors import InputError
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.cache import kept_answers
from nmph_db.viewer.calls import Call
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import ANALYSIS, Panel, panels_of
from nmph_db.viewer.views import View


def details() -> View:
    run = named_run()
    findings = Call(
        "pd.DataFrame({'finding': analysis.findings(run)})",
        lambda: pd.DataFrame({"finding": analysis.findings(run)}),
        imports=("import pandas as pd", *ANALYSIS),
    )
    items = [each for each in items_of([run]) if not each.entry.combines]
    index: dict[str, dict[str, str]] = {}
    for each in items:
        if each.is_possible and each.entry.shown:
            index.setdefault(each.section, {}).setdefault(each.entry.name, each.entry.title)
    lacks = each_once(notice for each in items for notice in each.lacks)
    return run_view(
        "details.html",
        run,
        {"findings": Panel("Findings", findings)},
        findings=findings_of(run),
        shortfalls=[Notice("stored", text) for text in run.run.warnings()],
        index=index,
        lacks=lacks,
        lacks_line=lacks and lacks_line(lacks),
        methods=methods_of(run, [answer for (answer,) in kept_answers([run])]),
        about=provenance(run),
    )


def item() -> View:
    """A figure and its table share a name, and so a page."""
    run = named_run()
    items = list(items_of([run]))
    if not (name := one_of("item", dict.fromkeys(each.entry.name for each in items))):
        raise InputError("The address names no item.")
    panels: dict[str, Panel] = {}
    for each in items:
        if each.entry.name == name:
            panels |= panels_of(each)
    return run_view("item.html", run, panels)
