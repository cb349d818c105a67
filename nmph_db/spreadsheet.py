"""Keep text from running as a formula when a CSV file is opened in a spreadsheet."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Text that already starts with apostrophes gets one more, so that exactly one can be taken off.
# Spreadsheets in East Asian locales also run the full-width forms of = + - @.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run.

    >>> protect("=1+1"), protect("'s")
    ("'=1+1", "'s")
    """
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(text: str) -> str:
    """The inverse of `protect`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def protect_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy with its text cells and labels protected. Numbers stay as they are."""
    import pandas as pd

    protected = frame.rename(index=_protect_cell, columns=_protect_cell)
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            protected.isetitem(position, column.cat.rename_categories(_protect_cell).array)
        elif column.dtype.kind in "OU":
            # Not `map`, which would turn whole numbers next to a blank into floats.
            cells = pd.Series([_protect_cell(cell) for cell in column], dtype=column.dtype)
            protected.isetitem(position, cells.set_axis(protected.index))  # type: ignore[arg-type]
    return protected


def _protect_cell(cell: object) -> object:
    return protect(cell) if isinstance(cell, str) else cell
