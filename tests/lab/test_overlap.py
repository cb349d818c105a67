"""A worker commits one task while it computes the next, and no guarantee is the worse for it."""

import signal

import psycopg
import pytest

import nmph_db
from nmph_db.store.queue.leases import Queue
from tests.lab.conftest import QUICK, count, submit
from tests.lab.faults import AtCommit, Pause, SayComputed, endless_lease
from tests.lab.processes import wait_until

RUNNING = "tasks where state = 'running'"


class RefusedCommit(AtCommit):
    def act(self):
        raise RuntimeError("the rows are on fire")


def overlapping(start, url, go, *options, faults=()):
    """A worker whose first commit of trials waits for `go`, and that has computed the second."""
    hold = [SayComputed("trials"), Pause("trials", until=go), *faults]
    worker = start("worker", "--until-idle", *options, "--db", url, faults=hold)
    worker.wait_until(lambda: worker.err.count("computed") == 2, "it computed the next task")
    return worker


def test_both_leases_are_renewed(db, url, model, start, tmp_path, assert_whole):
    submit(model, url)
    worker = overlapping(start, url, tmp_path / "go", "--lease=1")
    ends = f"select lease_expires_at as at from {RUNNING} order by number"
    first = db.sql(ends)["at"]
    assert len(first) == 2
    wait_until(lambda: (db.sql(ends)["at"] > first).all(), "both leases were renewed")
    assert (db["lab"].trials().empty, worker.err.count("computed")) == (True, 2)
    (tmp_path / "go").touch()
    assert "taken over" not in worker.succeed().err
    assert_whole(db)


@pytest.mark.parametrize(
    ("url", "number"),
    [("sqlite", signal.SIGINT), ("postgresql", signal.SIGINT), ("postgresql", signal.SIGKILL)],
    indirect=["url"],
)
def test_a_stop_costs_two_tasks_at_most(db, url, model, start, tmp_path, assert_whole, number):
    submit(model, url)
    worker = overlapping(start, url, tmp_path / "go", faults=[endless_lease])
    worker.send(number)
    (tmp_path / "go").touch()
    worker.finish()
    if number == signal.SIGINT:  # the commit under way is let finish
        assert (count(db, "work_log where stage = 'trials'"), count(db, RUNNING)) == (1, 0)
    heir = start("worker", "--until-idle", "--db", url, faults=[SayComputed("trials")]).succeed()
    computed = worker.err.count("computed") + heir.err.count("computed")
    assert computed - count(db, "tasks where stage = 'trials'") in (1, 2)
    assert_whole(db)


def test_a_lease_lost_in_the_background_drops_only_that_task(
    db, url, model, start, tmp_path, assert_whole
):
    submit(model, url)
    worker = overlapping(start, url, tmp_path / "go")
    db.sql(
        "update tasks set state = 'pending', lease_token = null"
        " where state = 'running' and number = 0",
        write=True,
    )
    (tmp_path / "go").touch()
    said = worker.succeed().err
    assert said.count("was taken over") == 1
    assert said.count("computed") == count(db, "tasks where stage = 'trials'") + 1
    assert_whole(db)


def test_an_error_in_the_background_is_its_own_tasks(db, url, model, start, assert_whole):
    submit(model, url)
    faults = [SayComputed("trials"), RefusedCommit("trials", 1, "inside")]
    said = start("worker", "--until-idle", "--db", url, faults=faults).succeed().err
    assert said.count("A trials task of lab failed: the rows are on fire") == 1
    assert said.count("computed") == count(db, "tasks where stage = 'trials'") + 1
    assert_whole(db)


def test_an_interrupt_calls_off_a_commit_that_is_stuck(postgres_url, model, start, assert_whole):
    submit(model, postgres_url)
    db = nmph_db.connect(postgres_url)
    with psycopg.connect(postgres_url) as admin:
        admin.execute("LOCK TABLE similarities IN SHARE MODE")
        worker = start("worker", "--db", postgres_url)
        blocked = "pg_stat_activity where datname = current_database() and wait_event = 'relation'"
        worker.wait_until(lambda: count(db, blocked), "its commit is stuck")
        assert count(db, RUNNING) == 2
        worker.send(signal.SIGTERM)
        assert worker.finish().code == 130
        assert (count(db, RUNNING), count(db, "trials"), db.status()["workers"]) == (0, 0, [])
    start("worker", "--until-idle", "--db", postgres_url).succeed()
    assert_whole(db)


def test_a_worker_does_not_take_over_its_own_uncommitted_task(db, model):
    db.submit(model, **QUICK)
    queue = Queue(db.store, "cpu", 60)
    (front,) = queue.fronts()
    claim = queue.claim(front.run_id, front.wave)
    db.sql("update tasks set lease_expires_at = '2000-01-01 00:00:00'", write=True)
    assert queue.claim(front.run_id, front.wave, besides=claim) is None
