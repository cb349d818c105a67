"""The controls above a figure, and the keywords of `analysis` that they stand for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from flask import request

from nmph_db.analysis.notices import Notice
from nmph_db.analysis.phase_rules import PHASES
from nmph_db.analysis.scores import members
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.values import called
from nmph_db.config.grid import format_grid, parse_repetitions
from nmph_db.config.layers import BANDS
from nmph_db.config.question import DEPTH
from nmph_db.config.values import OF_LAYERS, OF_PROBES, OF_TRIALS
from nmph_db.viewer.addresses import address, here

# Links to a run's other pages pass these on.
_KEPT = ("layer", "condition", "baseline", "value", "phase", "repetitions", "identical")
_OF_FACTOR = "at_"


class Option(NamedTuple):
    text: str
    keywords: Mapping[str, Any]


class Control(NamedTuple):
    """`options` go by what the address calls them. The default is `usual`, or else the first."""

    name: str
    label: str
    options: Mapping[str, Option]
    usual: str = ""

    @classmethod
    def plain(cls, name: str, label: str, texts: Mapping[str, str]) -> Control:
        """One that gives no keywords: its page reads `chosen`."""
        return cls(name, label, {value: Option(text, {}) for value, text in texts.items()})

    @property
    def given(self) -> str:
        return request.args.get(self.name, "")

    @property
    def chosen(self) -> str:
        """One control can take away another's option. The page then says so."""
        if self.given and self.given in self.options:
            return self.given
        return self.usual or next(iter(self.options))

    @property
    def option(self) -> Option:
        return self.options[self.chosen]


def options(keyword: str, texts: Mapping[Any, str]) -> dict[str, Option]:
    """An option for each of a keyword's values. None stands for leaving the keyword out."""
    return {
        "" if value is None else str(value): Option(text, {} if value is None else {keyword: value})
        for value, text in texts.items()
    }


def keywords_of(controls: Iterable[Control]) -> dict[str, Any]:
    return {key: value for each in controls for key, value in each.option.keywords.items()}


def selection_controls(run: Snapshot, condition: Control) -> list[Control]:
    """For an analysis that takes a value for each pair. The others offer what `condition` has."""
    of_probes = run.conditions.is_relation(condition.chosen)
    others = _conditions(run, "baseline")
    offered = {"": Option("none", {})} | (others if len(others) > 1 else {})
    return [
        *with_factors(run, condition),
        Control("baseline", "Baseline to subtract", offered),
        *measure_controls(run, of_probes),
        phase_control(run, of_probes),
    ]


def measure_controls(run: Snapshot, of_probes: bool) -> list[Control]:
    values, usual = [*OF_PROBES, *OF_LAYERS], "share"
    if not of_probes:
        values = [*OF_LAYERS, *OF_TRIALS, *run.measure_values]
        values.remove("accuracy")  # it is `correct` without phases
        usual = "delta" if len(run.grid) > 1 else "similarity"
        if run.conditions.cells:
            usual = "target_logprob"
    value = Control("value", "Value", options("value", {v: called(v) for v in values}), usual)
    return [value, layer_control(run, of_probes)]


def condition_control(run: Snapshot, *, with_probing: bool = False) -> Control:
    offered = _conditions(run, "condition", with_probing)
    usual = next((name for name in offered if name != PAIRED or not run.only_probes), PAIRED)
    usual = next((name for name in offered if run.conditions.factors(name)), usual)
    return Control("condition", "Condition", offered, usual)


def _conditions(run: Snapshot, argument: str, with_probing: bool = False) -> dict[str, Option]:
    conditions = run.conditions
    listed = conditions.listed
    names = [name for name in listed if with_probing or conditions.has(name)]
    names += [relation for name in listed for relation in conditions.relations_of(name)]
    # A question can name one sham of several, and a point one cell.
    if conditions.has(given := request.args.get(argument, "")):
        names.append(given)
    return condition_options(run, argument, names)


def condition_options(run: Snapshot, keyword: str, names: Iterable[str]) -> dict[str, Option]:
    """Each stands for its condition at the levels that the factors' controls have."""
    offered = {}
    for name in names:
        narrowed, _ = _at_levels(run, name)
        count = len(members(run, narrowed))
        text = f"{narrowed} (mean of {count})" if count > 1 else narrowed
        offered[name] = Option(text, {keyword: narrowed})
    return offered


def condition_of(control: Control) -> str:
    """The name that a control of conditions has chosen, with any levels. Empty for none."""
    return next(iter(control.option.keywords.values()), None) or ""


def with_factors(run: Snapshot, condition: Control) -> list[Control]:
    return [condition, *_at_levels(run, condition.chosen)[1]]


def _at_levels(run: Snapshot, name: str) -> tuple[str, list[Control]]:
    """Each factor offers only the levels that those before it leave, so some cell always fits."""
    controls = []
    for factor in run.conditions.factors(name):
        levels = {str(level): level for level in run.conditions.factors(name)[factor]}
        if len(levels) == 1:
            continue
        texts = {"": "all"} | {text: text for text in levels}
        control = Control.plain(_OF_FACTOR + factor, factor, texts)
        controls.append(control)
        if control.chosen:
            (name,) = run.conditions.narrowed([name], {factor: [levels[control.chosen]]})
    return name, controls


def layer_control(run: Snapshot, of_probes: bool) -> Control:
    layers = run.config.probed_layers if of_probes else range(run.model.layers + 1)
    texts: dict[Any, str] = {None: f"{run.layer}, as run" if run.layer in layers else "as run"}
    if not of_probes:
        texts |= {band: f"{band} layers" for band in BANDS}
    texts |= {layer: str(layer) for layer in layers}
    # A question can name a layer in other ways.
    given = request.args.get("layer", "")
    if DEPTH.fullmatch(given) or given in (*BANDS, "mid+1"):
        texts.setdefault(given, given)
    elif re.fullmatch("-[0-9]{1,4}", given):
        texts[int(given)] = given
    return Control("layer", "Layer", options("layer", texts))


def phase_control(run: Snapshot, of_probes: bool) -> Control:
    offered = {"each": Option("each phase", {}), "none": Option("no phases", {"phases": False})}
    offered |= options("phase", {phase: phase for phase in PHASES})
    by_phase = run.config.follows_the_paper and not of_probes
    return Control("phase", "Phase", offered, "each" if by_phase else "none")


def repetitions_control(run: Snapshot) -> Control:
    """As in a question, the first repetition counts wherever it is named."""
    texts: dict[Any, str] = {None: "all after the first"} if len(run.grid) > 1 else {}
    offered = options("repetitions", texts | {point: str(point) for point in run.config.grid})
    if (given := request.args.get("repetitions")) and given not in offered:
        points = parse_repetitions(given)
        first = {"counts_first": True} if 1 in points else {}
        offered[given] = Option(format_grid(points), {"repetitions": given, **first})
    return Control("repetitions", "Repetitions averaged", offered)


def identical_control() -> Control:
    offered = {"": Option("left out", {}), "yes": Option("counted", {"identical": True})}
    return Control("identical", "Pairs with x = y", offered)


def arguments_of(selection: Selection) -> dict[str, object]:
    """The address's arguments that set the controls to a selection."""
    return {
        "condition": selection.condition,
        "baseline": selection.baseline,
        "value": selection.value,
        "layer": selection.layer,
        "phase": selection.phase or ("each" if selection.by_phase else "none"),
        "repetitions": selection.repetitions and format_grid(selection.repetitions),
        "identical": "yes" if selection.identical else None,
    }


def kept_choices() -> dict[str, str]:
    names = [*_KEPT, *(name for name in request.args if name.startswith(_OF_FACTOR))]
    return {name: request.args[name] for name in names if request.args.get(name)}


def remedy_address(notice: Notice) -> str | None:
    """For the one remedy that a control can carry out: to sort the pairs into other groups."""
    if notice.remedy is None or set(notice.remedy.options) != {"groups"}:
        return None
    if request.path == "/run/explore":
        return here(**notice.remedy.options)
    return address("/run/explore", name=notice.run, figure="change", **notice.remedy.options)
