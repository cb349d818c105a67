"""Old libraries, closed terminals, other users and odd servers must not fail good work."""

import io
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import nmph_db
from nmph_db.store.access import sqlite_file
from tests.helpers import assert_same_results, flags, nmph
from tests.lab import faults
from tests.lab.conftest import OPTIONS, QUICK, count, submit

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
OWNER, GUEST = faults.BecomeUser(61001), faults.BecomeUser(61002)
# What SQLite learnt after the oldest version that we support.
NEWER_SQL = re.compile(r"\bRETURNING\b|DROP COLUMN|MATERIALIZED|->|\b(RIGHT|FULL) (OUTER )?JOIN")


def test_no_statement_needs_a_recent_sqlite(tmp_path, model, monkeypatch):
    statements = []

    def traced(*arguments, opened=sqlite_file.connect, **options):
        connection = opened(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite_file, "connect", traced)
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", sqlite_file.OLDEST_SQLITE)
    with nmph_db.connect(tmp_path / "a.db") as db, nmph_db.connect(tmp_path / "b.db") as other:
        run = db.run(model, "old", progress=False, **QUICK)
        run.copy_to(other)
        assert_same_results(other["old"], run)
        assert not other.check().problems
        run.delete()
    assert any(statement.startswith("INSERT INTO runs") for statement in statements)
    assert not [statement for statement in statements if NEWER_SQL.search(statement)]


def test_the_next_export_removes_what_a_killed_one_left(start, finished, tmp_path):
    out = tmp_path / "out"
    export = ("export", "full", "--db", str(finished.store.location), "--out", out)
    (out / ".export-mine").mkdir(parents=True)
    stalled = start(*export, faults=[faults.stall_export])
    stalled.wait_to_say("stalled")
    assert nmph(*export).code == 0
    assert len(list(out.glob(".export-*"))) == 2  # an export under way keeps its folder
    stalled.send(signal.SIGKILL)
    stalled.finish()
    assert nmph(*export).code == 0
    assert [path.name for path in out.glob(".export-*")] == [".export-mine"]


def test_too_old_a_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 33, 0))
    with pytest.raises(nmph_db.StoreError, match=r"needs 3\.34\.0 or newer"):
        nmph_db.connect(tmp_path / "store.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["pipe", "terminal", pytest.param("full", marks=needs_dev_full)])
def test_a_worker_outlasts_its_output(model, start, tmp_path, kind):
    db = nmph_db.connect(tmp_path / "nmph.db")
    runs = [db.submit(model, name, **QUICK) for name in "ab"]
    assert start("worker", "--until-idle", faults=[faults.BrokenOutput(kind)]).finish().code == 0
    assert [run.status for run in runs] == ["complete"] * 2


def test_a_script_outlasts_its_output(model, tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(pipe, write_through=True))
        run = nmph_db.connect(tmp_path / "nmph.db").run(model, **QUICK)
        monkeypatch.undo()
    assert run.status == "complete"


@needs_dev_full
def test_output_that_cannot_be_written(finished):
    command = [sys.executable, "-m", "nmph_db", "status", "--db", str(finished.store.location)]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: Cannot write the output: No space left.*\n", done.stderr)


def test_watching_ends_with_its_reader(finished, start):
    closed = faults.BrokenOutput("pipe", (1,))
    watcher = start("status", "--watch", "--db", finished.store.location, faults=[closed])
    assert watcher.succeed().err == ""


def set_default(postgres, url, setting):
    postgres.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting}")


@pytest.mark.parametrize(
    ("setting", "table"), [("statement_timeout = 1000", "trials"), ("lock_timeout = 100", "tasks")]
)
def test_a_passing_lock_under_a_timeout_fails_nothing(
    postgres, postgres_url, model, start, tmp_path, assert_whole, setting, table
):
    submit(model, postgres_url)
    with psycopg.connect(postgres_url) as admin:
        set_default(postgres, postgres_url, setting)
        hold = faults.Pause("trials", until=tmp_path / "go")
        worker = start("worker", "--until-idle", "--db", postgres_url, faults=[hold])
        worker.wait_to_say("paused")
        admin.execute(f"LOCK TABLE {table} IN SHARE MODE")
        (tmp_path / "go").touch()
        worker.wait_to_say("cut a statement short")
    assert "failed" not in worker.succeed().err
    set_default(postgres, postgres_url, setting.replace("= ", "= 9999"))
    assert_whole(nmph_db.connect(postgres_url))


def test_the_servers_formats_do_not_matter(postgres, postgres_url, finished, model):
    for setting in ("DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kathmandu'", "bytea_output=escape"):
        set_default(postgres, postgres_url, setting)
    db = nmph_db.connect(postgres_url)
    finished.copy_to(db)
    assert db.runs().created_at[0] == finished.provenance["created_at"]
    assert db.run(model, progress=False, **QUICK).status == "complete"


def test_a_store_in_ones_own_schema(postgres, model):
    name = postgres.new_database()
    postgres.execute("CREATE TABLE runs (theirs int); CREATE SCHEMA postgres", name)
    db = nmph_db.connect(postgres.url(name))
    assert db.run(model, progress=False, **QUICK).status == "complete"
    assert (count(db, "postgres.runs"), count(db, "public.runs")) == (1, 0)


def test_a_schema_of_ones_own_does_not_hide_the_labs_store(postgres, postgres_url, finished):
    finished.copy_to(postgres_url)
    postgres.execute("CREATE SCHEMA postgres", postgres_url.rpartition("/")[2])
    assert "full" in nmph_db.connect(postgres_url)


def test_a_database_that_cannot_hold_tokens_is_refused(postgres):
    name = postgres.new_database("template0 ENCODING 'LATIN1'")
    with pytest.raises(nmph_db.SchemaError, match=r"encoding LATIN1.*--encoding UTF8"):
        nmph_db.connect(postgres.url(name))
    assert nmph("db", "upgrade", "--db", postgres.url(name)).code == 2
    assert postgres.execute("select count(*) from pg_stat_user_tables", name) == [(0,)]


def test_a_plain_copy_after_a_kill_has_every_commit(model, start, tmp_path):
    death = faults.Signal("calibrate", 1, "after")
    start("run", model, "--name=lab", *flags(OPTIONS), faults=[death]).finish()
    copy = nmph_db.connect(shutil.copy(tmp_path / "nmph.db", tmp_path / "copy.db"))
    assert count(copy, "work_log") == count(nmph_db.connect(tmp_path / "nmph.db"), "work_log") > 1


@pytest.fixture
def shared_folder():
    """Outside pytest's folders, which other users cannot enter."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o1777)
        yield Path(folder)


def owned_store(finished, folder, logged=(), mode=0o644):
    """A store of `OWNER`'s. With the suffixes `logged`, the run's new name is only in its log."""
    source = folder / "source.db"
    finished.copy_to(source)
    with closing(sqlite3.connect(source, isolation_level=None)) as writer:
        if logged:
            writer.execute("update runs set name = 'logged'")
        for suffix in ("", *logged):
            copy = Path(shutil.copy(f"{source}{suffix}", folder / f"store.db{suffix}"))
            copy.chmod(mode)
            if os.geteuid() == 0:
                os.chown(copy, OWNER.uid, OWNER.uid)
    source.unlink()
    return folder / "store.db"


def test_any_opening_moves_a_left_log_into_the_file(finished, tmp_path):
    path = owned_store(finished, tmp_path, ["-wal", "-shm"])
    assert nmph("ls", "--db", path).code == 0
    assert "logged" in nmph_db.connect(shutil.copy(path, tmp_path / "copy.db"))


@needs_root
@pytest.mark.parametrize("mode", [0o644, 0o666], ids=oct)
def test_another_users_read_leaves_nothing_behind(finished, shared_folder, start, mode):
    path = owned_store(finished, shared_folder, mode=mode)
    assert "full" in start("ls", "--db", path, faults=[GUEST]).succeed().out
    assert list(shared_folder.iterdir()) == [path]
    start("cancel", "full", "--db", path, faults=[OWNER]).succeed()


@needs_root
def test_another_user_sees_a_live_writers_log(finished, shared_folder, start):
    path = owned_store(finished, shared_folder)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("update runs set name = 'logged'")
        assert "logged" in start("ls", "--db", path, faults=[GUEST]).succeed().out


@needs_root
def test_files_that_lock_the_owner_out_are_named(finished, shared_folder, start):
    path = owned_store(finished, shared_folder)
    sqlite_file.log_of(path).touch(0o644)
    refused = start("cancel", "full", "--db", path, faults=[OWNER]).finish()
    assert (refused.code, f"Cannot write to {path}-wal" in refused.err) == (2, True)


@needs_root
@pytest.mark.parametrize("logged", [["-wal"], ["-wal", "-shm"]], ids="".join)
def test_a_log_in_a_read_only_archive_is_never_passed_over(finished, shared_folder, start, logged):
    (archive := shared_folder / "archive").mkdir(0o755)
    path = owned_store(finished, archive, logged, 0o444)
    before = {file: file.read_bytes() for file in archive.iterdir()}
    listed = start("ls", "--db", path, faults=[GUEST]).finish()
    if "-shm" in logged:
        assert "logged" in listed.out
    else:
        assert (listed.code, listed.out, "-wal" in listed.err) == (2, "", True)
    assert {file: file.read_bytes() for file in archive.iterdir()} == before


def test_a_read_without_locks_notices_a_writer(finished, tmp_path, monkeypatch):
    path = tmp_path / "store.db"
    finished.copy_to(path)
    monkeypatch.setattr(sqlite_file, "is_guest", lambda path: True)
    reader = nmph_db.connect(path, read_only=True)
    with (
        pytest.raises(nmph_db.StoreUnavailableError, match="changed"),
        reader.store.read(),
        closing(sqlite3.connect(path, isolation_level=None)) as owner,
    ):
        owner.execute("update runs set name = 'renamed'")
    assert "renamed" in reader
