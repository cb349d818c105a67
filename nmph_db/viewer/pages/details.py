"""The rest of a run's report: warnings, methods, and each item on a page of its own."""

from __future__ import annotations

from nmph_db.analysis.notices import Notice
from nmph_db.analysis.reporting.first_screen import of_the_study
from nmph_db.analysis.reporting.methods import methods_of, provenance
from nmph_db.analysis.reporting.sections import sections_of
from nmph_db.errors import InputError
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.cache import kept_answers
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import with_numbers
from nmph_db.viewer.views import View


def details() -> View:
    run = named_run()
    return run_view(
        "details.html",
        run,
        {},
        findings=of_the_study(run),
        shortfalls=[Notice("stored", text) for text in run.view.warnings()],
        index=sections_of(run),
        methods=methods_of([run], kept_answers([run])),
        about=provenance(run),
    )


def item() -> View:
    run = named_run()
    items = {each.name: each for section in sections_of(run).values() for each in section}
    if not (name := one_of("item", items)):
        raise InputError("The address names no item.")
    return run_view("item.html", run, with_numbers(items[name]))
