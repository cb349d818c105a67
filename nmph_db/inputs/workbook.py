"""Tables in xlsx workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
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
    filled_rows,
)
from nmph_db.inputs.messages import some
from nmph_db.spreadsheet import unprotect

MAX_UNPACKED_BYTES = 10 * MAX_FILE_BYTES


def read_workbook(content: bytes, path: Path, is_header: HeaderTest) -> Table:
    """The first visible sheet that has a header; else the first with any rows, headless."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20:,} MB. "
                    "Save the one sheet that is needed as CSV."
                )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            with closing(_open(content, results=False)) as book:
                return _choose_sheet(_sheets(book, content), path, is_header)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises anything from KeyError to ParseError
        raise InputError(
            f"{path} cannot be read as an xlsx workbook ({error}). Save it again as xlsx or CSV."
        ) from None


def _open(content: bytes, *, results: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(io.BytesIO(content), read_only=True, data_only=results)


def _sheets(book: Any, content: bytes) -> dict[str, Iterator[Row]]:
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
            yield Row(number, [value(cell, sheet.title) for cell in cells])

    return {sheet.title: rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _choose_sheet(sheets: dict[str, Iterator[Row]], path: Path, is_header: HeaderTest) -> Table:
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
    if index is None:
        rows = filled_rows(chain(start, sheets[title]), path, headers=1)
        width = max(len(row.cells) for row in rows)  # a row ends at its last filled cell
        rows = [Row(row.number, [row.at(place) for place in range(width)]) for row in rows]
        return Table(rows, notices=notices)
    body = filled_rows(chain(start[index + 1 :], sheets[title]), path)
    return Table(body, start[index], start[:index], notices)
