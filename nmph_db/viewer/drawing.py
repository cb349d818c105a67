"""A figure as an image for a page, with links from its points to the pairs behind them."""

from __future__ import annotations

import base64
import math
from functools import cache
from io import BytesIO
from itertools import groupby
from typing import NamedTuple

import numpy as np
import scipy

from nmph_db.analysis.figures.sheet import Figure
from nmph_db.analysis.reporting.items import on_a_page
from nmph_db.analysis.selection import Selection
from nmph_db.viewer.addresses import address
from nmph_db.viewer.choices import arguments_of

_POINTS_PER_INCH = 72
_RADIUS = 4.5


class Point(NamedTuple):
    """A link, in the image's own units from its top left corner."""

    x: float
    y: float
    radius: float
    href: str
    label: str


class Drawing(NamedTuple):
    base64: str
    width: float
    height: float
    points: list[Point]


def svg_of(figure: Figure) -> bytes:
    image = BytesIO()
    with on_a_page():
        figure.savefig(image, format="svg")
    return image.getvalue()


def drawing_of(figure: Figure) -> Drawing:
    """The SVG is shown as an image, so that nothing in it is ever part of the page."""
    from matplotlib import rc_context

    from nmph_db.analysis.figures.paper_figure import style

    # Left to lay the panels out itself, saving would draw everything twice. Hinted text would be
    # measured narrower than a browser draws it.
    if layout := figure.get_layout_engine():
        with style(), rc_context({"figure.autolayout": False, "text.hinting": "none"}), on_a_page():
            layout.execute(figure)
            figure.set_layout_engine(None)
    image = base64.b64encode(svg_of(figure)).decode()
    width, height = (figure.get_size_inches() * _POINTS_PER_INCH).tolist()
    return Drawing(image, width, height, _points(figure, width, height))


def _points(figure: Figure, width: float, height: float) -> list[Point]:
    """A link reaches at most halfway to the next point, so none covers another."""
    marks = [mark for mark in figure.marks if math.isfinite(mark.x + mark.y)]
    if not marks:
        return []
    pixels = [
        ax.transData.transform([(mark.x, mark.y) for mark in own])
        for ax, own in groupby(marks, lambda mark: mark.ax)
    ]
    across, up = figure.transFigure.inverted().transform(np.vstack(pixels)).T
    places = np.column_stack([across * width, (1 - up) * height]).round(2)
    distances, _ = scipy.spatial.KDTree(np.unique(places, axis=0)).query(places, k=2)
    radii = np.minimum(distances[:, 1] / 2, _RADIUS).round(3)
    page_of = cache(_page_of)
    points = []
    for mark, (x, y), radius in zip(marks, places.tolist(), radii.tolist(), strict=True):
        href = page_of(mark.run, mark.selection, mark.group)
        href += "" if mark.group else f"&pair={mark.pair_id}"
        points.append(Point(x, y, radius, href, mark.label))
    return points


def _page_of(run: str, selection: Selection, group: tuple[float, float] | None) -> str:
    """That of a pair, still without its number, or the list of a group's."""
    if group is None:
        return address("/run/pair", name=run, **arguments_of(selection))
    return address(
        "/run/pairs", name=run, group=f"{group[0]}:{group[1]}", **arguments_of(selection)
    )
