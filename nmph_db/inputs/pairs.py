"""Pair lists: read and check them without a tokenizer, then turn them into ids."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nmph_db.errors import InputError
from nmph_db.inputs import pair_tables
from nmph_db.inputs.cells import Cell, Row, column_key, is_blank, text_of
from nmph_db.inputs.extras import clean_text, free_names, typed_column
from nmph_db.inputs.messages import boolean_remarks, fault_list, quoted, rows_named, some
from nmph_db.inputs.pair_tables import SIDES
from nmph_db.inputs.tokens import TokenTable, mark_spaces, trim
from nmph_db.records import SuppliedPair

# A table with all of these came from `pairs()`, and the new run makes them afresh.
COMPUTED_COLUMNS = ("pair_id", "similarity_group", "initial_similarity", "source")


class GivenToken(NamedTuple):
    """A token as the user wrote it: an id, text, or both."""

    token_id: int | None
    text: str


class GivenPair(NamedTuple):
    row: int
    x: GivenToken
    y: GivenToken
    extras: dict[str, Cell]


@dataclass(frozen=True)
class PairList:
    """Pairs as given. `source` names them in messages."""

    source: str
    pairs: list[GivenPair]
    extra_columns: list[str]
    notices: list[str]


@dataclass(frozen=True)
class ResolvedPairs:
    pairs: list[SuppliedPair]
    extra_columns: list[str]
    notices: list[str]


def read_pairs(source: object) -> PairList:
    """Read a CSV, TSV or xlsx file, a DataFrame, or a list of `(x, y)` ids or texts."""
    if isinstance(source, str | os.PathLike):
        label, short, is_file = os.fspath(source), Path(source).name, True
        table = pair_tables.from_file(Path(source))
    else:
        label, short, is_file = "The pair list", "The pair list", False
        table = pair_tables.from_object(source, label)
    if table.header is None or not table.rows:
        raise InputError(f"{label} has no pairs. Add a row for each pair.")
    columns = _token_columns(table.header, label)
    tokens = _given_tokens(table.rows, columns, label, is_file)
    extras, remarks = _extras(table.rows, table.header, set(columns.values()), is_file)
    pairs = [
        GivenPair(row.number, x, y, {name: values[index] for name, values in extras.items()})
        for index, (row, (x, y)) in enumerate(zip(table.rows, tokens, strict=True))
    ]
    remarks += _doubts(table.rows, columns) if is_file else []
    notices = table.notices + [f"{short}: {remark}" for remark in remarks]
    return PairList(label, pairs, list(extras), notices)


def resolve_pairs(pair_list: PairList, tokens: TokenTable) -> ResolvedPairs:
    """Find every token's id, and number the distinct pairs in the order given."""
    _check_ids(pair_list, tokens)
    same: dict[tuple[int, int], list[GivenPair]] = defaultdict(list)
    unknown: dict[str, list[int]] = defaultdict(list)
    for pair in pair_list.pairs:
        x_id, y_id = (
            tokens.find(token.text) if token.token_id is None else token.token_id
            for token in (pair.x, pair.y)
        )
        if x_id is not None and y_id is not None:
            same[x_id, y_id].append(pair)
        for text, token_id in dict.fromkeys([(pair.x.text, x_id), (pair.y.text, y_id)]):
            if token_id is None:
                unknown[text].append(pair.row)
    if unknown:
        remedy = "Replace or remove them: x and y must each be one token."
        if all(text.isdigit() for text in unknown):
            remedy += " If these are token ids, name the columns x_id and y_id."
        raise tokens.refusal(pair_list.source, unknown, remedy)
    pairs = [
        SuppliedPair(pair_id, x_id, y_id, given[0].extras)
        for pair_id, ((x_id, y_id), given) in enumerate(same.items())
    ]
    notices = pair_list.notices + _duplicates(list(same.values()), Path(pair_list.source).name)
    return ResolvedPairs(pairs, pair_list.extra_columns, notices)


def _token_columns(header: Row, label: str) -> dict[str, int]:
    columns = {}
    for key in ("x", "y", "x_id", "y_id"):
        found = [i for i, cell in enumerate(header.cells) if column_key(cell) == key]
        if len(found) > 1:  # R names its row numbers X, next to the real x
            found = [i for i in found if text_of(header.cells[i]).strip() == key] or found
        if len(found) > 1:
            raise InputError(f"{label} has {len(found)} columns named {key}. Rename all but one.")
        if found:
            columns[key] = found[0]
    return columns


def _given_tokens(
    rows: list[Row], columns: dict[str, int], label: str, is_file: bool
) -> list[list[GivenToken]]:
    faults: list[str] = []

    def given(row: Row, side: str) -> GivenToken:
        cell, id_cell = row.at(columns.get(side)), row.at(columns.get(f"{side}_id"))
        if is_file:
            text = "" if is_blank(cell) else trim(text_of(cell))
        else:
            text = trim(mark_spaces(text_of(cell)))
        if not is_blank(id_cell):
            # A column of ids with a blank in it is written as 17.0 by pandas.
            if match := re.fullmatch(r"([0-9]{1,18})(?:[.,]0*)?", text_of(id_cell).strip()):
                return GivenToken(int(match[1]), text)
            fault = f"{side}_id is {quoted(text_of(id_cell))}, not a whole number from 0 up"
        elif not text:
            fault = f"{side if side in columns else side + '_id'} is blank"
        elif not is_file and not isinstance(cell, str):
            fault = f"{side} is {cell}, which is not text (ids go in a column named {side}_id)"
        else:
            return GivenToken(None, text)
        faults.append(f"row {row.number}: {fault}")
        return GivenToken(None, "")

    tokens = [[given(row, side) for side in SIDES] for row in rows]
    if faults:
        remedy = "Give each row both of its tokens, or remove it."
        if not is_file:
            remedy += (
                " pandas reads NA and null as missing, and 42 as a number, unless it is given"
                " keep_default_na=False and dtype=str."
            )
        raise fault_list(f"{label} has rows that are not pairs", faults, remedy)
    return tokens


def _doubts(rows: list[Row], columns: dict[str, int]) -> list[str]:
    """Remarks on text cells of a file that may not be what the user meant."""
    texts = [
        (row.number, row.at(columns.get(side)))
        for row in rows
        for side in SIDES
        if is_blank(row.at(columns.get(f"{side}_id")))
    ]
    if texts and all(text_of(cell).strip().isdigit() for _, cell in texts):
        return ["the numbers in x and y were read as text. Name the columns x_id and y_id for ids."]
    return boolean_remarks(texts)


def _extras(
    rows: list[Row], header: Row, token_columns: set[int], is_file: bool
) -> tuple[dict[str, list[Cell]], list[str]]:
    names, remarks = {}, []
    for column in range(max(len(row.cells) for row in [header, *rows])):
        name = " ".join(clean_text(text_of(header.at(column))).split())
        if name and not re.fullmatch(r"Unnamed: \d+", name):
            if column not in token_columns:
                names[column] = name.lower() if is_file else name
        elif not all(is_blank(row.at(column)) for row in rows):
            remarks.append(f"ignored column {column + 1}, which has no name.")
    if set(COMPUTED_COLUMNS) <= set(names.values()):
        names = {column: name for column, name in names.items() if name not in COMPUTED_COLUMNS}
        remarks.append(f"ignored {some(COMPUTED_COLUMNS)}, which each run makes for itself.")
    extras = {}
    numbers = [row.number for row in rows]
    for (column, name), free in zip(names.items(), free_names([*names.values()]), strict=True):
        if free != name:
            remarks.append(f"the column {name!r} is kept as {free!r}, because its name is taken.")
        extras[free], cause = typed_column([row.at(column) for row in rows], numbers)
        if cause:
            remarks.append(f"the column {free!r} is kept as text, because {cause}.")
    return extras, remarks


def _check_ids(pair_list: PairList, tokens: TokenTable) -> None:
    faults, has_text = [], False
    for pair in pair_list.pairs:
        for side, (token_id, text) in zip(SIDES, (pair.x, pair.y), strict=True):
            if token_id is None:
                continue
            if token_id not in tokens.texts:
                cause = "has no token"
            elif text and not tokens.agrees(token_id, text):
                cause = f"is {tokens.texts[token_id]!r}, but {side} says {quoted(text)}"
            else:
                continue
            faults.append(f"row {pair.row}: {side}_id {token_id} {cause}")
            has_text |= bool(text)
    if faults:
        raise fault_list(
            f"{pair_list.source} has ids that seem to come from another tokenizer. In this model",
            faults,
            "Remove the columns x_id and y_id to use the text, or use the model that made the ids."
            if has_text
            else "Give the pairs as text, or use the model that made the ids.",
        )


def _duplicates(same: list[list[GivenPair]], source: str) -> list[str]:
    repeats = sorted((copy, first) for first, *copies in same for copy in copies)
    if not repeats:
        return []
    listed = some([f"row {copy.row} repeats row {first.row}" for copy, first in repeats])
    notice = f"{source}: duplicate pairs are run once ({listed})."
    if differing := [copy.row for copy, first in repeats if copy.extras != first.extras]:
        notice += f" Extra columns keep the first values, not those of {rows_named(differing)}."
    return [notice]
