"""Compact weights give the values of full ones, in half the memory."""

import json
import shutil
from functools import cache
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig

import nmph_db
from nmph_db import ModelError
from nmph_db.lm import compact, kernels, memory, weights
from nmph_db.lm.gradient import token_gradients
from nmph_db.lm.identity import identify, model_class
from nmph_db.lm.loading import load, load_network, load_reference
from nmph_db.lm.source import locate
from nmph_db.lm.weights import footprint
from tests import tiny
from tests.helpers import EVERYTHING, assert_same_results

CPU = torch.device("cpu")
NAMES = ["llama", "mistral", "gemma2", "gpt2", "gpt_neox", "bloom", "mamba"]
NAMES += ["gemma4", "mistral3", "mixtral", "opt", "mpt"]
PROMPT = [0, *[300, 410] * 6]
PLACES = ["cpu", *(["onednn"] if torch.backends.mkldnn.is_available() else [])]
PLACES += [pytest.param("cuda", marks=pytest.mark.gpu)] if torch.cuda.is_available() else []


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    """Maps an architecture and a dtype to a tiny model that is stored in that dtype."""

    @cache
    def make(name="llama", stored="bfloat16"):
        return info_of(tiny.make_model(tmp_path_factory.mktemp(name), name, stored=stored))

    return make


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(compact, "CPU_SLICE", 1)
    monkeypatch.setattr(compact, "GPU_SLICE", 1)


def info_of(folder):
    return identify(locate(str(folder))).info


def load_at(place, info, weights):
    with patch.object(kernels, "prefers_onednn", return_value=place == "onednn"):
        return load(info, "float32", torch.device(place.replace("onednn", "cpu")), weights)


def by_transformers(info):
    """The model as the library itself loads it in float32."""
    kind = model_class(AutoConfig.from_pretrained(info.name))
    return kind.from_pretrained(info.name, dtype=torch.float32, attn_implementation="eager")


@torch.no_grad()
def plain_pass(network):
    output = network(torch.tensor([PROMPT]), output_hidden_states=True, use_cache=False)
    return [*output.hidden_states, output.logits]


def gradients(model, layer, prompts=(PROMPT[:3], [0, 350, 500])):
    def similarity(states):
        return torch.cosine_similarity(states[:, 1], states[:, 2], dim=-1)

    return token_gradients(model, model.ids(prompts), layer, similarity)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=2e-5, check_device=False)


def bytes_held(network):
    return sum(compact.as_stored(weight).nbytes for weight in network.parameters())


@pytest.mark.parametrize(
    ("name", "stored"), [*((name, "bfloat16") for name in NAMES), ("llama", "float16")]
)
def test_plain_passes_and_sizes(half, name, stored):
    info = half(name, stored)
    expected, size = plain_pass(by_transformers(info)), footprint(info)
    for held, predicted in (("compact", size.compact_bytes), ("full", size.full_bytes)):
        network = load_network(info, "float32", CPU, held)
        assert_close(plain_pass(network), expected)
        assert bytes_held(network) == predicted
    assert size.stored_dtype == stored
    assert size.compact_bytes < 0.52 * size.full_bytes


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", NAMES)
def test_fast_passes_and_gradients(half, name, place):
    info = half(name)
    small, full = load_at(place, info, "compact"), load_at("cpu", info, "full")
    assert (small.weights, full.weights) == ("compact", "full")
    assert small.fast_paths == full.fast_paths + ["oneDNN products"] * (place == "onednn")

    def read(model):
        trunk, branches = model.ids([PROMPT]), model.ids([[[350, 351], [500, 501]]])
        return (
            tuple(
                model.read_branches(trunk, branches, [3, 13], model.all_layers, logits_at=[0, 2])
            ),
            gradients(model, info.layers),
        )

    assert_close(read(small), read(full))


@pytest.mark.parametrize("name", ["llama", "gemma2"])
def test_a_whole_run_is_the_same_and_verifies(half, name, tmp_path, monkeypatch, caplog):
    db, runs = nmph_db.connect(tmp_path / "store.db"), {}
    options = EVERYTHING | {"per_group": 1, "lesion": "induction:2", "progress": False}
    caplog.set_level("INFO", "nmph_db")
    for held, free in (("full", 10**12), ("compact", 0)):
        nmph_db.free_model()
        monkeypatch.setattr(weights, "free_memory", lambda device, free=free: free)
        runs[held] = db.run(half(name).name, held, **options)
        assert ("has compact weights" in caplog.text) == (held == "compact")
    assert runs["compact"].verify(samples=3).passed
    assert_same_results(runs["compact"], runs["full"])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", ["gpt2", "gemma2", "mixtral"])
def test_autograd_keeps_no_widened_weight(half, name, place):
    model, saved = load_at(place, half(name), "compact"), []

    def keep(tensor):
        saved.append(tensor)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        gradients(model, 4, [PROMPT[:3]])
    # The largest activation has 3 × 128 values, and the smallest weight of a block 16 × 32.
    assert 0 < max(tensor.numel() for tensor in saved if type(tensor) is torch.Tensor) < 16 * 32


class Widest(TorchDispatchMode):
    """Notes the largest real float32 tensor that is made."""

    values = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if compact.CompactTensor in types:
            return NotImplemented  # look at what it does in turn
        result = function(*arguments, **(options or {}))
        if type(result) is torch.Tensor and result.dtype == torch.float32 and not result.is_meta:
            self.values = max(self.values, result.numel())
        return result


@pytest.mark.parametrize("name", ["gemma2", "gpt2"])
def test_no_table_is_widened_whole(half, name):
    info = half(name)
    network = load_network(info, "float32", CPU, "compact")
    with Widest() as widest:
        plain_pass(network)
    assert widest.values == len(PROMPT) * info.vocab_size  # the logits


def test_full_weights_reach_their_device_before_they_are_widened(half, monkeypatch):
    moved, move = [], torch.nn.Module.to

    def noting(network, *arguments):
        moved.append(bytes_held(network))
        return move(network, *arguments)

    info = half()
    monkeypatch.setattr(torch.nn.Module, "to", noting)
    load_network(info, "float32", CPU, "full")
    assert moved == [footprint(info).compact_bytes]


def with_a_float32_matrix(info, tmp_path, name):
    path = shutil.copytree(info.name, tmp_path / "model") / "model.safetensors"
    stored = load_file(path)
    save_file(stored | {name: stored[name].float() * 1.003}, path)
    return info_of(path.parent)


def test_a_matrix_that_is_stored_in_float32_is_not_rounded(half, tmp_path):
    info = with_a_float32_matrix(half(), tmp_path, "model.layers.0.self_attn.o_proj.weight")
    network = load_network(info, "float32", CPU, "compact")
    assert_close(plain_pass(network), plain_pass(by_transformers(info)))
    assert bytes_held(network) == footprint(info).compact_bytes > footprint(half()).compact_bytes


def test_a_float32_matrix_that_loading_reshapes_rules_out_compact_weights(half, tmp_path):
    expert = "model.layers.0.block_sparse_moe.experts.0.w2.weight"
    info = with_a_float32_matrix(half("mixtral"), tmp_path, expert)
    with pytest.raises(ModelError, match="stored in mixed dtypes"):
        load_network(info, "float32", CPU, "compact")
    assert_close(plain_pass(load_network(info, "float32", CPU)), plain_pass(by_transformers(info)))


def test_the_files_decide_and_not_the_config(model, tmp_path):
    path = shutil.copytree(model, tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"dtype": "bfloat16"}))
    info = info_of(path.parent)
    assert (footprint(info).stored_dtype, footprint(info).compact_bytes) == ("float32", None)
    with pytest.raises(ModelError, match="stored in float32, and compact weights need"):
        load(info, "float32", CPU, "compact")


def test_auto_is_compact_only_where_full_weights_would_not_fit(half, model, monkeypatch):
    needed = footprint(half()).full_bytes + weights.WORKING_BYTES
    for free, expected in ((needed, "full"), (needed - 1, "compact")):
        monkeypatch.setattr(weights, "free_memory", lambda device, free=free: free)
        assert load(half(), "float32", CPU).weights == expected
    assert load(info_of(model), "float32", CPU).weights == "full"
    assert load(half(), "bfloat16", CPU, "compact").network.dtype == torch.bfloat16


def test_the_reference_of_a_half_precision_run_is_as_small_as_it_can_be(half, model):
    loaded = [load_reference(info, CPU) for info in (half(), info_of(model))]
    assert [each.weights for each in loaded] == ["compact", "full"]
    assert {each.network.dtype for each in loaded} == {torch.float32}


def test_a_change_to_a_compact_weight_is_refused_rather_than_lost(half):
    network = load_network(half(), "float32", CPU, "compact")
    with pytest.raises(NotImplementedError, match="needs full"):
        network.lm_head.weight[3].div_(2)


@pytest.mark.parametrize(
    ("own", "folder", "limit", "usage", "unlimited", "cached"),
    [
        ("0::/job/step", "job", "max", "current", "max", "inactive_file"),
        (
            "5:cpu:/\n4:memory:/job/step",
            "memory/job",
            "limit_in_bytes",
            "usage_in_bytes",
            str(2**63),
            "total_inactive_file",
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_free_memory_heeds_a_jobs_limit(
    tmp_path, monkeypatch, own, folder, limit, usage, unlimited, cached
):
    (tmp_path / "own").write_text(own)
    for group, most in ((tmp_path / folder, "5000"), (tmp_path / folder / "step", unlimited)):
        group.mkdir(parents=True)
        for name, text in ((limit, most), (usage, "3000"), ("stat", f"anon 9\n{cached} 700")):
            (group / f"memory.{name}").write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.free_memory(CPU) == 2700
