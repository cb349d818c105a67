"""An interrupted write must not keep its locks, which handing back a task needs."""

import itertools
import sqlite3
import sys
from contextlib import closing, suppress

import psycopg
import pytest
import sqlalchemy as sa

from nmph_db.store.access.schema import open_store


def test_an_interrupt_with_rows_unread_frees_the_lock(tmp_path):
    path, unread = tmp_path / "store.db", []

    def interrupt(cursor, statement, parameters, context):
        unread.append(cursor.execute(statement))  # as the traceback keeps it alive
        raise KeyboardInterrupt

    with closing(open_store(path)) as store:
        with pytest.raises(KeyboardInterrupt), store.write() as connection:
            connection.exec_driver_sql("create table half_done (n)")
            sa.event.listen(connection.engine, "do_execute", interrupt)
            connection.execute(sa.text("select name from sqlite_master"))
        with closing(sqlite3.connect(path, timeout=0)) as other:
            other.execute("begin immediate")
            assert not other.execute("pragma table_info(half_done)").fetchall()


def interrupted(work, nth, is_counted):
    """Interrupt `work` at its `nth` line. The error keeps its frames, as it does in IPython."""
    lines = itertools.count(1)

    def trace(frame, event, argument):
        if event == "line" and next(lines) == nth:
            raise KeyboardInterrupt
        return trace if is_counted(frame.f_code.co_filename) else None

    def apart():  # an interrupt can leave an exception active; a generator keeps it to itself
        yield work()

    error, tracer = None, sys.gettrace()
    sys.settrace(trace)
    try:
        next(apart())
    except BaseException as caught:
        error = caught
    finally:
        sys.settrace(tracer)
    return error, next(lines) > nth


def assert_no_lock_is_held(url):
    if url.startswith("postgresql"):
        with psycopg.connect(url, options="-c lock_timeout=5s") as other:
            other.execute("lock table half_done")
    else:
        with closing(sqlite3.connect(url, timeout=0)) as other:
            other.execute("begin immediate")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("fails", [False, True], ids=["committing", "failing"])
def test_an_interrupt_at_any_line_frees_the_lock(url, fails):
    def work():
        with suppress(LookupError), store.write(lasting=False) as connection:
            connection.exec_driver_sql("insert into half_done values (1)")
            connection.exec_driver_sql("insert into half_done values (-1)")
            if fails:
                raise LookupError

    def is_counted(file):  # connecting to PostgreSQL again after each line would take too long
        return store.is_sqlite or "site-packages" not in file

    with closing(open_store(url)) as store:
        with store.write() as connection:
            connection.exec_driver_sql("create table half_done (n integer)")
        for nth in itertools.count(1):
            work()  # the store is still of use, and the next try finds an open connection
            kept_error, was_reached = interrupted(work, nth, is_counted)
            assert_no_lock_is_held(url)
            del kept_error
            if not was_reached:
                break
        with store.read() as connection:
            count, total = connection.exec_driver_sql(
                "select count(*), sum(n) from half_done"
            ).one()
    assert nth > 100
    assert (count, total) == (0, None) if fails else total == 0
