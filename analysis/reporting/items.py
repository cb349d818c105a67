"""`Item`: one call of a public function, as a report or the viewer shows it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from nmph_db.analysis.figures.sheet import Figure
from nmph_db.analysis.notices import COLLECTED, Notice, each_once
from nmph_db.analysis.snapshot import Snapshot


class Made(NamedTuple):
    """For a figure, `table` holds the numbers drawn."""

    table: pd.DataFrame
    figure: Figure | None
    notices: list[Notice]


@dataclass(frozen=True)
class Item:
    """`name` is that of its files, and `aside` is its number in the paper."""

    name: str
    title: str
    function: Callable[..., Any]
    runs: Sequence[Snapshot]
    options: Mapping[str, Any] = field(default_factory=dict)
    aside: str = ""

    def make(self) -> Made:
        """Raises `MissingDataError` if the runs lack what it needs."""
        with on_a_page() as notices:
            made = self.function(self.runs, **self.options)
        if isinstance(made, pd.DataFrame):
            return Made(made, None, each_once(notices))
        return Made(made.table, made, each_once(notices))

    def python(self, runs: str | None = None) -> str:
        """The call as a user would type it. `runs` is a variable that holds them."""
        names = [run.view.name for run in self.runs]
        runs = runs or (f"db.select({names!r})" if len(names) > 1 else f"db[{names[0]!r}]")
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        if "<locals>" in self.function.__qualname__:  # one that `register` made
            return f"{runs}.plot.{self.function.__name__}()"
        return f"analysis.{self.function.__name__}({', '.join([runs, *options])})"


@contextmanager
def on_a_page() -> Iterator[list[Notice]]:
    """Within it, figures open no window, and analyses' notices go to the list that it gives."""
    notices: list[Notice] = []
    before = COLLECTED.set(notices)
    try:
        with warnings.catch_warnings():
            # A name in a script without an installed font still reads right in the page's text.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            yield notices
    finally:
        COLLECTED.reset(before)
