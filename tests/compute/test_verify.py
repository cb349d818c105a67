"""`verify` allows for a model's own rounding noise, and for no more."""

import itertools

import pytest

import nmph_db
from tests.helpers import EVERYTHING

WORDS = "river window doctor garden problem moon earth shirt table music paper night".split()  # noqa: SIM905
NARROW = {"survey": False, "groups": "0.4:0.46:0.005", "per_group": 1, "strategy": "screen"}


@pytest.mark.parametrize(("name", "dtype"), [("llama", "bfloat16"), ("gemma2", "float16")])
def test_a_run_in_half_precision_on_the_cpu(tiny_models, tmp_path, name, dtype, caplog):
    db, options = nmph_db.connect(tmp_path / "store.db"), EVERYTHING | NARROW
    half = db.run(tiny_models(name), "half", dtype=dtype, device="cpu", progress=False, **options)
    assert half.verify(samples=4, device="cpu").passed
    pairs = half.pairs()[["x_id", "y_id"]]
    full = db.run(tiny_models(name), "full", pairs=pairs, progress=False, **options)
    in_order = half.similarities().similarity - full.similarities().similarity
    assert 1e-5 < in_order.abs().max() < {"float16": 0.02, "bfloat16": 0.15}[dtype]
    moved = (half.pairs().similarity_group != full.pairs().similarity_group).sum()
    largest = (half.pairs().initial_similarity - full.pairs().initial_similarity).abs().max()
    (warning,) = (text for text in half.warnings() if "--weights compact" in text)
    assert f"{moved} of {len(pairs)} sampled pairs" in warning and f"up to {largest:.2g}" in warning
    assert warning in caplog.text and not any("compact" in text for text in full.warnings())
    db.sql("update similarities set similarity = similarity * 0.6", write=True)
    assert not half.verify(samples=4, device="cpu").passed


@pytest.mark.slow
def test_pythia_passes_although_it_is_noisy_and_fails_when_shifted(tmp_path):
    db = nmph_db.connect(tmp_path / "store.db")
    pairs = [(f" {x}", f" {y}") for x, y in itertools.pairwise(WORDS)]
    options = {"repetitions": "1-3,10,50", "interference_sample": 20, "control": True}
    run = db.run("EleutherAI/pythia-70m", pairs=pairs, progress=False, **options)
    honest = run.verify()
    assert honest.passed, honest
    similarities = honest.table[honest.table.quantity.str.endswith("similarity")]
    assert similarities.largest_difference.max() > 1e-4
    for table, column in (("similarities", "similarity"), ("interferences", "interference")):
        db.sql(f"update {table} set {column} = {column} - 0.01 where layer = 3", write=True)
    failed = set(run.verify(samples=2).table.query("not passed").quantity)
    assert failed == {
        "paired similarity",
        "novel similarity",
        "unpaired similarity",
        "interference",
    }
