"""Reports and exports replace their own earlier files, and no others."""

import hashlib
import json

import pytest

from nmph_db.errors import InputError
from nmph_db.output_folder import replace_folder


def put(out, kind, files):
    with replace_folder(out, kind) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def contents(out):
    return {p.relative_to(out).as_posix(): p.read_text() for p in out.rglob("*") if p.is_file()}


def test_a_report_an_export_and_the_users_files_share_a_folder(tmp_path):
    put(tmp_path, "report", {"index.html": "1", "tables/a.csv": "1", "figures/a.png": "1"})
    put(tmp_path, "export", {"pairs.csv": "2"})
    (tmp_path / "tables" / "mine.csv").write_text("mine")
    put(tmp_path, "report", {"index.html": "3", "tables/b.csv": "3"})
    put(tmp_path, "export", {"trials.csv": "4"})
    found = {name: text for name, text in contents(tmp_path).items() if ".json" not in name}
    assert found == {
        "index.html": "3",
        "tables/b.csv": "3",
        "tables/mine.csv": "mine",
        "trials.csv": "4",
    }
    assert not (tmp_path / "figures").exists()


@pytest.mark.parametrize("name", ["index.html", "tables/old.csv", "tables/new.csv", "report.json"])
def test_a_file_that_the_user_made_or_edited_stops_it(tmp_path, name):
    put(tmp_path, "report", {"index.html": "1", "tables/old.csv": "1"})
    text = contents(tmp_path).get(name, "")
    (tmp_path / name).write_text('{"my note": 1,' + text[1:])
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"after it: {name}\\. "):
        put(tmp_path, "report", {"index.html": "2", "tables/new.csv": "2"})
    assert contents(tmp_path) == before


def test_an_expected_file_stops_it_before_the_work(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError), replace_folder(tmp_path, "report", ["index.html"]):
        pytest.fail("the work began")


def test_an_export_of_0_3_is_replaced_but_nothing_outside_its_folder(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    names = ["survey.csv", "nmph-config.toml", "../mine.csv", str(tmp_path / "mine.csv")]
    for name in names:
        (out / name).write_text("1")
    files = {name: {"rows": 0, "sha256": hashlib.sha256(b"1").hexdigest()} for name in names}
    (out / "run.json").write_text(json.dumps({"exported_by": "nmph-db 0.3.0", "files": files}))
    put(out, "export", {"pairs.csv": "2"})
    assert set(contents(tmp_path)) == {"mine.csv", "out/pairs.csv", "out/run.json"}
