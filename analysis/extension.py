"""Adding an analysis of one's own."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import pandas as pd

from nmph_db.analysis.core import public
from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.notices import LACK, LackError, Notice
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.errors import InputError, MissingDataError

Compute = TypeVar("Compute", bound=Callable[[Any], pd.DataFrame])


def register(
    name: str,
    *,
    title: str,
    draw: Callable[[Any, pd.DataFrame], object],
    say: Callable[[pd.DataFrame], str] | None = None,
) -> Callable[[Compute], Compute]:
    """Add an analysis to `run.plot`, and to the reports and viewers of this process.

    The function takes one run and returns a table. It raises `MissingDataError` for a run that
    cannot have one. `draw(ax, table)` fills one run's panel, and `say(table)` gives a finding.

    >>> def draw(ax, table):
    ...     ax.plot(table.repetition, table.target_rank)
    >>> def ranks(run):
    ...     return run.trials().groupby("repetition", as_index=False).target_rank.median()
    >>> add = analysis.register("ranks", title="The target's median rank", draw=draw)

    With `add(ranks)`, or `@add` above the function, there is `run.plot.ranks()`.
    """
    if (
        not isinstance(name, str)
        or not name.isidentifier()
        or keyword.iskeyword(name)
        or name[0] == "_"
    ):
        raise InputError(f"An analysis needs a name that suits a method, unlike {name!r}.")

    def add(function: Compute) -> Compute:
        def of_run(run: Snapshot) -> pd.DataFrame:
            try:
                return function(run.run).assign(run=run.name)
            except MissingDataError as error:
                raise LackError(Notice(LACK, str(error), run.name, facts={"what": name})) from None

        def compute(runs: Sequence[Snapshot], choices: Choices) -> Result:
            return Result.start(runs, choices).of(pd.concat(map(of_run, runs)))

        def draw_each(canvas: Canvas, result: Result) -> None:
            names = [run.name for run in result.runs]
            for ax, run in zip(canvas.panels(names), names, strict=True):
                draw(ax, result.table[result.table["run"] == run])

        def say_of(run: Snapshot) -> Iterable[str]:
            return [say(added.kept(run).table)] if say else []

        draw_each.__doc__ = function.__doc__ or title
        parts: dict[str, Any] = {"compute": compute, "draw": draw_each, "say": say_of}
        added = Analysis(
            name=name, title=title, section=title, from_outside=True, of_pairs=False, **parts
        )
        public.add(added)
        return function

    return add
