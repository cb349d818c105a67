"""What only a CUDA device can show. Where there is one, the rest of the suite uses it too."""

import warnings
from contextlib import nullcontext

import numpy as np
import pytest
import torch

import nmph_db
from nmph_db.experiment.calibration import layer_scales
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.lm.model import release_memory
from nmph_db.runner.doctor import arithmetic
from nmph_db.runner.doctor.tiny_models import HUGE_SCORES
from tests import tiny
from tests.compute.plain import casts_of, load_fast, trials_of
from tests.helpers import EVERYTHING, SEARCH_ONLY, assert_same_results

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]

SAMPLE = np.arange(400, 450)
PYTHIA_SEARCH = {"groups": "0.3:0.9:0.05", "per_group": 2, "patience": 3}
RUNS = {
    "gcg": {},
    "screen": {"strategy": "screen"},
    "standardized": {"metric": "standardized"},
    "prefix": {"prefix": "the cat and the dog"},
    "items and probes": {
        "pairs": [("zork", "cat"), ("dog", "blicket"), ("wug", "fep")],
        "multi_token": "mean",
        "survey": False,
        "designs": "serial",
    },
}
WORK = {
    "trials": lambda model, pairs: trials_of(model, pairs[:, :3].tolist(), [1, 5, 40]),
    "controls": lambda model, pairs: trials_of(model, pairs.tolist(), [1, 5, 40], "unpaired"),
    "interference": lambda model, pairs: measure_interference(
        model, Metric(), casts_of(model, pairs[:, :3].tolist()), 1, SAMPLE
    ),
    "survey": lambda model, pairs: survey_cue(model, Metric(), model.info.layers, 300, pairs[:, 1]),
    "candidates": lambda model, pairs: Scorer(model, Metric(), model.info.layers).candidates(
        pairs[:, 1].tolist(), pairs[:, 2:]
    ),
    "gradients": lambda model, pairs: Scorer(model, Metric(), model.info.layers).gradients(
        pairs[:, 1:3].tolist()
    ),
    "scales": lambda model, pairs: layer_scales(model, pairs[:, 1], 0),
}


def some_pairs(count):
    return np.array([[n, 300 + n, 400 + n, 500 + n, 600 + n % 40] for n in range(count)])


def synchronisations(work):
    work()  # what is cached on first use does not count
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            work()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing CUDA operation" in str(each.message) for each in caught)


@pytest.fixture(scope="module", params=["llama", "mistral", "gemma2", "gpt2"])
def shallow_and_deep(request, tiny_models, tmp_path_factory):
    name = request.param
    depth = {"n_layer" if name == "gpt2" else "num_hidden_layers": 10}
    deep = tiny.make_model(tmp_path_factory.mktemp("deep"), name, **depth)
    return load_fast(tiny_models(name), "cuda"), load_fast(deep, "cuda")


@pytest.mark.parametrize("stage", WORK)
def test_the_host_waits_for_no_single_pair_or_layer(shallow_and_deep, stage):
    shallow, deep = shallow_and_deep
    few = synchronisations(lambda: WORK[stage](shallow, some_pairs(2)))
    many = synchronisations(lambda: WORK[stage](deep, some_pairs(60)))
    assert 0 < few == many


@pytest.mark.parametrize("options", RUNS.values(), ids=RUNS)
def test_a_run_has_the_rows_that_it_has_on_the_cpu(model, tmp_path, options):
    db, options = nmph_db.connect(tmp_path / "store.db"), EVERYTHING | options
    on_cpu, on_cuda = (db.run(model, name, device=name, **options) for name in ("cpu", "cuda"))
    assert_same_results(on_cuda, on_cpu, tolerance=5e-5)
    assert on_cuda.verify(device="cpu").passed
    assert {work["device"][:6] for work in on_cuda.provenance["work"]} == {"cuda:0"}


def test_gcg_on_pythia_finds_the_pairs_that_it_finds_on_the_cpu(tmp_path):
    db, options = nmph_db.connect(tmp_path / "store.db"), SEARCH_ONLY | PYTHIA_SEARCH
    on_cpu, on_cuda = (
        db.run("EleutherAI/pythia-14m", name, device=name, **options).pairs()[["x_id", "y_id"]]
        for name in ("cpu", "cuda")
    )
    assert len(on_cpu) >= 8 and on_cuda.equals(on_cpu)


def test_the_doctor_sees_the_fault_of_cudas_fused_attention(tmp_path, monkeypatch):
    comparison = arithmetic.Comparison(HUGE_SCORES, tmp_path, "cuda")
    comparison.make("full")
    monkeypatch.setattr("nmph_db.lm.gradient.sdpa_kernel", nullcontext)
    with pytest.raises(nmph_db.ComputeError, match="gradients by"):
        comparison.make("full")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["llama", "gemma2"])
def test_a_run_in_half_precision_verifies(tiny_models, tmp_path, name, dtype):
    db = nmph_db.connect(tmp_path / "store.db")
    assert db.run(tiny_models(name), dtype=dtype, device="cuda", **EVERYTHING).verify().passed


def test_batches_shrink_when_the_device_is_full(tmp_path, caplog):
    fast = load_fast(tiny.make_model(tmp_path, intermediate_size=8192), "cuda")
    pairs, grid = some_pairs(40)[:, :3].tolist(), [1, 100]
    (expected,) = trials_of(fast, pairs, grid)
    release_memory()
    allowed = torch.cuda.memory_reserved() + 150e6  # the whole batch needs over 500 MB
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        (found,) = trials_of(fast, pairs, grid)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory; going on" in caplog.text
    np.testing.assert_allclose(found.similarity, expected.similarity, atol=2e-5, rtol=0)
