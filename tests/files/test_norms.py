"""Lists in the shapes that the field publishes, with made-up rows."""

import pandas as pd
import pytest

from nmph_db.config import RunConfig
from nmph_db.errors import InputError
from nmph_db.inputs.pairs import read_pairs, resolve_pairs
from nmph_db.inputs.spelling import Spelling
from nmph_db.inputs.study import read_study
from nmph_db.inputs.tokens import TokenTable
from nmph_db.inputs.words import read_words, resolve_words
from tests.files.samples import ID, TOKENS, load, spelt, workbook, write

BY_PLACE = ("1", "2")
KEPT = [("▁cat", "▁dog"), ("▁river", "▁cat")]
ROWS = "cat,dog,1.5\ncat,moon,2\nriver,cat,?\n"
HEADLESS = [["cat", "dog", 1.5], ["cat", "moon", 2], ["river", "cat", None]]


@pytest.mark.parametrize(
    ("content", "columns", "rating", "skipped_row"),
    [
        (("word1,word2,Sim\n" + ROWS).replace(",", "\t").replace("\n", "\r\n"), (), "sim", 3),
        ("Word 1,Word 2,Human (mean)\n" + ROWS, (), "human (mean)", 3),
        (ROWS.replace(",", " "), BY_PLACE, "column_3", 2),
        (ROWS.replace(",", ";").replace(".", ","), BY_PLACE, "column_3", 2),
        (ROWS.replace(",", " ").replace("\n", " \n", 1), BY_PLACE, "column_3", 2),
        (ROWS.replace("\n", ",\n"), BY_PLACE, "column_3", 2),
        ("Made-up norms\n\n" + ROWS, BY_PLACE, "column_3", 4),
        ("cue,response,count\n" + ROWS, BY_PLACE, "count", 3),
        ("First,Second,Sim\n" + ROWS, BY_PLACE, "sim", 3),
        ("First,Second,Sim\n" + ROWS, ("first", "2"), "sim", 3),
        (f"<PRE>\nCUE, TARGET, FSG\n{ROWS.upper().replace(',', ', ')}</PRE>\n", (), "fsg", 4),
    ],
)
def test_shapes(tmp_path, content, columns, rating, skipped_row):
    resolved = load(write(tmp_path / "norms", content), columns, as_words=True)
    assert spelt(resolved) == KEPT
    assert [pair.extras for pair in resolved.pairs] == [{rating: 1.5}, {rating: None}]
    ((row, text, reason),) = resolved.skipped
    assert (row, text.lower()) == (skipped_row, "cat, moon")
    assert reason.startswith("'▁moon' is 2 tokens")
    assert "skipped 1 of 3 rows" in resolved.notices[-1]


def test_columns_of_workbooks_and_frames(tmp_path):
    named = pd.DataFrame(HEADLESS, columns=["b", "a", "rating"])
    for source, columns in [
        (workbook(tmp_path / "n.xlsx", norms=[["Title"], *HEADLESS]), ("2", "1")),
        (pd.DataFrame(HEADLESS), ("2", "1")),
        (named, ("a", "b")),
    ]:
        assert spelt(load(source, columns, as_words=True)) == [pair[::-1] for pair in KEPT]


def test_x_and_y_win_over_the_names_of_the_field(tmp_path):
    path = write(tmp_path / "p.csv", "cue,target,x,y\ndog,dog,cat,moon\n")
    assert spelt(load(path)) == [("cat", "moon")]
    assert spelt(load(path, ("cue", "target"))) == [("dog", "dog")]


def test_columns_x_and_y_set_foreign_ids_aside(tmp_path):
    path = write(tmp_path / "p.csv", "x,y,x_id,y_id\ncat,dog,3,1\n")
    with pytest.raises(InputError, match="--columns x,y"):
        load(path)
    assert spelt(load(path, ("x", "y"))) == [("cat", "dog")]
    assert spelt(load(path, ("y_id", "x_id"))) == [("▁cat", "▁dog")]


@pytest.mark.parametrize(
    ("content", "columns", "count", "notice"),
    [
        ("cat,dog\ndog,cat\n", BY_PLACE, 2, "row 1 was read as a pair"),
        ("cat,dog,n/r\ndog,cat,1\n", BY_PLACE, 1, "was read as the header"),
        ("cat dog\ndog cat 1\ncat cat 2\n", BY_PLACE, 2, "skipped row 1"),
        ("cue,response,target\ncat,dog,cat\n", (), 1, "its columns cue and target"),
    ],
)
def test_a_choice_that_could_be_wrong_is_reported(tmp_path, content, columns, count, notice):
    resolved = load(write(tmp_path / "p.csv", content), columns)
    assert len(resolved.pairs) == count
    assert notice in " ".join(resolved.notices)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        (("1", "4"), "no column 4. Its columns are: 1 'a', 2 'b', 3 'c'"),
        (("a", "d"), "no header that names 'a' and 'd'"),
        (("a", "1"), "one column twice"),
    ],
)
def test_bad_columns(tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        load(write(tmp_path / "p.csv", "a,b,c\ncat,dog,1\n"), columns)


@pytest.mark.parametrize(
    "option", [{"columns": "a"}, {"columns": "0,1"}, {"encoding": "utf-9"}, {"encoding": "hex"}]
)
def test_bad_options(option):
    with pytest.raises(InputError, match=f"Option '{next(iter(option))}'"):
        RunConfig.create(model="m", **option)


def test_only_a_list_that_is_all_capitals_is_put_in_lower_case():
    tokens = TokenTable({0: "▁cat", 1: "▁CAT", 2: "▁DOG", 3: "▁dog"}, lambda text: [])

    def resolve(*pairs):
        return resolve_pairs(read_pairs(pairs), Spelling(tokens, as_words=True))

    assert resolve(("CAT", "▁DOG")).pairs[0][1:3] == (0, 3)
    assert resolve(("▁CAT", "▁DOG")).pairs[0][1:3] == (1, 2)
    nearly = resolve(("CAT", "DOG"), ("CAT", "dog"))
    assert [pair[1:3] for pair in nearly.pairs] == [(1, 2), (1, 3)]
    assert "not put in lower case, because of 'dog'" in nearly.notices[0]


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_a_word_that_a_workbook_made_a_boolean_is_a_word_again(tmp_path, case):
    spelling = Spelling(TokenTable({0: "▁cat", 1: "▁true", 2: "▁True"}, lambda text: []), True)
    path = workbook(tmp_path / "p.xlsx", pairs=[["cue", "target"], [case("cat"), True]])
    assert resolve_pairs(read_pairs(path, as_words=True), spelling).pairs[0][1:3] == (0, 1)
    path = workbook(tmp_path / "w.xlsx", words=[[case("cat")], [True]])
    assert resolve_words(read_words(path), spelling).ids == [0, 1]


def test_a_word_pool(tmp_path):
    words = read_words(write(tmp_path / "pool.txt", "CAT\nMOON\nRIVER\n"))
    resolved = resolve_words(words, Spelling(TOKENS, as_words=True))
    assert resolved.ids == [ID["▁cat"], ID["▁river"]]
    assert [skipped[:2] for skipped in resolved.skipped] == [(2, "MOON")]


def test_bare_words_that_become_both_forms_are_reported(tmp_path):
    (notice,) = load([("cat", "dog"), ("dog", "cat"), ("cat", "river"), ("river", "river")]).notices
    assert "3 tokens got a leading space and 5 did not" in notice
    assert "--as-words" in notice
    assert load([("cat", "▁river"), ("=", "dog")]).notices == []
    words = read_words(write(tmp_path / "w.txt", "cat\nriver\n"))
    assert "--as-words" in resolve_words(words, Spelling(TOKENS)).notices[0]


@pytest.mark.parametrize(
    ("row", "as_words", "remedy"),
    [
        ("cat{n},dog", False, "--as-words"),
        ("cat{n},dog", True, "Nothing is left"),
        ("cat,", False, "both of its tokens"),
        ("cat,dog,{n}", False, "Name every column"),
    ],
)
def test_a_refusal_fits_one_screen(tmp_path, row, as_words, remedy):
    rows = "\n".join(row.format(n=n) for n in range(500))
    with pytest.raises(InputError, match=f"and 490 more\n.*{remedy}") as refusal:
        load(write(tmp_path / "p.csv", f"x,y\n{rows}\n"), as_words=as_words)
    assert len(str(refusal.value).splitlines()) == 13


def test_a_refusal_of_options_fits_one_screen(tmp_path):
    options = {f"wrong{n}": 1 for n in range(50)}
    with pytest.raises(InputError, match=r"\nand 40 more$"):
        RunConfig.create(model="m", **options)
    with pytest.raises(InputError, match=r"\nand 40 more$"):
        read_study(write(tmp_path / "s.toml", "".join(f"{key} = 1\n" for key in options)))


@pytest.mark.parametrize(("read", "text"), [(read_pairs, "x,y\nщи,a\n"), (read_words, "щи\n")])
@pytest.mark.parametrize("encoding", ["cp1251", "mac_cyrillic", "utf-16-le"])
def test_an_encoding_without_a_mark_is_given_and_never_guessed(tmp_path, read, text, encoding):
    path = write(tmp_path / "list.txt", text)
    expected = read(path)
    write(path, text.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding) == expected
    for marked in ("utf-8-sig", "utf-16"):
        assert read(write(path, text.encode(marked)), encoding=encoding) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2", "8", "3", "7", "5"], [5, 5]),
        (["2", "7", "3", "", "NA"], [4.5, 3.0]),
        (["", "NA", "0.1", "0.1", "0.1"], [None, 0.1]),
        (["ann", "bo", "cy", "ann", "bo"], ["ann", "cy"]),
    ],
)
def test_one_row_for_each_rater_gives_the_mean(tmp_path, cells, expected):
    pairs = ["cat,dog"] * 2 + ["dog,moon"] * 3
    rows = "".join(f"{pair},{cell}\n" for pair, cell in zip(pairs, cells, strict=True))
    resolved = load(write(tmp_path / "p.csv", f"cue,target,rating\n{rows}"))
    assert repr([pair.extras["rating"] for pair in resolved.pairs]) == repr(expected)


@pytest.mark.parametrize("as_words", [True, False])
@pytest.mark.parametrize("word", ["Ġgantija", "ĠĠ-a", "▁Ġgantija"])
def test_a_word_keeps_its_first_letter(tmp_path, word, as_words):
    letters = dict(enumerate("▁Ġgantij-"))
    ids = {letter.replace("▁", " "): index for index, letter in letters.items()}
    tokens = TokenTable(letters, lambda text: [ids[letter] for letter in text])
    expected = f"▁{word.lstrip('▁')}" if as_words else word
    spelling = Spelling(tokens, as_words, multi_token=True)
    listed = resolve_words(read_words(write(tmp_path / "w.txt", word)), spelling).ids
    paired = resolve_pairs(read_pairs([(word, "a")]), spelling).pairs[0].x_id
    assert listed == [paired]
    assert spelling.items.text(paired) == expected
    assert "".join(letters[each] for each in spelling.items.tokens[paired]) == expected
