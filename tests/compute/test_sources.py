"""What pins a folder or a hub model, what is fetched, and what works offline."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM
from transformers.utils import is_peft_available

import nmph_db
from nmph_db import ModelError
from nmph_db.lm.hub_kernels import without_hub_kernels
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load_network
from nmph_db.lm.source import Source, locate, locate_pinned
from tests import tiny
from tests.designs.conftest import QUICK
from tests.helpers import assert_same_results
from tests.mock_hub import COMMIT, MockHub

CPU = torch.device("cpu")
NAME = "lab/tiny"


@pytest.fixture
def folder(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


def as_pickle(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def as_shards(folder):
    network = AutoModelForCausalLM.from_pretrained(folder)
    network.save_pretrained(folder.with_name("shards"), max_shard_size="100KB")
    (folder / "model.safetensors").unlink()
    shutil.copytree(folder.with_name("shards"), folder, dirs_exist_ok=True)


def add_stray(folder):
    save_file({"head": torch.ones(3)}, folder / "value_head.safetensors")


def as_adapter(folder):
    (folder / "config.json").unlink()
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text('{"base_model_name_or_path": "lab/base"}')


def hash_of(folder, pattern):
    paths = [folder / "config.json", *sorted(folder.glob(pattern))]
    digests = b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    return f"sha256:{hashlib.sha256(digests).hexdigest()}"


@pytest.mark.parametrize(
    ("save", "pattern"),
    [(str, "*.safetensors"), (as_shards, "*.safetensors"), (as_pickle, "pytorch_model*.bin")],
)
def test_a_folders_hash_is_of_its_config_and_the_weights_that_are_loaded(folder, save, pattern):
    save(folder)
    expected = hash_of(folder, pattern)
    assert locate(str(folder)).commit_hash == expected
    add_stray(folder)
    assert locate(str(folder)).commit_hash == expected


def test_a_changed_pickle_is_noticed_beside_a_stray_file(folder):
    as_pickle(folder)
    add_stray(folder)
    pinned = locate(str(folder)).commit_hash
    weights = torch.load(folder / "pytorch_model.bin")
    torch.save({key: 2 * value for key, value in weights.items()}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="not those that the run was made with"):
        locate_pinned(str(folder), pinned)


@pytest.mark.parametrize("save", [str, as_pickle])
def test_a_run_pinned_by_every_safetensors_file_finds_its_folder(folder, save):
    save(folder)
    add_stray(folder)
    info = identify(Source(str(folder), hash_of(folder, "*.safetensors"))).info
    assert load_network(info, "float32", CPU).num_parameters() == info.parameters


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Serves `folder`, and points this process and its children at it, with an empty cache."""
    server, cache = MockHub(), str(tmp_path / "cache")
    server.repositories[NAME] = folder
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", cache)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_CACHE", cache)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    yield server
    server.shutdown()
    server.server_close()


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def test_the_hub_is_asked_for_nothing_but_the_pinned_files(hub, folder):
    with without_hub_kernels():  # merely importing GPT-Neo's code asks for them
        tiny.make_model(folder, "gpt_neo")
    as_pickle(folder)  # Transformers would have it converted
    (folder / "training_args.bin").write_text("not needed")
    edit_config(folder, attn_implementation="lab/attention-kernel")
    script = f"from tests.compute.plain import load_fast; load_fast({NAME!r})"
    subprocess.run([sys.executable, "-c", script], check=True)
    files = ["config.json", "pytorch_model.bin", "tokenizer.json", "tokenizer_config.json"]
    assert hub.requests[0] == f"HEAD /{NAME}/resolve/main/config.json"
    assert {request.split()[1] for request in hub.requests} == {
        f"/{NAME}/resolve/main/config.json",
        f"/api/models/{NAME}/tree/{COMMIT}",
        *(f"/{NAME}/resolve/{COMMIT}/{file}" for file in files[1:]),
    }


@pytest.mark.parametrize("method", ["mxfp4", "fp8", "gptq", "bitsandbytes"])
def test_a_quantised_checkpoint_is_refused_before_its_weights_are_fetched(hub, folder, method):
    edit_config(folder, quantization_config={"quant_method": method})
    for name in (NAME, str(folder)):
        with pytest.raises(ModelError, match="quantised"):
            identify(locate(name))
    assert all(NAME in request and "safetensors" not in request for request in hub.requests)


@pytest.mark.parametrize("architecture", ["gpt2", "mixtral", "mistral3"])
def test_a_configs_wishes_for_the_form_of_a_pass_change_no_number(
    tiny_models, architecture, tmp_path, caplog
):
    folder = shutil.copytree(tiny_models(architecture), tmp_path / "model")
    wishes = {"return_dict": False, "torchscript": True, "use_cache": False}
    wishes |= {f"output_{what}": True for what in ("attentions", "hidden_states", "router_logits")}
    wishes |= {"tie_last_hidden_states": False, "chunk_size_feed_forward": 7}
    wishes |= {"experts_implementation": "sonicmoe", "quantization_config": None}
    if text := json.loads((folder / "config.json").read_text()).get("text_config"):
        wishes["text_config"] = text | wishes
    edit_config(folder, **wishes)
    db, options = nmph_db.connect(tmp_path / "store.db"), QUICK | {"lesion": "0.1"}
    run = db.run(folder, "edited", **options)
    assert run.verify(samples=1).passed and "runs without" not in caplog.text
    assert_same_results(run, db.run(tiny_models(architecture), **options), tolerance=0)


@pytest.mark.parametrize("revision", [None, COMMIT])
@pytest.mark.parametrize("save", [str, as_shards, as_pickle])
def test_a_downloaded_model_works_offline(hub, folder, monkeypatch, save, revision):
    save(folder)
    huggingface_hub.HfApi().snapshot_download(NAME, revision=revision)  # what `hf download` calls
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    info = identify(locate(NAME, revision)).info
    assert info.commit_hash == COMMIT
    assert load_network(info, "float32", CPU).num_parameters() == info.parameters
    assert not hub.requests
    if revision:  # nothing says that this commit is `main`
        with pytest.raises(ModelError, match=f"give it as the revision: {COMMIT}"):
            locate(NAME)


@pytest.mark.parametrize("lost", ["*00002-of*", "model*", "tokenizer*", "*"])
def test_missing_files_name_the_commit_and_the_command(hub, folder, monkeypatch, lost):
    as_shards(folder)
    info = identify(locate(NAME)).info
    snapshot = load_network(info, "float32", CPU).name_or_path
    for path in folder.glob(lost):
        (Path(snapshot) / path.name).unlink(missing_ok=True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=f"hf download {NAME} --revision {COMMIT}"):
        load_network(info, "float32", CPU)


@pytest.mark.parametrize("with_config", [False, True])
def test_an_adapter_alone_is_refused(hub, folder, model, with_config):
    as_adapter(folder)
    if with_config:
        shutil.copy(f"{model}/config.json", folder)
    for name in (NAME, str(folder)):
        with pytest.raises(ModelError, match=r"holds an adapter.*Merge it"):
            identify(locate(name))


def test_an_adapter_beside_whole_weights_is_never_applied(folder, monkeypatch, caplog):
    (folder / "adapter_config.json").write_text("{}")
    info = identify(locate(str(folder))).info
    if not is_peft_available():
        load_network(info, "float32", CPU)
        assert "runs without the adapter" in caplog.text
    monkeypatch.setattr("nmph_db.lm.loading.is_peft_available", lambda: True)
    with pytest.raises(ModelError, match="holds an adapter"):
        load_network(info, "float32", CPU)


def test_an_unknown_model_or_revision_is_named(hub):
    with pytest.raises(ModelError, match="There is no model 'lab/other'"):
        locate("lab/other")
    with pytest.raises(ModelError, match="has no revision 'v2'"):
        locate(NAME, "v2")
