"""Tables in text files, with any of the usual separators."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.inputs.cells import HEADER_WITHIN_ROWS, HeaderTest, Row, Table, filled_rows
from nmph_db.inputs.messages import fault_list, rows_named
from nmph_db.spreadsheet import unprotect

SEPARATORS = ",\t;|"


def split_lines(text: str) -> list[str]:
    """Lines with their ends. `str.splitlines` would also split at characters that are tokens."""
    lines = list(io.StringIO(text, newline=""))
    while lines and not lines[-1].strip():
        lines.pop()
    if len(lines) > 1 and lines[0].startswith("```") and lines[-1].strip() == "```":
        return ["\n", *lines[1:-1]]  # pasted with its code fence
    if lines and re.fullmatch(r'"?sep=."?\s*', lines[0]):
        return ["\n", *lines[1:]]  # a hint to Excel
    return lines


def read_delimited(lines: list[str], path: Path, is_header: HeaderTest) -> Table | None:
    """The table under the first header, whose own line shows the separator; None without one."""
    above: dict[str, list[Row]] = {separator: [] for separator in SEPARATORS}
    for index in range(min(len(lines), HEADER_WITHIN_ROWS)):
        # The separator that gives the most cells is tried first.
        rows = {separator: _row_at(lines, index, separator) for separator in SEPARATORS}
        for separator, row in sorted(rows.items(), key=lambda item: -len(item[1].cells)):
            if is_header(row, above[separator]):
                body = _body(lines[index:], index + 1, separator, path)
                notices = _swallowed_rows(body, row, separator, path)
                _check_width(body, row, separator, path)
                return Table(body, row, above[separator], notices)
            if row.filled():
                above[separator].append(row)
    return None


def read_headless(lines: list[str], path: Path) -> Table:
    """A table with no header, split at a separator that all its first lines have."""
    start = [line for line in lines[:HEADER_WITHIN_ROWS] if line.strip()]
    separator = next((s for s in SEPARATORS if all(s in line for line in start)), ",")
    return Table(_body(["\n", *lines], 0, separator, path))


def _row_at(lines: list[str], index: int, separator: str) -> Row:
    # Each line is tried as a start, so that a stray quote in a title cannot hide the header.
    start = lines[index : index + HEADER_WITHIN_ROWS]
    try:
        cells = next(csv.reader(start, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = [lines[index]]
    return Row(index + 1, [unprotect(cell) for cell in cells])


def _body(lines: list[str], header_number: int, separator: str, path: Path) -> list[Row]:
    """The rows after the first."""
    try:
        return filled_rows(islice(_rows(lines, header_number, separator), 1, None), path)
    except csv.Error as error:
        fault = str(error)
    if separator == "\t":  # most programs write TSV without quoting, so a quote is just text
        split = ([unprotect(c) for c in line.rstrip("\r\n").split("\t")] for line in lines[1:])
        return filled_rows((Row(*item) for item in enumerate(split, header_number + 1)), path)
    raise InputError(
        f"{path}, {fault}: a quote is not closed where its cell ends. "
        'Put the whole cell in quotes and double each quote inside it, as in "a ""b"" c".'
    )


def _rows(lines: list[str], number: int, separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        start = reader.line_num
        try:
            cells = next(reader, None)
        except csv.Error:
            # Spaces after a closing quote are harmless; a quote that takes in more lines is not.
            if reader.line_num > start + 1 or lines[start].count('"') % 2:
                raise csv.Error(f"row {number}") from None
            cells = [str(cell) for cell in _row_at([lines[start]], 0, separator).cells]
        if cells is None:
            return
        yield Row(number, [unprotect(cell) for cell in cells])
        number += 1


def _check_width(body: list[Row], header: Row, separator: str, path: Path) -> None:
    width = len(header.cells)
    faults = [
        f"row {row.number}: {row.filled()[-1] + 1} cells"
        for row in body
        if len(row.cells) > width and row.filled()[-1] >= width
    ]
    if faults:
        raise fault_list(
            f"{path} has rows with more cells than the {width} in its header",
            faults,
            f"Name every column, and put cells that hold {separator!r} in quotes.",
        )


def _swallowed_rows(body: list[Row], header: Row, separator: str, path: Path) -> list[str]:
    """Two stray quotes, such as ditto marks, make one valid cell of the rows between them."""
    suspects = [
        row.number
        for row in body
        if any(
            isinstance(cell, str)
            and "\n" in cell
            and cell.partition("\n")[2].count(separator) >= max(1, len(header.cells) - 1)
            for cell in row.cells
        )
    ]
    if not suspects:
        return []
    return [
        f"{path.name}, {rows_named(suspects)}: a quoted cell runs over lines that look like rows, "
        "and they were read as its text. If they are rows, remove the stray quotes."
    ]
