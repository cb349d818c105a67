"""Word lists: the vocabulary that a user gives to the search."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.inputs.cells import Row, Table, column_key, filled_rows, is_blank, text_of
from nmph_db.inputs.delimited import read_delimited, read_headless, split_lines
from nmph_db.inputs.files import ZIP_SIGNATURE, decode, read_bytes
from nmph_db.inputs.messages import boolean_remarks, rows_named, some
from nmph_db.inputs.tokens import TokenTable, trim
from nmph_db.inputs.workbook import read_workbook
from nmph_db.spreadsheet import unprotect

HEADERS = ("word", "words", "token", "tokens")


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


def read_words(path: str | os.PathLike[str]) -> WordList:
    """Read a text file with a word on each line, or a table with a column of words."""
    path = Path(path)
    table = _read_table(path)
    column = _word_column(table, path)
    cells = [(row.number, row.at(column)) for row in table.rows]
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


def resolve_words(word_list: WordList, tokens: TokenTable) -> ResolvedWords:
    """Find every word's id, or list all the words that have none."""
    first_rows: dict[int, int] = {}
    unknown: dict[str, list[int]] = defaultdict(list)
    repeats = []
    for row, word in word_list.words:
        token_id = tokens.find(word)
        if token_id is None:
            unknown[word].append(row)
        elif first_rows.setdefault(token_id, row) != row:
            repeats.append(f"row {row} repeats row {first_rows[token_id]}")
    if unknown:
        remedy = "Replace or remove them: each line must be one token."
        raise tokens.refusal(word_list.source, unknown, remedy)
    notices = list(word_list.notices)
    if repeats:
        name = Path(word_list.source).name
        notices.append(f"{name}: duplicate words are used once ({some(repeats)}).")
    return ResolvedWords(sorted(first_rows), notices)


def _read_table(path: Path) -> Table:
    content = read_bytes(path)
    if content.startswith(ZIP_SIGNATURE):
        return read_workbook(content, path, _is_header)
    lines = split_lines(decode(content, path))
    if path.suffix.lower() in (".csv", ".tsv"):
        return read_delimited(lines, path, _is_header) or read_headless(lines, path)
    # In plain text a lone "word" is a word; only a header of several columns makes a table.
    table = read_delimited(
        lines, path, lambda row, up: len(row.filled()) > 1 and _is_header(row, up)
    )
    rows = (
        Row(number, [unprotect(line.strip())])
        for number, line in enumerate(lines, 1)
        if not line.strip().startswith("# ")
    )
    return table or Table(filled_rows(rows, path))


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
            "Put that name above the words, or keep one word on each line."
        )
    return min(columns, default=0)
