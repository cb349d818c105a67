"""Reading a report's text."""

import html
import re
from unittest import mock

from nmph_db import analysis
from nmph_db.analysis.reporting import outputs


def page_of(runs, folder, **options):
    """A report whose figures are drawn but not rendered, which takes most of its time."""

    def note_only(figure, *_):
        return {"image": " ".join(text.get_text() for text in figure.texts) or "none", "files": []}

    with mock.patch.object(outputs, "save_figure", note_only):
        page = analysis.report(runs, folder, **options).read_text(encoding="utf-8")
    return " ".join(html.unescape(page).split())


def section(page, title):
    """The text under a heading."""
    text = re.search(rf"<h2[^>]*>{title}</h2>(.*?)(<h2|</body>)", page)[1]
    return " ".join(re.sub(r"<(?!img)[a-z/][^<>]*>", " ", text).split())
