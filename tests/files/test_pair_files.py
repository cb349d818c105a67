"""The ordinary forms of a file all give the same pairs, and bad ones say why they are bad."""

import re
import subprocess
import sys
import zipfile
from datetime import datetime

import pytest

from nmph_db.config.limits import MAX_FILE_BYTES
from nmph_db.errors import InputError
from nmph_db.inputs import cells, tables
from nmph_db.inputs.pairs import read_pairs
from nmph_db.records import SuppliedPair
from tests.files.samples import ID, load, spelt, workbook, write

CLEAN = "x,y,relatedness\ncat,dog,0.75\ncafé,▁river,-0.5\nNA,null,2\n"
EXPECTED = [
    SuppliedPair(0, ID["cat"], ID["dog"], {"relatedness": 0.75}),
    SuppliedPair(1, ID["café"], ID["▁river"], {"relatedness": -0.5}),
    SuppliedPair(2, ID["NA"], ID["null"], {"relatedness": 2.0}),
]
FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace("x,y,relatedness", "X,Y ,Relatedness"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Stimuli, set 2; final\n\n" + CLEAN,
    "title with a stray quote": '"Final stimuli\n' + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "no-break spaces": CLEAN.replace("cat", "\u00a0cat\u00a0"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "column order": "relatedness,y,x\n0.75,dog,cat\n-0.5,▁river,café\n2,null,NA\n",
    "bars": CLEAN.replace(",", "|"),
    "only spaces between cells": CLEAN.replace(",", "  "),
    "word1 and word2": CLEAN.replace("x,y", "Word 1,WORD_2"),
    "cue and response": CLEAN.replace("x,y", "cue,response"),
    "target before prime": "target,prime,relatedness\ndog,cat,.75\n▁river,café,-.5\nnull,NA,2\n",
    "pasted from Markdown": f"```csv\n{CLEAN}```\n",
    "a web page": f"<HTML>\n<PRE>\n{CLEAN}</PRE>\n</BODY></HTML>\n",
}
CELLS = [
    ["x", "y", "relatedness"],
    ["cat", "dog", 0.75],
    ["café", "▁river", -0.5],
    ["NA", "null", 2],
]
BOOKS = {
    "clean": {"pairs": CELLS},
    "title and blank rows": {"pairs": [["Stimuli"], [], *CELLS[:2], [], *CELLS[2:]]},
    "offset": {"pairs": [[], *([None, *row] for row in CELLS)]},
    "notes first": {"notes": [["Read me"]], "pairs": CELLS},
    "numbers as text": {"pairs": [list(map(str, row)) for row in CELLS]},
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(tmp_path, form):
    resolved = load(write(tmp_path / "pairs.csv", FORMS[form]))
    assert (resolved.pairs, resolved.notices) == (EXPECTED, [])


@pytest.mark.parametrize("form", BOOKS)
def test_workbook_forms(tmp_path, form):
    resolved = load(workbook(tmp_path / "pairs.XLSX", **BOOKS[form]))
    assert (resolved.pairs, resolved.notices) == (EXPECTED, [])


def test_typed_workbook_cells(tmp_path):
    rows = [["x", "y", "seen"], ["True", 7, datetime(2024, 3, 1)], ["=sum", "007", None]]
    resolved = load(workbook(tmp_path / "pairs.xlsx", pairs=rows))
    assert spelt(resolved) == [("True", "7"), ("=sum", "007")]
    assert resolved.pairs[0].extras == {"seen": "2024-03-01"}


def rewrite_sheet(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode("latin-1") for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    changed = change(members[sheet])
    assert changed != members[sheet]
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in (members | {sheet: changed}).items():
            archive.writestr(name, text.encode("latin-1"))


def test_a_workbook_that_understates_its_size_loses_no_rows(tmp_path):
    path = workbook(tmp_path / "pairs.xlsx", pairs=CELLS)
    rewrite_sheet(path, lambda xml: xml.replace('ref="A1:C4"', 'ref="A1:B2"'))
    assert load(path).pairs == EXPECTED


def test_formulas_give_their_results(tmp_path):
    path = workbook(tmp_path / "pairs.xlsx", pairs=[["x", "y"], ["cat", "=Z1"], ["=Z2", "=Z2"]])
    results = {"Z1": "dog", "Z2": ""}
    rewrite_sheet(
        path,
        lambda xml: re.sub(
            r"><f>(Z\d)</f><v\s*(/>|></v>)",
            lambda found: f' t="str"><f>{found[1]}</f><v>{results[found[1]]}</v>',
            xml,
        ),
    )
    assert spelt(load(path)) == [("cat", "dog")]


def test_a_second_sheet_of_pairs_is_reported(tmp_path):
    resolved = load(workbook(tmp_path / "pairs.xlsx", first=CELLS, second=CELLS[:2]))
    assert resolved.pairs == EXPECTED
    assert resolved.notices == ["pairs.xlsx: only the sheet 'first' was read, not 'second'."]


def test_a_quote_in_unquoted_tsv_is_a_token(tmp_path):
    path = write(tmp_path / "pairs.tsv", 'x\ty\n"\tcat\ndog\tmoon\n')
    assert spelt(load(path)) == [('"', "cat"), ("dog", "moon")]


@pytest.mark.parametrize(
    ("content", "count", "notice"),
    [
        ("x,y\ncat,dog\nx,y\ndog,cat\n", 2, "skipped row 3, which repeat"),
        ("cat,dog\nx,y\ndog,cat\n", 1, "skipped row 1, as a title above row 2"),
        ('x,y,note\ncat,dog,"\ndog,cat,"\n', 1, "row 2, a quoted cell runs over lines"),
        (",x,y\n0,cat,dog\n", 1, "ignored column 1, which has no name"),
        ("X,x,y\n1,cat,dog\n", 1, "'x' is kept as 'supplied_x'"),
        ("x,y\n7,007\n", 1, "Name the columns x_id and y_id"),
    ],
)
def test_what_is_skipped_or_doubtful_is_reported(tmp_path, content, count, notice):
    resolved = load(write(tmp_path / "pairs.csv", content))
    assert len(resolved.pairs) == count
    assert len(resolved.notices) == 1
    assert notice in resolved.notices[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "has no pairs"),
        ("T\na,b\ncat,dog\n", "no header .*\n.* are: 1 'a', 2 'b'.\n.*--columns 1,2"),
        ("x,y,x\ncat,dog,cat\n", "2 columns named x"),
        ("Title\n\nx,y\ncat,\n,dog\n", "row 4: y is blank\n  row 5: x is blank"),
        ("x_id,y_id\n1,2.5\n-1,cat\n", "row 2: y_id is '2.5'.*\n  row 3: x_id is '-1'"),
        ("x,y,score\ncat,dog,0,5\n", "do not fit the 3 .*\n  row 2: 4 cells"),
        ('x,y,note\ncat,dog,"so\ndog,cat,b\n', "row 2: a quote is not closed"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Save it as UTF-8 text or xlsx"),
        (b"PK\x03\x04 cut short", "cannot be read as an xlsx workbook"),
        (b"x,y\n\x81\x8d,a\n", "--encoding"),
        ("x y n\ncat dog 1\nice cream dog 2\ncat 3\n", "row 3: 4 cells\n  row 4: 2 cells"),
    ],
)
def test_bad_files_are_refused_without_a_tokenizer(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"pairs.csv.*(\n.*)*{cause}"):
        read_pairs(write(tmp_path / "pairs.csv", content))


@pytest.mark.parametrize("name", ["missing.csv", "."])
def test_paths_that_are_not_files(tmp_path, name):
    with pytest.raises(InputError, match="Cannot read"):
        read_pairs(tmp_path / name)


def test_limit_on_file_size(tmp_path):
    with (tmp_path / "pairs.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 100 MB"):
        read_pairs(tmp_path / "pairs.csv")


def test_limit_on_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_pairs(workbook(tmp_path / "pairs.xlsx", pairs=CELLS))


def test_limit_on_pairs(tmp_path, monkeypatch):
    sources = [write(tmp_path / "a.csv", CLEAN), workbook(tmp_path / "a.xlsx", pairs=CELLS)]
    for source in [*sources, [(0, 1)] * 3]:
        monkeypatch.setattr(cells, "MAX_PAIRS", 3)
        assert len(read_pairs(source).pairs) == 3
        monkeypatch.setattr(cells, "MAX_PAIRS", 2)
        with pytest.raises(InputError, match="limit of 2 rows"):
            read_pairs(source)


def test_readers_import_nothing_heavy():
    code = (
        "import sys, nmph_db.inputs.pairs, nmph_db.inputs.words, nmph_db.inputs.study;"
        "print({'pandas', 'openpyxl', 'torch', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
