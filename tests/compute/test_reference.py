"""SmolLM2-135M against values that were computed with plain forward passes."""

import json
from pathlib import Path

import numpy as np
import pytest

import nmph_db
from nmph_db.experiment.interference import measure_interference
from nmph_db.experiment.metrics import Metric
from tests.compute.plain import casts_of, load_fast, trials_of

REFERENCE = json.loads((Path(__file__).parent.parent / "data" / "smollm2-135m.json").read_text())
PAIRS = list(enumerate(REFERENCE["pairs"]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    db = nmph_db.connect(tmp_path_factory.mktemp("reference") / "store.db")
    return db.run(
        REFERENCE["model"],
        revision=REFERENCE["revision"],
        pairs=[(pair["x"], pair["y"]) for _, pair in PAIRS],
        repetitions=[2, 3, 10, 50],
        interference_sample=0,
    )


@pytest.fixture(scope="module")
def loaded(run):
    return load_fast(run.model.name)


def test_identity_and_tokens(run):
    assert (run.model.commit_hash, run.model.bos_id) == (REFERENCE["revision"], REFERENCE["bos_id"])
    assert run.pairs()[["x_id", "y_id"]].values.tolist() == [
        [p["x_id"], p["y_id"]] for _, p in PAIRS
    ]
    assert run.pairs().x.tolist() == ["▁river", "Width", "ific", "▁doctor"]


def test_stored_trials(run):
    trials = run.trials().set_index(["pair_id", "repetition"])
    similarity = run.similarities().set_index(["pair_id", "repetition", "layer"]).similarity
    for pair_id, pair in PAIRS:
        for expected in pair["trials"]:
            key = pair_id, expected["repetition"]
            assert trials.predicted_id[key] == expected["predicted_id"]
            assert trials.correct[key] == (expected["predicted_id"] == pair["y_id"])
            assert trials.target_rank[key] == pytest.approx(expected["target_rank"], rel=0.002)
            assert trials.target_logprob[key] == pytest.approx(expected["target_logprob"], abs=1e-3)
            for layer, value in expected["similarity"].items():
                assert similarity[*key, int(layer)] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize(("pair_id", "pair"), PAIRS)
def test_interference_and_controls(loaded, pair_id, pair):
    tokens = [pair_id, pair["x_id"], pair["y_id"]]
    sample = np.array(REFERENCE["interference_sample_ids"])
    (values,) = measure_interference(
        loaded, Metric(), casts_of(loaded, [tokens]), 1, sample
    ).interference
    for layer, expected in pair["interference"].items():
        assert values[int(layer)] == pytest.approx(expected, abs=1e-4)
    control = pair["control"]
    for condition in ("novel", "unpaired"):
        grid = [1, control["repetition"], 12]
        (batch,) = trials_of(loaded, [tokens + control["context_ids"]], grid, condition)
        assert batch.similarity[0, 1, control["layer"]] == pytest.approx(
            control[condition], abs=1e-4
        )


def test_verify_passes_on_a_real_model(run):
    assert run.verify(samples=3).passed
