"""A run's figures, each with controls for the keywords that it takes."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

from nmph_db import analysis
from nmph_db.analysis.plots import REGISTERED
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.sections import crossed_factors
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.analysis.tables.probes import panels_in
from nmph_db.config.trends import REPETITION
from nmph_db.viewer import choices
from nmph_db.viewer.addresses import one_of
from nmph_db.viewer.choices import Control, Option, condition_of, keywords_of, options
from nmph_db.viewer.pages.run import named_run, run_view
from nmph_db.viewer.panels import with_numbers
from nmph_db.viewer.views import View


class Steerable(NamedTuple):
    title: str
    function: Callable[..., Any]
    controls: Callable[[Snapshot], list[Control]] = lambda run: []


def explore() -> View:
    figures = _figures(run := named_run())
    chosen = one_of("figure", figures) or next(iter(figures))
    title, function, controls_of = figures[chosen]
    controls = controls_of(run)
    panels = with_numbers(Item(chosen, title, function, [run], keywords_of(controls)))
    return run_view("explore.html", run, panels, figures=figures, chosen=chosen, controls=controls)


def _figures(run: Snapshot) -> dict[str, Steerable]:
    """Those that suit the run. The page starts on the first."""
    usual = {}
    if any(_is_factorial(run, name) for name in choices.condition_control(run).options):
        usual["trend"] = Steerable("Means by factor", analysis.plot_trend, _of_trend)
    usual["means"] = Steerable("Means by repetition", analysis.plot_means, _of_means)
    if not run.only_probes:
        usual["said"] = Steerable("What the model said", analysis.plot_said, _of_said)
    if run.contrasts(relations=run.only_probes):
        usual["contrasts"] = Steerable("Contrasts", analysis.plot_contrasts, _of_contrasts)
    probes = {}
    if run.conditions.probing:
        probes["probes"] = Steerable("Responses to each cue", analysis.plot_probes, _of_probes)
    if _with_panel(run, "map"):
        probes["map"] = Steerable("Map of the graph", analysis.plot_probes, _of_map)
    study = {
        "change": Steerable("By similarity group", analysis.plot_change, _of_groups),
        "u_shape": Steerable("Is it a U?", analysis.plot_u_shape, _of_pairs),
        "accuracy": Steerable("Accuracy and phases", analysis.plot_accuracy, _of_accuracy),
    }
    own = {f"own_{name}": Steerable(*entry) for name, entry in REGISTERED.items()}
    if run.only_probes:
        return probes | (usual if run.conditions.relations else {}) | own
    if run.config.follows_the_paper:
        return study | usual | probes | own
    return usual | probes | study | own


def _of_means(run: Snapshot) -> list[Control]:
    condition = choices.condition_control(run)
    if not run.only_probes:
        every = {"": Option("all designs", {"condition": None})}
        condition = condition._replace(options=every | dict(condition.options), usual="")
    of_probes = run.conditions.is_relation(condition.chosen)
    return [*choices.with_factors(run, condition), *choices.measure_controls(run, of_probes)]


def _is_factorial(run: Snapshot, name: str) -> bool:
    return bool(run.conditions.factors(name))


def _of_trend(run: Snapshot) -> list[Control]:
    names = [name for name in choices.condition_control(run).options if _is_factorial(run, name)]
    condition = Control(
        "condition", "Condition", choices.condition_options(run, "condition", names)
    )
    name = condition_of(condition)
    free = [factor for factor, levels in run.conditions.factors(name).items() if len(levels) > 1]
    sets = [*combinations([*free, REPETITION], 1), *combinations([*free, REPETITION], 2)]
    offered = {" × ".join(each): Option(" × ".join(each), {"over": list(each)}) for each in sets}
    over = Control("over", "Across", offered, " × ".join(crossed_factors(run, name)))
    return [
        *choices.with_factors(run, condition),
        over,
        Control("scale", "Scale", options("scale", {None: "linear", "log2": "log2"})),
        *choices.measure_controls(run, run.conditions.is_relation(name)),
    ]


def _of_said(run: Snapshot) -> list[Control]:
    offered = choices.condition_options(run, "condition", run.conditions.listed_with_trials)
    condition = Control("condition", "Condition", {"": Option("all designs", {})} | offered)
    return choices.with_factors(run, condition)


def _of_contrasts(run: Snapshot) -> list[Control]:
    of_probes = run.only_probes
    return [*choices.measure_controls(run, of_probes), choices.phase_control(run, of_probes)]


def _of_pairs(run: Snapshot) -> list[Control]:
    return choices.selection_controls(run, choices.condition_control(run))


def _of_groups(run: Snapshot) -> list[Control]:
    texts = {None: "as run"} | {count: f"{count} quantiles" for count in (3, 4, 6, 10)}
    return [*_of_pairs(run), Control("groups", "Groups", options("groups", texts))]


def _of_accuracy(run: Snapshot) -> list[Control]:
    return choices.with_factors(run, choices.condition_control(run))


def _with_panel(run: Snapshot, panel: str) -> list[str]:
    """The designs that probe and have such a panel."""
    probing = [name for name in run.conditions.listed if run.conditions.design(name).probed]
    return [name for name in probing if panel in panels_in(run, name)]


def _of_probes(run: Snapshot) -> list[Control]:
    design, *others = _design_and_point(run, "matrix")
    panels = [each for each in panels_in(run, condition_of(design)) if each != "map"]
    show = Control("show", "Show", options("show", {None: "as usual"} | {p: p for p in panels}))
    return [design, *others, show, *choices.measure_controls(run, of_probes=True)]


def _of_map(run: Snapshot) -> list[Control]:
    show = Control("map", "Show", options("show", {"map": "map"}))
    return [*_design_and_point(run, "map"), show, choices.layer_control(run, of_probes=True)]


def _design_and_point(run: Snapshot, panel: str) -> list[Control]:
    offered = choices.condition_options(run, "condition", _with_panel(run, panel))
    design = Control("design", "Design", offered)
    points = {point: str(point) for point in run.conditions.shared_grid([condition_of(design)])}
    at = Control("at", "Repetitions", options("at", {None: "as usual"} | points))
    return [*choices.with_factors(run, design), at]
