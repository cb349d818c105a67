"""A table of pairs from a file, a DataFrame or a Python list."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from nmph_db.config.limits import MAX_PAIRS
from nmph_db.errors import InputError
from nmph_db.inputs.cells import (
    Cell,
    Row,
    Table,
    as_cell,
    check_row_count,
    column_key,
    text_of,
)
from nmph_db.inputs.delimited import read_delimited, split_lines
from nmph_db.inputs.files import ZIP_SIGNATURE, decode, read_bytes
from nmph_db.inputs.messages import fault_list, quoted, rows_named, some
from nmph_db.inputs.workbook import read_workbook

SIDES = ("x", "y")
_NEEDED = "x and y (text), or x_id and y_id"


def is_header(row: Row, above: Sequence[Row] = ()) -> bool:
    keys = set(map(column_key, row.cells))
    return all(side in keys or f"{side}_id" in keys for side in SIDES)


def from_file(path: Path) -> Table:
    content = read_bytes(path)
    if content.startswith(ZIP_SIGNATURE):
        table = read_workbook(content, path, is_header)
        start = [",".join(map(text_of, row.cells)) for row in table.rows[:1]]
    else:
        lines = split_lines(decode(content, path))
        table = read_delimited(lines, path, is_header) or Table([])
        start = list(islice(filter(None, map(str.strip, lines)), 1))
    if table.header is None:
        found = f"It starts with {quoted(start[0])}" if start else "It is empty"
        raise InputError(
            f"{path} has no header that names the columns {_NEEDED}. {found}. "
            "Put those names above the pairs."
        )
    return _without_stray_rows(table, table.header, path)


def _without_stray_rows(table: Table, header: Row, path: Path) -> Table:
    """Drop copies of the header, as in joined files; report pairs above it, as after a sort."""
    notices = list(table.notices)
    names = [text_of(cell).strip("\ufeff ") for cell in header.cells]
    copies = [
        row.number
        for row in table.rows
        if all(text_of(row.at(i)).strip("\ufeff ") == name for i, name in enumerate(names))
    ]
    if copies:
        notices.append(f"{path.name}: skipped {rows_named(copies)}, which repeat the header.")
    columns = [i for i, name in enumerate(names) if column_key(name).removesuffix("_id") in SIDES]
    if stray := [
        row.number
        for row in table.above
        if all(len(text_of(row.at(column)).split()) == 1 for column in columns)
    ]:
        notices.append(
            f"{path.name}: skipped {rows_named(stray)}, above the header in row {header.number}. "
            "If they are pairs, move the header to the top."
        )
    skipped = set(copies)
    return Table([row for row in table.rows if row.number not in skipped], header, (), notices)


def from_object(source: Any, label: str) -> Table:
    import pandas as pd

    if isinstance(source, Mapping):
        if not is_header(Row(0, list(map(as_cell, source)))):
            raise InputError(f"A dict of pairs needs the keys {_NEEDED}, each with a list.")
        try:
            source = pd.DataFrame(dict(source))
        except ValueError as error:
            raise InputError(f"A dict of pairs needs lists of one length: {error}.") from None
    if isinstance(source, pd.DataFrame):
        if not source.columns.equals(pd.RangeIndex(2)):
            return _from_frame(source, label)
        source = source.itertuples(index=False)  # a frame made from a list of pairs
    if not isinstance(source, Iterable) or isinstance(source, bytes | set | frozenset):
        raise InputError(
            f"Pairs are a file, a DataFrame or a list of (x, y), not {type(source).__name__}."
        )
    items = list(islice(source, MAX_PAIRS + 1))
    check_row_count(len(items), label)
    if items and all(isinstance(item, Mapping) for item in items):
        return _from_frame(pd.DataFrame(items, dtype=object), label)
    return _from_list(items, label)


def _from_frame(frame: Any, label: str) -> Table:
    check_row_count(len(frame), label)
    header = Row(0, [as_cell(name) for name in frame.columns])
    if not is_header(header):
        raise InputError(
            f"{label} needs the columns {_NEEDED}. It has: {some(list(map(repr, header.cells)))}."
        )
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
