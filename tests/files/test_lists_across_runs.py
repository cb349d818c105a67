"""One list under two tokenizers, pairs from another run, and exports of several runs."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import nmph_db
from nmph_db import analysis
from nmph_db.cli import app
from nmph_db.errors import InputError
from tests.files.samples import write

QUICK = {"interference_sample": 0, "repetitions": "1-3", "groups": "-1:1:1"}
NORMS = (
    "cue,target,via,rating\nCAT,DOG,MOON,1\nZEBRA,DOG,MOON,2\nRIVER,SHIRT,YAK,3\nMOON,CAT,DOG,4\n"
)
SKIPPING = {"as_words": True, "multi_token": False}
VIA = {"name": "via", "study": "x {via} y"}

pytestmark = pytest.mark.filterwarnings("ignore:.*peak accuracy")  # random weights learn nothing


@pytest.fixture
def db(tmp_path):
    with nmph_db.connect(tmp_path / "store.db") as db:
        yield db


@pytest.fixture
def norms(tmp_path):
    return write(tmp_path / "norms.csv", NORMS)


@pytest.fixture(scope="module")
def other(model, tmp_path_factory):
    """The same weights, with other ids for cat and dog, and zebra in place of shirt."""
    folder = Path(shutil.copytree(model, tmp_path_factory.mktemp("models") / "other"))
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    ids["Ġcat"], ids["Ġdog"], ids["Ġzebra"] = ids["Ġdog"], ids["Ġcat"], ids.pop("Ġshirt")
    write(folder / "tokenizer.json", json.dumps(tokenizer))
    return str(folder)


def words(run):
    return (run.pairs()["x"] + run.pairs()["y"]).tolist()


def nmph(db, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--db", db.url], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_a_run_keeps_what_it_skipped(url, model, norms, tmp_path):
    db = nmph_db.connect(url)
    pool = write(tmp_path / "pool.txt", "CAT\nYAK\nEMU\nDOG\n")
    db.submit(model, name="w", pairs=norms, vocabulary=pool, **SKIPPING, **QUICK)
    run = db["w"]
    assert run.skipped()[["row", "text", "list"]].values.tolist() == [
        [3, "ZEBRA, DOG", "pairs"],
        [2, "YAK", "words"],
        [3, "EMU", "words"],
    ]
    assert run.skipped()["reason"][1] == "'▁yak' is 4 tokens: '▁', 'y', 'a', 'k'"
    assert run.provenance["skipped"] == {"pairs": 1, "words": 2}
    description = run.export(tmp_path / "out")[-1].read_text()
    assert "skipped_rows" not in description
    assert (
        pd.read_csv(tmp_path / "out/skipped.csv").values.tolist() == run.skipped().values.tolist()
    )


def test_how_a_list_was_read_does_not_make_it_another(db, model, norms, tmp_path):
    first = db.submit(model, name="w", pairs=norms, **SKIPPING)
    renamed = write(tmp_path / "b.txt", NORMS.replace("cue,target", "a,b").encode("utf-16"))
    options = {"pairs": renamed, **SKIPPING, "encoding": "utf-16"}
    assert db.submit(model, name="w", columns="a,b", **options).uuid == first.uuid
    with pytest.raises(InputError, match="another config"):
        db.submit(model, name="w", columns=[2, 1], **options)


def test_diff_knows_one_list_under_two_tokenizers(db, model, other, norms, tmp_path):
    def differing(mine, theirs):
        names = [f"run {len(db.runs()) + n}" for n in (0, 1)]
        runs = db.submit(model, names[0], **mine), db.submit(other, names[1], **theirs)
        return set(runs[0].diff(runs[1]).index) - {"model", "model commit"}

    pool = write(tmp_path / "pool.txt", "▁cat\n▁moon\n")
    same = {"pairs": [("▁cat", "▁moon")], "vocabulary": pool}
    assert differing(same, same) == set()
    assert differing(same, same | {"pairs": [("cat", "▁moon")]}) == {"pairs"}
    as_words = {"pairs": norms, **SKIPPING}
    assert differing(as_words, as_words) == {"skipped pairs"}


def test_a_study_keeps_the_words_that_all_its_models_have(db, model, other, norms, tmp_path):
    study = "pairs = 'norms.csv'\nas_words = true\nmulti_token = false\nshared_words = true\n"
    study += f"matrix.model = {[model, other]}"
    path = write(tmp_path / "s.toml", study)
    runs = [run.resume(progress=False) for run in db.submit_study(path, **QUICK)]
    assert words(runs[0]) == words(runs[1]) == ["▁cat▁dog", "▁moon▁cat"]
    assert runs[0].skipped()["reason"][1] == f"'▁shirt' is not one token in {runs[1].model.name}"
    assert [run.uuid for run in db.submit_study(path, **QUICK)] == [run.uuid for run in runs]


def test_pairs_come_from_another_run(db, model, other, norms, tmp_path):
    source = db.run(model, name="source", pairs=norms, **SKIPPING, **QUICK)
    again = db.run(model, name="again", pairs=source, **QUICK)
    pd.testing.assert_frame_equal(again.pairs(), source.pairs())
    assert again.provenance["pairs_source"] == "run:source"
    with pytest.raises(InputError, match=r"(?s)pair 1: '▁shirt' is 6 tokens.*--shared-words"):
        db.submit(other, name="across", pairs="run:source")
    config = write(tmp_path / "c.toml", "pairs = 'run:source'\ninterference_sample = 0")
    nmph(db, "run", other, "--config", config, "--shared-words", "--repetitions", "1-2")
    assert words(db["other"]) == ["▁cat▁dog", "▁moon▁cat"]
    assert db["other"].pairs()["rating"].tolist() == [1, 4]
    assert db["other"].pairs()["x_id"][0] == source.pairs()["y_id"][0]


def test_options_that_cannot_apply_are_refused(db, model):
    queued = db.submit(model, name="queued")
    for options, cause in [
        ({"pairs": queued}, "may gain pairs"),
        ({"pairs": "run:queue"}, "Did you mean 'queued'"),
        ({"columns": "1,2"}, "columns needs pairs"),
    ]:
        with pytest.raises(InputError, match=cause):
            db.submit(model, name="refused", **options)


def test_the_words_of_a_design_follow_as_words(db, model, norms):
    run = db.run(model, name="w", pairs=norms, **SKIPPING, designs=[VIA], **QUICK)
    assert run.prompts(0, 2, "via", text=True)[0][1:4] == ["▁cat", "▁moon", "▁dog"]
    assert set(run.trials("via")["pair_id"]) == {0, 2}
    assert any("1 of 3 pairs" in w and "(row 4)" in w for w in run.warnings())
    later = db.run(model, name="later", pairs=norms, **SKIPPING, **QUICK).extend(designs=[VIA])
    pd.testing.assert_frame_equal(later.trials("via"), run.trials("via"))


def test_a_refused_word_of_a_design_is_named_by_its_row_or_pair(db, model, tmp_path):
    path = write(tmp_path / "p.csv", "Title\nx,y,via\ncat,dog,moon\n\ndog,cat,yak\n")
    with pytest.raises(InputError, match=r"(?s)row 5: 'yak'.*--as-words"):
        db.submit(model, pairs=path, designs=[VIA])
    with pytest.raises(InputError, match="pair 1: 'yak'"):
        db.submit(model, pairs=path).extend(designs=[VIA], queue=True)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_several_runs_are_exported_together(db, model, norms, tmp_path, format):
    worded = pd.DataFrame({"x": ["cat"], "y": ["dog"], "rating": ["high"], "seen": [True]})
    runs = [
        db.submit(model, name="queued"),
        db.run(model, name="norms", pairs=norms, **SKIPPING, measures="norm", **QUICK),
        db.run(model, name="worded", pairs=worded, **QUICK),
        db.run(model, name="searched", per_group=1, max_steps=2, patience=2, **QUICK),
    ]
    out = tmp_path / "out"
    nmph(db, "export", *(run.name for run in runs), "--out", out, "--format", format)
    tables = {path.stem: getattr(pd, f"read_{format}")(path) for path in out.glob(f"*.{format}")}
    tables = {name: table for name, table in tables.items() if not name.startswith("stimuli")}
    assert {table.columns[0] for table in tables.values()} == {"run"}
    for run in runs:
        own = {name: table[table["run"] == run.name] for name, table in tables.items()}
        for name in ("pairs", "searches", "trajectory", "trials", "measures", "skipped"):
            assert len(own[name]) == len(getattr(run, name)())
        assert own["similarities"]["delta"].tolist() == pytest.approx(
            run.similarities()["delta"].tolist()
        )
    assert tables["pairs"]["rating"].tolist()[:4] == ["1", "3", "4", "high"]
    expected = analysis.tidy(runs[1])["delta"].tolist()
    assert tables["tidy"].query("run == 'norms'")["delta"].tolist() == pytest.approx(expected)
    assert len(tables["tidy"]) == len(tables["trials"])
    description = json.loads((out / "run.json").read_bytes())
    assert [each["partial"] for each in description["runs"]] == [True, False, False, False]

    nmph(db, "export", "norms", "--out", out)
    assert pd.read_csv(out / "pairs.csv").columns[0] == "pair_id"
    assert len(pd.read_csv(out / "tidy.csv")) == len(expected)
    nmph(db, "export", "queued", "--out", out)
    assert not list(out.glob("tidy.*"))
