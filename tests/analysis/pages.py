"""Reading a report's text, and a result's notices."""

import html
import re
from unittest import mock

from nmph_db import analysis
from nmph_db.analysis.figures.paper_figure import PaperFigure
from nmph_db.analysis.reporting.items import on_a_page


def page_of(runs, folder, **options):
    """A report whose figures are drawn but not rendered, which takes most of its time."""
    with mock.patch.object(PaperFigure, "savefig", lambda _, file, **__: file.write(b"image")):
        page = analysis.report(runs, folder, **options).read_text(encoding="utf-8")
    return " ".join(html.unescape(page).split())


def section(page, title):
    """The text under a heading."""
    text = re.search(rf"<h2[^>]*>{title}</h2>(.*?)(<h2|</body>)", page)[1]
    return " ".join(re.sub(r"<(?!img)[a-z/][^<>]*>", " ", text).split())


def first_screen(page):
    """The text before anything is folded."""
    text = page.partition("<body>")[2].partition('<details class="part">')[0]
    return " ".join(re.sub(r"<(?!img)[a-z/][^<>]*>", " ", text).split())


def kinds(name, runs, **options):
    """The notices of an analysis, by their kind."""
    with on_a_page() as notices:
        getattr(analysis, name)(runs, **options)
    return {each.kind: each for each in notices}
