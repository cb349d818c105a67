"""Several workers on one store, through deaths, freezes and outages."""

import random
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import nmph_db
from nmph_db.store.access.schema import REVISIONS
from tests.helpers import flags, nmph
from tests.lab.conftest import OPTIONS, QUICK, count, submit
from tests.lab.faults import (
    EnterMounts,
    FileSizeLimit,
    FreezeBetweenWrites,
    HoldTasks,
    Pause,
    Signal,
    SignalSoon,
    Together,
    endless_lease,
    is_stopped,
    on_another_host,
)
from tests.lab.processes import wait_until
from tests.postgres import Postgres


@contextmanager
def reading_throughout(url):
    """Query in a loop. Gives the trial counts seen, and fails if a snapshot is ever torn."""
    seen, stop = [], threading.Event()

    def read():
        with nmph_db.connect(url, read_only=True) as db:
            run = db["lab"]
            while not stop.wait(0.15):
                both = "(select count(*) from trials) t, (select count(*) from similarities) s"
                trials, similarities = db.sql(f"select {both}").iloc[0]
                assert similarities == trials * (run.model.layers + 1)
                assert db.status()["runs"][0]["status"] != "failed"
                seen.append(trials)

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            yield seen
        finally:
            stop.set()
            reader.result()


def test_four_workers_killed_at_random_with_a_reader(db, url, model, start, assert_whole):
    submit(model, url)
    chance, kills = random.Random(url.startswith("postgresql")), 0

    def worker(*faults):
        return start("worker", "--until-idle", "--lease=2", "--db", url, faults=faults)

    def doomed(elsewhere):
        death = SignalSoon(None, chance.randint(4, 9), "after", delay=chance.uniform(0, 0.03))
        return worker(death, *[on_another_host] * elsewhere)

    with reading_throughout(url) as seen:
        crew = [doomed(place % 2) for place in range(4)]
        while crew:
            ended = wait_until(lambda: [each for each in crew if not each.alive], "a worker ends")
            for child in ended:
                crew.remove(child)
                finished = child.finish()
                assert finished.code in (0, -signal.SIGKILL), finished.err
                assert "failed" not in finished.err
                if db["lab"].status != "complete":
                    assert finished.code == -signal.SIGKILL
                    kills += 1
                    crew.append(doomed(kills % 2))
    assert kills >= 4
    assert seen == sorted(seen)
    assert len(set(seen)) > 1
    assert_whole(db)


@pytest.mark.parametrize("strategy", ["gcg", "screen"])
def test_workers_share_every_stage(postgres_url, model, start, tmp_path, assert_whole, strategy):
    submit(model, postgres_url, f"--strategy={strategy}")
    db = nmph_db.connect(postgres_url)
    stages = ["search" if strategy == "gcg" else "screen", "trials", "survey"]
    holds = [HoldTasks(stage, tmp_path / stage) for stage in stages]
    crew = [start("worker", "--until-idle", "--db", postgres_url, faults=holds) for _ in range(2)]
    for stage in stages:
        held = f"tasks where state = 'running' and stage = '{stage}'"
        crew[0].wait_until(lambda held=held: count(db, held) == 2, f"both work on {stage}")
        (tmp_path / stage).touch()
    for child in crew:
        child.succeed()
    assert_whole(db)


@pytest.mark.parametrize(
    ("url", "stage"), [("sqlite", "trajectory"), ("postgresql", "trials")], indirect=["url"]
)
def test_a_frozen_worker_is_replaced_and_its_late_write_dropped(
    db, url, model, start, assert_whole, stage
):
    submit(model, url)
    command = ["worker", "--until-idle", "--db", url]
    frozen = start(*command, "--lease=1", faults=[FreezeBetweenWrites(stage)])
    frozen.wait_until(lambda: is_stopped(frozen), "it froze")
    wait_until(lambda: db.status()["workers"][0]["state"] == "silent", "it shows as silent")
    start(*command).succeed()
    commits = count(db, "work_log")
    frozen.send(signal.SIGCONT)
    assert "was taken over" in frozen.succeed().err
    assert count(db, "work_log") == commits
    assert_whole(db)


def test_a_late_write_loses_to_a_holder_that_has_not_committed_yet(
    db, url, model, start, tmp_path, assert_whole
):
    submit(model, url)
    command = ["worker", "--until-idle", "--db", url]
    frozen = start(*command, "--lease=1", faults=[FreezeBetweenWrites("calibrate")])
    frozen.wait_until(lambda: is_stopped(frozen), "it froze")
    heir = start(*command, faults=[Pause("calibrate", until=tmp_path / "go")])
    heir.wait_to_say("paused")
    frozen.send(signal.SIGCONT)
    frozen.wait_to_say("was taken over")
    assert db["lab"].range_sample().empty
    (tmp_path / "go").touch()
    assert "taken over" not in heir.succeed().err
    frozen.succeed()
    assert_whole(db)


def test_postgresql_ends_the_transaction_of_a_frozen_worker(
    postgres_url, model, start, assert_whole
):
    submit(model, postgres_url)
    command = ["worker", "--until-idle", "--db", postgres_url]
    frozen = start(*command, "--lease=2", faults=[Signal("trials", 2, "inside", signal.SIGSTOP)])
    frozen.wait_until(lambda: is_stopped(frozen), "it froze")
    start(*command).succeed()
    db = nmph_db.connect(postgres_url)
    assert db["lab"].status == "complete"
    frozen.send(signal.SIGCONT)
    assert "The database is back" in frozen.succeed().err
    assert_whole(db)


def test_sqlite_waits_for_a_frozen_writer_and_says_why(model, start, tmp_path, assert_whole):
    url = tmp_path / "nmph.db"
    submit(model, url)
    waiting = start("worker", faults=[Pause("search", until=tmp_path / "go")])
    waiting.wait_to_say("paused")
    frozen = start("worker", "--until-idle", faults=[Signal("search", 1, "inside", signal.SIGSTOP)])
    frozen.wait_until(lambda: is_stopped(frozen), "it froze")
    (tmp_path / "go").touch()
    waiting.wait_to_say("another process holds SQLite's lock")
    assert "running" in nmph("status", "--db", url).out
    waiting.send(signal.SIGTERM)
    assert waiting.finish().code == 130
    frozen.send(signal.SIGCONT)
    frozen.succeed()
    assert_whole(nmph_db.connect(url))


def test_heartbeats_keep_a_slow_task(db, url, model, start):
    db.submit(model, "slow", **QUICK)
    start("worker", "--lease=1", "--db", url, faults=[Pause()]).wait_to_say("paused")
    expiries = set()

    def renewed_for_longer_than_one_lease():
        expiries.update(db.sql("select lease_expires_at as at from tasks").to_numpy().ravel())
        return len(expiries) > 5

    wait_until(renewed_for_longer_than_one_lease, "the lease was renewed five times")


def test_workers_outlast_a_crash_of_the_server(postgres, model, start, tmp_path, assert_whole):
    server = Postgres()
    try:
        url = server.url(server.new_database())
        submit(model, url)
        outages = {"search": "inside", "trials": "before"}
        holds = [Pause(stage, 1, moment, tmp_path / stage) for stage, moment in outages.items()]
        crew = [start("worker", "--until-idle", "--db", url, faults=holds) for _ in range(2)]

        def wait_for_all(text, times):
            for child in crew:
                child.wait_until(lambda child=child: child.err.count(text) >= times, text)

        for times, stage in enumerate(outages, 1):
            wait_for_all("paused", times)
            server.crash()
            (tmp_path / stage).touch()
            wait_for_all("Waiting for the database", times)
            refused = nmph("status", "--db", url)
            assert (refused.code, "Cannot reach" in refused.err) == (1, True)
            server.start()
        for child in crew:
            assert "task of lab failed" not in child.succeed().err
        with nmph_db.connect(url) as db:
            assert_whole(db)
    finally:
        server.remove()


@contextmanager
def small_disk(folder):
    """A 16 MB file system that only a private mount namespace has, seen through /proc."""
    script = 'mount -t tmpfs -o size=16m tmpfs "$1" && cd "$1" && echo ready && exec cat'
    if not shutil.which("unshare"):
        pytest.skip("there are no mount namespaces here; the quota test stands in")
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", script, "sh", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user cannot mount a tmpfs; the quota test stands in")
        yield holder.pid


def test_a_full_disk_gives_a_clear_error_and_the_run_resumes(model, start, tmp_path, assert_whole):
    folder = tmp_path / "disk"
    folder.mkdir()
    with small_disk(folder) as holder:
        outside = Path(f"/proc/{holder}/cwd")
        where = ["--db", folder / "store.db"]
        inside = EnterMounts(holder)
        hold = Pause("trials", 2, until=tmp_path / "go")
        child = start("run", model, "--name=lab", *flags(OPTIONS), *where, faults=[inside, hold])
        child.wait_to_say("paused")
        with (outside / "ballast").open("wb", buffering=0) as ballast:
            ballast.write(bytes(32 * 2**20))
        assert shutil.disk_usage(outside).free == 0
        (tmp_path / "go").touch()
        assert_disk_is_full(child.finish())
        (outside / "ballast").unlink()
        start("resume", "lab", *where, faults=[inside]).succeed()
        shutil.copy(outside / "store.db", tmp_path / "saved.db")
    assert_whole(nmph_db.connect(tmp_path / "saved.db"))


def test_a_full_quota_gives_a_clear_error_and_the_run_resumes(model, start, tmp_path, assert_whole):
    submit(model, tmp_path / "nmph.db")
    quota = FileSizeLimit((tmp_path / "nmph.db").stat().st_size)
    assert_disk_is_full(start("resume", "lab", faults=[quota]).finish())
    db = nmph_db.connect(tmp_path / "nmph.db")
    assert db["lab"].status == "interrupted"
    assert (db["lab"].failures(), db.check().problems) == ([], [])
    start("resume", "lab").succeed()
    assert_whole(db)


def assert_disk_is_full(finished):
    assert finished.code == 1, finished.err
    assert "free some space" in finished.err
    assert "Traceback" not in finished.err


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_eight_processes_open_an_empty_database_at_once(
    request, database, model, start, tmp_path, assert_whole
):
    url = tmp_path / "new.db"
    if database == "postgresql":
        server = request.getfixturevalue("postgres")
        url = server.url(server.new_database())
    command = ["run", model, "--name=lab", *flags(OPTIONS), "--db", url]
    for child in [start(*command, faults=[Together(tmp_path, 8)]) for _ in range(8)]:
        assert "lab: complete" in child.succeed().out
    db = nmph_db.connect(url)
    assert db.sql("select * from nmph_schema_version").to_numpy().tolist() == [[REVISIONS[-1]]]
    assert (count(db, "runs"), count(db, "models"), count(db, "conditions")) == (1, 1, 3)
    assert_whole(db)


def test_a_run_killed_on_sqlite_is_finished_on_postgresql(
    postgres_url, model, start, tmp_path, assert_whole
):
    death = Signal("trajectory", 3, "after")
    killed = start("run", model, "--name=lab", *flags(OPTIONS), faults=[endless_lease, death])
    assert killed.finish().code == -signal.SIGKILL
    assert "copied" in start("copy", "lab", "--to", postgres_url).succeed().out
    db = nmph_db.connect(postgres_url)
    assert db["lab"].status == "interrupted"
    assert "unfinished" in db["lab"].searches().outcome.values
    assert count(db, "tasks where lease_token is not null") == 0
    start("worker", "--until-idle", "--db", postgres_url).succeed()
    assert_whole(db)
    assert db["lab"].copy_to(tmp_path / "nmph.db") == "updated"
    assert_whole(nmph_db.connect(tmp_path / "nmph.db"))
