"""Runs and stores in other processes: pickled, forked, and without their password."""

import multiprocessing
import os
import pickle
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from operator import methodcaller

import pandas as pd
import pytest

import nmph_db
from nmph_db.store.access.connection import OPEN_STORES
from tests.lab.conftest import PASSWORD, assert_no_password

FORK = multiprocessing.get_context("fork")
BACKEND = "select pg_backend_pid() as pid"
# These children only read, and take no lock that another thread of pytest's could hold.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


def pool(method):
    return ProcessPoolExecutor(1, multiprocessing.get_context(method))


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_runs_and_databases_travel_to_a_pool_and_back(db, finished, method):
    finished.copy_to(db)
    with pool(method) as others:
        trials = others.submit(methodcaller("trials"), db["full"]).result()
        (returned,) = others.submit(methodcaller("select"), db).result()
        others.submit(methodcaller("tag", "from afar"), db["full"]).result()
        with pytest.raises(nmph_db.PermissionDeniedError):
            reading = nmph_db.connect(db.url, read_only=True)
            others.submit(methodcaller("tag", "no"), reading["full"]).result()
    pd.testing.assert_frame_equal(trials, finished.trials())
    assert returned.tags == ("from afar",)


def test_joblib(db, finished):
    joblib = pytest.importorskip("joblib")
    finished.copy_to(db)
    tasks = [joblib.delayed(lambda run, r: run.trials(repetition=r))(db["full"], r) for r in (1, 2)]
    for repetition, trials in enumerate(joblib.Parallel(2)(tasks), 1):
        pd.testing.assert_frame_equal(trials, finished.trials(repetition=repetition))


def test_a_forked_child_has_its_own_connection(postgres_url):
    db, answers = nmph_db.connect(postgres_url), FORK.SimpleQueue()
    ours = db.sql(BACKEND).pid[0]
    child = FORK.Process(target=lambda: (answers.put(db.sql(BACKEND).pid[0]), db.close()))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert answers.get() != ours == db.sql(BACKEND).pid[0]


def test_a_forked_childs_writes_outlast_its_parents_closing(finished, tmp_path):
    db = nmph_db.connect(tmp_path / "store.db")
    finished.copy_to(db)
    run, turns = db["full"], FORK.Barrier(2, timeout=60)

    def write_twice():
        run.tag("first")
        turns.wait()
        turns.wait()
        run.tag("second")
        os._exit(0)

    child = FORK.Process(target=write_twice)
    child.start()
    turns.wait()
    db.close()  # a last connection deletes the log, so SQLite must know of the child's
    with closing(sqlite3.connect(db.url, isolation_level=None)) as other:
        other.execute("insert into run_tags select id, 'other' from runs")
        turns.wait()
        child.join()
    assert run.tags == ("first", "other", "second")


def test_a_pickle_holds_no_password(lab, finished):
    db = nmph_db.connect(lab.member_a)
    finished.copy_to(db)
    assert_no_password(pickle.dumps([db, db["full"], db.store.location]).decode("latin-1"))

    def tags_through(others):
        return others.submit(getattr, db["full"], "tags").result()

    with pool("fork") as others:
        assert tags_through(others) == ()
    with pool("spawn") as others:
        with pytest.raises(nmph_db.StoreError, match=r"\.pgpass"):
            tags_through(others)
        for name, value in (("NMPH_DB_URL", lab.member_a), ("PGPASSWORD", PASSWORD)):
            others.submit(set_only_variable, name, value).result()
            assert tags_through(others) == ()


def set_only_variable(name, value):
    os.environ.pop("NMPH_DB_URL", None)
    os.environ[name] = value
    OPEN_STORES.clear()  # or an earlier login would be used again
