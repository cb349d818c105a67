"""Old libraries, closed terminals, other users and odd servers must not fail good work."""

import re
import signal
import sqlite3

import nmph_db
from nmph_db.store.access import engines
from tests.helpers import assert_same_results, nmph
from tests.lab import faults
from tests.lab.conftest import QUICK

# What SQLite learnt after the oldest version that we support.
NEWER_SQL = re.compile(r"\bRETURNING\b|DROP COLUMN|MATERIALIZED|->|\b(RIGHT|FULL) (OUTER )?JOIN")


def test_no_statement_needs_a_recent_sqlite(tmp_path, model, monkeypatch):
    statements = []

    def traced(*arguments, opened=engines.open_sqlite, **options):
        connection = opened(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(engines, "open_sqlite", traced)
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 26, 0))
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
    export = ("export", "full", "--db", str(finished._store.location), "--out", out)
    (out / ".export-mine").mkdir(parents=True)
    stalled = start(*export, faults=[faults.stall_export])
    stalled.wait_to_say("stalled")
    assert nmph(*export).code == 0
    assert len(list(out.glob(".export-*"))) == 2  # an export under way keeps its folder
    stalled.send(signal.SIGKILL)
    stalled.finish()
    assert nmph(*export).code == 0
    assert [path.name for path in out.glob(".export-*")] == [".export-mine"]
