"""A table of pairs from a file, a DataFrame or a list, and its columns of cues and targets."""

from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from nmph_db.errors import InputError
from nmph_db.inputs.cells import Cell, Row, as_cell, column_key, text_of, within_limit
from nmph_db.inputs.extras import is_number
from nmph_db.inputs.messages import fault_list, quoted
from nmph_db.inputs.tables import Table, read_table

SIDES = ("x", "y")
OWN_NAMES = ("x", "y", "x_id", "y_id")
# The headers of published norms, as cue and target.
FIELD_NAMES = (("word1", "word2"), ("cue", "target"), ("prime", "target"), ("cue", "response"))
# The `columns` option: names, or places from 1. Empty if it was not given.
Columns = Sequence[str]


def from_file(path: Path, columns: Columns, encoding: str | None) -> Table:
    def is_header(row: Row, above: Sequence[Row]) -> bool:
        if columns and all(name.isdecimal() for name in columns):
            # The list may have no header, so further down `cue` and `target` are a pair.
            return _names_pairs(row) and all(len(up.filled()) < len(row.filled()) for up in above)
        return _names_pairs(row, columns)

    table = read_table(path, encoding, is_header)
    if not table.rows:
        return table
    first = table.header if table.header.number else table.rows[0]
    _require_names(first, columns, str(path))
    table.check_width(path)
    if not table.header.number and not any(is_number(text_of(cell)) for cell in first.cells):
        table.remarks.append(
            f"row {first.number} was read as a pair: {first.listed()}. If it is a header, give "
            "its names to --columns."
        )
    return table


def from_object(source: Any, label: str, columns: Columns) -> Table:
    import pandas as pd  # slow to import, and a file does not need it

    if isinstance(source, pd.DataFrame):
        if columns or not source.columns.equals(pd.RangeIndex(2)):
            return _from_frame(source, label, columns)
        source = source.itertuples(index=False)  # a frame made from a list of pairs
    if not isinstance(source, Iterable) or isinstance(source, bytes | Mapping | Set):
        raise InputError(
            f"Pairs are a file, a run, a DataFrame or a list of (x, y), "
            f"not {type(source).__name__}."
        )
    if columns:
        raise InputError("columns= needs a table, and these pairs are a list of (x, y).")
    return _from_list(within_limit(source, label), label)


def _from_frame(frame: Any, label: str, columns: Columns) -> Table:
    header = Row(0, [as_cell(name) for name in frame.columns])
    _require_names(header, columns, label)
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    rows = (Row(number, list(map(as_cell, row))) for number, row in enumerate(values, 1))
    return Table(header, within_limit(rows, label), [])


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
    return Table(Row(0, OWN_NAMES), rows, [])


def token_columns(header: Row, columns: Columns, label: str) -> tuple[dict[str, int], list[str]]:
    """The places of `x`, `y`, `x_id` and `y_id`, and a remark if there was a choice."""
    if not columns and _names_x_and_y(header):
        return {name: _place(header, name, label) for name in OWN_NAMES if _named(header, name)}, []
    chosen, *others = [columns] if columns else _field_names(header)
    places = {}
    for side, name in zip(SIDES, chosen, strict=True):
        place = _place(header, name, label)
        holds_ids = column_key(header.at(place)) in ("x_id", "y_id")
        places[f"{side}_id" if holds_ids else side] = place
    if len(set(places.values())) < 2:
        raise InputError(f"{label}: --columns {','.join(chosen)} names one column twice.")
    remark = f"the pairs are its columns {' and '.join(chosen)}. For others, pass --columns."
    return places, [remark] if others else []


def _require_names(header: Row, columns: Columns, label: str) -> None:
    if _names_pairs(header, columns):
        return
    wanted = " and ".join(quoted(name) for name in columns if not name.isdecimal()) or (
        "x and y, x_id and y_id, word1 and word2, cue or prime and target, or cue and response"
    )
    raise InputError(
        f"{label} has no header that names {wanted}.\nIts columns are: {header.listed()}.\n"
        "Choose the cue's and the target's with --columns, by name or by place: --columns 1,2."
    )


def _names_pairs(row: Row, columns: Columns = ()) -> bool:
    if columns:
        return all(name.isdecimal() or _named(row, name) for name in columns)
    return _names_x_and_y(row) or bool(_field_names(row))


def _names_x_and_y(row: Row) -> bool:
    keys = row.names()
    return all(side in keys or f"{side}_id" in keys for side in SIDES)


def _field_names(row: Row) -> list[tuple[str, str]]:
    keys = {column_key(cell).replace("_", "") for cell in row.cells}
    return [names for names in FIELD_NAMES if keys.issuperset(names)]


def _place(header: Row, name: str, label: str) -> int:
    """From 0, of a column given by name or by place from 1."""
    if name.isdecimal():
        if int(name) > len(header.cells):
            raise InputError(f"{label} has no column {name}. Its columns are: {header.listed()}.")
        return int(name) - 1
    found = _named(header, name)
    if len(found) > 1:  # R names its row numbers X, next to the real x
        found = [i for i in found if text_of(header.cells[i]).strip() == name] or found
    if len(found) > 1:
        raise InputError(
            f"{label} has {len(found)} columns named {name}. Rename all but one, or give "
            "--columns their places."
        )
    return found[0]


def _named(row: Row, name: str) -> list[int]:
    """`Word 1` is `word1`, unless another column is spelt more like it."""
    key, keys = column_key(name), row.names()
    if key not in keys and key not in OWN_NAMES:
        key, keys = key.replace("_", ""), [each.replace("_", "") for each in keys]
    return [place for place, each in enumerate(keys) if each == key]
