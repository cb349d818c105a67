"""`nmph copy`, between every two kinds of store."""

import signal

import pytest

import nmph_db
from nmph_db.store.writing import copying
from tests.helpers import assert_same_results, nmph
from tests.lab.conftest import QUICK, count, submit
from tests.lab.faults import DieInCopy, Pause


@pytest.fixture
def home(undisturbed, tmp_path):
    """A SQLite store with a finished run, `lab`, that may be changed."""
    db = nmph_db.connect(tmp_path / "home.db")
    undisturbed().copy_to(db)
    return db


def copy(source, target, *more):
    return nmph("copy", "lab", "--db", source.url, "--to", target.url, *more)


def grow(run, repetition):
    return run.extend(repetitions=[repetition], progress=False)


def test_a_copy_is_exact_there_and_back(db, home, model, tmp_path):
    db.submit(model, "takes the first key", **QUICK)
    run = home["lab"]
    run.tag("pilot")
    run.note('naïve "quotes" and a \\')
    assert copy(home, db).out == f"lab in {db.url}: copied\n"
    assert db["lab"].copy_to(tmp_path / "back.db") == "copied"
    for copied in (db["lab"], nmph_db.connect(tmp_path / "back.db")["lab"]):
        assert_same_results(copied, run, tolerance=0)
        assert (copied.status, copied.config) == ("complete", run.config)
        assert copied.notes().equals(run.notes())
        assert copied.provenance | {"owner": run.owner} == run.provenance
    assert db.check().problems == []


def test_a_copy_between_two_postgresql_stores(postgres, postgres_url, home, assert_whole):
    first, second = nmph_db.connect(postgres_url), postgres.url(postgres.new_database())
    home["lab"].copy_to(first)
    assert [first["lab"].copy_to(second) for _ in range(2)] == ["copied", "unchanged"]
    assert_whole(nmph_db.connect(second))


def test_repeating_a_copy_changes_nothing(db, home):
    copy(home, db)
    before = db.sql("select * from runs")
    assert copy(home, db).out.endswith(": unchanged\n")
    for more in ([], ["--replace"]):
        assert copy(db, db, *more).out.endswith(": unchanged\n")
    assert db.sql("select * from runs").equals(before)


def test_the_side_that_is_ahead_wins_and_annotations_merge(db, home):
    copy(home, db)
    db["lab"].tag("there")
    home["lab"].tag("here")
    grow(home["lab"], 5)
    assert db["lab"].copy_to(home) == "unchanged"
    assert 5 in home["lab"].config.grid
    assert home["lab"].copy_to(db) == "updated"
    assert db["lab"].tags == home["lab"].tags == ("here", "there")
    assert_same_results(db["lab"], home["lab"], tolerance=0)


def test_diverged_runs_are_refused_until_replaced_or_renamed(db, home):
    copy(home, db)
    grow(home["lab"], 5)
    grow(db["lab"], 6)
    refused = copy(home, db)
    assert refused.code == 2
    assert all(words in refused.err for words in ("has diverged", "--replace", "--name"))
    assert set(db["lab"].trials().repetition) & {5, 6} == {6}
    outcomes = [copy(home, db, "--name=twin").out.split()[-1] for _ in range(2)]
    assert outcomes == ["copied", "unchanged"]
    assert copy(home, db, "--replace").out.endswith(": replaced\n")
    for name in ("lab", "twin"):
        assert_same_results(db[name], home["lab"], tolerance=0)


def test_a_taken_name_is_refused_until_replaced(db, home, model, assert_whole):
    db.submit(model, "lab", **QUICK)
    refused = copy(home, db)
    assert (refused.code, "is another run" in refused.err) == (2, True)
    assert db["lab"].status == "queued"
    assert copy(home, db, "--replace").code == 0
    assert_whole(db)


def test_replace_repairs_a_damaged_copy(db, home, assert_whole):
    copy(home, db)
    db.sql("update similarities set similarity = 0 where layer = 2", write=True)
    assert home["lab"].copy_to(db, replace=True) == "replaced"
    assert_whole(db)


def test_a_copy_under_a_new_name_in_the_same_store(db, home, assert_whole):
    copy(home, db)
    assert db["lab"].copy_to(db, name="twin") == "copied"
    db["lab"].delete()
    assert_whole(db, "twin")


def test_a_killed_copy_leaves_the_target_as_it_was(db, url, home, model, start):
    before = db.submit(model, "lab", **QUICK).uuid
    command = ["copy", "lab", "--replace", "--db", home.url, "--to", url]
    assert start(*command, faults=[DieInCopy("similarities")]).finish().code == -signal.SIGKILL
    assert (db["lab"].uuid, count(db, "pairs")) == (before, 0)


def test_a_copy_reads_one_snapshot_of_a_live_run(
    db, url, model, start, tmp_path, monkeypatch, assert_whole
):
    submit(model, url)
    hold = Pause("trials", 2, until=tmp_path / "go")
    worker = start("worker", "--until-idle", "--db", url, faults=[hold])
    worker.wait_to_say("paused")
    trials, plain = count(db, "trials"), copying._copy_rows

    def copy_rows_while_the_run_finishes(*arguments):
        plain(*arguments)
        (tmp_path / "go").touch()
        worker.succeed()

    monkeypatch.setattr(copying, "_copy_rows", copy_rows_while_the_run_finishes)
    other = nmph_db.connect(tmp_path / "other.db")
    db["lab"].copy_to(other)
    assert (db["lab"].status, other["lab"].status) == ("complete", "interrupted")
    assert (count(other, "trials"), other.check().problems) == (trials, [])
    start("resume", "lab", "--db", other.url).succeed()
    assert_whole(other)
    with pytest.raises(nmph_db.InputError, match="has diverged"):
        db["lab"].copy_to(other)


def test_a_queued_or_cancelled_run_keeps_its_status(db, model, tmp_path):
    source = nmph_db.connect(tmp_path / "source.db")
    source.submit(model, "queued", **QUICK).copy_to(db)
    source.submit(model, "cancelled", **QUICK).cancel()
    source["cancelled"].copy_to(db)
    assert db.runs().status.tolist() == ["queued", "cancelled"]


@pytest.mark.parametrize("bad", [["missing"], ["lab", "--name", "two\nlines"]])
def test_a_bad_name_makes_no_store(home, tmp_path, bad):
    assert nmph("copy", *bad, "--db", home.url, "--to", tmp_path / "new.db").code == 2
    assert not (tmp_path / "new.db").exists()


def test_a_foreign_target_is_left_untouched(home, tmp_path):
    target = tmp_path / "thesis.txt"
    target.write_text("Chapter one. " * 100)
    assert nmph("copy", "lab", "--db", home.url, "--to", target).code == 2
    assert target.read_text() == "Chapter one. " * 100
