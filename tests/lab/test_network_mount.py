"""On a network mount, SQLite uses its rollback journal. Only the list of mounts is made up."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import nmph_db
from nmph_db.store.access import sqlite_file
from tests.helpers import assert_same_results, nmph
from tests.lab import faults
from tests.lab.conftest import count, submit
from tests.lab.processes import wait_until

KILLED_WRITE = """
import signal, sqlite3, sys
file = sqlite3.connect(sys.argv[1])
file.execute("pragma cache_size = 1")
file.execute("delete from similarities")
signal.raise_signal(signal.SIGKILL)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """`mount()` makes the test's folder a network mount."""
    return lambda kind="nfs4": faults.Mounted(tmp_path, kind)(monkeypatch.setattr)


def journal_of(path):
    with closing(sqlite3.connect(path)) as file:
        return file.execute("pragma journal_mode").fetchone()[0]


@pytest.mark.parametrize(
    ("kind", "journal"), [("nfs4", "delete"), ("fuse.sshfs", "delete"), ("xfs", "wal")]
)
def test_the_journal_suits_the_mount(path, mount, kind, journal):
    mount(kind)
    made = nmph("db", "upgrade", "--db", path)
    assert (made.code, made.err, journal_of(path)) == (0, "", journal)
    refused = nmph("launch", "--slurm", "--dry-run", "--db", path).code != 0
    assert refused == (journal == "delete")


def test_a_store_leaves_its_log_behind_and_keeps_what_was_in_it(finished, tmp_path, path, mount):
    finished.copy_to(source := tmp_path / "source.db")
    with closing(sqlite3.connect(source, isolation_level=None)) as writer:
        writer.execute("update runs set name = 'logged'")
        for suffix in ("", "-wal", "-shm"):
            shutil.copy(f"{source}{suffix}", f"{path}{suffix}")
    mount()
    assert "logged" in nmph_db.connect(path, read_only=True)
    assert_same_results(nmph_db.connect(path)["logged"], finished, tolerance=0)
    assert (journal_of(path), list(tmp_path.glob("store.db-*"))) == ("delete", [])


def test_reading_makes_no_log(finished, tmp_path, path, mount):
    finished.copy_to(path)
    before = path.read_bytes()
    mount()
    with nmph_db.connect(path, read_only=True).store.read():
        assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_nobody_writes_while_another_process_keeps_the_log(path, mount, monkeypatch):
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.1)
    nmph_db.connect(path).close()
    mount()
    with closing(sqlite3.connect(path)) as notebook:
        notebook.execute("select * from runs").fetchall()
        with pytest.raises(nmph_db.StoreUnavailableError, match="network mount"):
            nmph_db.connect(path)
    nmph_db.connect(path).close()
    assert journal_of(path) == "delete"


def test_a_reader_undoes_a_killed_write(finished, path, mount):
    mount()
    finished.copy_to(path)
    before = path.read_bytes()
    subprocess.run([sys.executable, "-c", KILLED_WRITE, path])
    assert path.read_bytes() != before
    assert_same_results(nmph_db.connect(path, read_only=True)["full"], finished, tolerance=0)


def test_readers_and_writers_wait_for_each_other(finished, path, mount, monkeypatch, caplog):
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.01)
    mount()
    finished.copy_to(path)
    db = nmph_db.connect(path)
    with ThreadPoolExecutor() as pool:
        with db.store.read():
            tagging = pool.submit(db["full"].tag, "late")
            wait_until(lambda: caplog.records or tagging.done(), "the writer waits")
            reading = pool.submit(count, db, "runs")
            wait_until(lambda: len(caplog.records) == 2 or reading.done(), "the reader waits")
        assert (tagging.exception(), reading.result(), db["full"].tags) == (None, 1, ("late",))


def test_a_run_is_copied_within_its_store(finished, path, mount):
    mount()
    finished.copy_to(path)
    db = nmph_db.connect(path)
    assert db["full"].copy_to(path, name="twin") == "copied"
    assert db["full"].copy_to(path, replace=True) == "unchanged"
    for run in db:
        assert_same_results(run, finished, tolerance=0)


def test_workers_share_a_run_and_outlast_a_kill(model, start, tmp_path, path, assert_whole):
    submit(model, path)
    work, mounted = ("worker", "--until-idle", "--db", path), faults.Mounted(tmp_path)
    killed = start(*work, faults=[mounted, faults.Signal("trials", 2, "inside")])
    assert killed.finish().code == -signal.SIGKILL
    for worker in [start(*work, faults=[mounted]) for _ in range(2)]:
        worker.succeed()
    assert journal_of(path) == "delete"
    assert_whole(nmph_db.connect(path))
