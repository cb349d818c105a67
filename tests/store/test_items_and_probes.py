"""Items of several tokens and probes, from the records that are written to every way of reading."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import nmph_db
from nmph_db import records
from nmph_db.config import ResolvedConfig
from nmph_db.store.writing.results import write_records
from nmph_db.store.writing.runs import NewRun, create_run
from tests.helpers import assert_same_results
from tests.lab.conftest import count

SYMBOLS = ["x", "y2", "w1", "{hint}", "' zo'"]
DESIGNS = [
    {"name": "every", "study": ["x y2 w1 {hint} ' zo'"], "probe": SYMBOLS},
    {"name": "path", "study": [{"items": ["w1 w2", "w2 w3"], "order": "walk"}], "probe": "all"},
]
PAIRS = {"x": ["cat", "wug", "moon"], "y": ["zorp", "dog", "earth"], "hint": ["qi", "the", "of"]}
OPTIONS = {"as_words": True, "multi_token": "last", "repetitions": "1,2", "interference_sample": 0}
KEY = ["pair_id", "condition", "repetition", "cue", "response", "layer"]


@pytest.fixture(scope="module")
def source(model, tmp_path_factory):
    db = nmph_db.connect(tmp_path_factory.mktemp("probed") / "store.db")
    more = {"pairs": pd.DataFrame(PAIRS), "designs": DESIGNS, "probe_layers": "1,-1"}
    return db.run(model, "probed", prefix="the", progress=False, **OPTIONS, **more)


@pytest.fixture
def run(db, source):
    """In a store that has another run with items, and other ids for its conditions."""
    other = {"name": "other", "study": ["x ' ki' y"]}
    db.submit(source.model.name, "first", pairs=[("ab", "cd")], designs=[other], **OPTIONS)
    source.copy_to(db)
    return db["probed"]


def test_each_cell_of_a_batch_becomes_its_own_row(url):
    texts = dict(enumerate("sabcdefg"))
    model = records.ModelInfo("tiny", "c0", "llama", 2, 8, 8, 1, 99, None, "t0", 0, "bos")
    design = {"name": "d", "study": ["w2 w10 x"], "probe": ["w2", "w10", "x"]}
    options = {"layer": 2, "repetitions": "1,3", "designs": [design], "probe_layers": (0, 2)}
    config, ids = ResolvedConfig.create(model="tiny", **options), np.arange(8)
    chance, shape = np.random.default_rng(0), (2, 2, 3, 3)
    batch = records.ProbeBatch(
        *("d", [4, 7], [1, 3], design["probe"], [0, 2], chance.integers(-2, 3, shape)),
        *(-chance.random(shape), chance.random(shape), chance.random((*shape, 2))),
    )
    db = nmph_db.connect(url)
    with db.store.write() as connection:
        run_id = create_run(connection, NewRun("r", config, model, texts, ids, ids))
        rows = [records.Pair(pair, pair, 1, None, 0.0, "supplied") for pair in (4, 7)]
        rows += [records.PairSymbol(pair, "w2", 2, 0) for pair in (4, 7)]
        rows += [records.PairSymbol(pair, "w10", 8, 0) for pair in (4, 7)]
        write_records(connection, run_id, [*rows, records.Item(8, "ab", [1, 2]), batch])
    expected = []
    for p, r, (c, t), layer in itertools.product(
        range(2), range(2), itertools.permutations(range(3), 2), range(2)
    ):
        cell, words = (p, r, c, t), ["b", "ab", "dg"[p]]
        expected.append(
            [
                *((4, 7)[p], "d", (1, 3)[r], batch.symbols[c], batch.symbols[t]),
                *(words[c], words[t], batch.logprob[cell], batch.share[cell], 2 * layer),
                *(batch.similarity[cell][layer], batch.lag[cell] or None, None),
            ]
        )
    found = db["r"].probes().astype(object)
    assert found.where(found.notna(), None).to_numpy().tolist() == expected
    assert db["r"].probed_trials("d", pair_id=7).to_numpy().tolist() == [[7, 1], [7, 3]]


def test_items_show_as_text_in_frames_filters_and_views(db, run):
    pairs = run.pairs()
    assert (pairs.x.tolist(), pairs.y.tolist()) == tuple([f"▁{w}" for w in PAIRS[k]] for k in "xy")
    assert pairs[["x_tokens", "y_tokens"]].to_numpy().tolist() == [[1, 5], [4, 1], [1, 1]]
    assert pairs.x_id.map(run.token_text(iter(pairs.x_id))).equals(pairs.x)
    assert set(run.trials(token="wug").pair_id) == {1} and run.pairs(token="ab").empty
    for view in ("pair", "trial", "similarity"):
        rows = db.sql(f"select distinct x, y from {view}_details where run = 'probed' order by x")
        assert rows.equals(pairs[["x", "y"]].sort_values("x", ignore_index=True))
    longest = {"x": 4, "y": 5, "{hint}": 3, "' zo'": 3}
    assert {symbol: run.room.tokens(symbol) for symbol in longest} == longest


def test_probes_agree_with_the_view_the_prompts_and_their_filters(db, run, source):
    probes = run.probes()
    assert probes.equals(source.probes()) and len(probes) == 3 * 2 * (20 + 6) * 2
    assert db.probes("probed").drop(columns="run").equals(probes)
    rows = db.sql("select * from probe_details where run = 'probed'").drop(columns="run")
    expected = probes[rows.columns].astype({"condition": str}).sort_values(KEY, ignore_index=True)
    assert rows.astype(expected.dtypes).sort_values(KEY, ignore_index=True).equals(expected)
    cues = probes.query("pair_id == 0 and condition == 'every'").cue_text.unique()
    prompts = run.prompts(0, 1, "every", text=True)
    assert ["".join(prompt[len(run.opening) :]) for prompt in prompts] == list(cues)
    distances = probes.query("cue == 'w1'").groupby(["condition", "response"], observed=True)
    assert distances.distance.max().dropna().to_dict() == {("path", "w2"): 1, ("path", "w3"): 2}
    chosen = "condition == 'path' and repetition == 2 and layer == 4 and pair_id == 1"
    found = run.probes(["path", "serial"], iter([2]), -1, token="dog")
    assert len(found) == 6 and found.equals(probes.query(chosen).reset_index(drop=True))
    assert run.probes(pair_id=[]).dtypes.equals(probes.dtypes)
    assert set(run.trials(None).condition) == {"paired"}
    with pytest.raises(nmph_db.InputError, match="'path'"):
        run.probes("paht")
    with pytest.raises(nmph_db.MissingDataError, match="probe_layers"):
        run.probes(layer=2)


def test_a_copy_is_checked_repaired_and_deleted(db, run, source):
    assert db.check().problems == []
    assert source.copy_to(db) == "unchanged"
    for words, rows in {
        "every probes": "probes where cue = 'x' and response = 'y2' and pair_id = 1",
        "probe similarities": "probe_similarities where layer = 1 and pair_id = 1",
        "missing items": "items where text = '▁qi'",
    }.items():
        db.sql(f"delete from {rows}", write=True)
        assert any(words in problem for problem in db.check().problems), rows
        assert source.copy_to(db, replace=True) == "replaced"
    assert_same_results(db["probed"], source, tolerance=0)
    db["probed"].extend(repetitions=3, queue=True)
    db.sql("delete from probes where repetition = 2", write=True)
    assert ["committed probes" in problem for problem in db.check().problems] == [True]
    db.sql("delete from runs", write=True)
    assert [count(db, table) for table in ("items", "probes", "probe_similarities")] == [0] * 3


def test_a_question_after_probes_is_declared_after(source, tmp_path):
    source.copy_to(tmp_path / "store.db")
    run = nmph_db.connect(tmp_path / "store.db")["probed"]
    run.ask(name="near", condition="path:distance1", baseline="path:distance2")
    assert run.questions().declared.tolist() == ["after"]


def test_runs_are_found_by_the_new_options(db, run):
    db.submit(run.model.name, "drawn", participants=3)
    for filters, names in [
        ({"multi_token": True}, ["first", "probed"]),
        ({"multi_token": None, "chat": False}, ["full", "drawn"]),
        ({"prefix": "the"}, ["probed"]),
        ({"participants": [3, 4]}, ["drawn"]),
        ({"designs": "path"}, ["probed"]),
        ({"probe_layers": [3, -1]}, ["probed"]),
        ({"probe_layers": "2"}, []),
        ({"probe_layers": "all"}, []),
    ]:
        assert db.runs(**filters).name.tolist() == names, filters
    assert db["drawn"].groups().shortfall.sum() == 0 and "search" not in db["drawn"].summary()


def test_a_users_own_column_of_lengths_is_kept(model, tmp_path):
    pairs = pd.DataFrame({"x": ["cat"], "y": ["dog"], "x_tokens": ["mine"]})
    run = nmph_db.connect(tmp_path / "store.db").run(model, pairs=pairs, **OPTIONS)
    assert run.pairs().iloc[0, 8:].to_dict() == {"x_tokens": "mine", "y_tokens": 1}


@pytest.mark.parametrize(("ratio", "warned"), [(9.9, False), (110.0, True)])
def test_a_sink_is_warned_of(source, tmp_path, ratio, warned):
    db = nmph_db.connect(tmp_path / "store.db")
    source.copy_to(db)
    result = json.dumps({"sink": {"layer": 3, "ratio": ratio}})
    db.sql("update tasks set result = :r where wave = 0", write=True, r=result)
    assert any("prefix" in warning for warning in db["probed"].warnings()) == warned


def test_an_export_has_the_probes_the_items_and_a_prompt_for_each_test(source, tmp_path):
    source.export(tmp_path, "parquet")
    probes, items, prompts = (
        pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("probes", "items", "prompts")
    )
    expected = source.probes()
    assert probes.astype(expected.dtypes).equals(expected)
    assert set(items.text) == {"▁wug", "▁zorp", "▁qi", "▁zo"}
    for name, rows in prompts.groupby("condition"):
        ids = [list(map(int, text.split())) for text in rows.token_ids]
        assert ids == source.prompts(0, 2, name)
    assert prompts.test.tolist() == ["x y", *SYMBOLS, "w1", "w2", "w3"]
