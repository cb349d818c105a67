"""The commands, and what each kind of bad input gets."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from IPython.lib.pretty import pretty

import nmph_db
from nmph_db.cli import demo
from tests import tiny
from tests.helpers import SEARCH_ONLY, flags, nmph

SMALL = flags(SEARCH_ONLY)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(result, *causes):
    assert result.code == 2 and not result.out
    assert "Traceback" not in result.err and result.err.count("Error:") == 1
    assert all(cause in result.err for cause in causes), result.err


def test_run_ls_show_and_extend(model):
    first = nmph("run", model, "--name", "[bold]a", "--layer", "-2", "--tags", "t", *SMALL)
    assert (first.code, first.out.splitlines()[0]) == (0, "[bold]a: complete, 12 pairs")
    assert "search done" in first.err
    assert "[bold]a" in nmph("ls").out and "[bold]a" not in nmph("ls", "--tag", "other").out
    assert json.loads(nmph("ls", "--json").out)[0]["layer"] == 3
    assert nmph("extend", "[bold]a", "--repetitions", "2-4", "--control").code == 0
    shown = nmph("show", "[bold]a")
    assert shown.code == 0 and "1-4" in shown.out and "paired against novel" in shown.out
    refused(nmph("extend", "[bold]a"), "Say what to add")


def test_repeating_a_command_resumes_and_another_config_is_refused(url, model):
    command = ["run", model, "--name", "a", "--db", url, *SMALL]
    assert nmph("submit", *command[1:]).out == "a: queued\n"
    assert nmph(*command, "--layer", "4", "--tags", "later").code == 0
    run = nmph_db.connect(url)["a"]
    assert (run.status, run.tags) == ("complete", ("later",))
    run.extend(per_group=4)
    assert nmph(*command).code == 0
    refused(nmph(*command, "--seed", "5"), "seed: stored 0, requested 5")
    assert len(run.config_history) == 2


def test_a_study_is_stored_whole_or_not_at_all(model, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(f'model = "{model}"\nname = "at{{layer}}"\n[matrix]\nlayer = [1, 9]')
    refused(nmph("run", "--config", study, *SMALL), "Layer 9")
    assert nmph_db.connect().runs().empty
    study.write_text(study.read_text().replace("[1, 9]", "[1, 2]"))
    assert nmph("run", "--config", study, *SMALL).code == 0
    assert nmph_db.connect().runs(status="complete").name.tolist() == ["at1", "at2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--layer", "5"], "layers 0 to 4"),
        (["--repetitions", "256"], "at most 255 repetitions"),
        (["--interference-repetitions", "256"], "at most 255 repetitions"),
        (["--repetitions", "1-1000000000"], "limits"),
        (["--per-grup", "3"], "--per-group"),
        (["--vocabulary", "wordent"], "Did you mean 'wordnet'"),
        (["--pairs", "absent.csv"], "absent.csv"),
        (["--device", "cuda:99"], "no device cuda:99"),
        (["--device", "gpu"], "Unknown device"),
        (["--revision", "main"], "local folder"),
        (["--name", " "], "not blank"),
        (["--db", "no/such/folder.db"], "does not exist"),
        (["--db", "."], "not a file"),
        (["--db", "mysql://localhost/x"], "postgresql://"),
    ],
)
def test_bad_options_leave_no_run(model, arguments, cause):
    refused(nmph("run", model, *arguments), cause)
    assert nmph_db.connect().runs().empty


def test_an_unwritable_folder(model, tmp_path):
    # Root may write anywhere but in /proc and /sys.
    (tmp_path / "locked").mkdir(0o555)
    folder = "/proc" if os.geteuid() == 0 else tmp_path / "locked"
    result = nmph("run", model, "--db", f"{folder}/store.db")
    assert result.code != 0 and "store.db" in result.err and "Traceback" not in result.err
    refused(nmph("demo", "--out", f"{folder}/report"), "Cannot write")


def test_bad_models_leave_no_run(model, tiny_models, tmp_path):
    refused(nmph("run", tiny_models("bert")), "encoder model")
    refused(nmph("run", "./nowhere"), "no model folder")
    refused(nmph("run", "not a model name"), "There is no model")
    refused(nmph("run"), "'model' is required")
    broken = shutil.copytree(model, tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"cut short")
    refused(nmph("run", broken), "Cannot load")
    deeper = shutil.copytree(model, tmp_path / "deeper") / "config.json"
    deeper.write_text(json.dumps(json.loads(deeper.read_text()) | {"num_hidden_layers": 5}))
    refused(nmph("run", deeper.parent), "would be random")
    assert nmph_db.connect().runs().empty


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [(401, "GatedRepo", "is gated"), (404, "RepoNotFound", "There is no model")],
)
def test_gated_and_unknown_models(tmp_path, status, code, cause):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-m", "nmph_db", "run", "some/model"],
            env=os.environ | settings | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1"},
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
    assert nmph_db.connect().runs().empty


def test_a_runner_refuses_other_weights_tokenizers_and_methods(tmp_path):
    folder = tiny.make_model(tmp_path / "model")
    assert nmph("submit", folder, "--name", "a", *SMALL).code == 0
    tiny.make_model(folder, seed=1)
    refused(nmph("resume", "a"), "not those that the run was made with")
    refused(nmph("run", folder, "--name", "a", *SMALL), "not those that the run was made with")
    tiny.make_model(folder)
    spelling = tmp_path / "model" / "tokenizer.json"
    spelling.write_text(spelling.read_text().replace('"cat"', '"kit"'))
    refused(nmph("resume", "a"), "tokenizer")
    tiny.make_model(folder)
    db = nmph_db.connect()
    db.sql("update runs set method_version = method_version + 1", write=True)
    refused(nmph("resume", "a"), "method version")
    db.sql("update runs set method_version = method_version - 1", write=True)
    assert nmph("resume", "a").code == 0


@pytest.mark.slow
def test_the_demo_ends_with_a_report(model, monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "MODEL", model)
    small = {"repetitions": "1-10,20,30", "per_group": 2, "patience": 1, "interference_sample": 9}
    monkeypatch.setattr(demo, "OPTIONS", demo.OPTIONS | small)
    result = nmph("demo")
    assert result.code == 0 and "nmph ui" in result.out and "nmph shell" in result.out
    run = nmph_db.connect()["demo"]
    assert set(run.trials(None).condition) == set(run.conditions) > {"random", "list", "rearranged"}
    answers = nmph_db.analysis.answers(run)
    assert answers.declared.tolist() == ["before"] * 2 and len(result.out.splitlines()) <= 15
    for text in (result.out, nmph("show", "demo").out.partition("\nrun ")[0], pretty(run)):
        assert all(sentence in text for sentence in answers.sentence)
    for name in ("index.html", "figures/accuracy.png", "figures/change.png"):
        assert (tmp_path / "nmph-demo" / name).stat().st_size > 1000


def test_ls_imports_nothing_heavy(db):
    script = (
        "import sys; from nmph_db.cli import app; app(sys.argv[1:], standalone_mode=False);"
        "print(sorted({'torch', 'pandas', 'alembic', 'matplotlib'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, "ls", "--db", db.url]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[1].startswith("full") and lines[-1] == "[]"


def test_verify_passes_on_true_values(db):
    result = nmph("verify", "full", "--db", db.url, "--samples", "3")
    assert result.code == 0 and "unpaired similarity" in result.out


@pytest.mark.parametrize(
    ("damage", "quantity"),
    [
        (
            "update similarities set similarity = similarity * 0.999 where layer = 2",
            "paired similarity",
        ),
        ("update similarities set similarity = 0 where condition_id = 2", "unpaired similarity"),
        ("delete from similarities where layer = 1", "novel similarity"),
        ("update trials set target_logprob = target_logprob - 0.01", "log-probability"),
        ("update trials set predicted_id = 7", "prediction"),
        ("update trials set target_rank = target_rank + 50", "rank"),
        ("update trials set correct = not correct where pair_id = 3", "correctness of every trial"),
        (
            "update pairs set initial_similarity = 0.9 where pair_id = 3",
            "first trial of every pair",
        ),
        ("update pairs set similarity_group = 0.2 where pair_id = 3", "group of every pair"),
        ("update search_steps set similarity = similarity * 0.99", "search step"),
        ("update interferences set interference = interference * 0.99", "interference"),
        ("update survey_pairs set similarity = similarity * 0.99", "survey similarity"),
        ("update survey_pairs set interference = interference * 0.99", "survey interference"),
    ],
)
def test_verify_fails_on_altered_values(finished, damage, quantity):
    finished.copy_to("nmph.db")
    nmph_db.connect().sql(damage, write=True)
    result = nmph("verify", "full", "--samples", "3")
    (line,) = [line for line in result.out.splitlines() if line.strip().startswith(f"{quantity} ")]
    assert result.code == 1 and line.endswith("False")


def test_a_supplied_column_is_not_mistaken_for_interference_levels(model, tmp_path):
    rows = ["x,y,level", "cat,dog,a", "moon,earth,a", "river,shirt,b", "width,garden,b"]
    (tmp_path / "mine.csv").write_text("\n".join(rows))
    options = {"repetitions": "1-3", "interference_sample": 9, "groups": "-1:1:2"}
    run = nmph_db.connect().run(model, pairs="mine.csv", **options)
    with pytest.warns(nmph_db.analysis.AnalysisWarning):
        ours, own = (nmph_db.analysis.change(run, by=name) for name in ("level", "supplied_level"))
    assert ours.level.tolist() == ["low", "mid", "high"]
    assert own[["supplied_level", "n"]].values.tolist() == [["a", 2], ["b", 2]]
