"""The one reader of tables, for pair lists and word lists, in text files and in workbooks."""

import csv
import io
import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import multimode
from typing import Any, TypeAlias

from nmph_db.config.limits import MAX_FILE_BYTES
from nmph_db.errors import InputError
from nmph_db.inputs.cells import Cell, Row, as_cell, text_of, within_limit
from nmph_db.inputs.extras import is_missing, is_number, typed_column
from nmph_db.inputs.files import decode, read_bytes
from nmph_db.inputs.messages import fault_list, rows_named, some
from nmph_db.spreadsheet import unprotect

HEADER_WITHIN_ROWS = 100
MAX_UNPACKED_BYTES = 10 * MAX_FILE_BYTES
# Commas come last, since the cells between other separators can hold them.
_SEPARATORS = "\t;|,"
# `str.splitlines` would also split at characters that are tokens.
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'\A"?sep=."?(?=[\r\n])')
_MARKDOWN_FENCE = re.compile(r"```\w*([\r\n].*[\r\n])```\s*", re.DOTALL)
_HTML_TAGS = re.compile(r"(\s*</?[A-Za-z][^<>]*>)+\s*")
_HOW_TO_SAVE = "Save it as UTF-8 text or xlsx, or give its encoding, as in --encoding cp1252."

# Given a row and those above it, says whether it names the columns.
HeaderTest: TypeAlias = Callable[[Row, Sequence[Row]], bool]


@dataclass(frozen=True)
class Table:
    """The rows that are not blank. Columns without a header are `column_1` and so on."""

    header: Row
    rows: list[Row]
    remarks: list[str]
    separator: str = ""  # of a text file

    def check_width(self, path: Path) -> None:
        """Refuse the rows of a text file whose cells may have slid into other columns."""
        width, faults = len(self.header.cells), []
        for row in self.rows:
            count = row.filled()[-1] + 1
            # Spaces cannot mark an empty cell, so there a short row is as doubtful as a long one.
            if count > width or (self.separator == " " and count < width):
                faults.append(f"row {row.number}: {count} cells")
        if faults and self.separator:
            raise fault_list(
                f"{path} has rows that do not fit the {width} cells of its header or first row",
                faults,
                f"Name every column, and put cells that hold {self.separator!r} in quotes.",
            )


def read_table(
    path: Path, encoding: str | None, is_header: HeaderTest, *, of_words: bool = False
) -> Table:
    """A list `of_words` may have comments and just one column, whose items can hold spaces."""
    content, separator, remarks = read_bytes(path), "", list[str]()
    if content.startswith(b"PK\x03\x04"):  # a workbook is a zip file
        rows, remarks = _workbook_rows(content, path, is_header)
    else:
        text = _EXCEL_HINT.sub("", decode(content, path, encoding, _HOW_TO_SAVE))
        if fenced := _MARKDOWN_FENCE.fullmatch(text):
            text = fenced[1]
        if of_words:  # a comment leaves a blank line, so that rows keep their numbers
            text = re.sub(r"(?<![^\r\n]) *# [^\r\n]*", " ", text)
        separator = _separator(text, path, is_header, of_words)
        rows = _text_rows(text, separator, path, is_header)
    if not rows:
        raise InputError(f"{path} is empty.")
    header = _find_header(rows, is_header) or _unnamed_header(rows, remarks)
    first = header if header.number else _first_full_row(rows)
    above = [row for row in rows if row.number < first.number]
    body = [row for row in rows[len(above) :] if row.number != header.number]
    least = 1 if of_words else 2
    if stray := [row.number for row in above if sum(map(is_one_word, row.cells)) >= least]:
        remarks.append(f"skipped {rows_named(stray)}, as a title above row {first.number}.")
    if len(header.filled()) > 1:
        body = _without_stray_rows(body, header, remarks)
    if separator:
        remarks += _swallowed_rows(body, separator, len(header.cells))
    return Table(header, within_limit(body, path), remarks, separator)


def is_one_word(cell: Cell) -> bool:
    return len(text_of(cell).split()) == 1


def holds_numbers(rows: Sequence[Row], place: int) -> bool:
    texts = [text_of(row.at(place)) for row in rows[:HEADER_WITHIN_ROWS]]
    return _most(is_number(text) for text in texts if not is_missing(text))


def _most(answers: Iterable[bool]) -> bool:
    listed = list(answers)
    return sum(listed) > len(listed) / 2


def _find_header(rows: Sequence[Row], is_header: HeaderTest) -> Row | None:
    start = rows[:HEADER_WITHIN_ROWS]
    return next((row for index, row in enumerate(start) if is_header(row, start[:index])), None)


def _first_full_row(rows: Sequence[Row]) -> Row:
    """The first row that is no title: it is as wide as most, and has more than one filled cell."""
    wide = [row for row in rows[:HEADER_WITHIN_ROWS] if len(row.filled()) > 1]
    if len(wide) < len(rows[:HEADER_WITHIN_ROWS]) / 2:
        return rows[0]
    usual = max(multimode(len(row.cells) for row in wide))
    return next(row for row in wide if len(row.cells) == usual)


def _unnamed_header(rows: list[Row], remarks: list[str]) -> Row:
    """Without a name that is known, only text on top of a column of numbers shows a header."""
    first = _first_full_row(rows)
    below = rows[rows.index(first) + 1 :]
    for place, text in enumerate(map(text_of, first.cells)):
        if holds_numbers(below, place) and not (is_number(text) or is_missing(text)):
            remarks.append(f"row {first.number} was read as the header: {first.listed()}.")
            return first
    width = min(len(first.cells), max(row.filled()[-1] + 1 for row in (first, *below)))
    return Row(0, [f"column_{place}" for place in range(1, width + 1)])


def _without_stray_rows(rows: list[Row], header: Row, remarks: list[str]) -> list[Row]:
    """Without a web page's closing tags, a row of totals, and the headers of joined files."""
    while rows and rows[-1].filled() == [0] and _HTML_TAGS.fullmatch(text_of(rows[-1].at(0))):
        rows.pop()
    if len(rows) > 2 and _ends_in_total(rows):
        remarks.append(f"skipped row {rows.pop().number}, which is a total.")

    def texts(row: Row) -> list[str]:
        return [text_of(cell).strip("\ufeff ") for cell in row.cells]

    names = texts(header)
    if copies := [row.number for row in rows if texts(row) == names]:
        remarks.append(f"skipped {rows_named(copies)}, which repeat the header.")
    return [row for row in rows if texts(row) != names]


def _ends_in_total(rows: Sequence[Row]) -> bool:
    """`total` may be a list's last word, so the row must also hold the sum of a column."""
    if rows[-1].names()[0] not in ("total", "sum"):
        return False
    for place in rows[-1].filled():
        *values, last = typed_column([row.at(place) for row in rows], range(len(rows)))[0]
        numbers = [value for value in values if isinstance(value, int | float)]
        if isinstance(last, int | float) and math.isclose(sum(numbers), last):
            return True
    return False


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _separator(text: str, path: Path, is_header: HeaderTest, of_words: bool) -> str:
    """The one that gives the first and widest header, or else one that most lines have."""
    headers = []
    for separator in _SEPARATORS:
        header = _find_header(_first_rows(text, separator), is_header)
        if header and len(header.filled()) > 1:
            headers.append((header.number, -len(header.cells), separator))
    if headers:
        return min(headers)[-1]
    lines = [line.strip(" \r\n") for line in islice(_lines(text), HEADER_WITHIN_ROWS)]
    lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines if line]  # decimal commas
    for separator in _SEPARATORS:
        if _most(separator in line for line in lines):
            return separator
    # In a word list, `lamp 12` is a word and its count, but `ice cream` is one item.
    spaced = (line.split() for line in lines)
    if _most(len(parts) > 1 and (not of_words or any(map(is_number, parts))) for parts in spaced):
        return " "
    return "\t" if of_words and path.suffix.lower() != ".csv" else ","


def _first_rows(text: str, separator: str) -> list[Row]:
    """The row that starts at each line, so that a stray quote in a title hides no header."""
    lines, rows = list(islice(_lines(text), HEADER_WITHIN_ROWS)), []
    for index in range(len(lines)):
        try:
            cells = next(csv.reader(lines[index:], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue  # it is refused later, unless it is a title
        rows.append(Row(index + 1, [unprotect(cell) for cell in cells]))
    return [row for row in rows if row.filled()]


def _text_rows(text: str, separator: str, path: Path, is_header: HeaderTest) -> list[Row]:
    start = _first_rows(text, separator)
    header = _find_header(start, is_header)
    first = header.number if header else 1

    def rows(quoting: Any) -> Iterator[Row]:
        yield from (row for row in start if row.number < first)
        lines: Iterable[str] = islice(_lines(text), first - 1, None)
        if separator == " ":
            lines = (line.rstrip() + "\n" for line in lines)
        number = first
        try:
            for cells in csv.reader(
                lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
            ):
                yield Row(number, [unprotect(cell) for cell in cells])
                number += 1
        except csv.Error:
            raise _BadQuotesError(
                f"{path}, row {number}: a quote is not closed where its cell ends, or a cell is "
                f"over the limit of {csv.field_size_limit():,} characters. Put the whole cell in "
                'quotes and double each quote inside it, as in "a ""b"" c".'
            ) from None

    try:
        return _filled(rows(csv.QUOTE_MINIMAL), path)
    except _BadQuotesError:
        if separator != "\t":
            raise
        return _filled(rows(csv.QUOTE_NONE), path)  # most programs write TSV with no quoting


class _BadQuotesError(InputError):
    """The text is not valid CSV."""


def _filled(rows: Iterable[Row], path: Path) -> list[Row]:
    return within_limit((row for row in rows if row.filled()), path, HEADER_WITHIN_ROWS)


def _swallowed_rows(rows: Sequence[Row], separator: str, width: int) -> list[str]:
    """Two stray quotes, such as ditto marks, make one valid cell of the rows between them."""
    suspects = []
    for row in rows:
        later_lines = (text_of(cell).partition("\n")[2] for cell in row.cells)
        if any(text.strip() and text.count(separator) >= width - 1 for text in later_lines):
            suspects.append(row.number)
    remark = (
        f"in {rows_named(suspects)}, a quoted cell runs over lines that look like rows, and they "
        "were read as its text. If they are rows, remove the stray quotes."
    )
    return [remark] if suspects else []


def _workbook_rows(
    content: bytes, path: Path, is_header: HeaderTest
) -> tuple[list[Row], list[str]]:
    """The first visible sheet that has a header, or else the first with any rows."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles that openpyxl does not know
            sheets = _sheets(content, path)
            starts = {name: list(islice(rows, HEADER_WITHIN_ROWS)) for name, rows in sheets.items()}
            named = [name for name in sheets if _find_header(starts[name], is_header)]
            name, *others = named or [name for name in sheets if starts[name]] or [*sheets][:1]
            rows = _filled(chain(starts[name], sheets[name]), path)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises anything from KeyError to ParseError
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from None
    width = max((len(row.cells) for row in rows), default=0)  # a row ends at its last filled cell
    rows = [Row(row.number, [row.at(place) for place in range(width)]) for row in rows]
    remark = f"only the sheet {name!r} was read, not {some([repr(other) for other in others])}."
    return rows, [remark] if others else []


def _sheets(content: bytes, path: Path) -> dict[str, Iterator[Row]]:
    """Each visible sheet's rows that are not blank."""
    from openpyxl import load_workbook  # slow to import, and most lists are text
    from openpyxl.utils.escape import unescape

    file = io.BytesIO(content)
    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20:,} MB. "
            "Save the one sheet that is needed as CSV."
        )
    written = load_workbook(file, read_only=True)
    computed = load_workbook(io.BytesIO(content), read_only=True, data_only=True)

    def value(cell: Any, result: Any) -> Cell:
        # Programs store text that starts with = as a formula that has no result.
        held = cell.value if result.value is None and result.data_type != "str" else result.value
        return unprotect(unescape(held)) if isinstance(held, str) else as_cell(held)

    def rows(name: str) -> Iterator[Row]:
        for book in (written, computed):
            book[name].reset_dimensions()  # some programs state too small a size
        both = zip(written[name].iter_rows(), computed[name].iter_rows(), strict=True)
        for number, (cells, results) in enumerate(both, 1):
            row = Row(number, list(map(value, cells, results)))
            if row.filled():
                yield row

    visible = [sheet.title for sheet in written.worksheets if sheet.sheet_state == "visible"]
    return {name: rows(name) for name in visible}
