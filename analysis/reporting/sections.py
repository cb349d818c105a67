"""The one list of what a report and the viewer show beyond the answers. Nothing is computed here.

Each run has items of its own, so that its tests do not depend on which runs share the page.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nmph_db.analysis.columns import numeric_columns
from nmph_db.analysis.figures import details, estimates, factors, groups, interference, learning
from nmph_db.analysis.figures.probes import plot_probes
from nmph_db.analysis.layers import band_of
from nmph_db.analysis.paper import phases, stimuli
from nmph_db.analysis.paper.interference import interference_regression
from nmph_db.analysis.paper.robustness import robustness
from nmph_db.analysis.questions.defaults import factorial_conditions, own_designs
from nmph_db.analysis.reporting.alike import made_alike
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.tables.probes import panels_in
from nmph_db.config import Kind, options_of

_MOST_COLUMNS = 6


def _item(
    run: Snapshot, function: Callable[..., Any], title: str, aside: str = "", **options: Any
) -> Item:
    words = [function.__name__.removeprefix("plot_")]
    words += [options[key] for key in ("condition", "show") if isinstance(options.get(key), str)]
    return Item("_".join(words), title, function, [run], options, aside)


def _designs(run: Snapshot) -> Iterator[Item]:
    conditions, own = run.conditions, own_designs(run)
    factorial = factorial_conditions(run)
    asked = {each.question.condition for each in run.view.stored_questions() if each.question.over}
    for name in (name for name in factorial if name not in asked):
        title, over = f"Each level of {name}", crossed_factors(run, name)
        yield _item(
            run, factors.plot_trend, title, over=over, condition=name, value=factorial[name]
        )
    names = conditions.listed_with_trials
    if run.only_probes or (run.config.follows_the_paper and names == [PAIRED]):
        return
    if len(run.grid) > 1 or not factorial:
        yield _item(
            run, learning.plot_means, "Accuracy in each design", value="correct", condition=names
        )
    if with_trials := [name for name in names if name in own]:
        yield _item(run, factors.plot_said, "What the model said", condition=with_trials)
    if run.config.follows_the_paper and run.contrasts():
        yield _item(run, estimates.plot_contrasts, "Contrasts in change of similarity")


def crossed_factors(run: Snapshot, name: str) -> list[str]:
    """The first factor, and the second unless the first decides it, as in a list of cells."""
    factors = run.conditions.factors(name)
    first_two = [factor for factor, levels in factors.items() if len(levels) > 1][:2]
    cells = map(run.conditions.levels_of, run.conditions.members(name))
    met = {tuple(cell[factor] for factor in first_two) for cell in cells}
    is_crossed = len(first_two) == 2 and len(met) > len(factors[first_two[0]])
    return first_two if is_crossed else first_two[:1]


def _probes(run: Snapshot) -> Iterator[Item]:
    alike: dict[object, list[str]] = {}  # designs that share their prompts, the intact one first
    listed = [run.conditions.written(name) for name in run.conditions.listed]
    for design in sorted((each for each in listed if each.probed), key=lambda d: bool(d.lesion)):
        prompts = (design.study, design.probe, str(design.relations))
        alike.setdefault(prompts, []).append(design.name)
    for name, *lesioned in alike.values():
        panels = panels_in(run, name)
        if "map" in panels:
            yield _item(
                run, plot_probes, f"The map of the items in {name}", condition=name, show="map"
            )
        yield _item(run, plot_probes, f"Responses to each cue in {name}", condition=name)
        if {"curve", "relations"} <= set(panels):
            yield _item(
                run, plot_probes, f"Each relation in {name}", condition=name, show="relations"
            )
        if lesioned and len(panels) > 1 and name not in run.conditions.cells:
            title, options = f"{name}, with and without lesions", {"condition": [name, *lesioned]}
            yield Item(f"probes_{name}_lesions", title, plot_probes, [run], options)


def _columns(run: Snapshot) -> Iterator[Item]:
    columns = numeric_columns(run)[:_MOST_COLUMNS]
    if len(columns) > 1 and not run.view.stored_questions():
        title = "Accuracy against the pairs' own columns"
        yield _item(run, estimates.plot_regress, title, predictors=columns, value="accuracy")


def _measures(run: Snapshot) -> Iterator[Item]:
    for name, values in run.measures.items():
        options = {"value": list(values)}
        yield Item(f"measure_{name}", f"The measure {name}", learning.plot_means, [run], options)
    if run.config.scores_heads:
        yield _item(run, details.plot_heads, "Head scores")


def _study(run: Snapshot) -> Iterator[Item]:
    if not run.config.follows_the_paper:
        return
    yield _item(run, learning.plot_accuracy, "Accuracy by repetition", "Fig. 7")
    yield _item(run, phases.phase_table, "Where the phases start", "Table 8")
    yield _item(run, groups.plot_change, "Change by group and phase", "Figs. 11b, 13b")
    yield _item(run, estimates.plot_u_shape, "Is it a U?")
    yield _item(run, robustness, "Do the significant groups hold under other choices?")
    yield _item(run, groups.plot_as_published, "The paper's recipe as we read it, step by step")
    yield _item(run, groups.plot_change_by_repetition, "Change at single repetitions", "Fig. 8")
    yield _item(run, groups.plot_categories, "Similarity categories through the phases", "Fig. 10")
    yield _item(run, groups.plot_change_by_layer, "The same pairs at other depths", "Fig. 15b")
    yield _item(run, stimuli.model_table, "The model", "Table 1")
    yield _item(run, stimuli.example_pairs, "Example pairs", "Tables 2–7, 9, 10")
    yield _item(run, stimuli.count_table, "Pairs and trials by phase and group", "Table 11")


def _interference(run: Snapshot) -> Iterator[Item]:
    if not run.config.interference_sample:
        return
    yield _item(run, groups.plot_change_by_level, "Change by level of interference", "main result")
    yield _item(run, interference_regression, "Regression of change on similarity and interference")
    yield _item(run, interference.plot_interference, "Interference and its levels", "Fig. 6")
    yield _item(run, interference.plot_forgetting, "Interference where forgetting starts", "Fig. 9")
    yield _item(run, interference.plot_interference_by_layer, "Interference by layer", "Fig. 16")
    if run.config.survey:
        yield _item(run, interference.plot_survey, "The survey", "Fig. 4")
        balanced = _item(run, interference.plot_survey, "The balanced set", "Fig. 5", balanced=True)
        yield replace(balanced, name="balanced")


# `analysis.register` adds to it.
SECTIONS: dict[str, Callable[[Snapshot], Iterable[Item]]] = {
    "Designs": _designs,
    "Probes": _probes,
    "The pairs' own columns": _columns,
    "Measures and heads": _measures,
    "Phases, groups and the U": _study,
    "Interference": _interference,
}


def sections_of(run: Snapshot) -> dict[str, list[Item]]:
    found = {title: list(items(run)) for title, items in SECTIONS.items()}
    return {title: items for title, items in found.items() if items}


def side_by_side(run: Snapshot) -> Item | None:
    """The figure that leads, for a run whose designs or columns nobody has asked about."""
    own = own_designs(run)
    probing = [name for name in own if name in run.conditions.probing]
    if probing and not run.conditions.cells:
        return next(each for each in _probes(run) if each.options["condition"] in probing)
    candidates = [*_designs(run), *_columns(run)] if own else [*_columns(run), *_designs(run)]
    return next(iter([*candidates, *_probes(run), *_study(run)]), None)


def pooled_items(runs: Sequence[Snapshot]) -> Iterator[Item]:
    """What the paper shows of several runs together, for those that were made alike."""
    runs = [run for run in runs if run.config.follows_the_paper]
    of_interference = options_of(Kind.INTERFERENCE)
    for own in made_alike(runs, of_interference):
        yield _pooled(own, learning.plot_accuracy, "Mean accuracy", "Fig. 11a", aligned=True)
        yield _pooled(own, groups.plot_change, "Change by group", "Fig. 11b", pool=True)
        yield _pooled(own, estimates.plot_u_shape, "Is it a U?", pool=True)
        yield _pooled(own, groups.plot_as_published, "The paper's recipe, step by step")
        yield _pooled(own, groups.plot_categories, "Similarity categories", "Fig. 10", pool=True)
    for own in made_alike(runs, ()):
        title = "Change by level of interference"
        yield _pooled(own, groups.plot_change_by_level, title, "main result", pool=True)
        yield _pooled(own, interference.plot_survey, "The sum of the surveys", "Fig. 4", pool=True)
    for own in made_alike(runs, ("layer", *of_interference)):
        if len({band_of(run.layer, run.model.layers) for run in own}) > 1:
            yield _pooled(own, groups.plot_change_by_band, "Each band of layers", "Fig. 15a")
    for own in made_alike(runs, ("vocabulary", "pairs", "repetitions", *options_of(Kind.SURVEY))):
        if len({run.config.pairs or run.config.vocabulary for run in own}) > 1:
            function = interference.plot_interference_by_vocabulary
            yield _pooled(own, function, "Interference by vocabulary", "Fig. 12")


def _pooled(
    runs: list[Snapshot], function: Callable[..., Any], title: str, aside: str = "", **options: Any
) -> Item:
    name = function.__name__.removeprefix("plot_") + "_pooled"
    return Item(name, title, function, runs, options, aside)
