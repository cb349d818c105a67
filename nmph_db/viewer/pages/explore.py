"""A run's figures, with controls for layer, condition, baseline, measure and phase."""

from __future__ import annotations

from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.choices import controls_for, options_of
from nmph_db.viewer.figures import FIGURES
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.views import View


def explore() -> View:
    snapshot, chosen = named_run(), one_of("figure", FIGURES) or "change"
    figure = FIGURES[chosen]
    controls = controls_for([snapshot], figure.choices)
    panels = figure.panels(snapshot, options_of(controls), figure.title)
    context = {"figures": FIGURES, "chosen": chosen, "controls": controls}
    return run_view("explore.html", snapshot, panels, context.copy)
