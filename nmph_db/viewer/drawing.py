"""A figure as an image for a page, with links from its points to the pairs behind them."""

from __future__ import annotations

import base64
from io import BytesIO
from typing import NamedTuple

import numpy as np
import scipy

from nmph_db.analysis.figures.sheet import Figure, Mark
from nmph_db.analysis.reporting.items import on_a_page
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
    marks = [mark for mark in figure.marks if np.isfinite([mark.x, mark.y]).all()]
    if not marks:
        return []
    pixels = [mark.ax.transData.transform((mark.x, mark.y)) for mark in marks]
    across, up = figure.transFigure.inverted().transform(pixels).T
    places = np.column_stack([across * width, (1 - up) * height]).round(2)
    distances, _ = scipy.spatial.KDTree(np.unique(places, axis=0)).query(places, k=2)
    radii = np.minimum(distances[:, 1] / 2, _RADIUS).round(3)
    return [
        Point(x, y, radius, _address_of(mark), mark.label)
        for mark, (x, y), radius in zip(marks, places, radii, strict=True)
    ]


def _address_of(mark: Mark) -> str:
    """The page of one pair, or the list of a group's, with the choices that give the point."""
    arguments = arguments_of(mark.selection) | {"name": mark.run}
    if mark.group is None:
        return address("/run/pair", pair=mark.pair_id, **arguments)
    return address("/run/pairs", group=":".join(map(str, mark.group)), **arguments)
