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
        ("w.txt", "word\ncat\n", ["cat", "word"], "'word' in row 1 was read as a word"),
        ("w.txt", "river\nĠriver\n", ["▁river"], "row 2 repeats row 1"),
        ("w.csv", "word,n\ncat,1\n,2\n", ["cat"], "skipped row 3"),
        ("w.csv", "dog,1\nword,2\ncat,3\n", ["cat"], "skipped row 1, above the header"),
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
    ("content", "cause"), [("\n", "has no words"), ("cat,dog\n", "none is named word")]
)
def test_bad_files(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_words(write(tmp_path / "w.csv", content))
