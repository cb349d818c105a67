"""A run that is killed again and again ends as one that never was."""

import itertools
import random
import signal

import pytest

from nmph_db.store.access.schema import open_store
from tests.helpers import assert_same_results, flags
from tests.lab.conftest import OPTIONS, count
from tests.lab.faults import (
    MOMENTS,
    Pause,
    Signal,
    SignalSoon,
    SwallowedSignal,
    endless_lease,
    swallowed_sigterm_at_start,
)

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def assert_interrupted(db, child, number):
    finished = child.finish()
    assert finished.code == (-number if number == signal.SIGKILL else 130), finished.err
    assert db["lab"].status == "interrupted"
    assert db.check().problems == []
    if number != signal.SIGKILL:
        assert "nmph resume" in finished.err
        assert count(db, "tasks where state = 'running'") == 0
    return finished


def commands(url, model, strategy="gcg"):
    """The first `run`, and then `resume` and the same `run` in turn."""
    run = ["run", model, "--name=lab", f"--strategy={strategy}", *flags(OPTIONS), "--db", url]
    return itertools.cycle([run, ["resume", "lab", "--db", url]])


def test_kills_around_the_commits_of_every_stage(db, url, model, start, assert_whole):
    stages = ["plan", "calibrate", "search", *["trajectory"] * 3, *["trials"] * 3]
    stages += ["controls", "interference", "survey", "plan", "trials"]
    ways = itertools.cycle(itertools.product(SIGNALS, MOMENTS))
    command = commands(url, model)
    for stage, (number, moment) in zip(stages, ways, strict=False):
        child = start(*next(command), faults=[endless_lease, Signal(stage, 1, moment, number)])
        assert "Traceback" not in assert_interrupted(db, child, number).err
        if stage == "trajectory":
            assert "unfinished" in db["lab"].searches().outcome.values
    start(*next(command)).succeed()
    assert_whole(db)


@pytest.mark.parametrize(
    ("strategy", "stages"),
    [
        ("backtracking", ["trajectory"] * 4 + ["plan"]),
        ("screen", ["screen", "screen", "screen", "plan", "plan"]),
    ],
)
@pytest.mark.slow
def test_kills_in_the_other_searches(db, url, model, start, assert_whole, strategy, stages):
    command = commands(url, model, strategy)
    ways = zip(SIGNALS * 2, ("after", "inside", "before", "inside", "after"), strict=False)
    for stage, (number, moment) in zip(stages, ways, strict=True):
        child = start(*next(command), faults=[endless_lease, Signal(stage, 1, moment, number)])
        assert_interrupted(db, child, number)
        assert db["lab"].trials().empty
        if stage == "trajectory":
            assert "unfinished" in db["lab"].searches().outcome.values
    start(*next(command)).succeed()
    assert_whole(db)


def test_kills_at_random_lines(db, url, model, start, undisturbed, assert_whole):
    chance, command = random.Random(url.startswith("postgresql")), commands(url, model)
    apart = count_commits(undisturbed()) // 9 - 2
    for number in SIGNALS * 3:
        before = count(db, "work_log")
        fault = SignalSoon(None, apart, "after", number, chance.uniform(0, 0.015))
        assert_interrupted(db, start(*next(command), faults=[endless_lease, fault]), number)
        assert count(db, "work_log") >= before + apart
    start(*next(command)).succeed()
    assert_whole(db)
    assert count(db, "work_log") == count_commits(undisturbed())


def count_commits(run):
    with run.store.read() as connection:
        return connection.exec_driver_sql("select count(*) from work_log").scalar_one()


def test_a_signal_that_python_drops_still_stops_the_run(db, url, model, start):
    fault = SwallowedSignal("search", 2, "before", signal.SIGTERM)
    assert_interrupted(db, start(*next(commands(url, model)), faults=[fault]), signal.SIGTERM)
    assert count(db, "work_log where stage = 'search'") == 2


def test_a_signal_dropped_during_start_up_still_stops_a_worker(start):
    assert start("worker", "--until-idle", faults=[swallowed_sigterm_at_start]).finish().code == 130


def test_kills_with_supplied_pairs_and_in_an_extension(db, url, model, start, tmp_path):
    options = {"repetitions": "1,2", "interference_sample": 0, "metric": "standardized"}
    options["pairs"] = tmp_path / "pairs.csv"
    options["pairs"].write_text("x_id,y_id\n" + "".join(f"{x},{x + 7}\n" for x in range(300, 330)))
    for command, stage, nth in (
        (["run", model, "--name=lab", *flags(options)], "score", 2),
        (["extend", "lab", "--repetitions=4"], "trials", 4),
    ):
        child = start(*command, "--db", url, faults=[endless_lease, Signal(stage, nth, "inside")])
        assert_interrupted(db, child, signal.SIGKILL)
    start("resume", "lab", "--db", url).succeed()
    alone = db.run(model, "alone", progress=False, **options | {"repetitions": "1,2,4"})
    assert_same_results(db["lab"], alone)


def test_resume_leaves_a_live_process_its_task(db, url, model, start, tmp_path, assert_whole):
    command = commands(url, model)
    first = start(*next(command), faults=[Pause("trials", until=tmp_path / "go")])
    first.wait_to_say("paused")
    second = start(*next(command))
    rest = "tasks where state <> 'done' and stage <> 'plan'"
    second.wait_until(lambda: count(db, rest) == 2, "only the two held tasks are left")
    (tmp_path / "go").touch()
    assert "taken over" not in first.succeed().err
    second.succeed()
    assert_whole(db)


def test_an_interrupt_with_a_statement_in_flight_leaves_no_lock_behind(postgres_url):
    store, lock = open_store(postgres_url), "LOCK TABLE tasks"
    with pytest.raises(KeyboardInterrupt), store.write() as interrupted:
        interrupted.exec_driver_sql(lock)
        interrupted.connection.driver_connection.pgconn.send_query(b"SELECT 1")
        raise KeyboardInterrupt
    with store.write() as connection:
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '30s'; {lock}")
