"""`db.runs`: lists in filters, and the model's version."""

import numpy as np
import pytest
import sqlalchemy as sa

import nmph_db
from nmph_db.store.models import ConfigRevision


@pytest.fixture
def runs(url, model):
    db = nmph_db.connect(url)
    db.submit(model, "a", repetitions="1-3", tags="pilot", designs="random,spaced")
    db.submit(model, "b", repetitions="1-5", seed=1, dtype="bfloat16", layer=1, strategy="screen")
    db.submit(model, "c", repetitions="1,200", seed=20, control=True, control_repetitions=200)
    return db


def test_a_list_means_any_of_its_values(runs):
    commit = runs["a"].model.commit_hash
    for filters, names in [
        ({"seed": [0, 1]}, "ab"),
        ({"seed": np.array([1, 20])}, "bc"),
        ({"seed": range(1, 9), "dtype": {"bfloat16", "float16"}}, "b"),
        ({"seed": []}, ""),
        ({"layer": (1, 99)}, "b"),
        ({"layer": [1, -1], "control": [True, False], "revision": [None, "step1"]}, "abc"),
        ({"strategy": ["screen", "backtracking"]}, "b"),
        ({"tag": np.array(["pilot", "pilot"])}, "a"),
        ({"since": ["2999-01-01", "2020-01-01"], "until": ["2020-01-01", "2999-01-01"]}, "abc"),
        ({"repetitions": [2, 3]}, "a"),
        ({"repetitions": [[2, 3], [200]]}, "ac"),
        ({"repetitions": ["1-3", "1-5"]}, "ab"),
        ({"control_repetitions": [200]}, "c"),
        ({"control_repetitions": [None, "200"]}, "abc"),
        ({"commit": [commit[:12], "other"]}, "abc"),
        ({"commit": "other"}, ""),
        ({"designs": ["spaced", "mine"]}, "a"),
    ]:
        assert "".join(runs.runs(**filters).name) == names, filters
    with pytest.raises(nmph_db.InputError, match="seed"):
        runs.runs(seed=[0, "x"])


def test_the_models_version_is_shown(runs):
    config = runs["a"].config.model_dump(mode="json", exclude={"tags"}) | {"revision": "step1000"}
    runs.sql(sa.update(ConfigRevision).filter_by(run_id=1).values(config=config), write=True)
    shown = runs.runs()
    assert shown.columns[-3:].tolist() == ["revision", "commit", "dtype"]
    assert shown.revision.fillna("").tolist() == ["step1000", "", ""]
    assert set(shown.commit) == {runs["a"].model.commit_hash}
    assert shown.dtype.tolist() == ["float32", "bfloat16", "float32"]


def test_a_run_older_than_an_option_has_its_default(runs):
    config = runs["b"].config.model_dump(mode="json", exclude={"tags", "ablation", "designs"})
    runs.sql(sa.update(ConfigRevision).filter_by(run_id=2).values(config=config), write=True)
    assert "".join(runs.runs(ablation="mean").name) == "abc"
    assert "".join(runs.runs(designs="random").name) == "a"
