"""The functions that users call, made from each analysis: its table, its figure and `run.plot`."""

from __future__ import annotations

import inspect
import textwrap
import warnings
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from nmph_db.analysis import compat
from nmph_db.analysis.core.analysis import ANALYSES, FIGURE, TABLE, Analysis
from nmph_db.analysis.core.choices import SHARED
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.styles import Figure
from nmph_db.analysis.core.notices import AnalysisWarning
from nmph_db.analysis.core.snapshot import read, read_one
from nmph_db.errors import InputError, did_you_mean
from nmph_db.store.queries.view import RunView

_FIGURE_ARGUMENTS = (
    "ax: draw on these Matplotlib axes, if there is one panel",
    "figsize: the width and the height in inches",
)


class RunPlots:
    """The figures of one run. Each takes the options of the `analysis.plot_*` of its name.

    >>> figure = analysis.RunPlots(run).accuracy()
    """

    def __init__(self, run: RunView) -> None:
        self._run = run

    def __repr__(self) -> str:
        names = ", ".join(f"{name}()" for name in vars(RunPlots) if not name.startswith("_"))
        return f"<Figures of {self._run.name!r}: {names}>"

    if TYPE_CHECKING:  # `add` gives it a method for each figure

        def __getattr__(self, name: str) -> Callable[..., Figure]: ...


class Functions(NamedTuple):
    table: Callable[..., pd.DataFrame]
    figure: Callable[..., Figure]


def add(analysis: Analysis) -> Functions:
    """Offer an analysis in `run.plot`, the report and the viewer."""
    if analysis.name in ANALYSES:
        raise InputError(f"There is an analysis named {analysis.name!r} already.")
    ANALYSES[analysis.name] = analysis
    if analysis.draw and not analysis.several_runs:
        setattr(RunPlots, analysis.name, _function(analysis, FIGURE, method=True))
    return Functions(_function(analysis, TABLE), _function(analysis, FIGURE))


def remove(name: str) -> None:
    del ANALYSES[name]
    if name in vars(RunPlots):
        delattr(RunPlots, name)


def call_text(analysis: Analysis, part: str, options: Mapping[str, Any], runs: str = "runs") -> str:
    """The Python that gives an analysis's figure or table. `runs` is a variable's name."""
    from_figure = part == TABLE and not analysis.table
    name = _name(analysis, FIGURE if from_figure else part)
    parameters = analysis.parameters(FIGURE if from_figure else part)
    usual = {option: parameters[option].default for option in compat.DEFAULTS.get(name, ())}
    given = [f"{k}={v!r}" for k, v in (usual | dict(options)).items() if k in parameters]
    if analysis.from_outside:
        text = f"[run.plot.{analysis.name}(){'.table' * from_figure} for run in runs]"
        return text if runs == "runs" else f"{runs}.plot.{analysis.name}(){'.table' * from_figure}"
    return f"analysis.{name}({', '.join([runs, *given])}){'.table' * from_figure}"


def _name(analysis: Analysis, part: str) -> str:
    return analysis.table or analysis.name if part == TABLE else f"plot_{analysis.name}"


def _function(analysis: Analysis, part: str, method: bool = False) -> Callable[..., Any]:
    name = _name(analysis, part)
    first = "self" if method else "run" if analysis.one_run else "runs"
    signature = _signature(name, first, analysis.parameters(part))

    def call(*args: Any, **kwargs: Any) -> Any:
        options = _options(name, signature, args, kwargs)
        given = options.pop(first)._run if method else options.pop(first)
        if part == FIGURE:
            Canvas(options.get("figsize"), options.get("ax"))  # refuses bad ones before the work
        result = analysis.result([read_one(given)] if analysis.one_run else read(given), **options)
        made = result.frame() if part == TABLE else analysis.figure(result, **options)
        for notice in result.notices:
            warnings.warn(str(notice), AnalysisWarning, stacklevel=2)
        if offer_window := getattr(type(made), "offer_window", None):
            offer_window(made)
        return made

    call.__name__ = call.__qualname__ = analysis.name if method else name
    call.__module__, call.__doc__ = "nmph_db.analysis", _docstring(analysis, part)
    call.__annotations__ = {"return": "pd.DataFrame" if part == TABLE else "Figure"}
    vars(call)["__signature__"] = signature
    return call


def _signature(name: str, first: str, parameters: dict[str, Parameter]) -> inspect.Signature:
    for option, default in compat.DEFAULTS.get(name, {}).items():
        parameters[option] = parameters[option].replace(default=default)
    if name in compat.VALUE_AS:
        alias, default = compat.VALUE_AS[name]
        parameters[alias] = Parameter(alias, Parameter.KEYWORD_ONLY, default=default)
    own = [option for option, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    placed = compat.BY_PLACE[name].split() if name in compat.BY_PLACE else own
    ordered = [
        Parameter(first, Parameter.POSITIONAL_OR_KEYWORD),
        *(
            parameters.pop(option).replace(kind=Parameter.POSITIONAL_OR_KEYWORD)
            for option in placed
        ),
        *(each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters.values()),
        *[Parameter("options", Parameter.VAR_KEYWORD)] * compat.ends_in_options(name),
    ]
    return inspect.Signature([each.replace(annotation=Parameter.empty) for each in ordered])


def _options(
    name: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """What was given, under today's names."""
    known = [option for option in signature.parameters if option != "options"]
    for option in kwargs.keys() - set(known):
        hint = did_you_mean(option, known)
        raise TypeError(f"{name}() got an unexpected keyword argument {option!r}.{hint}")
    try:
        options = compat.DEFAULTS.get(name, {}) | signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{name}() {error}") from None
    if name in compat.VALUE_AS:
        alias, default = compat.VALUE_AS[name]
        if (value := options.pop(alias, default)) != default:
            if options.get("value", default) not in (default, value):
                raise InputError(f"{alias} and value are two names for one thing. Give only one.")
            options["value"] = value
    return options


def _docstring(analysis: Analysis, part: str) -> str:
    source = analysis.compute if part == TABLE else analysis.draw
    text, prompt, example = inspect.cleandoc(source.__doc__ or "").partition(">>>")
    own = analysis.computed_with | analysis.drawn_with
    shared = [
        f"{name}: {SHARED[name].metadata['meaning']}"
        for name in analysis.parameters(part)
        if name in SHARED and name not in own
    ]
    lines = [*shared, *(_FIGURE_ARGUMENTS if part == FIGURE else ())]
    listed = "\n".join(textwrap.fill(f"- {line}.", 96, subsequent_indent="  ") for line in lines)
    return "\n\n".join(filter(None, [text.rstrip(), listed, prompt + example]))
