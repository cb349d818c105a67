import pytest

from nmph_db.errors import InputError
from nmph_db.inputs.spelling import Spelling
from nmph_db.inputs.words import read_words, resolve_words
from tests.files.samples import ID, TOKENS, workbook, write

WORDS = ["▁river", "café", "NA", "cat"]
EXPECTED = sorted(ID[text] for text in ("▁river", "café", "NA", "cat"))
LINES = "\n".join(WORDS) + "\n"


def load(path):
    return resolve_words(read_words(path), Spelling(TOKENS))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.txt", LINES),
        ("w.txt", LINES.encode("utf-8-sig")),
        ("w.txt", LINES.replace("\n", "\r\n").encode("utf-16")),
        ("w.txt", "# concrete nouns\n" + LINES.replace("\n", " \n\n ")),
        ("w.txt", "word\tcount\n" + LINES.replace("\n", "\t3\n")),
        ("w.txt", "word\n" + LINES),
        *(
            ("w.txt", LINES.replace("\n", f"{count}\n"))
            for count in (",12", " 12", " 1,5", "\t3\t4")
        ),
        ("w.txt", "".join(f"  {rank} {word}\n" for rank, word in enumerate(WORDS))),
        ("w.csv", LINES),
        ("w.csv", LINES.replace("\n", ";\n")),
        ("w.CSV", "Word\n" + LINES),
        ("w.csv", "Concrete nouns\nword\n" + LINES),
        ("w.csv", "sep=;\nrank;Word\n" + "".join(f'1;"{word}"\n' for word in WORDS)),
    ],
)
def test_text_forms(tmp_path, name, content):
    resolved = load(write(tmp_path / name, content))
    assert (resolved.ids, resolved.notices) == (EXPECTED, [])


@pytest.mark.parametrize("top", [[], [["Concrete nouns"], [], [None, "Word"]]])
def test_workbooks(tmp_path, top):
    path = workbook(tmp_path / "w.xlsx", words=[*top, *([None, word] for word in WORDS)])
    assert load(path).ids == EXPECTED


@pytest.mark.parametrize("name", ["w.txt", "w.csv"])
def test_word_is_a_word_further_down(tmp_path, name):
    path = write(tmp_path / name, "cat\nword\ndog\n")
    assert load(path).ids == [ID["cat"], ID["dog"], ID["word"]]


@pytest.mark.parametrize(
    ("name", "content", "texts", "notice"),
    [
        ("w.csv", "noun\ncat\ndog\n", ["cat", "dog"], "row 1 was read as the header"),
        ("w.txt", "Wort Zahl\ncat 1\ndog 2\n", ["cat", "dog"], "row 1 was read as the header"),
        ("w.txt", "river\nĠriver\n", ["▁river"], "row 2 repeats row 1"),
        ("w.csv", "word,n\ncat,1\n,2\n", ["cat"], "skipped row 3"),
        ("w.csv", "dog,1\nword,n\ncat,3\n", ["cat"], "skipped row 1"),
    ],
)
def test_notices(tmp_path, name, content, texts, notice):
    resolved = load(write(tmp_path / name, content))
    assert resolved.ids == [ID[text] for text in texts]
    assert notice in resolved.notices[0]


def test_all_words_that_are_not_one_token_are_listed(tmp_path):
    with pytest.raises(InputError) as refusal:
        load(write(tmp_path / "w.txt", "cat\ncatdog\n\nmoon river\n"))
    assert str(refusal.value).splitlines()[1:3] == [
        "  row 2: 'catdog' is 2 tokens: 'cat', 'dog'",
        "  row 4: 'moon river' is 2 tokens: 'moon', '▁river'",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        ("word\n", "has no words"),
        ("Pets\tCAT\nPets\tDOG\n", "none is named word"),
        ("cat 1\nice cream 2\ndog 3\n", "row 2: 3 cells"),
        ("cat,dog\n", "none is named word"),
    ],
)
@pytest.mark.parametrize("name", ["w.txt", "w.csv"])
def test_bad_files(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_words(write(tmp_path / name, content))


@pytest.mark.parametrize("header", ["word", "Wort", "NOUN"])
def test_a_header_does_not_keep_a_list_in_capitals(tmp_path, header):
    words = read_words(write(tmp_path / "w.txt", f"{header}\nCAT\nDOG\nRIVER\n"))
    resolved = resolve_words(words, Spelling(TOKENS, as_words=True))
    assert (resolved.ids, resolved.skipped) == ([ID["▁cat"], ID["▁dog"], ID["▁river"]], [])


@pytest.mark.parametrize(
    "items", [["ice cream", "word play", "hot dog"], ["cat", ",", "a;b", '"', "dog", "1,000", "#"]]
)
def test_a_line_is_one_item_whatever_it_holds(tmp_path, items):
    words = read_words(write(tmp_path / "w.txt", "\n".join(items))).words
    assert words == list(enumerate(items, 1))


@pytest.mark.parametrize(("count", "last"), [(5, "dog"), (4, "Total")])
def test_a_row_of_totals_is_no_word(tmp_path, count, last):
    words = read_words(write(tmp_path / "w.csv", f"word,n\ncat,2\ndog,3\nTotal,{count}\n")).words
    assert words[-1][1] == last
