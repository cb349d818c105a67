"""Where a figure is drawn: on a new page with its legend and footnote, or on the user's axes."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from nmph_db.analysis.figures.layout import PLAIN_TEXT, Style, title
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Size: TypeAlias = tuple[float, float] | None

_MAX_COLUMNS = 3


class Canvas:
    """Ask for `panels` or a `grid` once, draw on them, and return `finish`."""

    figure: Figure

    def __init__(self, figsize: Size = None, ax: Axes | None = None) -> None:
        from matplotlib.axes import Axes

        if ax is not None and not isinstance(ax, Axes):
            raise InputError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
        if ax is not None and figsize is not None:
            raise InputError("Give ax or figsize, not both: axes already have a size.")
        if figsize is not None and not _is_size(figsize):
            raise InputError(f"figsize is a width and a height in inches, not {figsize!r}.")
        self._size = figsize
        self._ax = ax
        self._rows: list[list[Axes]] = []

    def grid(self, rows: int, columns: int, *, share_y: bool | str = False) -> list[list[Axes]]:
        from nmph_db.analysis.figures.paper_figure import PaperFigure

        if self._ax is not None:
            if rows * columns > 1:
                raise InputError("ax holds one panel, and this figure has several. Leave ax out.")
            root: Any = self._ax.get_figure(root=True)
            self.figure = root
            return [[self._ax]]
        several = (max(6.4, 3.3 * columns + 0.5), 2.7 * rows + 0.9)
        size = self._size or ((6.4, 4.3) if rows * columns == 1 else several)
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
            title(ax, text)
        return axes[: len(titles)]

    def at_least(self, width: float, height: float) -> None:
        """Make room for crowded panels, unless the user chose the size."""
        if self._size is None and self._ax is None:
            self.figure.set_size_inches(np.maximum(self.figure.get_size_inches(), (width, height)))

    def finish(self, attrs: Mapping[Any, Any], legend: Mapping[str, Style], *notes: str) -> Figure:
        """Add the legend and the footnote. The figure's `attrs` keep what it rests on."""
        from matplotlib.lines import Line2D

        partial = attrs.get("partial")
        unfinished = f"PARTIAL RESULTS (unfinished: {', '.join(partial)})." if partial else ""
        note = " ".join(filter(None, [unfinished, *notes]))
        labels = [textwrap.shorten(text, 60, placeholder="…") or text[:60] for text in legend]
        handles = [Line2D([], [], **style) for style in legend.values()]
        if self._ax is None:
            self._label_rows_once()
            self._add_legend(handles, labels)
            self._add_footnote(note)
        else:
            if legend:
                self._ax.legend(handles, labels, handlelength=2.8)
            if partial:
                heading = f"{self._ax.get_title('left')} (PARTIAL)"
                self._ax.set_title(heading, loc="left", **PLAIN_TEXT)
        vars(self.figure)["attrs"] = {**attrs, "note": note}
        return self.figure

    def _label_rows_once(self) -> None:
        for first, *others in self._rows:
            for ax in others:
                if ax.get_ylabel() == first.get_ylabel():
                    ax.set_ylabel("")

    def _add_legend(self, handles: Sequence[Any], labels: Sequence[str]) -> None:
        if not labels:
            return
        fit = max(1, int(self.figure.get_figwidth() / (0.65 + 0.058 * max(map(len, labels)))))
        rows = math.ceil(len(labels) / fit)
        columns = math.ceil(len(labels) / rows)
        self.figure.legend(
            handles, labels, loc="outside upper center", handlelength=2.8, ncols=columns
        )
        self.at_least(0, self.figure.get_figheight() + 0.17 * (rows - 1))

    def _add_footnote(self, note: str) -> None:
        if lines := textwrap.wrap(note, max(1, int(self.figure.get_figwidth() * 17.5))):
            self.figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7, color="#444444")
            self.at_least(0, self.figure.get_figheight() + 0.12 * (len(lines) - 1))


def _is_size(figsize: object) -> bool:
    sides = np.asarray(figsize, dtype=object)
    return sides.shape == (2,) and all(isinstance(s, Real) and 0 < float(s) < np.inf for s in sides)
