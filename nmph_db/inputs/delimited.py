"""Tables in text files, with any of the usual separators."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.inputs.cells import (
    HEADER_WITHIN_ROWS,
    HeaderTest,
    Row,
    Table,
    check_row_counts,
    check_row_length,
    filled_rows,
)
from nmph_db.inputs.messages import rows_named
from nmph_db.spreadsheet import unprotect

# Commas come late, since the cells between other separators can hold them.
SEPARATORS = "\t;|,"
WITH_SPACES = SEPARATORS + " "
# `str.splitlines` would also split at characters that are tokens.
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=."?(?=[\r\n])')


@dataclass(frozen=True)
class Lines:
    """A file's lines with their ends, made one at a time so that a long file stays small."""

    text: str
    path: Path

    def __iter__(self) -> Iterator[str]:
        hint = _EXCEL_HINT.match(self.text)
        for number, line in enumerate(_LINE.finditer(self.text, hint.end() if hint else 0), 1):
            check_row_length(line.end() - line.start(), number, self.path)
            yield line[0]


def read_delimited(
    lines: Lines, is_header: HeaderTest, separators: str = SEPARATORS
) -> Table | None:
    """The table under the first header, whose own line shows the separator; None without one."""
    above: dict[str, list[Row]] = {separator: [] for separator in separators}
    start = list(islice(lines, 2 * HEADER_WITHIN_ROWS))
    for index in range(min(len(start), HEADER_WITHIN_ROWS)):
        # The separator that gives the most cells is tried first.
        rows = {separator: _row_at(start, index, separator) for separator in separators}
        for separator, row in sorted(rows.items(), key=lambda item: -len(item[1].cells)):
            if is_header(row, above[separator]):
                body = _rows(lines, index + 1, separator)[1:]
                notices = _swallowed_rows(body, separator, lines.path, len(row.cells))
                return Table(body, row, above[separator], notices, separator)
            if row.filled():
                above[separator].append(row)
    return None


def read_headless(lines: Lines, separators: str = SEPARATORS) -> Table:
    """Every row, split at a separator that most of the first lines have."""
    start = [line.strip(" \r\n") for line in islice(lines, HEADER_WITHIN_ROWS) if line.strip()]
    common = (s for s in separators if 2 * sum(s in line for line in start) > len(start))
    separator = next(common, ",")
    rows = _rows(lines, 1, separator)
    return Table(rows, None, (), _swallowed_rows(rows, separator, lines.path), separator)


def read_plain(lines: Lines) -> Table:
    """Each line as one cell, without the comments."""

    def records() -> Iterator[list[str]]:
        return ([] if line.startswith("# ") else [line] for line in map(str.strip, lines))

    return Table(_within_limit(records, 1, lines.path, headers=0))


def _row_at(lines: list[str], index: int, separator: str) -> Row:
    start = lines[index : index + HEADER_WITHIN_ROWS]
    try:
        cells = next(csv.reader(start, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = []
    return Row(index + 1, [unprotect(cell) for cell in cells])


def _rows(lines: Lines, first: int, separator: str) -> list[Row]:
    def records() -> Iterator[list[str]]:
        rest: Iterable[str] = islice(lines, first - 1, None)
        if separator == " ":
            rest = (line.rstrip() + "\n" for line in rest)
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        number, lines_read = first, 0
        try:
            for cells in reader:
                yield cells
                number, lines_read = number + 1, reader.line_num
        except csv.Error as error:
            if separator == "\t":
                raise
            cause = _cause(error, in_one_line=reader.line_num == lines_read + 1)
            raise InputError(f"{lines.path}, row {number}: {cause}") from None

    def unquoted_records() -> Iterator[list[str]]:
        return (line.rstrip("\r\n").split("\t") for line in islice(lines, first - 1, None))

    try:
        return _within_limit(records, first, lines.path, headers=1)
    except csv.Error:  # most programs write TSV without quoting, so a quote is just text
        return _within_limit(unquoted_records, first, lines.path, headers=1)


def _cause(error: csv.Error, in_one_line: bool) -> str:
    quoting = 'Put the whole cell in quotes and double each quote inside it, as in "a ""b"" c".'
    if "field limit" not in str(error):
        return f"a quote is not closed where its cell ends. {quoting}"
    too_long = f"a cell is over the limit of {csv.field_size_limit():,} characters"
    if in_one_line:
        return f"{too_long}. Shorten it."
    return f"{too_long}, and runs over several lines. Perhaps a quote is not closed. {quoting}"


def _within_limit(
    records: Callable[[], Iterable[list[str]]], first: int, path: Path, headers: int
) -> list[Row]:
    """Read the records twice: to count them takes far less time and memory than to keep them."""
    check_row_counts((1 for cells in records() if "".join(cells).strip()), path, headers)
    rows = (Row(n, [unprotect(cell) for cell in cells]) for n, cells in enumerate(records(), first))
    return filled_rows(rows, path, headers)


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
