"""`run.plot`, and adding an analysis of one's own to it."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from inspect import getmembers, isfunction
from types import MethodType
from typing import Any, TypeVar

import pandas as pd

from nmph_db.analysis.figures import (
    answers,
    details,
    estimates,
    factors,
    groups,
    interference,
    learning,
    probes,
)
from nmph_db.analysis.figures.sheet import Figure, Sheet, Size
from nmph_db.analysis.reporting.items import Item
from nmph_db.analysis.reporting.sections import SECTIONS
from nmph_db.analysis.result import Result
from nmph_db.analysis.snapshot import Runs, read
from nmph_db.errors import InputError, did_you_mean
from nmph_db.store.queries.view import RunView

Compute = TypeVar("Compute", bound=Callable[[Any], pd.DataFrame])

_BUILT_IN: dict[str, Callable[..., Figure]] = {
    name.removeprefix("plot_"): function
    for module in (answers, details, estimates, factors, groups, interference, learning, probes)
    for name, function in getmembers(module, isfunction)
    if name.startswith("plot_") and name != "plot_compare"
}
# Users' own figures by name, each with its title.
REGISTERED: dict[str, tuple[str, Callable[..., Figure]]] = {}


class RunPlots:
    """The figures of one run. `run.plot.change()` is `analysis.plot_change(run)`.

    >>> figure = run.plot.accuracy()
    """

    def __init__(self, run: RunView) -> None:
        self._run = run

    def __dir__(self) -> list[str]:
        return sorted([*_BUILT_IN, *REGISTERED])

    def __getattr__(self, name: str) -> Callable[..., Figure]:
        if name not in dir(self):
            raise AttributeError(f"There is no figure {name!r}.{did_you_mean(name, dir(self))}")
        return MethodType(_BUILT_IN.get(name) or REGISTERED[name][1], self._run)

    def __repr__(self) -> str:
        return f"<Figures of {self._run.name!r}: {', '.join(f'{name}()' for name in dir(self))}>"


def register(
    name: str, *, title: str, draw: Callable[[Any, pd.DataFrame], object]
) -> Callable[[Compute], Compute]:
    """Add an analysis to `run.plot`, and to the reports and viewers of this process.

    The function takes one run and returns a table. It raises `MissingDataError` for a run that
    cannot have one. `draw(ax, table)` fills one run's panel. Registering a name again replaces it.

    >>> def draw(ax, table):
    ...     ax.plot(table.repetition, table.target_rank)
    >>> def ranks(run):
    ...     return run.trials().groupby("repetition", as_index=False).target_rank.median()
    >>> add = analysis.register("ranks", title="The target's median rank", draw=draw)

    With `add(ranks)`, or `@add` above the function, there is `run.plot.ranks()`.
    """
    is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
    if not is_name or name.startswith("_"):
        raise InputError(f"An analysis needs a name that suits a method, unlike {name!r}.")
    if name in _BUILT_IN:
        raise InputError(f"There is a built-in figure named {name!r}. Choose another name.")

    def add(function: Compute) -> Compute:
        def plot(runs: Runs, *, figsize: Size = None) -> Figure:
            result = Result(read(runs))
            tables = {run.name: function(run.view).assign(run=run.name) for run in result.runs}
            with Sheet(result, pd.concat(tables.values()), figsize) as sheet:
                for ax, table in zip(sheet.panels(list(tables)), tables.values(), strict=True):
                    draw(ax, table)
            return sheet.figure

        plot.__name__, plot.__doc__ = name, function.__doc__ or title
        REGISTERED[name] = title, plot
        SECTIONS["Your own analyses"] = lambda run: [
            Item(own, heading, figure, [run]) for own, (heading, figure) in REGISTERED.items()
        ]
        return function

    return add
