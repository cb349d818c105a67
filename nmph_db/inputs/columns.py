"""Which columns of a table hold the cue and the target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nmph_db.errors import InputError
from nmph_db.inputs.cells import HEADER_WITHIN_ROWS, Row, Table, column_key, text_of
from nmph_db.inputs.extras import is_missing, is_number
from nmph_db.inputs.messages import quoted, some

SIDES = ("x", "y")
# The headers of published norms, as cue and target.
FIELD_NAMES = (("word1", "word2"), ("cue", "target"), ("prime", "target"), ("cue", "response"))
# The `columns` option: names, or places from 1. Empty if it was not given.
Columns = Sequence[str]


def names_x_and_y(row: Row) -> bool:
    keys = set(map(column_key, row.cells))
    return all(side in keys or f"{side}_id" in keys for side in SIDES)


def is_header(row: Row, columns: Columns = ()) -> bool:
    if columns:
        return all(name.isdecimal() or _named(row, name) for name in columns)
    return names_x_and_y(row) or bool(_field_names(row))


def token_columns(header: Row, columns: Columns, label: str) -> tuple[dict[str, int], list[str]]:
    """The places of `x`, `y`, `x_id` and `y_id`, and a remark if there was a choice."""
    if not columns and names_x_and_y(header):
        names = [name for name in ("x", "y", "x_id", "y_id") if _named(header, name)]
        return {name: place_of(header, name, label) for name in names}, []
    chosen, *others = [columns] if columns else _field_names(header)
    places = {}
    for side, name in zip(SIDES, chosen, strict=True):
        place = place_of(header, name, label)
        holds_ids = column_key(header.at(place)) in ("x_id", "y_id")
        places[f"{side}_id" if holds_ids else side] = place
    if len(set(places.values())) < 2:
        raise InputError(f"{label}: --columns {','.join(chosen)} names one column twice.")
    remark = f"the pairs are its columns {' and '.join(chosen)}. For others, pass --columns."
    return places, [remark] if others else []


def place_of(header: Row, name: str, label: str) -> int:
    """From 0, of a column given by name or by place from 1."""
    if name.isdecimal():
        if int(name) > len(header.cells):
            raise InputError(f"{label} has no column {name}. {columns_found(header)}")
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


def no_header(label: str, first: Row, columns: Columns) -> InputError:
    if columns:
        wanted = " and ".join(quoted(name) for name in columns if not name.isdecimal())
    else:
        wanted = "x and y, x_id and y_id, word1 and word2, cue or prime and target, "
        wanted += "or cue and response"
    return InputError(
        f"{label} has no header that names {wanted}.\n{columns_found(first)}\n"
        "Choose the cue's and the target's with --columns, by name or by place: --columns 1,2."
    )


def columns_found(row: Row) -> str:
    cells = [f"{place + 1} {quoted(text_of(row.at(place)).strip())}" for place in row.filled()]
    return f"Its columns are: {some(cells)}."


def first_full_row(rows: Sequence[Row]) -> int:
    """The index of the first row that is no title: it is as wide as most, with cells to pair."""
    start = rows[:HEADER_WITHIN_ROWS]
    widths = Counter(len(row.cells) for row in start if len(row.filled()) > 1)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    full = (i for i, row in enumerate(start) if len(row.cells) == usual and len(row.filled()) > 1)
    return next(full, 0)


def with_header(table: Table, name: str) -> Table:
    """A table whose columns were given by place. Without a header they are `column_1` and so on."""
    index = first_full_row(table.rows)
    above, (first, *rest) = table.rows[:index], table.rows[index:]
    if is_header(first):
        return replace(table, rows=rest, header=first, above=above)
    # Only a column of numbers shows whether the row above it is a header.
    tops = [
        text_of(cell)
        for place, cell in enumerate(first.cells)
        if not is_missing(text_of(cell)) and _mostly_numbers(rest[:HEADER_WITHIN_ROWS], place)
    ]
    start = f"{name}: row {first.number} ({some([quoted(text_of(c)) for c in first.cells], 3)})"
    if not all(map(is_number, tops)):
        notices = [*table.notices, f"{start} was read as the header. If it is a pair, add one."]
        return replace(table, rows=rest, header=first, above=above, notices=notices)
    doubt = f"{start} was read as a pair. If it is a header, give its names to --columns."
    width = min(len(first.cells), max(row.filled()[-1] + 1 for row in (first, *rest)))
    header = Row(0, [f"column_{place}" for place in range(1, width + 1)])
    notices = table.notices if tops else [*table.notices, doubt]
    return replace(table, rows=[first, *rest], header=header, above=above, notices=notices)


def _mostly_numbers(rows: Sequence[Row], place: int) -> bool:
    texts = [text_of(row.at(place)) for row in rows]
    return 2 * sum(map(is_number, texts)) > sum(not is_missing(text) for text in texts)


def _field_names(row: Row) -> list[tuple[str, str]]:
    keys = {column_key(cell).replace("_", "") for cell in row.cells}
    return [names for names in FIELD_NAMES if keys.issuperset(names)]


def _named(row: Row, name: str) -> list[int]:
    """`Word 1` is `word1`, unless another column is spelt more like it."""
    key, keys = column_key(name), [column_key(cell) for cell in row.cells]
    if key not in keys and key not in ("x", "y", "x_id", "y_id"):
        key, keys = key.replace("_", ""), [each.replace("_", "") for each in keys]
    return [place for place, each in enumerate(keys) if each == key]
