"""`weights` reaches the model from every command that computes."""

import pytest
import torch
from transformers import AutoModelForCausalLM

import nmph_db
from nmph_db.lm import weights
from tests import tiny
from tests.helpers import SEARCH_ONLY, assert_same_results, flags, nmph


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    folder = tiny.make_model(tmp_path_factory.mktemp("half"))
    AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    return folder


def test_every_command_takes_compact_weights(half, tmp_path):
    db, options = nmph_db.connect(tmp_path / "store.db"), SEARCH_ONLY | {"per_group": 1}

    def compactly(*arguments):
        nmph_db.free_model()
        finished = nmph(*arguments, "--db", db.url, "--weights=compact")
        assert finished.code == 0 and "has compact weights" in finished.err, finished.err

    compactly("run", half, "--name=compact", *flags(options))
    compactly("extend", "compact", "--repetitions=2")
    db["compact"].extend(repetitions=3, queue=True)
    compactly("resume", "compact")
    db["compact"].extend(lesion="0.1", queue=True)
    compactly("worker", "--until-idle")
    compactly("verify", "compact", "--samples=1")
    options |= {"repetitions": "1-3", "lesion": "0.1", "progress": False}
    assert_same_results(db["compact"], db.run(half, "full", weights="full", **options))
    launch = nmph("launch", "--local", "--dry-run", "--db", db.url, "--weights=compact")
    assert "--weights=compact" in launch.out


@pytest.mark.parametrize(("weights", "cause"), [("half", "Unknown"), ("compact", "in float32")])
def test_weights_that_cannot_be_had_leave_no_run(model, tmp_path, weights, cause):
    db = nmph_db.connect(tmp_path / "store.db")
    with pytest.raises(nmph_db.InputError, match=cause):
        db.run(model, weights=weights)
    assert db.runs().empty


def test_a_torch_that_cannot_have_compact_weights_gets_full_ones(monkeypatch, caplog):
    size, cpu = weights.Footprint("bfloat16", 10**15, 10**15 // 2), torch.device("cpu")
    assert weights.choose_weights("huge", size, "float32", cpu, "auto") == "compact"
    monkeypatch.setattr(torch.Tensor, "_make_wrapper_subclass", None, raising=False)
    assert weights.choose_weights("huge", size, "float32", cpu, "auto") == "full"
    assert torch.__version__ in caplog.text
    with pytest.raises(nmph_db.ModelError, match="Use auto or full"):
        weights.choose_weights("huge", size, "float32", cpu, "compact")
