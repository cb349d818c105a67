import pytest

import nmph_db
from nmph_db.analysis.core.alike import kept_apart
from nmph_db.analysis.core.snapshot import read
from nmph_db.analysis.reporting.contents import items_of
from tests.analysis.pages import page_of
from tests.analysis.synthetic import Synthetic

SMALL = {"repetitions": "1-3", "span": (0.1, 0.15), "per_group": 2, "interference_sample": 0}


def beside_a_plain_run(store, **options):
    """The entries of a report that pool, and the options that keep the runs apart."""
    runs = [Synthetic(store, "plain", **SMALL), Synthetic(store, "odd", **SMALL | options)]
    runs = read(made.write(*made.pairs, made.trials(made.pairs)).run for made in runs)
    pooled = [item.entry.name for item in items_of(runs) if item.options.get("pool")]
    return pooled, [notice.facts["option"] for notice in kept_apart(runs)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": {"commit_hash": "later"}}, "revision"),
        ({"model": {"name": "org/big", "commit_hash": "b"}, "revision": "step1000"}, "revision"),
        ({"dtype": "bfloat16"}, "dtype"),
        ({"distinct": True}, "distinct"),
        ({"repetitions": "1-4"}, "repetitions"),
        ({"candidates": 8}, "candidates"),
    ],
)
def test_runs_made_otherwise_are_not_pooled(store, options, cause):
    assert beside_a_plain_run(store, **options) == ([], [cause])


def test_another_model_seed_and_size_are_pooled(store):
    model = {"name": "org/big", "commit_hash": "b" * 40, "layers": 12}
    options = {"model": model, "revision": "b" * 40, "seed": 3, "per_group": 3, "control": True}
    pooled, apart = beside_a_plain_run(store, **options)
    assert "change_pooled" in pooled and apart == []


def test_supplied_pairs_are_not_said_to_come_from_a_search(model, tmp_path):
    db = nmph_db.connect(tmp_path / "store.db")
    quick = {"repetitions": "1-3", "interference_sample": 0, "progress": False}
    search = {"strategy": "screen", "screen_batch": 16, "per_group": 1, "patience": 1}
    runs = [
        db.run(model, "found", **quick, **search),
        db.run(model, "given", pairs=[(300, 301), (302, 303)], **quick),
    ]
    page = page_of(runs, tmp_path / "report")
    assert "differ in pairs are not pooled: searched pairs in found; 2 supplied pairs" in page
    assert page.count("are not pooled") == 1
    assert "gcg" not in page and "has no balanced set" not in page
