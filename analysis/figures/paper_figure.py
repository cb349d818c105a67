"""A Matplotlib figure that shows itself once in a notebook and opens a window in a terminal."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from io import BytesIO
from typing import Any, cast

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans", "Arial Unicode MS", "PingFang SC"),
    *("Microsoft YaHei", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
)
_STYLE: dict[Any, Any] = {
    # Run names and tokens are text, even when they hold `$`.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.labelsize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "savefig.dpi": 200,
    # Journals want text that can be edited, and no Type 3 fonts.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


@cache
def _fonts() -> list[str]:
    installed = set(get_font_names())
    return ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in installed), "sans-serif"]


def style() -> AbstractContextManager[None]:
    return mpl.rc_context({**_STYLE, "font.family": _fonts()})


class PaperFigure(Figure):
    """Pyplot holds it only while it has a window, so figures neither pile up nor show twice.

    `table` holds the numbers drawn, `note` the footnote, and `marks` the points that lead to pairs.
    """

    table: Any
    note: str
    marks: list[Any]

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with style():
            super().savefig(*args, **kwargs)

    def offer_window(self) -> None:
        """Let `plt.show()` find the figure, where there is a screen for it."""
        from matplotlib.backends.registry import backend_registry

        _, toolkit = backend_registry.resolve_backend(mpl.get_backend())  # type: ignore[no-untyped-call]
        if toolkit is not None:
            self._join_pyplot()

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot

        self._join_pyplot()
        pyplot.show()

    def _join_pyplot(self) -> None:
        from matplotlib import pyplot

        manager = self.canvas.manager
        if manager is None or pyplot.get_fignums().count(int(manager.num)) == 0:
            pyplot.figure(FigureClass=cast(Any, lambda **_: self))

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()
