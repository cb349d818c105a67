"""Pair lists: read and check them without a tokenizer, then turn them into ids."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from nmph_db.errors import InputError
from nmph_db.inputs.cells import Cell, Row, booleans_as_words, is_blank, text_of
from nmph_db.inputs.extras import averaged, clean_text, free_names, typed_column
from nmph_db.inputs.messages import fault_list, quoted, some
from nmph_db.inputs.pair_tables import SIDES, Columns, from_file, from_object, token_columns
from nmph_db.inputs.spelling import Skipped, Spelling
from nmph_db.inputs.tokens import SPREADSHEET_ERROR, Spelt, TokenTable, mark_spaces, trim
from nmph_db.records import SuppliedPair
from nmph_db.spreadsheet import unprotect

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
    """Pairs as given. `source` names them in messages.

    Those of a run have its `tokenizer_hash`, and their `pair_id` there in place of a row.
    """

    source: str
    pairs: list[GivenPair]
    extra_columns: list[str]
    notices: list[str]
    tokenizer_hash: str | None = None
    from_python: bool = False  # where a table keeps the apostrophes that an export added

    @property
    def unit(self) -> str:
        return "row" if self.tokenizer_hash is None else "pair"


@dataclass(frozen=True)
class ResolvedPairs:
    """`rows` has each pair's row in the list as given."""

    pairs: list[SuppliedPair]
    extra_columns: list[str]
    notices: list[str]
    rows: list[int]
    skipped: list[Skipped]


def pairs_label(source: object) -> str | None:
    """What the `pairs` option says of its source, until a run has its content."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return None if source is None else "given in Python"


def read_pairs(
    source: object, columns: Columns = (), encoding: str | None = None, as_words: bool = False
) -> PairList:
    """Read a text or xlsx file, a DataFrame, or a list of `(x, y)` ids or texts."""
    if isinstance(source, str | os.PathLike):
        label, short, is_file = os.fspath(source), Path(source).name, True
        table = from_file(Path(source), columns, encoding)
    else:
        label, short, is_file = "The pair list", "The pair list", False
        table = from_object(source, label, columns)
    if not table.rows:
        raise InputError(f"{label} has no pairs. Add a row for each pair.")
    places, choices = token_columns(table.header, columns, label)
    rows, of_booleans = table.rows, list[str]()
    if is_file or as_words:
        rows, of_booleans = booleans_as_words(rows, list(places.values()))
    tokens = _given_tokens(rows, places, label, is_file)
    extras, remarks = _extras(rows, table.header, set(places.values()), is_file)
    pairs = [
        GivenPair(row.number, x, y, {name: values[index] for name, values in extras.items()})
        for index, (row, (x, y)) in enumerate(zip(rows, tokens, strict=True))
    ]
    if is_file and all(each.token_id is None and each.text.isdigit() for each in chain(*tokens)):
        remarks.append("its numbers were read as text. Name the columns x_id and y_id for ids.")
    notices = [f"{short}: {each}" for each in table.remarks + choices + of_booleans + remarks]
    return PairList(label, pairs, list(extras), notices, from_python=not is_file)


def resolve_pairs(pair_list: PairList, spelling: Spelling) -> ResolvedPairs:
    """Find every item's id, and number the distinct pairs in the order given."""
    _check_ids(pair_list, spelling.tokens)
    given = dict.fromkeys(token for pair in pair_list.pairs for token in (pair.x, pair.y))
    words, remarks = spelling.spell(token.text for token in given if token.token_id is None)
    readings = {token: _read(token, words, pair_list, spelling) for token in given}
    same: dict[tuple[int, int], list[GivenPair]] = defaultdict(list)
    skipped = []
    for pair in pair_list.pairs:
        x, y = readings[pair.x], readings[pair.y]
        if isinstance(x, Spelt) and isinstance(y, Spelt):
            same[spelling.items.id_of(x), spelling.items.id_of(y)].append(pair)
        else:
            causes = dict.fromkeys(each for each in (x, y) if isinstance(each, str))
            skipped.append(Skipped(pair.row, f"{pair.x.text}, {pair.y.text}", "; ".join(causes)))
    if skipped:
        source, total, advice = pair_list.source, len(pair_list.pairs), spelling.advice
        if pair_list.tokenizer_hash and not spelling.skips:
            advice += " To skip their pairs, pass --shared-words."
        remarks.append(spelling.skip_or_refuse(source, skipped, total, pair_list.unit, advice))
    forms = [
        (words[token.text], item_id)
        for ids, (pair, *_) in same.items()
        for token, item_id in zip((pair.x, pair.y), ids, strict=True)
        if token.token_id is None
    ]
    remarks += spelling.mixed_forms([forms], "pairs")
    remarks += _duplicates(list(same.values()), pair_list.unit)
    name = pair_list.source if pair_list.tokenizer_hash else Path(pair_list.source).name
    return ResolvedPairs(
        _merged(same, pair_list.extra_columns),
        pair_list.extra_columns,
        pair_list.notices + [f"{name}: {remark}" for remark in remarks],
        [copies[0].row for copies in same.values()],
        skipped,
    )


def _merged(
    same: Mapping[tuple[int, int], list[GivenPair]], names: list[str]
) -> list[SuppliedPair]:
    """One pair from all of its copies, such as a row for each rater."""
    columns = {
        name: averaged([[pair.extras[name] for pair in copies] for copies in same.values()])
        for name in names
    }
    return [
        SuppliedPair(index, x, y, {name: columns[name][index] for name in names})
        for index, (x, y) in enumerate(same)
    ]


def _read(
    token: GivenToken, words: Mapping[str, str], pair_list: PairList, spelling: Spelling
) -> Spelt | str:
    """The item, or why there is none. Text from a run is `exact`ly as that run stored it."""
    if token.token_id is None:
        text, exact = words[token.text], bool(pair_list.tokenizer_hash) and spelling.multi_token
    elif _is_item(token, spelling.tokens):
        text, exact = unprotect(token.text) if pair_list.from_python else token.text, True
    else:
        return Spelt((token.token_id,), spelling.tokens.texts[token.token_id])
    return spelling.find(text, exact=exact) or spelling.explain(text, exact=exact)


def _is_item(token: GivenToken, tokens: TokenTable) -> bool:
    """The id of an item of several tokens means nothing outside its run, so its text counts."""
    is_no_token = token.token_id is not None and token.token_id not in tokens.texts
    return is_no_token and bool(token.text) and not SPREADSHEET_ERROR.fullmatch(token.text)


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
            if (token_id := _whole(id_cell)) is not None:
                return GivenToken(token_id, text)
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


def _extras(
    rows: list[Row], header: Row, of_tokens: set[int], is_file: bool
) -> tuple[dict[str, list[Cell]], list[str]]:
    names, remarks = {}, []
    for column in range(max(len(row.cells) for row in [header, *rows])):
        name = " ".join(clean_text(text_of(header.at(column))).split())
        if name and not re.fullmatch(r"Unnamed: \d+", name):
            if column not in of_tokens:
                names[column] = name.lower() if is_file else name
        elif not all(is_blank(row.at(column)) for row in rows):
            remarks.append(f"ignored column {column + 1}, which has no name.")
    if set(COMPUTED_COLUMNS) <= set(names.values()):
        computed = [*COMPUTED_COLUMNS, "x_tokens", "y_tokens"]
        names = {column: name for column, name in names.items() if name not in computed}
        remarks.append(f"ignored {some(computed)}, which each run makes for itself.")
    extras = {}
    numbers = [row.number for row in rows]
    for (column, name), free in zip(names.items(), free_names([*names.values()]), strict=True):
        if free != name:
            remarks.append(f"the column {name!r} is kept as {free!r}, because its name is taken.")
        extras[free], cause = typed_column([row.at(column) for row in rows], numbers)
        if cause:
            remarks.append(f"the column {free!r} is kept as text, because {cause}.")
    return extras, remarks


def _whole(cell: Cell) -> int | None:
    # A column of ids with a blank in it is written as 17.0 by pandas.
    match = re.fullmatch(r"([0-9]{1,18})(?:[.,]0*)?", text_of(cell).strip())
    return int(match[1]) if match else None


def _check_ids(pair_list: PairList, tokens: TokenTable) -> None:
    faults = []
    for pair in pair_list.pairs:
        for side, (token_id, text) in zip(SIDES, (pair.x, pair.y), strict=True):
            if token_id is None:
                continue
            if _is_item(GivenToken(token_id, text), tokens) and not tokens.is_one_token(text):
                continue
            if token_id not in tokens.texts:
                cause = "has no token"
            elif text and not tokens.agrees(token_id, text):
                cause = f"is {tokens.texts[token_id]!r}, but {side} says {quoted(text)}"
            else:
                continue
            faults.append(f"row {pair.row}: {side}_id {token_id} {cause}")
    if faults:
        raise fault_list(
            f"{pair_list.source} has ids that seem to come from another tokenizer. In this model",
            faults,
            "Give the pairs as text (--columns x,y), or use the model that made the ids.",
        )


def _duplicates(same: list[list[GivenPair]], unit: str) -> list[str]:
    repeats = sorted((copy, first) for first, *copies in same for copy in copies)
    if not repeats:
        return []
    listed = some([f"{unit} {copy.row} repeats {unit} {first.row}" for copy, first in repeats])
    remark = f"duplicate pairs are run once ({listed})."
    if any(copy.extras != first.extras for copy, first in repeats):
        remark += " Extra columns give the mean of their numbers, and the first of other values."
    return [remark]
