"""Past a limit, the refusal names it, and comes before the rows are built."""

import csv
import tracemalloc
from functools import reduce
from itertools import count

import pandas as pd
import pytest

from nmph_db import Question
from nmph_db.errors import InputError
from nmph_db.inputs import cells, delimited, files, toml
from nmph_db.inputs import workbook as workbook_module
from nmph_db.inputs.files import decode
from nmph_db.inputs.pairs import read_pairs
from nmph_db.inputs.questions import read_questions
from nmph_db.inputs.study import read_study
from nmph_db.inputs.words import read_words
from tests.files.samples import workbook, write

LISTS = [
    (read_pairs, "pairs.csv", "x,y\n", "cat,dog\n"),
    (read_pairs, "pairs.csv", "x;y\r", "cat;dog\r"),
    (read_pairs, "pairs.tsv", 'x\ty\n"a" b\tc\n', "cat\tdog\n"),
    (read_pairs, "pairs.txt", "", "cat dog\n"),
    (read_words, "words.txt", "", "cat\n"),
    (read_words, "words.csv", "word,count\n", "cat,1\n"),
]


@pytest.mark.parametrize("declared", ["windows-1252", "cp1252", "utf-16", "latin-1"])
@pytest.mark.parametrize("line", ["# -*- coding: {} -*-", '<meta charset="{}">', "encoding={}"])
@pytest.mark.parametrize("rows", [0, 400])
def test_a_stale_charset_declaration_is_ignored(tmp_path, declared, line, rows):
    text = f"{line.format(declared)}\nx,y\n" + "the house,the garden\n" * rows + "café,dog\n"
    for saved_as in ("utf-8", "utf-8-sig"):
        assert decode(text.encode(saved_as), tmp_path) == (text, [])


@pytest.mark.parametrize(("read", "name", "header", "row"), LISTS)
def test_too_many_rows_are_refused_before_they_are_built(
    tmp_path, monkeypatch, read, name, header, row
):
    monkeypatch.setattr(cells, "MAX_PAIRS", 1000)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2_000_000)
    built = []
    monkeypatch.setattr(delimited, "Row", lambda *row: built.append(row[0]) or cells.Row(*row))
    path = write(tmp_path / name, header + row * 200_000)
    read(write(tmp_path / f"short_{name}", "word,x,y\ncat,cat,dog\n"))  # imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 1,000 rows"):
            read(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(built) <= cells.HEADER_WITHIN_ROWS
    assert peak < 6 * path.stat().st_size


@pytest.mark.parametrize("read", [read_pairs, read_words])
@pytest.mark.parametrize("notes", [[], [["A note on the list"]]])
def test_a_long_sheet_is_refused_before_it_is_parsed(tmp_path, monkeypatch, read, notes):
    monkeypatch.setattr(cells, "MAX_PAIRS", 200)
    built = []
    monkeypatch.setattr(workbook_module, "Row", lambda *row: built.append(1) or cells.Row(*row))
    rows = [["x", "y", "word"], *[["cat", "dog", "cat"]] * 400]
    with pytest.raises(InputError, match="limit of 200 rows"):
        read(workbook(tmp_path / "list.xlsx", notes=notes, rows=rows))
    assert len(built) <= (1 + cells.HEADER_WITHIN_ROWS if notes else 0)


def test_only_the_filled_rows_of_the_chosen_sheet_count(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_PAIRS", 2)
    pairs = [["A title"], ["x", "y"], ["cat", "dog"], *[["", " "]] * 200, ["dog", "cat"]]
    path = workbook(tmp_path / "list.xlsx", raw=[[1, 2]] * 200, pairs=pairs)
    assert [pair.row for pair in read_pairs(path).pairs] == [3, 204]


@pytest.mark.parametrize(("read", "name", "header", "row"), LISTS)
def test_a_huge_cell_is_named(tmp_path, read, name, header, row):
    huge = row.replace("cat", "a" * (cells.MAX_ROW_LENGTH + 1))
    number = len(header.splitlines()) + 301
    with pytest.raises(InputError, match=f"row {number}: .* limit of 1,000,000") as refusal:
        read(write(tmp_path / name, header + row * 300 + huge))
    assert "quote" not in str(refusal.value)


def test_a_huge_cell_in_a_sheet_or_from_python(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROW_LENGTH", 50)
    pair = ["cat", "a" * 51]
    sheet = workbook(tmp_path / "list.xlsx", pairs=[["x", "y"], pair])
    for source in (sheet, [pair], pd.DataFrame([pair], columns=["x", "y"])):
        with pytest.raises(InputError, match="limit of 50"):
            read_pairs(source)


@pytest.mark.parametrize(
    ("cell", "blames_a_quote"),
    [("a" * 200_000, False), (f'"{"a" * 200_000}"', False), ('"a\n' + "cat,dog\n" * 20_000, True)],
    ids=["plain", "quoted", "unclosed"],
)
def test_a_long_cell_is_told_from_an_unclosed_quote(tmp_path, cell, blames_a_quote):
    with pytest.raises(InputError, match=f"row 3: .* limit of {csv.field_size_limit():,}") as found:
        read_pairs(write(tmp_path / "list.csv", f'x,y\n"a\nb",dog\ncat,{cell}\n'))
    assert ("not closed" in str(found.value)) == blames_a_quote


NESTINGS = {
    "lists": lambda n: f"study = {'[' * n}{']' * n}",
    "tables": lambda n: f"seed = {'{a = ' * n}1{'}' * n}",
    "key": lambda n: f"seed{'.a' * n} = 1",
    "quoted key": lambda n: "seed" + """ . "a".'b'""" * n + " = 1",
    "inline key": lambda n: f"seed = {{a{'.a' * n} = 1}}",
    "heading": lambda n: f"[[designs{'.study' * n}]]",
    "mixed": lambda n: f"[seed{'.a' * 60}]\nb{'.b' * 60} = 1",
}


@pytest.mark.parametrize("depth", [150, 5000])
@pytest.mark.parametrize("nesting", NESTINGS)
def test_deep_toml_is_refused(tmp_path, nesting, depth):
    deep = write(tmp_path / "deep.toml", NESTINGS[nesting](depth))
    for path in (deep, write(tmp_path / "study.toml", 'designs = "deep.toml"')):
        with pytest.raises(InputError, match=f"deep.toml: .* limit of {toml.MAX_DEPTH}"):
            read_study(path)


def test_a_number_with_too_many_digits_is_refused(tmp_path):
    with pytest.raises(InputError, match="5000 digits"):
        read_study(write(tmp_path / "study.toml", f"seed = {'1' * 5000}"))


@pytest.mark.parametrize("key", [None, *Question.model_fields])
def test_a_deeply_nested_question_is_refused(key):
    deep = reduce(lambda inner, _: [inner], range(5000), [])
    with pytest.raises(InputError, match=key or "mapping"):
        read_questions({"name": "moves", "test": "change", key: deep} if key else deep)


def test_endless_questions_are_refused():
    with pytest.raises(InputError, match="limit of 1,000 questions"):
        read_questions({"name": f"q{number}", "test": "change"} for number in count())
