"""A run's figures, with controls for layer, condition, baseline, measure and phase."""

from __future__ import annotations

from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.choices import options_of
from nmph_db.viewer.figures import steerable
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.views import View


def explore() -> View:
    figures = steerable(run := named_run())
    chosen = one_of("figure", figures) or next(iter(figures))
    controls = figures[chosen].controls(run)
    panels = figures[chosen].panels(run, options_of(controls))
    return run_view("explore.html", run, panels, figures=figures, chosen=chosen, controls=controls)
