"""A figure as an image for a page, with links from its points to the pairs behind them."""

from __future__ import annotations

import base64
from io import BytesIO
from typing import Any, NamedTuple

from nmph_db.analysis.core.choices import SHARED, Choices
from nmph_db.analysis.core.drawing.styles import Figure
from nmph_db.analysis.reporting.readable import missing_glyphs_allowed
from nmph_db.viewer.addresses import address
from nmph_db.viewer.choices import EVERY_CHOICE

_POINTS_PER_INCH = 72


class Point(NamedTuple):
    """A link, in the image's own units from its top left corner."""

    x: float
    y: float
    href: str
    label: str


class Drawing(NamedTuple):
    base64: str
    width: float
    height: float
    points: list[Point]


def svg_of(figure: Figure) -> bytes:
    image = BytesIO()
    with missing_glyphs_allowed():
        figure.savefig(image, format="svg")
    return image.getvalue()


def drawing_of(figure: Figure, choices: Choices) -> Drawing:
    """The SVG is shown as an image, so that nothing in it is ever part of the page."""
    from matplotlib import rc_context

    from nmph_db.analysis.core.drawing.paper_figure import style

    # Left to lay the panels out itself, saving would draw everything twice.
    if layout := figure.get_layout_engine():
        with style(), rc_context({"figure.autolayout": False}), missing_glyphs_allowed():
            layout.execute(figure)
            figure.set_layout_engine(None)
    image = base64.b64encode(svg_of(figure)).decode()
    width, height = (figure.get_size_inches() * _POINTS_PER_INCH).tolist()
    to_shares = {ax: ax.transData + figure.transFigure.inverted() for ax in figure.axes}
    points = []
    for mark in vars(figure)["_marks"]:
        if href := pairs_address(mark.pairs, choices):
            across, up = to_shares[mark.ax].transform((mark.x, mark.y))
            place = round(across * width, 1), round((1 - up) * height, 1)
            points.append(Point(*place, href, mark.label))
    return Drawing(image, width, height, points)


def pairs_address(behind: dict[Any, Any], choices: Choices) -> str | None:
    """The page of one pair, or the list of a group's. None if no list would hold just those."""
    chosen: dict[str, Any] = {
        name: value
        for name in EVERY_CHOICE
        if isinstance(value := getattr(choices, name), int | str) and value != SHARED[name].default
    }
    if "pair_id" in behind:
        return address("/run/pair", name=behind["run"], pair=behind["pair_id"], **chosen)
    if choices.but(family="table", per_run=False, identical=False) != Choices(**chosen):
        return None
    chosen |= {"group": behind["similarity_group"], "identical": "" if choices.identical else "no"}
    chosen["phase"] = None if choices.whole_grid else behind["phase"]
    return address("/run/pairs", name=behind["run"], **chosen)
