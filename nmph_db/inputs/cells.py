"""The rows and cells of a table, whichever kind of file or object they came from."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from itertools import islice
from numbers import Integral, Real
from typing import NamedTuple, TypeAlias

from nmph_db.config.limits import MAX_PAIRS
from nmph_db.errors import InputError

Cell: TypeAlias = str | bool | int | float | None
HEADER_WITHIN_ROWS = 100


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


def filled_rows(rows: Iterable[Row], source: object) -> list[Row]:
    """The rows that are not blank, if they are within the limit."""
    kept = list(islice((row for row in rows if not all(map(is_blank, row.cells))), MAX_PAIRS + 1))
    check_row_count(len(kept), source)
    return kept


def check_row_count(count: int, source: object) -> None:
    if count > MAX_PAIRS:
        raise InputError(
            f"{source} has more than the limit of {MAX_PAIRS:,} rows. Split it between runs."
        )
