"""Why a run does not move, and whether the command that `nmph status` offers helps."""

import json
import shlex
import shutil
import signal
import subprocess
import traceback
from datetime import timedelta

import pytest
import safetensors.torch
from transformers import AutoTokenizer

import nmph_db
from nmph_db.display import cause_of
from nmph_db.errors import ModelError, NmphError
from nmph_db.runner import models
from nmph_db.store.queue import planning, refusals
from nmph_db.store.queue.leases import Commit, NewTask, Queue
from nmph_db.store.queue.presence import Scope
from tests.analysis.synthetic import Synthetic
from tests.helpers import flags, nmph
from tests.lab.conftest import QUICK, assert_no_password
from tests.lab.faults import HoldLoading, Pause, Signal, on_another_host
from tests.lab.mishaps import CUDA_ERROR, fail, hanging, impatient, traceback_of  # noqa: F401
from tests.lab.processes import wait_until

AWKWARD = "--it's $HOME; `x` *"


@pytest.fixture
def folder(model, tmp_path):
    """A second model, which a test may damage."""
    return shutil.copytree(model, tmp_path / "model")


def advice(url):
    return json.loads(nmph("status", "--json", "--db", url).out)["advice"]


def kinds(url):
    return [(each["kind"], each["runs"]) for each in advice(url)]


def follow(command):
    """Run a command, with its words as a real shell reads them."""
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert nmph(*words.splitlines()[1:]).code == 0


def test_workers_say_why_they_cannot_take_a_run(db, url, folder, tmp_path):
    run = db.submit(folder, AWKWARD, **QUICK)
    models.free_model()
    hidden = folder.rename(tmp_path / "hidden")
    for _ in range(2):
        assert nmph("worker", "--until-idle", "--device=cpu", "--db", url).code == 1
    with pytest.raises(ModelError) as error:
        run.resume(device="cpu")
    (refused,) = advice(url)
    assert (refused["kind"], refused["runs"], run.status) == ("refused", [AWKWARD], "queued")
    assert refused["cause"] == str(error.value)
    assert refused["summary"].count("(cpu") == 1
    text = nmph("status", "--db", url).out
    assert str(error.value) in text and refused["remedy"] in text
    assert (run.failures(), db.check().problems) == ([], [])

    run.copy_to(tmp_path / "other.db")
    assert kinds(tmp_path / "other.db") == [("no_worker", [AWKWARD])]
    hidden.rename(folder)
    follow(f"{refused['remedy']} --until-idle")
    assert (run.status, advice(url)) == ("complete", [])


def test_a_worker_that_crashes_on_a_model_says_why_first(db, url, model, monkeypatch):
    db.submit(model, "big", **QUICK)

    def preload(*_):
        raise RuntimeError(CUDA_ERROR)

    monkeypatch.setattr(models, "preload", preload)
    with pytest.raises(RuntimeError):
        nmph("worker", "--until-idle", "--db", url)
    assert [each["cause"] for each in advice(url)] == [f"RuntimeError: {CUDA_ERROR}"]


def test_a_refusal_is_no_result_and_ends_with_a_claim(db, url):
    made, able = Synthetic(db.store, "r"), Queue(db.store, "cpu", 60)
    able.commit(able.claim(made.id, 0), Commit(then=[[NewTask("calibrate", {})]]))
    for number in (1, 2):
        queue = Queue(db.store, f"cuda:{number}", 60)
        queue.refuse(queue.fronts()[0], f"cause {number} \0\ud83d")
    assert [each["cause"] for each in advice(url)] == ["cause 1 ?", "cause 2 ?"]
    assert planning.stage_result(db.store, made.id, "calibrate") == {}
    able.claim(made.id, 1)
    able.hand_back()
    assert kinds(url) == []


def test_an_unexpected_error_in_loading_holds_up_no_other_run(db, url, model, folder, monkeypatch):
    big, behind = db.submit(folder, "big", **QUICK), db.submit(model, "behind", **QUICK)

    def preload(info, *others, plain=models.preload):
        if info.name == str(folder):
            raise MemoryError
        plain(info, *others)

    monkeypatch.setattr(models, "preload", preload)
    assert nmph("worker", "--until-idle", "--db", url).code == 1
    assert (big.status, behind.status) == ("queued", "complete")
    assert [(each["runs"], each["cause"]) for each in advice(url)] == [(["big"], "MemoryError")]


def kill_while_loading(start, url, folder, *options, faults=()):
    worker = start("worker", *options, "--db", url, faults=[HoldLoading(folder), *faults])
    worker.wait_to_say("stuck")
    worker.send(signal.SIGKILL)
    worker.finish()


def test_a_run_whose_loading_kills_a_worker_is_named_and_goes_last(db, url, model, folder, start):
    for name, path in (("big", folder), ("big too", folder), ("behind", model)):
        db.submit(path, name, **QUICK)
    kill_while_loading(start, url, folder)
    assert kinds(url) == [("refused", ["big"]), ("no_worker", ["big too", "behind"])]
    assert db["behind"].status == "queued"
    kill_while_loading(start, url, folder)
    assert (db["behind"].status, kinds(url)) == ("complete", [("refused", ["big", "big too"])])
    start(*shlex.split(advice(url)[0]["remedy"])[1:], "--until-idle").succeed()
    assert (set(db.runs().status), advice(url), db.check().problems) == ({"complete"}, [], [])


def test_a_death_on_another_machine_is_known_when_its_lease_ends(postgres_url, folder, start):
    nmph_db.connect(postgres_url).submit(folder, "big", **QUICK)
    kill_while_loading(start, postgres_url, folder, "--lease=1", faults=[on_another_host])
    wait_until(lambda: kinds(postgres_url) == [("refused", ["big"])], "the death is known")


def test_loading_is_not_blamed_while_it_lasts_or_for_another_end(db, url, folder, start):
    db.submit(folder, "big", **QUICK)
    worker = start("worker", "--db", url, faults=[HoldLoading(folder)])
    worker.wait_to_say("stuck")
    assert advice(url) == []
    worker.send(signal.SIGTERM)
    worker.finish()
    assert kinds(url) == [("no_worker", ["big"])]
    start("worker", "--db", url, faults=[Signal("trials")]).finish()
    assert kinds(url) == [("no_worker", ["big"])]


def test_runs_of_one_cause_get_one_notice_and_are_retried_at_a_word(db, url, folder, start):
    runs = [db.submit(folder, name, **QUICK) for name in (AWKWARD, "second")]
    hidden = folder.rename(folder.with_name("hidden"))
    worker = start("worker", "--db", url)
    worker.wait_to_say("Leaving second")
    (notice,) = advice(url)
    with db.store.read() as connection:
        again = refusals.standing(connection)[0].at + timedelta(minutes=10)
    assert notice["runs"] == [AWKWARD, "second"] and f"{again:%H:%M}" in notice["action"]
    hidden.rename(folder)
    follow(notice["remedy"])
    worker.wait_until(lambda: all(run.status == "complete" for run in runs), "both are complete")
    assert (worker.err.count("Leaving"), advice(url)) == (2, [])


def test_a_run_in_the_foreground_is_no_worker_for_others(db, url, model, start):
    fail(db, db.submit(model, "failed", **QUICK).id)
    db.submit(model, "waiting", **QUICK)
    foreground = start("run", model, "--name=mine", *flags(QUICK), "--db", url, faults=[Pause()])
    foreground.wait_to_say("paused")
    assert kinds(url) == [("failed", ["failed"]), ("no_worker", ["waiting"])]
    follow(advice(url)[0]["remedy"])
    assert db["failed"].status == "complete"


def test_a_worker_counts_only_for_the_runs_that_it_takes(db, url, model):
    fail(db, db.submit(model, "failed", **QUICK).id)
    db.submit(model, "waiting", **QUICK)
    for scope in (Scope(run_names=["another"]), Scope(model_names=["another"])):
        Queue(db.store, "cpu", 60, scope)
    assert kinds(url) == [("failed", ["failed"]), ("no_worker", ["waiting"])]
    assert "--queue" not in advice(url)[0]["remedy"]
    Queue(db.store, "cpu", 60, Scope(model_names=[model]))
    assert kinds(url) == [("failed", ["failed"])]
    follow(advice(url)[0]["remedy"])  # it leaves the work to that worker
    assert (db["failed"].status, advice(url)) == ("interrupted", [])


@pytest.mark.parametrize("kind", ["failed", "refused"])
def test_an_overflow_is_not_advised_to_resume_and_cancelling_ends_the_alarm(db, url, folder, kind):
    """Float16 cannot hold one word of the run, or else any word, which loading finds."""
    (word,) = AutoTokenizer.from_pretrained(folder).encode(" cat", add_special_tokens=False)
    weights = safetensors.torch.load_file(file := folder / "model.safetensors")
    weights["model.embed_tokens.weight"][word if kind == "failed" else slice(None), 0] = 1e5
    safetensors.torch.save_file(weights, file, {"format": "pt"})
    options = {"pairs": [(" cat", " dog")], "repetitions": 1, "interference_sample": 0}
    assert db.run(folder, "full", **options).status == "complete"
    with pytest.raises(NmphError, match="not finite") as error:
        db.submit(folder, "half", dtype="float16", **options).resume()
    assert kinds(url) == [(kind, ["half"])]
    assert "nmph resume" not in str(error.value) + nmph("status", "--db", url).out
    if kind == "failed":
        with pytest.raises(nmph_db.MissingDataError) as lack:
            nmph_db.analysis.change(db["half"])
        assert "resume" not in str(lack.value)
    (failed,) = advice(url)
    follow(failed["remedy"])
    assert (db["half"].status, advice(url)) == ("cancelled", [])


def test_an_error_of_several_lines_is_shown_from_its_first(db, url):
    fail(db, Synthetic(db.store, "r").id)
    (failed,) = advice(url)
    assert failed["cause"] == f"RuntimeError: {CUDA_ERROR}"
    assert failed["traceback"] == db["r"].failures()[0]
    text = nmph("status", "--db", url).out
    assert all(line in text for line in CUDA_ERROR.splitlines())


@pytest.mark.parametrize(
    "message", ["plain", CUDA_ERROR, "Errors:\n\tfirst\n  second\n\nSee above.", "two\n\nparts"]
)
@pytest.mark.parametrize("earlier", [None, KeyError("an earlier\nerror")])
def test_the_cause_is_the_error_as_python_words_it(message, earlier):
    error = ValueError(message)
    expected = "".join(traceback.format_exception_only(error)).strip()
    assert cause_of(traceback_of(error, earlier)) == expected
    assert cause_of(message) == message


def test_a_long_cause_is_cut_at_its_end():
    for message in ("line\n" * 500, "word " * 5000):
        cause = cause_of(traceback_of(ValueError(f"first {message}")))
        assert cause.startswith("ValueError: first") and len(cause) < len(message)


def test_commands_leave_out_the_password_and_a_role_that_cannot_write(lab):
    with nmph_db.connect(lab.member_a) as db:
        Synthetic(db.store, "r")
    address = lab.reader.rpartition("@")[2]
    in_query = f"{lab.reader}?user={lab.roles['reader']}"
    for url, login in [
        (lab.reader, ""),
        (in_query, ""),
        (lab.member_b, f"{lab.roles['member_b']}@"),
    ]:
        (each,) = advice(url)
        assert shlex.split(each["remedy"])[2:] == ["--db", f"postgresql://{login}{address}"]
        assert_no_password(nmph("status", "--db", url).out)


@pytest.mark.parametrize("how", ["frozen", "locked"])
def test_status_ends_when_the_database_hangs(postgres, postgres_url, impatient, how):  # noqa: F811
    with hanging(postgres, postgres_url, how):
        stuck = nmph("status", "--db", postgres_url)
    assert (stuck.code, "does not answer" in stuck.err) == (1, True)


def test_status_shows_no_sql(postgres_url):
    with nmph_db.connect(postgres_url) as db:
        db.sql("alter table workers rename column expires_at to gone", write=True)
    said = nmph("status", "--db", postgres_url).err
    assert "expires_at does not exist" in said and "LINE" not in said
