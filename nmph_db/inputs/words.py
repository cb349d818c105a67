"""Word lists: the vocabulary that a user gives to the search, or to be drawn from."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.inputs.cells import (
    Row,
    Table,
    booleans_as_words,
    check_width,
    column_key,
    is_blank,
    text_of,
)
from nmph_db.inputs.columns import columns_found, first_full_row
from nmph_db.inputs.delimited import Lines, read_delimited, read_headless, read_plain
from nmph_db.inputs.files import ZIP_SIGNATURE, decode, read_bytes
from nmph_db.inputs.messages import boolean_remarks, rows_named, some
from nmph_db.inputs.spelling import KEEP_THEM, Skipped, Spelling
from nmph_db.inputs.tokens import trim
from nmph_db.inputs.workbook import read_workbook

HEADERS = ("word", "words", "token", "tokens")
_NOT_FOR_A_SEARCH = (
    "A search needs single tokens; --participants with --multi-token last keeps them."
)


@dataclass(frozen=True)
class WordList:
    """Words as given, each after its row number. `source` names them in messages."""

    source: str
    words: list[tuple[int, str]]
    notices: list[str]


@dataclass(frozen=True)
class ResolvedWords:
    ids: list[int]
    notices: list[str]
    skipped: list[Skipped]


def read_words(
    path: str | os.PathLike[str], encoding: str | None = None, as_words: bool = False
) -> WordList:
    """Read a text file with a word on each line, or a table with a column of words."""
    path = Path(path)
    table = _read_table(path, encoding)
    check_width(table, path)
    column = _word_column(table, path)
    rows = booleans_as_words(table.rows, [column]) if as_words else table.rows
    cells = [(row.number, row.at(column)) for row in rows]
    words = [(number, trim(text_of(cell))) for number, cell in cells if not is_blank(cell)]
    if not words:
        raise InputError(f"{path} has no words. Put one word on each line.")
    remarks = boolean_remarks(cells)
    if blank := [number for number, cell in cells if is_blank(cell)]:
        remarks.append(f"skipped {rows_named(blank)}, where the word is blank.")
    if table.header is None and column_key(words[0][1]) in HEADERS:
        row, word = words[0]
        remarks.append(f"{word!r} in row {row} was read as a word. If it is a header, remove it.")
    if stray := [row.number for row in table.above if len(text_of(row.at(column)).split()) == 1]:
        remarks.append(f"skipped {rows_named(stray)}, above the header.")
    return WordList(str(path), words, table.notices + [f"{path.name}: {r}" for r in remarks])


def resolve_words(word_list: WordList, spelling: Spelling, searched: bool = False) -> ResolvedWords:
    """Find every word's id. Words that have none are skipped or refused."""
    keep_them = _NOT_FOR_A_SEARCH if searched else KEEP_THEM
    spelt, remarks = spelling.spell(word for _, word in word_list.words)
    # In order of their text, so that the order of the list changes nothing.
    found = sorted(
        (item.text, form, item) for form in spelt.values() if (item := spelling.find(form))
    )
    ids = {form: spelling.items.id_of(item) for _, form, item in found}
    first: dict[int, tuple[int, str]] = {}
    unknown: dict[str, list[int]] = defaultdict(list)
    repeats = []
    for row, word in word_list.words:
        token_id = ids.get(spelt[word])
        if token_id is None:
            unknown[spelt[word]].append(row)
        elif first.setdefault(token_id, (row, spelt[word]))[0] != row:
            repeats.append(f"row {row} repeats row {first[token_id][0]}")
    if unknown and not (spelling.skips and first):
        remedy = "Pass --as-words to read the list as ordinary words and skip these, or mend them."
        remedy = "Mend them, or remove them." if spelling.multi_token else f"{remedy} {keep_them}"
        if spelling.skips:
            remedy = " Note: ".join(["No word is left. Check --encoding.", *remarks])
            remedy += "" if spelling.multi_token else f" {keep_them}"
        raise spelling.refusal(word_list.source, unknown, remedy)
    skipped = [
        Skipped(row, word, spelling.explain(spelt[word]))
        for row, word in word_list.words
        if spelt[word] in unknown
    ]
    remarks += spelling.skipped_remarks(skipped, len(word_list.words), "words", keep_them)
    remarks += spelling.mixed_forms(([(text, i)] for i, (_, text) in first.items()), "words")
    phrases = [(row, word) for row, word in word_list.words if " " in word]
    if spelling.multi_token and phrases == word_list.words[:1]:
        row, word = phrases[0]
        remarks.append(f"{word!r} in row {row} was read as an item. If it is a title, remove it.")
    if repeats:
        remarks.append(f"duplicate words are used once ({some(repeats)}).")
    name = Path(word_list.source).name
    notices = word_list.notices + [f"{name}: {remark}" for remark in remarks]
    return ResolvedWords(sorted(first), notices, skipped)


def _read_table(path: Path, encoding: str | None) -> Table:
    content = read_bytes(path)
    if content.startswith(ZIP_SIGNATURE):
        return read_workbook(content, path, _is_header)
    text, notices = decode(content, path, encoding)
    table = _text_table(Lines(text, path))
    return replace(table, notices=notices + table.notices)


def _text_table(lines: Lines) -> Table:
    if lines.path.suffix.lower() in (".csv", ".tsv"):
        return read_delimited(lines, _is_header) or read_headless(lines)
    # In plain text a lone "word" is a word; only a header of several columns makes a table.
    table = read_delimited(lines, lambda row, up: len(row.filled()) > 1 and _is_header(row, up))
    return table or read_plain(lines)


def _is_header(row: Row, above: Sequence[Row]) -> bool:
    """A header has only titles above it. Further down a list, `word` is one of the words."""
    if not any(column_key(cell) in HEADERS for cell in row.cells):
        return False
    is_title = len(above) == 1 and row.number > above[0].number + 1
    return is_title or len(row.filled()) > 1 or not any(map(_is_one_word, above))


def _is_one_word(row: Row) -> bool:
    return len(" ".join(map(text_of, row.cells)).split()) == 1


def _word_column(table: Table, path: Path) -> int:
    if table.header is not None:
        keys = [column_key(cell) for cell in table.header.cells]
        return next(keys.index(name) for name in HEADERS if name in keys)
    columns = {column for row in table.rows for column in row.filled()}
    if len(columns) > 1:
        raise InputError(
            f"{path} has {len(columns)} columns, and none is named word. "
            f"{columns_found(table.rows[first_full_row(table.rows)])} "
            "Put that name above the words, or keep one word on each line."
        )
    return min(columns, default=0)
