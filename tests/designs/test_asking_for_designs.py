"""Every way to name a design, the refusals, and designs in the rest of the store."""

import pandas as pd
import pytest
import sqlalchemy as sa
from IPython.lib.pretty import pretty

import nmph_db
from nmph_db import Design, InputError, RunConfig
from nmph_db.inputs.study import read_study
from nmph_db.store.models import Model, Token
from tests import tiny
from tests.designs.conftest import PAIRS, QUICK
from tests.helpers import SEARCH_ONLY, assert_same_results, flags, nmph

AB_AC = {"name": "ab_ac", "study": [{"items": ["x y"], "times": 5}, {"items": ["x a"]}]}
TOML = """
[[designs]]
name = "ab_ac"
study = [{ items = ["x y"], times = 5 }, { items = ["x a"] }]
test = "x y"
"""
HOSTILE = "=<b>'mine'\"; --"


def test_python_toml_studies_and_flags_agree(db, model, tmp_path):
    (tmp_path / "mine.toml").write_text(TOML)
    (tmp_path / "inline.toml").write_text(f'name = "inline"\n{TOML}')
    (tmp_path / "by path.toml").write_text('name = "by path"\ndesigns = "mine.toml"')
    common = [model, "--db", db.url, *flags(SEARCH_ONLY | {"repetitions": "1,2"})]
    for way in (
        ["--name=flag", "--designs", tmp_path / "mine.toml"],
        ["--config", tmp_path / "inline.toml"],
        ["--config", tmp_path / "by path.toml"],
    ):
        assert nmph("submit", *common, *way).code == 0
    assert {run.config.designs for run in db} == {(Design(**AB_AC),)}
    assert nmph("run", *common, "--name=flag", "--designs", tmp_path / "mine.toml").code == 0
    more = nmph("extend", "flag", "--db", db.url, "--designs=ab_ac_apart,random", "--measures=norm")
    assert more.code == 0, more.err
    designs = db["flag"].designs()
    assert designs.condition.tolist() == ["paired", "ab_ac", "ab_ac_apart", "random"]
    assert designs.test.tolist() == ["x y", "x y", "f x | f y", "x y"]


def test_a_study_varies_designs(tmp_path):
    (tmp_path / "s.toml").write_text(
        'model = "m"\n[matrix]\ndesigns = ["list", ["random", "spaced"]]'
    )
    assert [run["name"] for run in read_study(tmp_path / "s.toml")] == ["s-list", "s-random,spaced"]


def test_quoted_tokens_and_columns(db, model):
    pairs = pd.DataFrame({"x": ["cat", "moon"], "y": ["dog", "earth"], "via": ["▁river", "NA"]})
    design = {"name": "mine", "study": "x {via} y ' cat' '\n' '\\n' '''", "test": "'.' x y"}
    run = db.run(model, designs=design, **QUICK | {"pairs": pairs})
    spelt = ["<s>", "moon", "NA", "earth", "▁cat", "\n", "\n", "'", ".", "moon", "earth"]
    assert run.prompts(1, 2, "mine", text=True) == [spelt]
    run.extend(designs={"name": "more", "study": "{via} 'shirt' '.'"}, progress=False)
    assert run.prompts(0, 2, "more", text=True) == [["<s>", "▁river", "shirt", ".", "cat", "dog"]]


def mine(**parts):
    return {"designs": [{"name": "mine", "study": "x y", **parts}]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"designs": "lsit"}, "no design 'lsit'.*Did you mean 'list'"),
        ({"designs": "missing.toml"}, "Cannot read missing.toml"),
        ({"designs": [3]}, "a name, a mapping or a Design"),
        (mine(study="x z"), "'z' in the item 'x z' is not a symbol"),
        (mine(study="x y1"), "'y1'.* is not a symbol"),
        (mine(study="x y33"), "limit of 32 pairs"),
        (mine(study=[]), "Design 'mine': study"),
        (mine(study=[{"item": ["x y"]}]), "'items'"),
        (mine(study=[{"items": ["x y"], "order": "random"}]), "order: .*'shuffled' or 'walk'"),
        (mine(study=[{"items": ["x y"], "times": -1}]), "times"),
        (mine(probe=["w1 w2", "w3"]), "'w1 w2' has several.* test"),
        (mine(test="y"), "needs two"),
        (mine(test=["x", "y", "a"]), "one test or two"),
        (mine(tset="x y"), "Did you mean 'test'"),
        (mine(name="list"), "'list' already means"),
        (mine(name="paired", test="y x"), "'paired' already means"),
        (mine(name="mine_apart", test="y x"), "kept for the tests"),
        ({"designs": [AB_AC, AB_AC | {"test": "y x"}]}, "'ab_ac' already means"),
        (mine(study=f"x '{'z' * 33}'"), "In the design 'mine', .* 33 tokens"),
        (mine(study="x {via}"), "no such column"),
        (mine(study=[{"items": ["x y"], "times": 300}]), "603 positions at r = 1"),
        ({"designs": "list", "pairs": PAIRS[:3]}, "needs 4 pairs.*x4.*only 3"),
        ({"designs": "list", "pairs": [(300, y) for y in range(400, 409)]}, "only 1"),
        ({"designs": "list", "pairs": None, "groups": "0:0.3:0.1", "per_group": 1}, "seeks only 3"),
        ({"designs": "list", "design_repetitions": "5"}, "not on the grid"),
        ({"design_repetitions": "2"}, "needs designs"),
        ({"measures": "drfit"}, "Did you mean 'drift'"),
        ({"strategy": "gc"}, "no strategy 'gc'"),
        ({"metric": "euclid"}, "no metric 'euclid'"),
    ],
)
def test_refusals_come_before_any_work(db, model, options, message):
    with pytest.raises(InputError, match=message):
        db.run(model, **QUICK | options)
    assert db.runs().empty


def test_a_model_with_no_limit_on_positions_has_ours(db, tiny_models):
    huge = mine(study=[{"items": ["x y a b c"], "times": 1_000_000}])
    with pytest.raises(InputError, match="over the limit of 4,000,000"):
        db.run(tiny_models("mamba"), **QUICK | huge)
    with pytest.raises(InputError, match="declares no limit"):
        db.run(tiny_models("mamba"), **QUICK | {"repetitions": "long"})


def test_extend_refuses_another_definition_and_loses_nothing(db, model):
    run = db.run(model, designs=[AB_AC], design_repetitions=2, **QUICK)
    with pytest.raises(InputError, match="'ab_ac' already means"):
        run.extend(designs=[AB_AC | {"test": "y x"}])
    with pytest.raises(InputError, match=r"designs: stored ab_ac \[.*test x y\], requested .*y x"):
        db.run(model, designs=[AB_AC | {"test": "y x"}], design_repetitions=2, **QUICK)
    with pytest.raises(InputError, match="needs 7 pairs"):
        run.extend(**mine(study="x7"))
    run.extend(designs=[AB_AC, "paired"], progress=False)
    assert len(run.config_history) == 1
    run.extend(designs="novel", design_repetitions=3, control=True, progress=False)
    assert run.designs().repetitions.tolist() == ["1-3,7", "1-3,7", "1-3,7", "1-3"]
    assert db.check().problems == []


def test_what_a_design_leaves_out_is_said(db, model):
    pairs = [*PAIRS[:3], (PAIRS[0][0], PAIRS[1][1]), PAIRS[3]]
    run = db.run(model, designs="list", **QUICK | {"repetitions": "1,2,100", "pairs": pairs})
    assert run.designs()[["repetitions", "left_out"]].values.tolist()[1] == ["1,2", "100"]
    said = " ".join(run.warnings())
    assert "list design does not fit the model's 512 positions at repetitions 100" in said
    lacking = set(range(5)) - set(run.trials("list").pair_id)
    assert 3 in lacking and f"{len(lacking)} of 5 pairs have no list trials" in said
    with pytest.raises(nmph_db.MissingDataError, match="no list prompt"):
        run.prompts(3, 2, "list")
    assert db.check().problems == []


def test_copies_exports_views_and_checks(db, url, model, tmp_path):
    options = QUICK | {"measures": "drift,prediction", "lesion": "induction:2"}
    run = db.run(model, "first", designs=["list", {"name": HOSTILE, "study": "x ? y"}], **options)
    with nmph_db.connect(url if url != db.url else tmp_path / "other.db") as other:
        other.run(model, "other ids", designs="spaced,list_apart,list", lesion="0.0", **QUICK)
        assert run.copy_to(other) == "copied"
        assert run.copy_to(other) == "unchanged"
        copy = other["first"]
        assert_same_results(copy, run, tolerance=0)
        assert copy.prompts(2, 7, HOSTILE) == run.prompts(2, 7, HOSTILE)
        assert other.check().problems == []
        assert set(other.trials(condition=HOSTILE).run) == {"first"}
        for view, frame, column in (
            ("similarity_details", copy.similarities(condition=HOSTILE), "delta"),
            ("measure_details", copy.measures(condition=HOSTILE), "value"),
        ):
            rows = other.sql(f"select {column} from {view} where condition = :c", c=HOSTILE)
            assert sorted(rows[column]) == pytest.approx(sorted(frame[column]))
        copy.export(tmp_path / "out")
        for table, frame in (
            ("measures", run.measures(condition=None)),
            ("lesions", run.lesions()),
        ):
            assert len(pd.read_csv(tmp_path / "out" / f"{table}.csv")) == len(frame) > 0
        assert "'" + HOSTILE in pd.read_csv(tmp_path / "out" / "designs.csv").condition.tolist()
        for table, where in (("measures", "layer = 1"), ("lesions", "head = head")):
            other.sql(f"delete from {table} where {where}", write=True)
        problems = " ".join(other.check().problems)
        assert "x_drift values" in problems and "lesioned heads of sham" in problems
        copy.delete()
        assert other.sql("select count(*) as n from measures").n[0] == 0


def test_a_design_shows_an_example_of_itself():
    design = Design(name=HOSTILE, study=[{"items": ["x y", "a b", "'<'"], "order": "shuffled"}])
    assert "r = 1 BOS x y r = 3 BOS" in " ".join(pretty(design).split())
    assert sorted(design.example(3)[0].split()) == sorted(
        ["BOS", "x", "y", *["x", "y", "a", "b", "'<'"] * 2]
    )
    assert "<b>" not in design._repr_html_() and "&lt;b&gt;" in design._repr_html_()


def test_a_resolved_config_is_still_a_config(finished):
    config = finished.config
    assert config == RunConfig.create(**config.model_dump()) == config.replace()
    assert config.replace(layer=-1, repetitions="long").layer == -1
    assert len({config, config.replace()}) == 1


def test_revisions_of_a_model_share_their_tokens(url, model, tmp_path):
    with nmph_db.connect(url) as db:
        folders = [model, tiny.make_model(tmp_path / "later", seed=1)]
        first, second = (db.run(folder, f"run {n}", **QUICK) for n, folder in enumerate(folders))
        assert second.token_text() == first.token_text()
        assert (
            second.pairs().x.tolist()
            == db.sql("select x from pair_details where run = 'run 1' order by pair_id").x.tolist()
        )
        count = len(first.token_text())
        assert len(db.sql("select * from token_texts")) == count
        assert len(db.sql(sa.select(Token.text, Model.name).join(Model))) == 2 * count


def test_overrides_reach_a_studys_names(db, model, tiny_models, tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('name = "{model}-seed{seed}"\nmodel = "gpt2"\n[matrix]\nseed = [0, 1]')
    (run,) = db.submit_study(path, model=model, seed=7)
    assert run.name == f"{run.model.name.rpartition('/')[2]}-seed7"
    other = tiny_models("gpt2")
    listed = nmph("submit", other, "--config", path, "--db", db.url).out.split()[::2]
    assert listed == [f"{other.rpartition('/')[2]}-seed{seed}:" for seed in (0, 1)]
    assert [run.name for run in db.submit_study(path, model=model, name="a")] == [
        "a-seed0",
        "a-seed1",
    ]


def test_pairs_outside_the_groups_are_reported_after_scoring(db, model, caplog, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("nmph_db.runner.working.stages.run_trials", stop)
    with pytest.raises(KeyboardInterrupt):
        db.run(model, "odd", groups="0.98:1:0.01", **QUICK | {"interference_sample": 4})
    low, high = db["odd"].pairs().initial_similarity.agg(["min", "max"])
    assert f"run from {low:.3f} to {high:.3f}" in caplog.text
    advised = caplog.text.partition("--groups=")[2].split()[0].rstrip(".;")
    assert all(
        RunConfig.create(model="m", groups=advised).similarity_groups.index_of(s) is not None
        for s in (low, high)
    )
