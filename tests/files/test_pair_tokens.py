"""From texts and ids to pairs."""

import numpy as np
import pandas as pd
import pytest

from nmph_db.errors import InputError
from nmph_db.inputs.pairs import read_pairs
from nmph_db.inputs.tokens import TokenTable
from tests.files.samples import AWKWARD, ID, load, pieces, spelt, write


@pytest.mark.parametrize(
    ("given", "token"),
    [
        *[("cat", "cat"), ("Cat", "Cat"), (" cat ", "cat"), ("▁cat", "▁cat"), ("Ġcat", "▁cat")],
        *[("river", "▁river"), ("ĠĠ", "▁▁"), ("'=", "="), ("'s", "'s"), ('";\n"', ";\n")],
        *[(text, text) for text in ("NA", "null", "None", "nan", "True", "007")],
    ],
)
def test_text_in_a_file(tmp_path, given, token):
    assert spelt(load(write(tmp_path / "p.csv", f"x,y\n{given},dog\n"))) == [(token, "dog")]


def test_in_python_a_leading_space_is_part_of_the_token():
    pairs = [(" cat", "cat "), ("  ", "\0")]
    for source in (pairs, pd.DataFrame(pairs, columns=["x", "y"])):
        assert spelt(load(source)) == [("▁cat", "cat"), ("▁▁", "␀")]


def test_in_python_every_stored_text_is_its_own_token():
    pairs = [(text, "dog") for text in AWKWARD]
    assert spelt(load(pairs)) == pairs


def test_of_two_ids_with_one_text_the_higher_wins():
    assert TokenTable({9: "a", 3: "a"}, pieces).find("a") == 9


@pytest.mark.parametrize(
    "source",
    [
        [(0, 2)],
        [["cat", np.int64(2)]],
        np.array([[0, 2]]),
        np.array([["cat", "dog"]]),
        pd.DataFrame([(0, 2)]),
        pd.DataFrame({"X ID": [0.0], "y": ["dog"]}, index=[7]),
    ],
)
def test_python_sources(source):
    assert spelt(load(source)) == [("cat", "dog")]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([], "has no pairs"),
        (5, "not int"),
        (("cat", "dog"), "row 1: 'cat'"),
        ([(0, 1), (0, 1, 2), (0.5, 1), (True, 1)], "row 2.*\n  row 3.*\n  row 4"),
        ({"cat": "dog"}, "not dict"),
        (pd.DataFrame({"cue": ["cat"]}), "columns are: 1 'cue'"),
        (pd.DataFrame({"x": [0], "y": [2]}), "ids go in a column named x_id"),
        (pd.DataFrame({"x": [None], "y": [None]}), "(?s)x is blank.*keep_default_na"),
    ],
)
def test_bad_python_sources(source, cause):
    with pytest.raises(InputError, match=cause):
        read_pairs(source)


def test_all_words_that_are_not_one_token_are_listed(tmp_path):
    path = write(tmp_path / "p.csv", "Title\nx,y\ncatdog,dog\n\ncat,DOG\nmoon,catdog\n")
    with pytest.raises(InputError) as refusal:
        load(path)
    assert str(refusal.value).splitlines()[1:3] == [
        "  row 3: 'catdog' is 2 tokens: 'cat', 'dog'",
        "  row 5: 'DOG' is not in the vocabulary ('dog' is one token)",
    ]


def test_a_marked_word_never_means_the_bare_token():
    with pytest.raises(InputError, match="'▁moon' is 2 tokens"):
        load([("▁moon", "cat")])


def test_ids_win_and_text_fills_their_gaps(tmp_path):
    path = write(tmp_path / "p.csv", f"x,y,x_id,y_id\ncat,dog,{ID['▁cat']}.0,\n")
    assert spelt(load(path)) == [("▁cat", "dog")]


@pytest.mark.parametrize(
    ("token", "text"),
    [("007", "7"), ("True", "TRUE"), ("=sum", "#NAME?"), ("▁cat", "?cat")],
)
def test_ids_survive_what_a_spreadsheet_does_to_their_text(tmp_path, token, text):
    path = write(tmp_path / "p.csv", f"x_id,x,y\n{ID[token]},{text},dog\n")
    assert spelt(load(path)) == [(token, "dog")]


@pytest.mark.parametrize(
    ("token_id", "text", "cause"),
    [
        (ID["dog"], "cat", "is 'dog', but x says 'cat'"),
        (ID["cat"], "▁cat", "is 'cat', but x says '▁cat'"),
        (ID["cat"], "Cat", "is 'cat', but x says 'Cat'"),
        (999, "", "has no token"),
    ],
)
def test_ids_of_another_tokenizer(tmp_path, token_id, text, cause):
    path = write(tmp_path / "p.csv", f"x_id,x,y\n{token_id},{text},dog\n")
    with pytest.raises(InputError, match=f"another tokenizer.*\n  row 2: x_id {token_id} {cause}"):
        load(path)


def test_duplicates_are_reported_and_run_once(tmp_path):
    rows = "x,y,k\ncat,▁river,a\n▁river,cat,b\ncat,Ġriver,c\n▁river,cat,b\ncat,cat,d\n"
    resolved = load(write(tmp_path / "p.csv", rows))
    assert [(p.pair_id, p.extras["k"]) for p in resolved.pairs] == [(0, "a"), (1, "b"), (2, "d")]
    assert resolved.notices == [
        "p.csv: duplicate pairs are run once (row 4 repeats row 2, row 5 repeats row 3). "
        "Extra columns give the mean of their numbers, and the first of other values."
    ]
