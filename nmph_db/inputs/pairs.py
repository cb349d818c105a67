"""Pair lists: read and check them without a tokenizer, then turn them into ids."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nmph_db.errors import InputError
from nmph_db.inputs import pair_tables
from nmph_db.inputs.cells import Cell, Row, booleans_as_words, check_row_length, is_blank, text_of
from nmph_db.inputs.columns import SIDES, Columns, token_columns
from nmph_db.inputs.extras import clean_text, free_names, typed_column
from nmph_db.inputs.messages import boolean_remarks, fault_list, quoted, rows_named, some
from nmph_db.inputs.spelling import Skipped, Spelling, skipped_remarks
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
    """Pairs as given. `source` names them in messages.

    Those of a run have its `tokenizer_hash`, and their `pair_id` there in place of a row.
    """

    source: str
    pairs: list[GivenPair]
    extra_columns: list[str]
    notices: list[str]
    tokenizer_hash: str | None = None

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
        table = pair_tables.from_file(Path(source), columns, encoding)
    else:
        label, short, is_file = "The pair list", "The pair list", False
        table = pair_tables.from_object(source, label, columns)
    if table.header is None or not table.rows:
        raise InputError(f"{label} has no pairs. Add a row for each pair.")
    places, choices = token_columns(table.header, columns, label)
    rows = booleans_as_words(table.rows, list(places.values())) if as_words else table.rows
    tokens = _given_tokens(rows, places, label, is_file)
    extras, remarks = _extras(rows, table.header, set(places.values()), is_file)
    pairs = [
        GivenPair(row.number, x, y, {name: values[index] for name, values in extras.items()})
        for index, (row, (x, y)) in enumerate(zip(rows, tokens, strict=True))
    ]
    remarks += _doubts(rows, places) if is_file else []
    notices = table.notices + [f"{short}: {remark}" for remark in choices + remarks]
    return PairList(label, pairs, list(extras), notices)


def resolve_pairs(pair_list: PairList, spelling: Spelling) -> ResolvedPairs:
    """Find every token's id, and number the distinct pairs in the order given."""
    _check_ids(pair_list, spelling.tokens)
    given = (token for pair in pair_list.pairs for token in (pair.x, pair.y))
    spelt, remarks = spelling.spell(token.text for token in given if token.token_id is None)
    ids = {text: spelling.find(form) for text, form in spelt.items()}
    same: dict[tuple[int, int], list[GivenPair]] = defaultdict(list)
    lacking: list[GivenPair] = []
    for pair in pair_list.pairs:
        x_id, y_id = (ids[t.text] if t.token_id is None else t.token_id for t in (pair.x, pair.y))
        if x_id is None or y_id is None:
            lacking.append(pair)
        else:
            same[x_id, y_id].append(pair)
    unknown = {text: spelt[text] for text, token_id in ids.items() if token_id is None}
    if lacking and not (spelling.skips and same):
        raise _refusal(pair_list, lacking, unknown, spelling, remarks)
    reasons = {text: spelling.explain(form) for text, form in unknown.items()}
    skipped = [
        Skipped(
            pair.row,
            f"{pair.x.text}, {pair.y.text}",
            "; ".join(reasons[text] for text in _texts(pair) if text in reasons),
        )
        for pair in lacking
    ]
    remarks += skipped_remarks(skipped, len(pair_list.pairs), "pairs")
    kept = {found: copies[0] for found, copies in same.items()}
    forms = (
        [
            (spelt[token.text] if token.token_id is None else "", token_id)
            for token, token_id in zip((pair.x, pair.y), found, strict=True)
        ]
        for found, pair in kept.items()
    )
    remarks += spelling.mixed_forms(forms, "pairs")
    if pair_list.tokenizer_hash and not spelling.as_words:
        texts = spelling.tokens.texts
        if spaced := [quoted(t) for t, i in ids.items() if i is not None and texts[i] != t]:
            remarks.append(f"this model has {some(spaced, 5)} only with a leading space.")
    remarks += _duplicates(list(same.values()), pair_list.unit)
    name = pair_list.source if pair_list.tokenizer_hash else Path(pair_list.source).name
    return ResolvedPairs(
        [SuppliedPair(n, *found, pair.extras) for n, (found, pair) in enumerate(kept.items())],
        pair_list.extra_columns,
        pair_list.notices + [f"{name}: {remark}" for remark in remarks],
        [pair.row for pair in kept.values()],
        skipped,
    )


def _texts(pair: GivenPair) -> list[str]:
    """Its distinct texts that no id stands for."""
    return list(dict.fromkeys(token.text for token in (pair.x, pair.y) if token.token_id is None))


def _refusal(
    pair_list: PairList,
    lacking: Sequence[GivenPair],
    spelt: Mapping[str, str],
    spelling: Spelling,
    remarks: Sequence[str],
) -> InputError:
    unknown: dict[str, list[int]] = defaultdict(list)
    for pair in lacking:
        for text in _texts(pair):
            if text in spelt:
                unknown[spelt[text]].append(pair.row)
    if spelling.skips:
        remedy = " Note: ".join(["No pair is left. Check --columns and --encoding.", *remarks])
    elif pair_list.tokenizer_hash:
        remedy = "Pass --shared-words to skip their pairs, or --as-words to use words as well."
    else:
        remedy = "Pass --as-words to read the list as ordinary words and skip these, or mend them."
    if all(text.isdigit() for text in spelt):
        remedy += " If these are token ids, name the columns x_id and y_id."
    return spelling.refusal(pair_list.source, unknown, remedy, pair_list.unit)


def _given_tokens(
    rows: list[Row], columns: dict[str, int], label: str, is_file: bool
) -> list[list[GivenToken]]:
    faults: list[str] = []

    def given(row: Row, side: str) -> GivenToken:
        cell, id_cell = row.at(columns.get(side)), row.at(columns.get(f"{side}_id"))
        if is_file:
            text = "" if is_blank(cell) else trim(text_of(cell))
        else:
            check_row_length(len(text_of(cell)), row.number, label)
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
            "Pass --columns x,y to use the text, or use the model that made the ids."
            if has_text
            else "Give the pairs as text, or use the model that made the ids.",
        )


def _duplicates(same: list[list[GivenPair]], unit: str) -> list[str]:
    repeats = sorted((copy, first) for first, *copies in same for copy in copies)
    if not repeats:
        return []
    listed = some([f"{unit} {copy.row} repeats {unit} {first.row}" for copy, first in repeats])
    remark = f"duplicate pairs are run once ({listed})."
    if differing := [copy.row for copy, first in repeats if copy.extras != first.extras]:
        others = rows_named(differing, unit)
        remark += f" Extra columns keep the first values, not those of {others}."
    return [remark]
