"""`nmph plan` against real runs: the tokens that reach the embedding, and the store's size."""

import json
import shutil
from collections import Counter
from pathlib import Path
from string import ascii_lowercase

import pytest
import torch
from huggingface_hub import constants

import nmph_db
from nmph_db.api.planning import plan
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load, without_weights
from nmph_db.lm.source import locate
from nmph_db.runner.costs import estimate
from nmph_db.runner.working import stages
from tests import tiny
from tests.helpers import flags, nmph
from tests.mock_hub import MockHub

# Three pairs share a cue. The last shares a token with every other, so it has no `x2 y2`.
PAIRS = [(300, 301), (300, 302), (300, 303), (304, 305), (305, 306), (305, 307), (300, 305)]
SUPPLIED = {"pairs": PAIRS, "repetitions": "1-4,9", "interference_sample": 12}
OWN_DESIGNS = [
    {"name": "uneven", "study": "x y ?", "test": ["a b x", "y"]},
    {"name": "fixed_ending", "study": ["x y", {"items": ["a b"], "times": 2}]},
    {"name": "two_blocks", "study": ["x a", "y b"], "test": ["a b x", "y"]},
]
DESIGNS = {
    "control": True,
    "control_repetitions": "2,4",
    "designs": ["random", "random_apart", "spaced", "blocked", "retroactive", *OWN_DESIGNS],
    "measures": "drift,prediction",
    "interference_repetitions": "1,3",
}
DYNAMIC = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 8}
DYNAMIC |= {"short_factor": [1.0] * 4, "long_factor": [2.0] * 4, "factor": 2.0}


@pytest.fixture
def tokens_read(monkeypatch):
    """By stage, the tokens that reach the input embedding in real runs."""
    counted, compute = Counter(), stages.compute

    def counting(context, claim):
        def count(module, arguments):
            counted[claim.stage.replace("plan", "calibrate")] += arguments[0].numel()

        with context.model.network.get_input_embeddings().register_forward_pre_hook(count):
            yield from compute(context, claim)

    monkeypatch.setattr(stages, "compute", counting)
    return counted


def planned(model, **options):
    (run,) = plan(model, device="cpu", **options).as_json()["runs"]
    return run


def real_run(tmp_path, model, **options):
    return nmph_db.connect(tmp_path / "real.db").run(model, device="cpu", progress=False, **options)


@pytest.mark.parametrize(
    ("architecture", "changes", "options"),
    [
        ("llama", {}, DESIGNS | {"lesion": "induction:2", "metric": "standardized"}),
        ("llama", {"rope_parameters": DYNAMIC}, DESIGNS),
        ("llama", {"rope_parameters": DYNAMIC}, {"prefix": "the cat", "measures": "drift"}),
        ("bloom", {}, DESIGNS),
        ("bloom", {}, {"survey": True, "balanced_per_cell": 0, "prefix": "the cat"}),
        ("gpt2", {"n_positions": 30}, {"designs": "spaced,unpaired_apart", "control": True}),
        ("llama", {}, {"survey": True, "balanced_per_cell": 0}),
        (
            "llama",
            {},
            {"pairs": [(300 + n, 340 + n % 7) for n in range(30)], "designs": "list,list_apart"},
        ),
    ],
)
def test_tokens_are_those_that_the_model_reads(
    tmp_path, tokens_read, architecture, changes, options
):
    model = tiny.make_model(tmp_path / "model", architecture, **changes)
    options = SUPPLIED | options
    found = planned(model, **options)
    real_run(tmp_path, model, **options)
    assert found["tokens"] == dict(tokens_read)
    assert found["ranges"] == {"tokens": {}}
    assert any("cannot share" in note for note in found["notes"]) == (architecture == "bloom")


def test_pairs_that_lack_a_designs_word_are_not_counted(tmp_path, model, tokens_read):
    (tmp_path / "pairs.csv").write_text(
        "x,y,hint\ncat,dog,moon\nriver,garden,zebras\nmoon,earth,\n"
    )
    options = SUPPLIED | {"pairs": tmp_path / "pairs.csv", "as_words": True, "lesion": "0.1"}
    options |= {
        "shams": 3,
        "designs": {"name": "hinted", "study": "{hint} x y"},
        "multi_token": False,
    }
    assert len(real_run(tmp_path, model, **options).trials("hinted").pair_id.unique()) == 1
    assert planned(model, **options)["tokens"] == dict(tokens_read)


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_items_a_prefix_and_probes_are_counted(tmp_path, tiny_models, tokens_read, architecture):
    (tmp_path / "pairs.csv").write_text("x,y\ncat,blick\nwug,dog\nzorp,fep\nmoon,earth\n")
    (tmp_path / "pool.txt").write_text("\n".join(f"q{letter}" for letter in ascii_lowercase))
    options = SUPPLIED | {"pairs": tmp_path / "pairs.csv", "vocabulary": tmp_path / "pool.txt"}
    options |= {"as_words": True, "multi_token": "mean", "prefix": "the cat", "repetitions": "1-3"}
    triad = {"name": "triad", "study": ["x w1 '.'", "w1 y ' and so'"], "probe": "all"}
    options |= {"designs": [triad, "ring", {"name": "said", "study": "x ' and so' y a ?"}]}
    real_run(tmp_path, tiny_models(architecture), **options)
    assert planned(tiny_models(architecture), **options)["tokens"] == dict(tokens_read)


def test_many_tasks_are_counted(tmp_path, model, tokens_read, monkeypatch):
    monkeypatch.setattr("nmph_db.runner.planning.plan.TASK_TOKENS", 40)
    cues = [300, 300, 300, 301, 302, 302, 303, 303, 304, 305, 306, 307, 308]
    options = SUPPLIED | {"pairs": [(x, 400 + n) for n, x in enumerate(cues)], "control": True}
    real_run(tmp_path, model, **options)
    assert planned(model, **options)["tokens"] == dict(tokens_read)


def test_interference_is_counted_across_batches(tmp_path, model, tokens_read, monkeypatch):
    monkeypatch.setattr("nmph_db.lm.model.CPU_BATCH_TOKENS", 50)
    nmph_db.free_model()
    options = SUPPLIED | {"interference_sample": 120, "interference_repetitions": "1,3"}
    real_run(tmp_path, model, **options)
    nmph_db.free_model()
    assert planned(model, **options)["tokens"] == dict(tokens_read)


@pytest.mark.parametrize("name", ["gemma2", "gpt_neox", "mamba", "mpt", "mixtral", "opt"])
def test_sharing_prefixes_is_foreseen(tiny_models, name):
    identity, cpu = identify(locate(tiny_models(name))), torch.device("cpu")
    foreseen = without_weights(identity, cpu).shares_prefixes
    assert foreseen == load(identity.info, "float32", cpu).shares_prefixes


@pytest.mark.parametrize(("strategy", "stage"), [("gcg", "search"), ("screen", "screen")])
def test_a_search_is_a_range_around_what_it_reads(tmp_path, model, tokens_read, strategy, stage):
    options = {"strategy": strategy, "groups": "0.2:0.8:0.2", "per_group": 3, "patience": 5}
    options |= {"candidates": 32, "repetitions": "1-3", "interference_sample": 0, "control": True}
    found = planned(model, **options)
    assert len(real_run(tmp_path, model, **options).pairs()) == found["pairs"] == 9
    assert found["tokens"]["trials"] == tokens_read["trials"]
    assert found["tokens"].keys() == tokens_read.keys()
    assert found["ranges"]["tokens"].keys() == {"calibrate", stage}
    for name, (low, high) in found["ranges"]["tokens"].items():
        assert low <= tokens_read[name] <= high
    assert f"The {stage} is a range" in nmph("plan", model, *flags(options)).out


def test_the_balanced_set_is_a_range(tmp_path, model, tokens_read):
    options = SUPPLIED | {"survey": True, "balanced_per_cell": 1}
    found = planned(model, **options)
    assert len(real_run(tmp_path, model, **options).pairs()) > len(PAIRS)
    for stage in ("trials", "interference"):
        low, high = found["ranges"]["tokens"][stage]
        assert low < tokens_read[stage] <= high
    assert any("balanced set is a range" in note for note in found["notes"])


@pytest.mark.parametrize(
    "options",
    [
        {"repetitions": "1-20", "designs": "spaced", "measures": "drift"},
        {"repetitions": "1-3", "designs": "serial"},
    ],
)
def test_the_size_of_the_store(url, model, options):
    options = {"pairs": [(300 + n, 400 + n) for n in range(60)], "interference_sample": 0} | options
    with nmph_db.connect(url) as db:
        db.run(model, progress=False, **options)
        if url.startswith("postgresql"):
            tables = "pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"
            real = db.sql(f"SELECT sum(pg_total_relation_size(oid)) FROM {tables}").iloc[0, 0]
    if not url.startswith("postgresql"):
        real = Path(url).stat().st_size
    assert planned(model, db=url, **options)["store_bytes"] == pytest.approx(float(real), rel=0.15)


def test_weights_and_device_decide_the_memory(tmp_path):
    wide = {"hidden_size": 256, "intermediate_size": 2048}
    model = tiny.make_model(tmp_path / "model", stored="bfloat16", **wide)
    parameters = identify(locate(model)).info.parameters
    full, compact = (planned(model, weights=w, **SUPPLIED) for w in ("full", "compact"))
    assert (full["weights"], compact["weights"]) == ("full", "compact")
    assert full["memory_bytes"] - compact["memory_bytes"] >= 2 * parameters
    (on_gpu,) = plan(model, device="cuda", **SUPPLIED).planned
    assert on_gpu.memory_bytes != on_gpu.host_memory_bytes


def test_a_run_that_would_not_fit_is_pointed_out(model, monkeypatch):
    monkeypatch.setattr(estimate, "_room", lambda device: 10**8)
    assert "more memory than cpu has free (100 MB)" in planned(model, **SUPPLIED)["notes"][-1]


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    server = MockHub()
    server.repositories["lab/tiny"] = shutil.copytree(model, tmp_path / "served")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    address = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
    yield server
    server.shutdown()
    server.server_close()


def test_a_study_is_planned_around_what_cannot_be_had(hub, tmp_path, monkeypatch):
    study = tmp_path / "study.toml"
    study.write_text(
        'name = "{model}-{repetitions}"\n'
        '[matrix]\nmodel = ["lab/missing", "lab/tiny"]\nrepetitions = [5, 900]\n'
    )
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    finished = nmph("plan", "--config", study, "--json")
    runs = json.loads(finished.out)["runs"]
    missing, _, fitting, too_long = runs
    assert (finished.code, "3 of 4 runs cannot be planned" in finished.err) == (2, True)
    assert fitting["tokens"]["trials"] == 17 * 12 * 11
    assert "900 repetitions need" in too_long["error"]
    assert "no model 'lab/missing'" in missing["error"]
    text = nmph("plan", "--config", study).out
    assert all(run["name"] in text for run in runs) and text.count("no model 'lab/missing'") == 1
    assert list(here.iterdir()) == []
    assert not any("safetensors" in request for request in hub.requests)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--weights=small"], "Unknown weights"),
        (["--weights=compact"], "stored in float32"),
        (["--device=gpu"], "Unknown device"),
        (["--device=cuda:99"], "no device cuda:99"),
        (["--per-group=0"], "per_group"),
    ],
)
def test_bad_input_is_refused(model, arguments, message):
    finished = nmph("plan", model, *arguments)
    assert (finished.code, finished.out, message in finished.err) == (2, "", True), finished.err


def test_measuring_scales_its_sample_to_the_run(tmp_path, model, monkeypatch):
    """With a clock that ticks once for each token, the seconds must be the tokens."""
    ticks = [0]

    def tick(module, arguments):
        if isinstance(module, torch.nn.Embedding):
            ticks[0] += arguments[0].numel()

    monkeypatch.setattr(estimate, "perf_counter", lambda: ticks[0])
    options = {"groups": "0.2:0.8:0.2", "per_group": 3, "candidates": 32, "control": True}
    options |= {"repetitions": "1-3", "interference_sample": 12}
    with torch.nn.modules.module.register_module_forward_pre_hook(tick):
        found = planned(model, measure=True, **options)
    for stage in ("trials", "interference"):
        assert found["seconds"][stage] == pytest.approx(found["tokens"][stage])
    for stage in ("controls", "search"):
        assert found["seconds"][stage] == pytest.approx(found["tokens"][stage], rel=0.3)
    low, high = found["ranges"]["hours"]
    assert low < found["hours"] == pytest.approx(sum(found["seconds"].values()) / 3600)
    assert found["hours"] < high


def test_pairs_of_a_stored_run_and_words_that_a_study_shares(finished, model, tmp_path):
    from_run = planned(model, pairs="run:full", db=str(finished.store.location))
    assert from_run["pairs"] == len(finished.pairs())
    other = Path(shutil.copytree(model, tmp_path / "other"))
    tokenizer = other / "tokenizer.json"
    tokenizer.write_text(tokenizer.read_text().replace('moon"', 'mood"'))
    (tmp_path / "pairs.csv").write_text("x,y\ncat,dog\nmoon,earth\n")
    study = tmp_path / "study.toml"
    study.write_text(f"pairs = 'pairs.csv'\n[matrix]\nmodel = ['{model}', '{other}']\n")
    assert [run.pairs.likely for run in plan(config=study, shared_words=True).planned] == [1, 1]


def test_the_check_of_half_precision_is_counted(model):
    assert planned(model, dtype="bfloat16", **SUPPLIED)["tokens"]["precision"] == 3 * len(PAIRS)
