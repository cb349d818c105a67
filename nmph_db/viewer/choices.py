"""The controls above a figure, and the arguments of `analysis` that they stand for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from flask import request

from nmph_db.analysis.core.notices import ANALYSE, Notice
from nmph_db.analysis.core.phase_rules import PHASES
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.values import SPEEDS, VALUES, called
from nmph_db.analysis.topics.probes.tables import panels_of
from nmph_db.config.layers import BANDS
from nmph_db.config.question_relations import OF_PROBES_ALONE, PROBE_VALUES
from nmph_db.viewer.addresses import address, here, one_of

EVERY_CHOICE = ("layer", "condition", "baseline", "value", "phase", "groups")
# The controls of probes have names of their own, so that other pages do not take them over.
_ARGUMENTS = {"design": "condition", "probed": "value", "probed_layer": "layer"}
_NUMBERS = ("layer", "groups", "at", "probed_layer")
_WHOLE = re.compile(r"-?[0-9]{1,6}")
_DEPTH = re.compile(r"[0-9.]{1,8}%")


class Control(NamedTuple):
    """`options` maps each value to its text. The empty value is the default."""

    name: str
    label: str
    options: dict[str, str]
    chosen: str

    @classmethod
    def read(cls, name: str, label: str, options: dict[str, str]) -> Control:
        return cls(name, label, options, one_of(name, options))

    @classmethod
    def lenient(cls, name: str, label: str, options: dict[str, str], default: str = "") -> Control:
        """For a choice that another control can take away."""
        chosen = request.args.get(name, "")
        return cls(name, label, options, chosen if chosen in options else default)


def controls_for(runs: Sequence[Snapshot], names: Iterable[str]) -> list[Control]:
    """Each offers what any of the runs has."""
    conditions = {name: name for run in runs for name in run.conditions}
    values = [value for value in VALUES if value not in OF_PROBES_ALONE]
    values += [value for run in runs for value in run.measure_values]
    whole_grid = {value: f"{called(value)}, with no phases" for value in SPEEDS}
    quantiles = {str(count): f"{count} quantiles" for count in (3, 4, 6, 10)}
    offered = {
        "layer": ("Layer", _layers(runs)),
        "condition": ("Condition", _with_default(conditions, PAIRED)),
        "baseline": ("Baseline to subtract", {"": "none", **conditions}),
        "value": ("Measure", _with_default({v: called(v) for v in values} | whole_grid, "delta")),
        "phase": ("Phase", {"": "all", **{phase: phase for phase in PHASES}}),
        "groups": ("Groups", {"": "as run", **quantiles}),
    }
    return [Control.read(name, *offered[name]) for name in EVERY_CHOICE if name in names]


def design_control(run: Snapshot) -> Control:
    """Among the designs that probe."""
    designs = {name: name for name in run.probed}
    return Control("design", "Design", designs, one_of("design", designs) or next(iter(designs)))


def probe_controls(run: Snapshot) -> list[Control]:
    """What the chosen design lacks gives way to the default."""
    design = design_control(run)
    own = run.designs[design.chosen]
    layers = {str(layer): str(layer) for layer in run.config.probed_layers}
    offered = {
        "show": ("Show", {panel: panel for panel in panels_of(own.design)}),
        "probed": ("Measure", {value: called(value) for value in PROBE_VALUES}),
        "at": ("Repetitions", {str(point): str(point) for point in own.grid}),
        "probed_layer": ("Layer", layers),
    }
    return [design] + [
        Control.lenient(name, label, {"": "as usual", **options})
        for name, (label, options) in offered.items()
        if len(options) > 1
    ]


def options_of(controls: Iterable[Control]) -> dict[str, Any]:
    """The choices that differ from the defaults."""
    return {
        _ARGUMENTS.get(name, name): int(chosen)
        if name in _NUMBERS and _WHOLE.fullmatch(chosen)
        else chosen
        for name, _, _, chosen in controls
        if chosen
    }


def kept_choices() -> dict[str, str]:
    """What the reader has chosen, which links to the run's other pages pass on."""
    return {name: request.args[name] for name in EVERY_CHOICE if request.args.get(name)}


def remedy_address(notice: Notice) -> str | None:
    """For a remedy that a control can carry out."""
    remedy = notice.remedy
    if not remedy or remedy.action != ANALYSE or set(remedy.options) - set(EVERY_CHOICE):
        return None
    if request.path in ("/run/explore", "/run/pairs", "/compare"):
        return here(**remedy.options)
    return address("/run/explore", name=notice.run, **remedy.options)


def _with_default(options: dict[str, str], default: str) -> dict[str, str]:
    return {"" if value == default else value: text for value, text in options.items()}


def _layers(runs: Sequence[Snapshot]) -> dict[str, str]:
    own, depths = {run.layer for run in runs}, {run.model.layers for run in runs}
    if len(depths) == 1:
        places = [str(layer) for layer in range(depths.pop() + 1)]
    else:
        places = [f"{depth}%" for depth in range(0, 101, 10)]
    # A comparison or a question can name a layer in another way than this list does.
    if _DEPTH.fullmatch(given := request.args.get("layer", "")) or _WHOLE.fullmatch(given):
        places.append(given)
    default = f"{own.pop()}, as run" if len(own) == 1 else "each run's own"
    named = {place: f"depth {place}" if "%" in place else place for place in places}
    return {"": default, **{band: f"{band} layers" for band in BANDS}, **named}
