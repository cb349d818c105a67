"""Tables in xlsx workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nmph_db.config.limits import MAX_FILE_BYTES
from nmph_db.errors import InputError
from nmph_db.inputs.cells import (
    HEADER_WITHIN_ROWS,
    Cell,
    HeaderTest,
    Row,
    Table,
    as_cell,
    check_row_counts,
    check_row_length,
    filled_rows,
)
from nmph_db.inputs.messages import some
from nmph_db.spreadsheet import unprotect

MAX_UNPACKED_BYTES = 10 * MAX_FILE_BYTES
_CHUNK_BYTES = 2**20
_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_END_OF_VALUE = re.compile(rb"</(?<=[^>\s]</)(?:\w+:)?[vt]>")


def read_workbook(content: bytes, path: Path, is_header: HeaderTest) -> Table:
    """The first visible sheet that has a header; else the first with any rows, headless."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            _check_size(archive, path)
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            with closing(_open(content, results=False)) as book:

                def check_rows(title: str, headers: int) -> None:
                    counts = _row_counts(archive, book[title]._worksheet_path)
                    check_row_counts(counts, path, headers)

                return _choose_sheet(_sheets(book, content, path), path, is_header, check_rows)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises anything from KeyError to ParseError
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from None


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse what can be refused before openpyxl starts, since it first reads all the text."""
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20:,} MB. "
            "Save the one sheet that is needed as CSV."
        )
    parts = filter(_SHEET_PART.fullmatch, archive.namelist())
    filled = [part for part in parts if any(_row_counts(archive, part))]
    if len(filled) == 1:
        check_row_counts(_row_counts(archive, filled[0]), path, HEADER_WITHIN_ROWS)


def _row_counts(archive: zipfile.ZipFile, part: str) -> Iterator[int]:
    """The rows with a value in each stretch of a sheet's XML, which is too slow to parse first."""
    with archive.open(part) as sheet:
        rest = b""
        while chunk := sheet.read(_CHUNK_BYTES):
            *rows, rest = (rest[-_CHUNK_BYTES:] + chunk).split(b"row>")
            yield sum(1 for row in rows if _END_OF_VALUE.search(row))


def _open(content: bytes, *, results: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(io.BytesIO(content), read_only=True, data_only=results)


def _sheets(book: Any, content: bytes, path: Path) -> dict[str, Iterator[Row]]:
    from openpyxl.utils.escape import unescape

    @cache
    def results(title: str) -> list[Any]:
        with closing(_open(content, results=True)) as computed:
            computed[title].reset_dimensions()
            return list(computed[title].iter_rows())

    def value(cell: Any, title: str) -> Cell:
        held = cell.value
        if cell.data_type == "f":
            # Programs store text that starts with = as a formula that has no result.
            result = results(title)[cell.row - 1][cell.column - 1]
            if result.value is not None or result.data_type == "str":
                held = result.value
        return unprotect(unescape(held)) if isinstance(held, str) else as_cell(held)

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs state too small a size, which would lose rows
        for number, cells in enumerate(sheet.iter_rows(), 1):
            values = [value(cell, sheet.title) for cell in cells]
            check_row_length(sum(len(v) for v in values if isinstance(v, str)), number, path)
            yield Row(number, values)

    return {sheet.title: rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _choose_sheet(
    sheets: dict[str, Iterator[Row]],
    path: Path,
    is_header: HeaderTest,
    check_rows: Callable[[str, int], None],
) -> Table:
    starts = {
        title: [row for row in islice(rows, HEADER_WITHIN_ROWS) if row.filled()]
        for title, rows in sheets.items()
    }
    headers = {
        title: next((i for i, row in enumerate(start) if is_header(row, start[:i])), None)
        for title, start in starts.items()
    }
    candidates = [title for title in sheets if headers[title] is not None]
    candidates = candidates or [title for title in sheets if starts[title]]
    if not candidates:
        return Table([])
    title, *others = candidates
    notices = []
    if others:
        notices.append(
            f"{path.name}: only the sheet {title!r} was read, not {some(list(map(repr, others)))}."
        )
    start, index = starts[title], headers[title]
    check_rows(title, 1 + (index or 0))
    if index is None:
        rows = filled_rows(chain(start, sheets[title]), path, headers=1)
        width = max(len(row.cells) for row in rows)  # a row ends at its last filled cell
        rows = [Row(row.number, [row.at(place) for place in range(width)]) for row in rows]
        return Table(rows, notices=notices)
    body = filled_rows(chain(start[index + 1 :], sheets[title]), path)
    return Table(body, start[index], start[:index], notices)
