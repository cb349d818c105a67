"""Word lists: the vocabulary that a user gives to the search, or to be drawn from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.inputs.cells import Row, booleans_as_words, is_blank, text_of
from nmph_db.inputs.extras import is_number
from nmph_db.inputs.messages import rows_named, some
from nmph_db.inputs.spelling import Skipped, Spelling
from nmph_db.inputs.tables import Table, holds_numbers, is_one_word, read_table
from nmph_db.inputs.tokens import trim

HEADERS = ("word", "words", "token", "tokens")
# These also serve as titles, so they name a column only in a list that has none of the above.
OTHER_HEADERS = (
    *("noun", "nouns", "verb", "verbs", "adjective", "adjectives", "nonword", "nonwords"),
    *("lemma", "spelling", "stimulus", "stimuli", "item", "items"),
)
_NOT_FOR_A_SEARCH = "A search needs single tokens; --participants keeps the others."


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


def read_words(path: str | os.PathLike[str], encoding: str | None = None) -> WordList:
    """Read a text file with a word on each line, or a table with a column of words."""
    path = Path(path)
    table = read_table(path, encoding, _is_header, of_words=True)
    if not table.header.number and _starts_with_header(table.rows):
        first, *rest = table.rows
        table = replace(table, header=first, rows=rest)
        table.remarks.append(f"row {first.number} was read as the header: {first.listed()}.")
    table.check_width(path)
    column = _word_column(table, path)
    rows, remarks = booleans_as_words(table.rows, [column])
    cells = [(row.number, row.at(column)) for row in rows]
    words = [(number, trim(text_of(cell))) for number, cell in cells if not is_blank(cell)]
    if not words:
        raise InputError(f"{path} has no words. Put one word on each line.")
    if blank := [number for number, cell in cells if is_blank(cell)]:
        remarks.append(f"skipped {rows_named(blank)}, where the word is blank.")
    return WordList(str(path), words, [f"{path.name}: {r}" for r in table.remarks + remarks])


def resolve_words(word_list: WordList, spelling: Spelling, searched: bool = False) -> ResolvedWords:
    """Find every word's id. Words that have none are skipped or refused."""
    spelt, remarks = spelling.spell(word for _, word in word_list.words)
    # In order of their text, so that the order of the list changes nothing.
    found = sorted(
        (item.text, form, item) for form in spelt.values() if (item := spelling.find(form))
    )
    ids = {form: spelling.items.id_of(item) for _, form, item in found}
    first: dict[int, tuple[int, str]] = {}
    skipped, repeats = [], []
    for row, word in word_list.words:
        token_id = ids.get(spelt[word])
        if token_id is None:
            skipped.append(Skipped(row, word, spelling.explain(spelt[word])))
        elif token_id in first:
            repeats.append(f"row {row} repeats row {first[token_id][0]}")
        else:
            first[token_id] = row, spelt[word]
    if skipped:
        advice = _NOT_FOR_A_SEARCH if searched else spelling.advice
        total = len(word_list.words)
        remarks.append(spelling.skip_or_refuse(word_list.source, skipped, total, "row", advice))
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


def _is_header(row: Row, above: Sequence[Row]) -> bool:
    """A header has only titles above it. Further down a list, `word` is one of the words."""
    if set(row.names()).isdisjoint(HEADERS):
        return False
    if not above:
        return True
    if len(row.filled()) > 1:
        return not _has_a_number(row)
    is_set_apart = len(above) == 1 and row.number > above[0].number + 1
    return is_set_apart or not any(is_one_word(" ".join(map(text_of, up.cells))) for up in above)


def _starts_with_header(rows: Sequence[Row]) -> bool:
    """Whether the first row has a usual name, or is the only one that is not in capitals."""
    first, *rest = ("".join(map(text_of, row.cells)) for row in rows)
    stands_out = len(rest) > 2 and first != first.upper() and "".join(rest).isupper()
    is_named = not set(rows[0].names()).isdisjoint(OTHER_HEADERS)
    return (is_named or stands_out) and not _has_a_number(rows[0])


def _has_a_number(row: Row) -> bool:
    return any(is_number(text_of(cell)) for cell in row.cells)


def _word_column(table: Table, path: Path) -> int:
    """The one that is named so, or else the only one that holds text."""
    names = table.header.names()
    filled = sorted({place for row in table.rows for place in row.filled()})
    of_text = [place for place in filled if not holds_numbers(table.rows, place)] or filled
    named = [names.index(name) for name in HEADERS if name in names]
    named += [place for place in of_text if names[place] in OTHER_HEADERS]
    if not named and len(of_text) > 1:
        first = table.header if table.header.number else table.rows[0]
        raise InputError(
            f"{path} has {len(of_text)} columns that could hold the words, and none is named word. "
            f"Its columns are: {first.listed()}. Put that name above the words."
        )
    return next(iter(named or of_text), 0)
