"""Where a figure is drawn: on a new page with its legend and footnote, or on the user's axes."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from nmph_db.analysis.core.drawing.styles import PLAIN_TEXT, Axes, Figure, Style, say, title
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.errors import InputError

Size: TypeAlias = tuple[float, float] | None

_MAX_COLUMNS = 3


class Mark(NamedTuple):
    """A point of a figure. `pairs` has a `run`, and a `pair_id` or what its pairs share."""

    ax: Axes
    x: float
    y: float
    label: str
    pairs: dict[str, Any]


class Canvas:
    """Within `with`, ask for panels once, draw on them, and fill `legend` and `notes`.

    The package's style holds only there, so the user's own Matplotlib settings stay as they are.
    """

    figure: Figure

    def __init__(self, figsize: Size = None, ax: Axes | None = None) -> None:
        from matplotlib.axes import Axes

        if ax is not None and not isinstance(ax, Axes):
            raise InputError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
        if ax is not None and figsize is not None:
            raise InputError("Give ax or figsize, not both: axes already have a size.")
        if figsize is not None and not _is_size(figsize):
            raise InputError(f"figsize is a width and a height in inches, not {figsize!r}.")
        self.legend: dict[str, Style] = {}
        self.notes: list[str] = []
        self.marks: list[Mark] = []
        self.is_users = ax is not None
        self._size = figsize
        self._ax = ax
        self._rows: list[list[Axes]] = []

    def __enter__(self) -> Self:
        from nmph_db.analysis.core.drawing.paper_figure import style

        self._style = style()
        self._style.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._style.__exit__(*error)

    def grid(
        self, rows: int, columns: int, *, share_y: bool | str = False, size: Size = None
    ) -> list[list[Axes]]:
        from nmph_db.analysis.core.drawing.paper_figure import PaperFigure

        if self._ax is not None:
            if rows * columns > 1:
                raise InputError("ax holds one panel, and this figure has several. Leave ax out.")
            root: Any = self._ax.get_figure(root=True)
            self.figure = root
            return [[self._ax]]
        several = (max(6.4, 3.3 * columns + 0.5), 2.7 * rows + 0.9)
        size = self._size or size or ((6.4, 4.3) if rows * columns == 1 else several)
        self.figure = PaperFigure(figsize=size, layout="constrained")
        sharing: dict[str, Any] = {"sharey": share_y}
        axes = self.figure.subplots(rows, columns, squeeze=False, **sharing)
        self._rows = [list(row) for row in axes]
        return self._rows

    def panels(self, titles: Sequence[str], *, share_y: bool = False) -> list[Axes]:
        columns = 2 if len(titles) == 4 else min(len(titles), _MAX_COLUMNS)
        rows = self.grid(math.ceil(len(titles) / columns), columns, share_y=share_y)
        axes = [ax for row in rows for ax in row]
        for ax in axes[len(titles) :]:
            ax.remove()
        for ax, text in zip(axes, titles, strict=False):
            title(ax, *text.split("\n"))
        return axes[: len(titles)]

    def facets(
        self, result: Result, column: str = "phase"
    ) -> Iterator[tuple[Axes, str, str, pd.DataFrame]]:
        """A row of panels for each run, and one across for each value of a column."""
        table = result.table
        names, keys = table["run"].unique(), in_order(table, [column])[column].unique()
        rows = self.grid(len(names), len(keys), share_y=shares_scale(result) or "row")
        for name, axes in zip(names, rows, strict=True):
            for ax, key in zip(axes, keys, strict=True):
                own = table[(table["run"] == name) & (table[column] == key)]
                title(ax, name, key)
                if own.empty:
                    say(ax, "Nothing to analyse here")
                yield ax, name, key, own

    def at_least(self, width: float, height: float) -> None:
        """Make room for crowded panels, unless the user chose the size."""
        if self._size is None and self._ax is None:
            self.figure.set_size_inches(np.maximum(self.figure.get_size_inches(), (width, height)))

    def finish(self, result: Result) -> Figure:
        """Add the legend and the footnote. The figure keeps its numbers, and what they rest on."""
        from matplotlib.lines import Line2D

        partial = result.partial
        unfinished = f"PARTIAL RESULTS (unfinished: {', '.join(partial)})." if partial else ""
        note = " ".join(dict.fromkeys(filter(None, [unfinished, *self.notes])))
        labels = [textwrap.fill(text, 60) for text in self.legend]
        handles = [Line2D([], [], **style) for style in self.legend.values()]
        if self._ax is None:
            self._label_rows_once()
            self._add_legend(handles, labels)
            self._add_footnote(note)
        else:
            if labels:
                self._ax.legend(handles, labels, handlelength=2.8)
            if partial:
                heading = f"{self._ax.get_title('left')} (PARTIAL)"
                self._ax.set_title(heading, loc="left", **PLAIN_TEXT)
        kept = {"attrs": {**result.attrs, "note": note}, "table": result.frame()}
        vars(self.figure).update(kept, _marks=self.marks)
        return self.figure

    def _label_rows_once(self) -> None:
        for first, *others in self._rows:
            for ax in others:
                if ax.get_ylabel() == first.get_ylabel():
                    ax.set_ylabel("")

    def _add_legend(self, handles: Sequence[Any], labels: Sequence[str]) -> None:
        if not labels:
            return
        widest = min(60, max(map(len, labels)))
        fit = max(1, int(self.figure.get_figwidth() / (0.65 + 0.058 * widest)))
        rows = math.ceil(len(labels) / fit)
        columns = math.ceil(len(labels) / rows)
        self.figure.legend(
            handles, labels, loc="outside upper center", handlelength=2.8, ncols=columns
        )
        wrapped = sum(text.count("\n") for text in labels)
        self.at_least(0, self.figure.get_figheight() + 0.17 * (rows - 1 + wrapped))

    def _add_footnote(self, note: str) -> None:
        if lines := textwrap.wrap(note, max(1, int(self.figure.get_figwidth() * 17.5))):
            self.figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7, color="#444444")
            self.at_least(0, self.figure.get_figheight() + 0.12 * (len(lines) - 1))


def shares_scale(result: Result) -> bool:
    """Similarities by different metrics are not on one scale."""
    return not result.choices.has_layer or len({run.config.metric for run in result.runs}) == 1


def _is_size(figsize: object) -> bool:
    sides = np.asarray(figsize, dtype=object)
    return sides.shape == (2,) and all(isinstance(s, Real) and 0 < float(s) < np.inf for s in sides)
