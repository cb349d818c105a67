"""The rows and cells of a table, whichever kind of file or object they came from."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from itertools import accumulate, islice
from numbers import Integral, Real
from typing import NamedTuple, TypeAlias

from nmph_db.config.limits import MAX_PAIRS
from nmph_db.errors import InputError
from nmph_db.inputs.messages import fault_list

Cell: TypeAlias = str | bool | int | float | None
HEADER_WITHIN_ROWS = 100
MAX_ROW_LENGTH = 1_000_000  # characters


class Row(NamedTuple):
    """`number` counts from 1, as a spreadsheet does."""

    number: int
    cells: Sequence[Cell]

    def at(self, column: int | None) -> Cell:
        return self.cells[column] if column is not None and column < len(self.cells) else None

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if not is_blank(cell)]


# Given a row and those above it that are not blank, says whether it names the columns.
HeaderTest: TypeAlias = Callable[[Row, Sequence[Row]], bool]


@dataclass(frozen=True)
class Table:
    """The rows that are not blank. Without a header, all are in `rows`."""

    rows: list[Row]
    header: Row | None = None
    above: Sequence[Row] = ()
    notices: list[str] = field(default_factory=list)
    separator: str = ""  # of a text file


def as_cell(value: object) -> Cell:
    """A plain Python value from one of NumPy's, pandas' or openpyxl's."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value)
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


def filled_rows(rows: Iterable[Row], source: object, headers: int = 0) -> list[Row]:
    """The rows that are not blank, if they are within the limit."""
    kept = list(islice((row for row in rows if row.filled()), headers + MAX_PAIRS + 1))
    check_row_count(len(kept) - headers, source)
    return kept


def booleans_as_words(rows: Sequence[Row], places: Sequence[int]) -> list[Row]:
    """A spreadsheet makes a boolean of the word `true`. It goes back, in the case of its list."""
    texts = [cell for row in rows for place in places if isinstance(cell := row.at(place), str)]
    case = str.upper if "".join(texts).isupper() else str.lower

    def cell_of(place: int, cell: Cell) -> Cell:
        return case(str(cell)) if isinstance(cell, bool) and place in places else cell

    return [Row(row.number, [cell_of(*each) for each in enumerate(row.cells)]) for row in rows]


def check_width(table: Table, source: object) -> None:
    """Refuse the rows of a text file whose cells may have slid into other columns."""
    if table.header is None or not table.separator:
        return
    # Spaces cannot mark an empty cell, so there a short row is as doubtful as a long one.
    spaces = table.separator == " "
    width = len(table.header.filled() if spaces else table.header.cells)
    counts = {row.number: row.filled()[-1] + 1 for row in table.rows}
    faults = [
        f"row {number}: {count} cells"
        for number, count in counts.items()
        if count > width or (spaces and count < width)
    ]
    if faults:
        more = "more or fewer" if spaces else "more"
        raise fault_list(
            f"{source} has rows with {more} cells than the {width} in its header or first rows",
            faults,
            f"Name every column, and put cells that hold {table.separator!r} in quotes.",
        )


def check_row_length(length: int, number: int, source: object) -> None:
    if length > MAX_ROW_LENGTH:
        raise InputError(
            f"{source}, row {number}: it has {length:,} characters, over the limit of "
            f"{MAX_ROW_LENGTH:,} in a row. Check that it is the right list, or shorten its cells."
        )


def check_row_counts(counts: Iterable[int], source: object, headers: int) -> None:
    """Add up rows that are not kept, and stop reading as soon as they pass the limit."""
    for total in accumulate(counts):
        check_row_count(total - headers, source)


def check_row_count(count: int, source: object) -> None:
    if count > MAX_PAIRS:
        raise InputError(
            f"{source} has more than the limit of {MAX_PAIRS:,} rows. Split it between runs."
        )
