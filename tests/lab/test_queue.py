"""Which work a worker takes, what happens when it fails, and cancel, rm and status."""

import json
import shutil
import signal
from datetime import datetime

import pytest

import nmph_db
from nmph_db.store.queue.leases import MAX_STRIKES, Queue
from tests.helpers import nmph
from tests.lab.conftest import QUICK, count, submit
from tests.lab.faults import Failing, Pause


@pytest.fixture
def models(model, tmp_path):
    """Two models, `one` and `two`, that a test may damage."""
    return [shutil.copytree(model, tmp_path / name) for name in ("one", "two")]


def statuses(db):
    return dict(db.runs()[["name", "status"]].to_numpy())


def test_failing_work_is_marked_blocks_nothing_and_is_retried(db, url, model, start, assert_whole):
    submit(model, url)
    db.submit(model, "other", **QUICK)
    start("worker", "--until-idle", "--db", url, faults=[Failing("survey", "lab")]).succeed()
    assert statuses(db) == {"lab": "failed", "other": "complete"}
    assert all("Traceback" in text and "on fire" in text for text in db["lab"].failures())
    assert "RuntimeError: the tensor is on fire" in nmph("show", "lab", "--db", url).out
    assert "failed:" not in start("worker", "--until-idle", "--db", url).succeed().err
    assert db["lab"].status == "failed"

    again = start("resume", "lab", "--db", url, faults=[Failing("survey")]).finish()
    assert again.code == 1
    assert "lab failed. RuntimeError: the tensor is on fire" in again.err
    start("resume", "lab", "--db", url).succeed()
    assert db["lab"].failures() == []
    assert_whole(db)


@pytest.mark.parametrize(("errors", "status"), [(2, "complete"), (3, "failed")])
def test_a_task_has_three_tries(db, url, model, start, errors, status):
    run = db.submit(model, "flaky", **QUICK)
    fault = Failing("calibrate", times=errors, message="a NUL \0 and half an emoji \ud83d")
    start("worker", "--until-idle", "--db", url, faults=[fault]).succeed()
    assert run.status == status
    assert len(run.failures()) == (status == "failed")


def test_a_task_whose_holders_keep_dying_fails(db, model):
    run = db.submit(model, "too big", **QUICK)
    queue = Queue(db.store, "cpu", 60)
    (front,) = queue.fronts()
    for _ in range(MAX_STRIKES):
        assert queue.claim(front.run_id, front.wave)
        db.sql("update tasks set lease_expires_at = '2000-01-01 00:00:00'", write=True)
    assert queue.claim(front.run_id, front.wave) is None
    assert run.status == "failed"
    assert "out of memory" in run.failures()[0]
    assert run.resume(progress=False).status == "complete"


def test_a_worker_with_a_broken_gpu_stops_and_fails_nothing(model, start, tmp_path):
    db = nmph_db.connect(tmp_path / "nmph.db")
    db.submit(model, "first", **QUICK)
    db.submit(model, "second", **QUICK)
    fault = Failing("search", message="CUDA error: an illegal memory access was encountered")
    finished = start("worker", faults=[fault]).finish()
    assert (finished.code, "no longer use its GPU" in finished.err) == (1, True)
    assert statuses(db) == {"first": "interrupted", "second": "queued"}


def test_a_worker_leaves_a_model_that_it_cannot_load_to_others(db, url, models, start):
    db.submit(models[0], "far", **QUICK)
    db.submit(models[1], "near", **QUICK)
    hidden = models[0].rename(models[0].with_name("hidden"))
    code, _, said = start("worker", "--until-idle", "--db", url).finish()
    assert (code, "Error: Work is left in far," in said) == (1, True)
    assert said.count("Leaving far to other workers. There is no model folder") == 1
    assert statuses(db) == {"far": "queued", "near": "complete"}
    hidden.rename(models[0])
    start("worker", "--until-idle", "--db", url).succeed()
    assert db["far"].status == "complete"


def test_a_worker_prefers_its_loaded_model(models, start, tmp_path):
    db = nmph_db.connect(tmp_path / "nmph.db")
    for index in range(4):
        db.submit(models[index % 2], f"run{index}", **QUICK)
    assert start("worker", "--until-idle").succeed().err.count("Loading") == 2
    order = "select name from runs join work_log on run_id = id group by name"
    names = db.sql(f"{order} order by min(committed_at)").name.tolist()
    assert names == ["run0", "run2", "run1", "run3"]


@pytest.mark.parametrize(
    ("filters", "done"),
    [
        (["--run=b"], "b"),
        (["--run=a", "--run=c"], "ac"),
        (["--model=TWO"], "bc"),
        (["--model=two", "--run=a", "--run=c"], "c"),
    ],
)
def test_filters(models, tmp_path, filters, done):
    db = nmph_db.connect(tmp_path / "store.db")
    for name, folder in zip("abc", [*models, models[1]], strict=True):
        db.submit(folder, name, **QUICK)
    assert nmph("worker", "--until-idle", *filters, "--db", db.url).code == 0
    assert statuses(db) == {name: "complete" if name in done else "queued" for name in "abc"}


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--run=frist", "Did you mean 'first'"),
        ("--model=nothing", "No run uses a model named"),
        ("--lease=0", "A lease lasts"),
        ("--device=gpu", "Unknown device"),
    ],
)
def test_a_worker_refuses_bad_input(model, tmp_path, flag, message):
    db = nmph_db.connect(tmp_path / "store.db")
    db.submit(model, "first", **QUICK)
    refused = nmph("worker", "--until-idle", flag, "--db", db.url)
    assert (refused.code, message in refused.err) == (2, True)
    assert db.status()["workers"] == []


def test_a_waiting_worker_takes_later_work_and_signs_off(db, url, model, start):
    worker = start("worker", "--db", url)
    worker.wait_until(lambda: db.status()["workers"], "it registered")
    assert db.status()["workers"][0]["state"] == "idle"
    run = db.submit(model, "later", **QUICK)
    worker.wait_until(lambda: run.status == "complete", "the run is complete")
    worker.send(signal.SIGTERM)
    assert worker.finish().code == 130
    assert db.status()["workers"] == []


def test_cancel_stops_a_run_and_resume_finishes_it(db, url, model, start, tmp_path, assert_whole):
    submit(model, url)
    child = start("resume", "lab", "--db", url, faults=[Pause("trials", 2, until=tmp_path / "go")])
    child.wait_to_say("paused")
    assert nmph("cancel", "lab", "--db", url).out == "lab: cancelled\n"
    commits = count(db, "work_log")
    (tmp_path / "go").touch()
    finished = child.finish()
    assert (finished.code, "lab was cancelled" in finished.err) == (1, True)
    db.work(progress=False)
    assert (db["lab"].status, count(db, "work_log")) == ("cancelled", commits)
    start("resume", "lab", "--db", url).succeed()
    assert_whole(db)


def test_rm_under_a_worker_leaves_no_row_and_the_worker_goes_on(db, url, model, start, tmp_path):
    submit(model, url)
    kept = db.submit(model, "kept", **QUICK)
    hold = Pause("interference", 2, until=tmp_path / "go")
    worker = start("worker", "--until-idle", "--db", url, faults=[hold])
    worker.wait_to_say("paused")
    assert nmph("rm", "lab", "--yes", "--db", url).out == "lab: deleted\n"
    (tmp_path / "go").touch()
    worker.succeed()
    assert statuses(db) == {"kept": "complete"}
    assert count(db, "trials") == len(kept.trials())
    assert db.check().problems == []


def test_rm_waits_for_a_commit_in_flight(postgres_url, model, start, tmp_path):
    submit(model, postgres_url)
    db = nmph_db.connect(postgres_url)
    hold = Pause("plan", 2, "inside", tmp_path / "go")
    worker = start("worker", "--until-idle", "--db", postgres_url, faults=[hold])
    worker.wait_to_say("paused")
    removal = start("rm", "lab", "--yes", "--db", postgres_url)
    blocked = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    removal.wait_until(lambda: count(db, f"{blocked} and query like 'SELECT%'"), "it waits")
    (tmp_path / "go").touch()
    removal.succeed()
    worker.succeed()
    assert (count(db, "runs"), count(db, "tasks")) == (0, 0)


@pytest.mark.parametrize(("answer", "code"), [("", 2), ("\n", 2), ("no\n", 2), ("Y\n", 0)])
def test_rm_asks_first(undisturbed, tmp_path, answer, code):
    db = nmph_db.connect(tmp_path / "store.db")
    undisturbed().copy_to(db)
    finished = nmph("rm", "lab", "--db", db.url, stdin=answer)
    assert (finished.code, "Delete 'lab' (complete" in finished.err) == (code, True)
    assert ("lab" in db) == bool(count(db, "similarities")) == bool(code)


def test_status_shows_runs_and_workers(db, url, model, start):
    submit(model, url)
    db.submit(model, "waiting", **QUICK)
    worker = start("worker", "--device=cpu", "--db", url, faults=[Pause("trials", 2)])
    worker.wait_to_say("paused")

    activity = json.loads(nmph("status", "--json", "--db", url).out)
    (lab, waiting), (shown,) = activity["runs"], activity["workers"]
    run = db["lab"]
    done, total = run.trials().pair_id.nunique(), len(run.pairs())
    assert 0 < done < total
    assert lab.pop("eta_seconds") > 0
    assert lab == {"name": "lab", "owner": run.owner, "status": "running", "workers": 1} | {
        "stage": "trials",
        "done": done,
        "total": total,
    }
    assert (waiting["status"], waiting["workers"], waiting["eta_seconds"]) == ("queued", 0, None)
    assert (shown["pid"], shown["device"], shown["run"]) == (worker.pid, "cpu", "lab")
    assert datetime.fromisoformat(shown["last_heartbeat"]) >= run.provenance["created_at"]

    lines = [line.split() for line in nmph("status", "--db", url).out.splitlines()]
    assert lines[1][:5] == ["lab", run.owner, "running", "trials", f"{done}/{total}"]
    assert lines[-1][:6] == [shown["host"], str(worker.pid), shown["user"], "cpu", "working", "lab"]

    worker.send(signal.SIGKILL)
    worker.finish()
    activity = db.status()
    assert activity["runs"][0]["status"] == "interrupted"
    assert activity["workers"][0]["state"] == "dead"


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_status_watches_until_ctrl_c(model, start, tmp_path, form):
    db = nmph_db.connect(tmp_path / "nmph.db")
    watcher = start("status", "--watch", *form)
    watcher.wait_until(lambda: watcher.out, "it printed")
    db.submit(model, "later", **QUICK)
    watcher.wait_until(lambda: "later" in watcher.out, "it showed the new run")
    watcher.send(signal.SIGINT)
    lines = watcher.succeed().out.splitlines()
    if form:
        assert [len(json.loads(line)["runs"]) for line in (lines[0], lines[-1])] == [0, 1]
    else:
        assert lines.count("No workers.") >= 2
