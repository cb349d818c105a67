"""One suite of reads and annotations, on both databases."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa

import nmph_db
from nmph_db.store import models
from nmph_db.store.columns import Base
from tests.helpers import EVERYTHING, SEARCH_ONLY, assert_same_results, results

AWKWARD = ['it\'s "x"; drop table runs; --', "<script>$x$ ../%s :n", "試行 №1"]


def same_rows(found, expected):
    assert len(expected)
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True))


def test_a_run_computed_on_either_database_is_identical(url, model, finished):
    assert_same_results(nmph_db.connect(url).run(model, **EVERYTHING), finished, tolerance=0)


def test_frames_of_a_queued_run_have_their_columns(db, model):
    full = results(db["full"])
    for name, frame in results(db.submit(model, "queued")).items():
        assert frame.empty != (name == "designs") and list(frame) == list(full[name])


def test_filters_equal_filtering_in_pandas(db):
    run = db["full"]
    pairs, everything = run.pairs(), run.similarities()
    in_group = pairs[pairs.similarity_group == 0.6].pair_id
    chosen = everything.query("layer == 4 and repetition in (3, 9) and pair_id in @in_group")
    same_rows(run.similarities(-1, [3, 9], group=0.2 * 3), chosen)
    assert len(in_group) and chosen.delta.abs().min() > 0
    token = pairs.iloc[0]
    having = pairs[(pairs.x_id == token.y_id) | (pairs.y_id == token.y_id)]
    same_rows(run.pairs(token=token.y_id), having)
    spelt = pairs[
        (pairs[["x", "y"]].map(lambda t: t.lstrip("▁")) == token.y.lstrip("▁")).any(axis=1)
    ]
    same_rows(run.pairs(token=token.y.lstrip("▁")), spelt)
    same_rows(
        run.trials(pair_id=iter([1, 2]), repetition=2),
        run.trials().query("0 < pair_id < 3 and repetition == 2"),
    )
    same_rows(run.interference(0, 3), run.interference().query("layer == 0 and repetition == 3"))
    same_rows(run.trajectory(search_id=np.int64(1)), run.trajectory().query("search_id == 1"))
    same_rows(run.pairs(source="balanced"), pairs.query("source == 'balanced'"))
    assert run.pairs(pair_id=[]).empty and len(run.pairs(pair_id=list(range(50_000)))) == 12


@pytest.mark.parametrize(
    ("stored", "asked"), [("▁Ġgantija", "Ġgantija"), ("Ġgantija", "Ġgantija"), ("▁qq", "Ġqq")]
)
def test_a_token_filter_takes_g_with_a_dot_as_a_letter_or_a_space(
    finished, tmp_path, stored, asked
):
    finished.copy_to(db := nmph_db.connect(tmp_path / "store.db"))
    token_id = int(finished.pairs().y_id[0])
    db.sql(sa.update(models.TokenText).filter_by(token_id=token_id).values(text=stored), write=True)
    same_rows(db["full"].pairs(token=asked), db["full"].pairs(token=token_id))


@pytest.mark.parametrize(
    "filters", [{"layer": 5}, {"condition": "novell"}, {"repetition": "2"}, {"group": "0.2"}]
)
def test_a_bad_filter_is_an_error_and_not_an_empty_frame(finished, filters):
    with pytest.raises(nmph_db.InputError):
        finished.similarities(**filters)


def test_views_agree_with_the_frames(db):
    run = db["full"]
    joined = run.similarities(condition=None).merge(run.pairs()).astype({"condition": str})
    for view, frame, keys in (
        ("similarity", joined, ["pair_id", "condition", "repetition", "layer"]),
        ("pair", run.pairs(), ["pair_id"]),
        ("interference", run.interference(), ["pair_id", "repetition", "layer"]),
        (
            "trial",
            run.trials(None).astype({"condition": str}),
            ["pair_id", "condition", "repetition"],
        ),
        ("step", run.trajectory(), ["search_id", "step"]),
    ):
        rows = db.sql(f"select * from {view}_details where run = :n", n="full")
        shared = [column for column in frame if column in rows]
        found, expected = (t[shared].sort_values(keys, ignore_index=True) for t in (rows, frame))
        assert len(shared) > len(keys)
        pd.testing.assert_frame_equal(found.astype(expected.dtypes), expected, check_exact=True)


def test_sql_takes_numpy_values_lists_and_orm_queries(db):
    query = "select pair_id from pairs where pair_id in :ids and x_id > :x and source like 's%'"
    assert sorted(db.sql(query, ids=np.array([1, 2]), x=np.int64(0)).pair_id) == [1, 2]
    assert len(db.sql(sa.select(models.Pair).filter_by(source="searched"))) == 12
    with pytest.raises(nmph_db.InputError, match="missing_one"):
        db.sql("select :missing_one")
    with pytest.raises(nmph_db.StoreError, match="no_such_table"):
        db.sql("select * from no_such_table")


def test_sql_is_read_only_unless_asked(db):
    with pytest.raises(nmph_db.PermissionDeniedError, match="write=True"):
        db.sql("delete from runs")
    with pytest.raises(nmph_db.StoreError):
        db.sql("commit; delete from runs")
    assert "full" in db
    db.sql("delete from runs where name = :n", write=True, n="full")
    assert "full" not in db


def test_runs_are_filtered(db, model, tiny_models):
    db.submit(tiny_models("gpt2"), "b", tags="x,y", seed=3, layer=2, repetitions="1-3", armijo=0.5)
    today, owner = datetime.now(UTC), db["b"].owner
    for filters, names in [
        ({}, ["full", "b"]),
        ({"model": model.rpartition("/")[2].upper()}, ["full"]),
        ({"model": "%"}, []),
        ({"tag": "x"}, ["b"]),
        ({"tag": ["x", "z"]}, []),
        ({"status": "queued"}, ["b"]),
        ({"status": ["queued", "complete"], "owner": owner}, ["full", "b"]),
        ({"owner": "someone else"}, []),
        ({"until": today.date(), "since": "2020-01-01"}, ["full", "b"]),
        ({"since": today + timedelta(minutes=1)}, []),
        ({"seed": 3}, ["b"]),
        ({"layer": -1}, ["full"]),
        ({"layer": "mid"}, ["b"]),
        ({"control": False}, ["b"]),
        ({"groups": "0.0:0.80:0.2"}, ["full"]),
        ({"repetitions": [2, 3]}, ["b"]),
        ({"armijo": 0.5, "pairs": None}, ["b"]),
    ]:
        assert db.runs(**filters).name.tolist() == names, filters
    for filters in ({"sead": 3}, {"status": "done"}, {"since": "yesterday"}):
        with pytest.raises(nmph_db.InputError):
            db.runs(**filters)
    assert db["full"].diff(db["b"]).loc["seed"].tolist() == ["0", "3"]


def test_frames_across_runs(db):
    db["full"].copy_to(db, name="twin")
    both = db.similarities(layer=1, repetition=2)
    same_rows(both[both.run == "twin"].drop(columns="run"), db["full"].similarities(1, 2))
    assert set(db.pairs(db.runs().tail(1)).run) == {"twin"}


def test_names_tags_and_notes_stay_text(db, model):
    text = " ".join(AWKWARD)
    run = db.submit(model, text, tags=[text])
    run.note(f"{text}\nsecond line")
    assert db[text].tags == (text,) and db.runs(tag=text).name.tolist() == [text]
    assert run.notes().text.tolist() == [f"{text}\nsecond line"]
    assert "<script>" not in db._repr_html_() + run._repr_html_() + run.config._repr_html_()
    run.untag(text)
    assert run.tags == () and "full" in db


def test_a_mistyped_name_suggests_the_nearest(db):
    with pytest.raises(KeyError, match="Did you mean 'full'"):
        db["Ful"]


def test_deleting_a_run_leaves_no_row_and_spares_the_others(db, finished):
    db["full"].copy_to(db, name="twin")
    doomed = db["full"]
    doomed.tag("t")
    doomed.note("n")
    doomed.delete()
    for table in Base.metadata.sorted_tables:
        if "run_id" in table.c:
            assert db.sql(f"select * from {table} where run_id not in (select id from runs)").empty
    assert_same_results(db["twin"], finished, tolerance=0)
    with pytest.raises(nmph_db.RunNotFoundError, match="deleted"):
        doomed.trials()


def test_provenance(url, model):
    run = nmph_db.connect(url).run(model, device="cpu", **SEARCH_ONLY)
    facts = run.provenance
    assert facts["model"]["commit_hash"].startswith("sha256:")
    assert (facts["model"]["bos_id"], facts["model"]["bos_source"]) == (0, "tokenizer")
    assert [entry["stage"] for entry in facts["work"]] == ["calibrate", "search", "trials"]
    for entry in facts["work"]:
        assert entry["device"] == "cpu" and "transformers" in entry["versions"]
        assert facts["created_at"] <= entry["finished_at"] <= datetime.now(UTC)
