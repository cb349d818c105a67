"""Files in and out of real runs of a tiny model."""

import json

import pandas as pd
import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.errors import InputError
from nmph_db.export import export_run
from nmph_db.inputs.study import read_study
from tests.files.samples import write

QUICK = {"interference_sample": 0, "repetitions": "1-3", "groups": "-1:1:1"}


@pytest.fixture
def db(tmp_path):
    return nmph_db.connect(tmp_path / "store.db")


def test_an_export_runs_again_as_the_same_pairs(url, model, tmp_path):
    db = nmph_db.connect(url)
    cues = ["=", ",", '"', "\n", "\r", "\0", " ", "NA", "=sum", "42", " cat", "-"]
    given = pd.DataFrame({"x": cues, "y": cues[::-1], "kind": ["=a", None] * 6, "score": 1 / 3})
    first = db.run(model, name="first", pairs=given, **QUICK)
    paths = export_run(first, tmp_path / "out")
    again = db.run(model, name="again", pairs=paths[0], **QUICK)
    assert first.pairs()["x_id"].nunique() == len(cues)
    pd.testing.assert_frame_equal(again.pairs(), first.pairs())
    description = json.loads(paths[-1].read_bytes())
    assert (description["status"], description["partial"]) == ("complete", False)


@pytest.mark.filterwarnings("ignore:.*peak accuracy")  # random weights learn nothing
def test_extra_columns_reach_pairs_and_analyses(db, model, tmp_path):
    rows = "X;Y;Kind;Level\ncat;dog;a;0,5\nmoon;earth;a;0,5\nriver;shirt;b;1\ncat;dog;a;0,5\n"
    run = db.run(model, name="mine", pairs=write(tmp_path / "p.csv", rows), **QUICK)
    assert run.pairs()[["x", "kind", "supplied_level"]].values.tolist() == [
        ["cat", "a", 0.5],
        ["moon", "a", 0.5],
        ["river", "b", 1.0],
    ]
    assert any("row 5 repeats row 2" in warning for warning in run.warnings())
    for column, counts in (("kind", {"a": 2, "b": 1}), ("supplied_level", {0.5: 2, 1.0: 1})):
        change = analysis.change(run, by=column)
        last = change[change["phase"] == change["phase"].iloc[-1]]
        assert last.groupby(column)["n"].sum().to_dict() == counts


@pytest.mark.parametrize(
    ("option", "content"), [("pairs", "x,y\ncat,dog\ncat,zebra\n"), ("vocabulary", "a\nb\nzebra\n")]
)
def test_a_bad_file_stores_nothing(db, model, tmp_path, option, content):
    with pytest.raises(InputError, match="row 3: 'zebra' is 5 tokens: 'z', 'e'"):
        db.run(model, name="bad", **{option: write(tmp_path / "bad.csv", content)}, **QUICK)
    assert db.runs().empty
    assert db.sql("select count(*) as n from models")["n"].item() == 0


def test_a_study_with_a_word_list_is_submitted(db, model, tmp_path):
    write(tmp_path / "nouns.txt", "cat\n▁dog\nmoon\n")
    study = f"model = '{model}'\nvocabulary = 'nouns.txt'\n[matrix]\nseed = [0, 1]\n"
    runs = [db.submit(**options) for options in read_study(write(tmp_path / "s.toml", study))]
    assert [(run.name, run.config.seed) for run in runs] == [("s-seed0", 0), ("s-seed1", 1)]
    assert set(runs[0].token_text(runs[0].token_ids()).values()) == {"cat", "▁dog", "moon"}


def test_runs_with_different_columns_share_an_export(db, model, tmp_path):
    pairs = pd.DataFrame({"x": ["cat", "moon"], "y": ["dog", "river"]})
    backward = {"name": "back", "study": ["x y"], "test": "y x"}
    options = QUICK | {"measures": "drift"}
    plain = db.run(model, "a", pairs=pairs.assign(kind=[1, 2], k=1), **options)
    other = db.run(model, "b", pairs=pairs.assign(kind="u", k=0.5), designs=[backward], **options)
    for runs, format in (([plain, other], "csv"), ([other, plain], "parquet")):
        db.export(runs, tmp_path / "out", format=format)
        read = getattr(pd, f"read_{format}")
        exported = read(tmp_path / "out" / f"pairs.{format}").sort_values(["run", "pair_id"])
        assert exported[["kind", "k"]].values.tolist() == [["1", 1], ["2", 1], *[["u", 0.5]] * 2]
        measures = read(tmp_path / "out" / f"measures.{format}")
        for run in runs:
            expected = run.measures(condition=None)["value"].tolist()
            assert measures["value"][measures["run"] == run.name].tolist() == pytest.approx(
                expected
            )
        compared = set(zip(measures["condition"], measures["compared"], strict=True))
        assert compared == {("paired", "x y"), ("back", "y x")}
