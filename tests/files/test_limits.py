"""Past a limit, the refusal names it."""

import csv
from functools import reduce
from itertools import count

import pytest

from nmph_db import Question
from nmph_db.errors import InputError
from nmph_db.inputs import cells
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


@pytest.mark.parametrize(("read", "name", "header", "row"), LISTS)
def test_too_many_rows_are_refused(tmp_path, monkeypatch, read, name, header, row):
    monkeypatch.setattr(cells, "MAX_PAIRS", 1000)
    with pytest.raises(InputError, match="limit of 1,000 rows"):
        read(write(tmp_path / name, header + row * 1001))


def test_only_the_filled_rows_of_the_chosen_sheet_count(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_PAIRS", 2)
    pairs = [["A title"], ["x", "y"], ["cat", "dog"], *[["", " "]] * 200, ["dog", "cat"]]
    path = workbook(tmp_path / "list.xlsx", raw=[[1, 2]] * 200, pairs=pairs)
    assert [pair.row for pair in read_pairs(path).pairs] == [3, 204]


@pytest.mark.parametrize(("read", "name", "header", "row"), LISTS)
def test_a_huge_cell_is_named(tmp_path, read, name, header, row):
    huge = row.replace("cat", "a" * (csv.field_size_limit() + 1))
    number = len(header.splitlines()) + 301
    with pytest.raises(InputError, match=f"row {number}: .* limit of 131,072"):
        read(write(tmp_path / name, header + row * 300 + huge))


def test_deep_toml_is_refused(tmp_path):
    with pytest.raises(InputError, match="Not valid TOML"):
        read_study(write(tmp_path / "deep.toml", f"seed = {'[' * 5000}{']' * 5000}"))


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
