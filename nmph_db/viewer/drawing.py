"""A figure as an image for a page, with links laid over its points."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from nmph_db.analysis.reporting.readable import WIDE_INCHES, missing_glyphs_allowed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS_PER_INCH = 72


class Point(NamedTuple):
    """A link at a place in the data of one of a figure's panels."""

    panel: int
    x: float
    y: float
    href: str
    label: str


class Drawing(NamedTuple):
    """`points` are in the image's own units, from its top left corner."""

    base64: str
    width: float
    height: float
    is_wide: bool
    points: list[Point]


def svg_of(figure: Figure) -> bytes:
    image = BytesIO()
    with missing_glyphs_allowed():
        figure.savefig(image, format="svg")
    return image.getvalue()


def drawing_of(figure: Figure, points: Iterable[Point]) -> Drawing:
    """The SVG is shown as an image, so that nothing in it is ever part of the page."""
    image = base64.b64encode(svg_of(figure)).decode()  # first, since saving lays the panels out
    width, height = (figure.get_size_inches() * _POINTS_PER_INCH).tolist()
    to_shares = [ax.transData + figure.transFigure.inverted() for ax in figure.axes]
    placed = []
    for point in points:
        across, up = to_shares[point.panel].transform((point.x, point.y))
        placed.append(point._replace(x=round(across * width, 1), y=round((1 - up) * height, 1)))
    return Drawing(image, width, height, figure.get_figwidth() > WIDE_INCHES, placed)
