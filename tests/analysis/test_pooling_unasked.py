import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.analysis.reporting.sections import pooled_items
from nmph_db.analysis.snapshot import read
from nmph_db.errors import InputError
from tests.analysis.pages import kinds, page_of
from tests.analysis.synthetic import Synthetic

SMALL = {"repetitions": "1-3", "span": (0.1, 0.15), "per_group": 2, "interference_sample": 0}


def pooled_beside_a_plain_run(store, **options):
    """The items of a report that take both runs together."""
    runs = [Synthetic(store, "plain", **SMALL), Synthetic(store, "odd", **SMALL | options)]
    runs = read(made.write(*made.pairs, made.trials(made.pairs)).run for made in runs)
    return [item.name for item in pooled_items(runs)]


@pytest.mark.parametrize(
    "options",
    [
        {"model": {"commit_hash": "later"}},
        {"model": {"name": "org/big", "commit_hash": "b"}, "revision": "step1000"},
        {"dtype": "bfloat16"},
        {"distinct": True},
        {"repetitions": "1-4"},
        {"candidates": 8},
        {"metric": "standardized"},
        {"origin": {"opening": [0, 7]}},
    ],
)
def test_runs_made_otherwise_are_not_pooled_or_averaged(store, options):
    assert pooled_beside_a_plain_run(store, **options) == []


@pytest.mark.parametrize(
    ("origin", "condition", "cause"),
    [
        ({"opening": [0, 7]}, "paired", "openings"),
        ({"fills_from_vocabulary": True}, "spaced", "words for ?"),
        ({"fills_from_vocabulary": True}, "paired", None),
    ],
)
def test_other_openings_and_fillers_are_refused_or_noted(store, origin, condition, cause):
    runs = [
        Synthetic(store, name, designs="spaced", origin=own, **SMALL).fill()
        for name, own in (("old", {}), ("new", origin))
    ]
    notices = kinds("compare", runs, condition=condition)
    if cause is None:
        assert "unlike_framing" not in notices and len(analysis.change(runs, pool=True))
    else:
        assert cause in notices["unlike_framing"].text
        with pytest.raises(InputError, match=cause):
            analysis.change(runs, condition=condition, pool=True)


def test_another_tokenizer_has_an_opening_of_its_own(store):
    model = {"name": "org/big", "commit_hash": "b", "tokenizer_hash": "b", "bos_id": 7}
    assert "change_pooled" in pooled_beside_a_plain_run(store, model=model)


def test_another_model_seed_and_size_are_pooled(store):
    model = {"name": "org/big", "commit_hash": "b" * 40, "layers": 12}
    options = {"model": model, "revision": "b" * 40, "seed": 3, "per_group": 3, "control": True}
    assert "change_pooled" in pooled_beside_a_plain_run(store, **options)


def test_supplied_pairs_are_not_said_to_come_from_a_search(model, tmp_path):
    db = nmph_db.connect(tmp_path / "store.db")
    quick = {"repetitions": "1-3", "interference_sample": 0, "progress": False}
    search = {"strategy": "screen", "screen_batch": 16, "per_group": 1, "patience": 1}
    runs = [
        db.run(model, "found", **quick, **search),
        db.run(model, "given", pairs=[(300, 301), (302, 303)], **quick),
    ]
    page = page_of(runs, tmp_path / "report")
    assert "2 supplied pairs" in page and "gcg" not in page and "pooled" not in page
