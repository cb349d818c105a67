"""An interrupted write must not keep SQLite's lock, which handing back a task needs."""

import sqlite3
from contextlib import closing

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
