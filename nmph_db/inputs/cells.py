"""The rows and cells of a table, whichever kind of file or object they came from."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from itertools import islice
from numbers import Integral, Real
from typing import NamedTuple, TypeAlias, TypeVar

from nmph_db.config.limits import MAX_PAIRS
from nmph_db.errors import InputError
from nmph_db.inputs.messages import quoted, rows_named, some

Cell: TypeAlias = str | bool | int | float | None
T = TypeVar("T")


class Row(NamedTuple):
    """`number` counts from 1, as a spreadsheet does. A header that no file holds has 0."""

    number: int
    cells: Sequence[Cell]

    def at(self, column: int | None) -> Cell:
        return self.cells[column] if column is not None and column < len(self.cells) else None

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if not is_blank(cell)]

    def names(self) -> list[str]:
        """The cells as the names of columns."""
        return [column_key(cell) for cell in self.cells]

    def listed(self) -> str:
        """For a message: each filled cell after its place."""
        return some([f"{i + 1} {quoted(text_of(self.at(i)).strip())}" for i in self.filled()])


def as_cell(value: object) -> Cell:
    """A plain Python value from one of NumPy's, pandas' or openpyxl's."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return None if math.isnan(value) else float(value)
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        value = value.date()
    return value.isoformat() if isinstance(value, date) else str(value)


def text_of(cell: Cell) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def is_blank(cell: Cell) -> bool:
    """A line break is not blank: it can only be in a cell on purpose, and it is a token."""
    return cell is None or (isinstance(cell, str) and not cell.strip() and "\n" not in cell)


def column_key(cell: Cell) -> str:
    """A column's name without case or spacing, so that `X ID` is `x_id`."""
    return re.sub(r"[\s_.-]+", "_", text_of(cell).replace("\ufeff", "").strip().lower())


def within_limit(rows: Iterable[T], source: object, headers: int = 0) -> list[T]:
    """All of the rows. Reading stops as soon as they are too many."""
    kept = list(islice(rows, headers + MAX_PAIRS + 1))
    if len(kept) > headers + MAX_PAIRS:
        raise InputError(
            f"{source} has more than the limit of {MAX_PAIRS:,} rows. Split it between runs."
        )
    return kept


def booleans_as_words(rows: Sequence[Row], places: Sequence[int]) -> tuple[list[Row], list[str]]:
    """A spreadsheet makes a boolean of the word `true`. It goes back, in the case of its list."""
    texts = [cell for row in rows for place in places if isinstance(cell := row.at(place), str)]
    case = str.upper if "".join(texts).isupper() else str.lower
    mended, numbers = [], []
    for row in rows:
        if changed := [place for place in places if isinstance(row.at(place), bool)]:
            cells = [case(str(cell)) if i in changed else cell for i, cell in enumerate(row.cells)]
            row = Row(row.number, cells)
            numbers.append(row.number)
        mended.append(row)
    remark = (
        f"TRUE or FALSE in {rows_named(numbers)} was read as {case('true or false')}. "
        "For another spelling, format the cell as text and type it again."
    )
    return mended, [remark] if numbers else []
