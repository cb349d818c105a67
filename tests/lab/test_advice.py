"""Why a run does not move, and whether the command that `nmph status` offers helps."""

import json
import shlex
import shutil
import subprocess
import traceback

import pytest

import nmph_db
from nmph_db.display import cause_of
from nmph_db.errors import ModelError
from nmph_db.runner import models
from nmph_db.store.queue import planning, refusals
from nmph_db.store.queue.leases import Commit, NewTask, Queue
from tests.analysis.synthetic import Synthetic
from tests.helpers import nmph
from tests.lab.conftest import QUICK, assert_no_password
from tests.lab.mishaps import CUDA_ERROR, fail, hanging, impatient, traceback_of  # noqa: F401

AWKWARD = "--it's $HOME; `x` *"


def advice(url):
    return json.loads(nmph("status", "--json", "--db", url).out)["advice"]


def kinds(url):
    return [(each["kind"], each["runs"]) for each in advice(url)]


def follow(command):
    """Run a command, with its words as a real shell reads them."""
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert nmph(*words.splitlines()[1:]).code == 0


def test_workers_say_why_they_cannot_take_a_run(db, url, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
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
    assert str(error.value) in text and refused["remedy"] in text and "nmph worker" not in text
    assert (run.failures(), db.check().problems) == ([], [])

    run.copy_to(tmp_path / "other.db")
    assert kinds(tmp_path / "other.db") == [("no_worker", [AWKWARD])]
    hidden.rename(folder)
    follow(refused["remedy"])
    assert (run.status, advice(url)) == ("complete", [])


def test_a_worker_that_crashes_on_a_model_says_why_first(db, url, model, monkeypatch):
    db.submit(model, "big", **QUICK)

    def preload(*_):
        raise RuntimeError(CUDA_ERROR)

    monkeypatch.setattr(models, "preload", preload)
    with pytest.raises(RuntimeError):
        nmph("worker", "--until-idle", "--db", url)
    assert [each["cause"] for each in advice(url)] == [f"RuntimeError: {CUDA_ERROR}"]


def test_a_refusal_is_no_result_and_ends_with_a_claim(db, url, monkeypatch):
    monkeypatch.setattr(refusals, "MOST_KEPT", 2)
    made, able = Synthetic(db.store, "r"), Queue(db.store, "cpu", 60)
    able.commit(able.claim(made.id, 0), Commit(then=[[NewTask("calibrate", {})]]))
    for number in range(3):
        queue = Queue(db.store, f"cuda:{number}", 60)
        queue.refuse(queue.fronts()[0], f"cause {number} \0\ud83d")
    assert [each["cause"] for each in advice(url)] == ["cause 1 ?", "cause 2 ?"]
    assert planning.stage_result(db.store, made.id, "calibrate") == {}
    able.claim(made.id, 1)
    able.hand_back()
    assert kinds(url) == [("not_taken", ["r"])]


def test_a_worker_is_advised_only_where_it_would_help(db, url):
    made = {name: Synthetic(db.store, name) for name in ("failed", "cancelled", "given up")}
    for name in ("failed", "given up"):
        fail(db, made[name].id)
    db["cancelled"].cancel()
    db["given up"].cancel()
    failures = [("failed", ["failed"]), ("failed", ["given up"])]
    assert kinds(url) == failures
    assert [each["remedy"] for each in advice(url)] == [
        shlex.join(["nmph", "resume", "--db", db.url, "--", "failed"]),
        None,
    ]

    first, _ = Synthetic(db.store, "first"), Synthetic(db.store, "second")
    assert kinds(url) == [*failures, ("no_worker", ["first", "second"])]
    assert advice(url)[-1]["remedy"] == shlex.join(["nmph", "worker", "--db", db.url])
    worker = Queue(db.store, "cpu", 60)
    assert kinds(url) == [*failures, ("not_taken", ["first", "second"])]
    assert advice(url)[-1]["remedy"] is None
    worker.announce(first.id)
    assert kinds(url) == failures
    follow(advice(url)[0]["remedy"])  # it leaves the work to the worker
    assert db["failed"].status == "interrupted"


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
