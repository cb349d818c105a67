"""Upgrading the first release's store when it holds 30 million similarities."""

import gzip
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import nmph_db
from benchmarks.harness import figure, postgres_server, timed
from nmph_db.store.access import schema, upgrading

FIXTURES = Path(__file__).parents[1] / "tests" / "release"
PAIRS, REPETITIONS, LAYERS = 57_000, 17, 31
ROWS = PAIRS * REPETITIONS * LAYERS
FIRST_PAIR = 2_000_000
FILL = f"""
CREATE TEMPORARY TABLE numbers AS
WITH RECURSIVE counted(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted WHERE n < {PAIRS - 1})
SELECT n FROM counted;
CREATE TEMPORARY TABLE few AS SELECT n FROM numbers WHERE n < {LAYERS};
INSERT INTO pairs SELECT 1, {FIRST_PAIR} + n, {FIRST_PAIR} + n, n, 0, 0, 'supplied', NULL
FROM numbers;
INSERT INTO trials SELECT 1, {FIRST_PAIR} + pair.n, 0, few.n + 1, true, 0, 0, 1
FROM numbers pair CROSS JOIN few WHERE few.n < {REPETITIONS} ORDER BY 2, 4;
INSERT INTO similarities SELECT run_id, pair_id, condition_id, repetition, n, 0.123456789
FROM trials CROSS JOIN few WHERE run_id = 1 AND pair_id >= {FIRST_PAIR};
"""


def fixture(kind):
    return gzip.decompress((FIXTURES / f"0001.{kind}.gz").read_bytes())


def seconds_to_upgrade(url):
    seconds, outcome = timed(lambda: schema.upgrade(url))
    with nmph_db.connect(url) as db:
        count = db.sql(f"select count(*) from similarities where pair_id >= {FIRST_PAIR}").iloc[
            0, 0
        ]
    assert outcome.startswith("Upgraded") and count == ROWS
    return seconds


def on_sqlite(folder):
    path, backups, plain = folder / "old.db", [], upgrading._save
    path.write_bytes(fixture("sqlite"))
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(FILL)
    with patch.object(upgrading, "_save", lambda *to: backups.append(timed(lambda: plain(*to))[0])):
        whole = seconds_to_upgrade(path)

    def copy_plainly():
        with shutil.copyfile(path, folder / "plain.db").open("rb+") as copy:
            os.fsync(copy.fileno())

    yield figure(f"upgrading {ROWS:,} similarities, SQLite", f"{whole - backups[0]:.3g} s")
    work = f"its backup of {path.stat().st_size / 1e9:.2g} GB, against a plain copy"
    yield figure(work, f"{backups[0]:.3g} s", f"{timed(copy_plainly)[0]:.3g} s")


def on_postgresql():
    with postgres_server() as server:
        name = server.new_database()
        server.execute(fixture("postgresql"), name)
        server.execute(f"SET session_replication_role = replica; {FILL}", name)  # keys unchecked
        seconds = seconds_to_upgrade(server.url(name))
    yield figure(f"upgrading {ROWS:,} similarities, PostgreSQL", f"{seconds:.3g} s")


def measure(bench):
    yield from on_sqlite(bench.folder)
    yield from on_postgresql()
