"""`Sheet`: a figure's panels, legend and footnote."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from nmph_db.analysis.figures.styles import GREY, PHASE_STYLES, Axes, Style
from nmph_db.analysis.layers import layer_name
from nmph_db.analysis.notices import COLLECTED
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.scores import members
from nmph_db.analysis.selection import Selection
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from nmph_db.analysis.figures.paper_figure import PaperFigure

    Figure: TypeAlias = PaperFigure
else:
    Figure = Any

Size: TypeAlias = tuple[float, float] | None

_MAX_COLUMNS = 3
# Of a label's text, at the most.
_CHARACTERS_PER_INCH = 13.5


class Mark(NamedTuple):
    """A point that leads to its pair, or to the pairs in a range of initial similarity.

    `selection` gives those pairs the value that the point shows.
    """

    ax: Axes
    x: float
    y: float
    label: str
    run: str
    selection: Selection
    pair_id: int | None = None
    group: tuple[float, float] | None = None


class Sheet:
    """Within `with`, ask for panels once, draw `table` on them, and fill `legend` and `notes`.

    The package's style holds only there, so the user's own Matplotlib settings stay as they are.
    `band_note` says what bands mean, and is printed only if one is drawn.
    """

    figure: Figure

    def __init__(self, result: Result, table: pd.DataFrame, figsize: Size = None) -> None:
        if figsize is not None and not _is_size(figsize):
            raise InputError(f"figsize is a width and a height in inches, not {figsize!r}.")
        self.result, self.selection, self.table = result, result.selection, result.publish(table)
        self.legend: dict[str, Style] = {}
        self.notes: list[str] = []
        self.marks: list[Mark] = []
        self.band_note, self.has_band = "Bands are ± one standard error.", False
        self._size = figsize
        self._rows: list[list[Axes]] = []

    def __enter__(self) -> Self:
        from nmph_db.analysis.figures.paper_figure import style

        self._style = style()
        self._style.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            if error[0] is None:
                self._finish()
        finally:
            self._style.__exit__(*error)

    def grid(
        self, rows: int, columns: int, *, share_y: Any = False, size: Size = None
    ) -> list[list[Axes]]:
        from nmph_db.analysis.figures.paper_figure import PaperFigure

        usual = (max(6.4, 3.3 * columns + 0.5), 4.3 if rows * columns == 1 else 2.7 * rows + 0.9)
        self.figure = PaperFigure(figsize=self._size or size or usual, layout="constrained")
        axes = self.figure.subplots(rows, columns, squeeze=False, sharey=share_y)
        self._rows = [list(row) for row in axes]
        return self._rows

    def panels(
        self, titles: Sequence[str], *, share_y: bool = False, size: Size = None
    ) -> list[Axes]:
        columns = 2 if len(titles) == 4 else min(len(titles), _MAX_COLUMNS)
        rows = self.grid(math.ceil(len(titles) / columns), columns, share_y=share_y, size=size)
        axes = [ax for row in rows for ax in row]
        for ax in axes[len(titles) :]:
            ax.remove()
        for ax, text in zip(axes, titles, strict=False):
            self.title(ax, *text.split("\n"))
        return axes[: len(titles)]

    def by_run(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """A panel for each run, with its rows."""
        parts = [own for _, own in self.table.groupby("run", sort=False)]
        titles = [self.heading(own) for own in parts]
        return zip(self.panels(titles, share_y=self.shares_scale), parts, strict=True)

    def by_run_and(self, column: str) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """A row of panels for each run, and one across for each value of a column."""
        table = self.table
        names, keys = table["run"].unique(), in_order(table, [column])[column].unique()
        rows = self.grid(len(names), len(keys), share_y=self.shares_scale or "row")
        for name, axes in zip(names, rows, strict=True):
            for ax, key in zip(axes, keys, strict=True):
                self.title(ax, name, "" if key == "all" else key)
                own = table[(table["run"] == name) & (table[column] == key)]
                if own.empty:
                    self.say(ax, f"This run has no {key}")
                else:
                    yield ax, own

    @property
    def shares_scale(self) -> bool:
        """Similarities by different metrics are not on one scale."""
        metrics = {run.config.metric for run in self.result.runs}
        return not self.selection.has_layer or len(metrics) == 1

    def heading(self, rows: pd.DataFrame, name: str | None = None) -> str:
        """Of one run's rows, with their layer if it matters."""
        name = name or str(rows["run"].iloc[0])
        if "layer" not in rows or not self.selection.has_layer:
            return name
        if rows["layer"].nunique() > 1:
            raise InputError("This figure shows one layer or band. See plot_change_by_layer.")
        return f"{name} ({layer_name(rows['layer'].iloc[0])})"

    def title(self, ax: Axes, *lines: str) -> None:
        ax.set_title("\n".join(self.fitted(line) for line in lines if line), loc="left")

    def label(self, ax: Axes, x: str, y: str) -> None:
        ax.set_xlabel(self.fitted(x))
        ax.set_ylabel(self.fitted(y, upright=True))

    def say(self, ax: Axes, text: str) -> None:
        """Explain an empty panel."""
        look: Style = {"ha": "center", "va": "center", "color": GREY, "backgroundcolor": "white"}
        ax.text(0.5, 0.6, textwrap.fill(text, 32), transform=ax.transAxes, **look)

    def phase_style(self, phase: object) -> Style:
        """It also enters the legend."""
        if phase != "all":
            self.legend[str(phase)] = PHASE_STYLES[str(phase)]
        return PHASE_STYLES[str(phase)]

    def note_tests(self, table: pd.DataFrame) -> None:
        """What the markers of tested means stand for."""
        if table["q"].isna().all():
            self.notes.append("No mean could be tested.")
            return
        alpha = self.selection.alpha
        self.notes.append(f"Filled markers differ from 0 (Benjamini–Yekutieli q < {alpha:g}).")
        if (table["q"].isna() & table["mean"].notna()).any():
            self.notes.append("Means that could not be tested are open too.")

    def note_count(self, run: Snapshot, count: str) -> None:
        where = f" in {run.name}" if len(self.result.runs) > 1 else ""
        self.notes.append(f"Means are over {count}{where}.")

    def note_shams(self, names: Iterable[str]) -> None:
        """For those of these conditions that stand for several shams."""
        for run, name in product(self.result.runs, dict.fromkeys(names)):
            stored = run.conditions.stored_designs(members(run, name)) & set(run.conditions.designs)
            if (count := len({run.conditions.design(each).lesion for each in stored})) > 1:
                where = f" in {run.name}" if len(self.result.runs) > 1 else ""
                self.notes.append(f"“{name}” is the mean of {count} shams{where}.")

    def note_identical(self) -> None:
        runs = [
            run for run in self.result.runs if run.conditions.reads_pair(self.selection.conditions)
        ]
        if any(run.pairs["identical"].any() for run in runs):
            counted = "included" if self.selection.identical else "left out"
            self.notes.append(f"Pairs with x = y are {counted}.")

    def fitted(self, text: str, upright: bool = False) -> str:
        """Wrapped to the width or the height of one panel."""
        width, height = self.figure.get_size_inches()
        room = height / len(self._rows) - 1 if upright else width / len(self._rows[0]) - 0.8
        return textwrap.fill(text, max(16, int(room * _CHARACTERS_PER_INCH)))

    def _finish(self) -> None:
        self.note_shams(self.selection.conditions)
        for first, *others in self._rows:
            for ax in others:
                if ax.get_ylabel() == first.get_ylabel():
                    ax.set_ylabel("")
        partial = [run.name for run in self.result.runs if run.partial]
        notes = [f"PARTIAL RESULTS (unfinished: {', '.join(partial)})."] if partial else []
        notes += [self.band_note if self.has_band else "", *self.notes]
        self.figure.note = " ".join(dict.fromkeys(filter(None, notes)))
        self.figure.table, self.figure.marks = self.table, self.marks
        width = self.figure.get_figwidth()
        lines = textwrap.wrap(self.figure.note, max(1, int(width * 17)))
        if lines:
            self.figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7, color="#444444")
        added = 0.12 * max(len(lines) - 1, 0) + self._add_legend(width)
        if self._size is None:
            self.figure.set_figheight(self.figure.get_figheight() + added)
        if COLLECTED.get() is None:  # nobody will call `plt.show()` for a figure on a page
            self.figure.offer_window()

    def _add_legend(self, width: float) -> float:
        """Returns the inches that it takes beyond one line."""
        from matplotlib.lines import Line2D

        if not self.legend:
            return 0
        labels = [textwrap.fill(text, min(60, int(width * 12))) for text in self.legend]
        widest = max(len(line) for text in labels for line in text.split("\n"))
        rows = math.ceil(len(labels) / max(1, int(width / (0.65 + 0.064 * widest))))
        handles = [Line2D([], [], **style) for style in self.legend.values()]
        look: Style = {"handlelength": 2.8, "ncols": math.ceil(len(labels) / rows)}
        self.figure.legend(handles, labels, loc="outside upper center", **look)
        return 0.17 * (rows - 1 + sum(text.count("\n") for text in labels))


def _is_size(figsize: object) -> bool:
    sides = np.asarray(figsize, dtype=object)
    return sides.shape == (2,) and all(isinstance(s, Real) and 0 < float(s) < np.inf for s in sides)
