"""Tables in text files, with any of the usual separators."""

import csv
import io
import re
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.inputs.cells import HEADER_WITHIN_ROWS, HeaderTest, Row, Table, filled_rows
from nmph_db.inputs.messages import rows_named
from nmph_db.spreadsheet import unprotect

# Commas come late, since the cells between other separators can hold them.
SEPARATORS = "\t;|,"
WITH_SPACES = SEPARATORS + " "


def split_lines(text: str) -> list[str]:
    """Lines with their ends. `str.splitlines` would also split at characters that are tokens."""
    return list(io.StringIO(re.sub(r'^"?sep=."?(?=[\r\n])', "", text), newline=""))  # Excel's hint


def read_delimited(
    lines: list[str], path: Path, is_header: HeaderTest, separators: str = SEPARATORS
) -> Table | None:
    """The table under the first header, whose own line shows the separator; None without one."""
    above: dict[str, list[Row]] = {separator: [] for separator in separators}
    for index in range(min(len(lines), HEADER_WITHIN_ROWS)):
        # The separator that gives the most cells is tried first.
        rows = {separator: _row_at(lines, index, separator) for separator in separators}
        for separator, row in sorted(rows.items(), key=lambda item: -len(item[1].cells)):
            if is_header(row, above[separator]):
                body = _rows(lines[index:], index + 1, separator, path)[1:]
                notices = _swallowed_rows(body, separator, path, len(row.cells))
                return Table(body, row, above[separator], notices, separator)
            if row.filled():
                above[separator].append(row)
    return None


def read_headless(lines: list[str], path: Path, separators: str = SEPARATORS) -> Table:
    """Every row, split at a separator that most of the first lines have."""
    start = [line.strip(" \r\n") for line in lines[:HEADER_WITHIN_ROWS] if line.strip()]
    common = (s for s in separators if 2 * sum(s in line for line in start) > len(start))
    separator = next(common, ",")
    rows = _rows(lines, 1, separator, path)
    return Table(rows, None, (), _swallowed_rows(rows, separator, path), separator)


def _row_at(lines: list[str], index: int, separator: str) -> Row:
    start = lines[index : index + HEADER_WITHIN_ROWS]
    try:
        cells = next(csv.reader(start, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = []
    return Row(index + 1, [unprotect(cell) for cell in cells])


def _rows(lines: list[str], first: int, separator: str, path: Path) -> list[Row]:
    if separator == " ":
        lines = [line.rstrip() + "\n" for line in lines]
    records: list[list[str]] = []
    try:
        records.extend(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        if separator != "\t":
            raise InputError(
                f"{path}, row {first + len(records)}: a quote is not closed where its cell ends. "
                'Put the whole cell in quotes and double each quote inside it, as in "a ""b"" c".'
            ) from None
        # Most programs write TSV without quoting, so a quote is just text.
        records = [line.rstrip("\r\n").split("\t") for line in lines]
    rows = (Row(n, [unprotect(cell) for cell in cells]) for n, cells in enumerate(records, first))
    return filled_rows(rows, path, headers=1)


def _swallowed_rows(rows: list[Row], separator: str, path: Path, width: int = 2) -> list[str]:
    """Two stray quotes, such as ditto marks, make one valid cell of the rows between them."""
    suspects = [
        row.number
        for row in rows
        if any(str(c).partition("\n")[2].count(separator) >= max(1, width - 1) for c in row.cells)
    ]
    if not suspects:
        return []
    return [
        f"{path.name}, {rows_named(suspects)}: a quoted cell runs over lines that look like rows, "
        "and they were read as its text. If they are rows, remove the stray quotes."
    ]
