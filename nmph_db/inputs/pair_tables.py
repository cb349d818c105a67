"""A table of pairs from a file, a DataFrame or a Python list."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from nmph_db.config.limits import MAX_PAIRS
from nmph_db.errors import InputError
from nmph_db.inputs.cells import Cell, Row, Table, as_cell, check_row_count, check_width, text_of
from nmph_db.inputs.columns import (
    Columns,
    first_full_row,
    is_header,
    names_x_and_y,
    no_header,
    token_columns,
    with_header,
)
from nmph_db.inputs.delimited import WITH_SPACES, Lines, read_delimited, read_headless
from nmph_db.inputs.files import ZIP_SIGNATURE, decode, read_bytes
from nmph_db.inputs.messages import fault_list, quoted, rows_named
from nmph_db.inputs.workbook import read_workbook

_HTML_TAGS = re.compile(r"(\s*</?[A-Za-z][^<>]*>)+\s*")


def from_file(path: Path, columns: Columns = (), encoding: str | None = None) -> Table:
    by_place = bool(columns) and all(name.isdecimal() for name in columns)

    def names_the_pairs(row: Row, above: Sequence[Row]) -> bool:
        return not by_place and is_header(row, columns)

    content, notices = read_bytes(path), list[str]()
    if content.startswith(ZIP_SIGNATURE):
        # A sheet with x and y was made for us, and wins over the norms that it was made from.
        table = read_workbook(content, path, lambda row, _: not columns and names_x_and_y(row))
        if table.header is None and not by_place:
            table = read_workbook(content, path, names_the_pairs)
    else:
        text, notices = decode(content, path, encoding)
        lines = Lines(text, path)
        table = read_delimited(lines, names_the_pairs) or read_headless(lines, WITH_SPACES)
        if table.separator == " ":  # tried last, since a title has spaces too
            table = read_delimited(lines, names_the_pairs, " ") or table
    if table.header is None and table.rows and by_place:
        table = with_header(table, path.name)
    if table.header is None and not table.rows:
        raise InputError(f"{path} has no pairs. It is empty.")
    if table.header is None:
        raise no_header(str(path), table.rows[first_full_row(table.rows)], columns)
    header, rows = table.header, table.rows
    if not columns and rows and names_x_and_y(rows[0]) and not names_x_and_y(header):
        header, rows = rows[0], rows[1:]  # "cue, target" was a title over "x, y"
    table = replace(table, header=header, rows=rows, notices=notices + table.notices)
    table = _without_stray_rows(table, header, columns, path)
    check_width(table, path)
    return table


def _without_stray_rows(table: Table, header: Row, columns: Columns, path: Path) -> Table:
    """Drop copies of the header, as in joined files; report pairs above it, as after a sort."""
    notices, rows = list(table.notices), list(table.rows)
    while rows and len(rows[-1].filled()) == 1 and _HTML_TAGS.fullmatch(text_of(rows[-1].at(0))):
        rows.pop()  # a table saved from a web page
    names = [text_of(cell).strip("\ufeff ") for cell in header.cells]
    copies = {
        row.number
        for row in rows
        if all(text_of(row.at(i)).strip("\ufeff ") == name for i, name in enumerate(names))
    }
    if copies:
        notices.append(
            f"{path.name}: skipped {rows_named(sorted(copies))}, which repeat the header."
        )
    places = token_columns(header, columns, str(path))[0].values()
    if stray := [
        row.number
        for row in table.above
        if all(len(text_of(row.at(place)).split()) == 1 for place in places)
    ]:
        if header.number:
            cause = f"above the header in row {header.number}. If they are pairs, move the header "
            cause += "to the top."
        else:
            cause = "whose number of cells is not that of the pairs below."
        notices.append(f"{path.name}: skipped {rows_named(stray)}, {cause}")
    return replace(table, rows=[row for row in rows if row.number not in copies], notices=notices)


def from_object(source: Any, label: str, columns: Columns = ()) -> Table:
    import pandas as pd

    if isinstance(source, Mapping):
        if not is_header(Row(0, list(map(as_cell, source))), columns):
            raise InputError("A dict of pairs needs the keys x and y, or those in columns=.")
        try:
            source = pd.DataFrame(dict(source))
        except ValueError as error:
            raise InputError(f"A dict of pairs needs lists of one length: {error}.") from None
    if isinstance(source, pd.DataFrame):
        if columns or not source.columns.equals(pd.RangeIndex(2)):
            return _from_frame(source, label, columns)
        source = source.itertuples(index=False)  # a frame made from a list of pairs
    if not isinstance(source, Iterable) or isinstance(source, bytes | set | frozenset):
        raise InputError(
            f"Pairs are a file, a run, a DataFrame or a list of (x, y), "
            f"not {type(source).__name__}."
        )
    items = list(islice(source, MAX_PAIRS + 1))
    check_row_count(len(items), label)
    if items and all(isinstance(item, Mapping) for item in items):
        return _from_frame(pd.DataFrame(items, dtype=object), label, columns)
    if columns:
        raise InputError("columns= needs a table, and these pairs are a list of (x, y).")
    return _from_list(items, label)


def _from_frame(frame: Any, label: str, columns: Columns) -> Table:
    check_row_count(len(frame), label)
    header = Row(0, [as_cell(name) for name in frame.columns])
    if not is_header(header, columns):
        raise no_header(label, header, columns)
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return Table([Row(n, list(map(as_cell, row))) for n, row in enumerate(values, 1)], header)


def _from_list(items: list[Any], label: str) -> Table:
    rows, faults = [], []
    for number, item in enumerate(items, 1):
        item = item.tolist() if hasattr(item, "tolist") else item  # a row of an array or tensor
        pair = item if isinstance(item, tuple | list) else ()
        tokens = [token.item() if getattr(token, "ndim", 1) == 0 else token for token in pair]
        if len(tokens) != 2 or not all(type(t) is int or isinstance(t, str) for t in tokens):
            faults.append(f"row {number}: {quoted(str(item))}")
            continue
        texts: list[Cell] = [token if isinstance(token, str) else None for token in tokens]
        ids: list[Cell] = [None if isinstance(token, str) else token for token in tokens]
        rows.append(Row(number, texts + ids))
    if faults:
        raise fault_list(
            f"{label} has items that are not pairs",
            faults,
            'Give two texts or two whole-number ids for each, as in [("cat", "dog"), (17, 42)].',
        )
    return Table(rows, Row(0, ["x", "y", "x_id", "y_id"]))
