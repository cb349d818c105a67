"""Unusual models work through every stage, or are refused at load with the true reason."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import nmph_db
from nmph_db import ModelError
from nmph_db.lm import identity, kernels, probe
from nmph_db.lm.gradient import token_gradients
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load, with_fast_paths
from nmph_db.lm.model import is_out_of_memory
from nmph_db.lm.source import locate
from tests import tiny
from tests.compute.plain import load_fast
from tests.helpers import EVERYTHING

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["gemma4", "mistral3", "mixtral", "opt", "mpt"])
@pytest.mark.parametrize("options", [{}, {"metric": "standardized", "layer": 3}], ids=str)
def test_every_stage_agrees_with_plain_passes(tiny_models, tmp_path, name, options):
    options = EVERYTHING | {"per_group": 1, "max_steps": 3, "patience": 3} | options
    run = nmph_db.connect(tmp_path / "store.db").run(tiny_models(name), progress=False, **options)
    assert len(run.trials()) and len(run.trajectory()) and len(run.interference())
    assert run.verify(samples=4).passed


@pytest.mark.parametrize("name", ["gemma4", "gemma4_text", "mistral3", "opt"])
def test_they_get_the_fast_paths(tiny_models, name):
    fast_paths = load_fast(tiny_models(name)).fast_paths
    assert fast_paths[:2] == ["reading layers by hooks", "sharing prefixes"]


def test_a_convolution_too_weak_for_the_probe_still_rules_out_shared_prefixes(tiny_models):
    assert not load_fast(tiny_models("lfm2")).shares_prefixes


@pytest.mark.parametrize("layer", [0, 1, 4])
@pytest.mark.parametrize("name", ["gemma4", "gemma4_text"])
def test_the_gradient_goes_through_gemma_4s_embeddings_per_layer(tiny_models, name, layer):
    folder, prompt = tiny_models(name), [0, 300, 410]

    def similarity(states):
        return torch.cosine_similarity(states[1], states[2], dim=0)

    decoder = AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager"
    ).get_decoder()
    everything = torch.arange(decoder.config.vocab_size)
    one_hot = torch.eye(len(everything))[prompt].requires_grad_()
    output = decoder(
        inputs_embeds=(one_hot @ decoder.embed_tokens(everything))[None],
        per_layer_inputs=(one_hot @ decoder.embed_tokens_per_layer(everything)).view(1, 3, 4, -1),
        output_hidden_states=True,
    )
    similarity(output.hidden_states[layer][0]).backward()
    fast = load_fast(folder)
    _, (gradient,) = token_gradients(fast, fast.ids([prompt]), layer, lambda s: similarity(s[0]))
    np.testing.assert_allclose(gradient, one_hot.grad[2], atol=2e-5, rtol=0)


@pytest.mark.parametrize("name", ["gemma3n_text", "deepseek_v4"])
def test_parallel_streams_are_refused_by_the_config_or_else_by_the_states(
    tiny_models, monkeypatch, name
):
    with pytest.raises(ModelError, match="several hidden vectors for each token"):
        identify(locate(tiny_models(name)))
    monkeypatch.setattr(identity, "_STREAM_KEYS", ())
    info = identify(locate(tiny_models(name))).info
    with pytest.raises(ModelError, match="several hidden vectors for each token"):
        load(info, "float32", CPU)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [("bert", "an encoder model"), ("t5", "encoder-decoder"), ("qwen2_vl", "image-and-text")],
)
def test_other_kinds_of_model_are_named(model, tmp_path, kind, reason):
    folder = shutil.copytree(model, tmp_path / "model")
    AutoConfig.for_model(kind).save_pretrained(folder)
    with pytest.raises(ModelError, match=reason):
        identify(locate(str(folder)))


@pytest.mark.parametrize(
    ("name", "written", "limit"),
    [
        ("mpt", {}, 64),
        ("gpt2", {}, 512),
        ("mistral3", {}, 512),
        ("bloom", {}, None),
        ("bloom", {"seq_length": 2048}, 2048),
        ("mamba", {"max_position_embeddings": -1}, None),
    ],
)
def test_the_context_length_under_any_key(tiny_models, tmp_path, name, written, limit):
    path = shutil.copytree(tiny_models(name), tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | written))
    assert identify(locate(str(path.parent))).info.max_positions == limit


def test_a_run_that_stored_no_context_length_still_loads(tiny_models):
    stored = replace(identify(locate(tiny_models("mpt"))).info, max_positions=None)
    assert load(stored, "float32", CPU).info == stored


def test_a_model_with_much_rounding_noise_keeps_its_fast_paths(tmp_path, monkeypatch, caplog):
    # As in Pythia, a large offset shared by all keys leaves few digits for their differences.
    folder = tiny.make_model(tmp_path, "gpt2")
    info = identify(locate(folder)).info

    def fast_paths():
        network = AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
        for block in network.transformer.h:
            block.attn.c_attn.bias[32:64] = 5_000
        return with_fast_paths(network, info).fast_paths

    assert "sharing prefixes" in fast_paths() and "runs without" not in caplog.text
    monkeypatch.setattr(probe, "NOISE_MULTIPLE", 0)
    assert "sharing prefixes" not in fast_paths()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
def test_onednn_is_given_no_weight_that_grows_with_the_prompt(model, monkeypatch):
    """It keeps memory for each shape, which would make memory quadratic."""
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    fast, shapes, product = load_fast(model), set(), kernels.product

    def noting(x, weight, *rest):
        shapes.add(weight.shape)
        return product(x, weight, *rest)

    monkeypatch.setattr(kernels, "product", noting)
    counts = []
    for length in (3, 500):
        fast.read_positions(fast.ids([[300] * length]), [length - 1], fast.all_layers)
        counts.append(len(shapes))
    assert 0 < counts[0] == counts[1]


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("Invalid buffer size: 18.63 GB", True),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.", True),
        ("MPS backend out of memory (MPS allocated: 9.01 GB)", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_each_librarys_words_for_lack_of_memory(message, is_memory):
    assert is_out_of_memory(RuntimeError(message)) == is_memory
