"""`nmph db check` finds each kind of damage."""

import sqlite3
from contextlib import closing

import psycopg
import pytest

import nmph_db
from nmph_db.store.access.schema import REVISIONS
from tests.helpers import nmph

FOUND = "(select min(search_id) from pairs)"
FAILED = "(select min(search_id) from search_outcomes where outcome <> 'found')"
DAMAGE = {
    "similarities where": "similarities where layer = 1 and repetition = 9 and pair_id = 1",
    "paired trials": "trials where condition_id = 0 and repetition = 2",
    "novel trials": "trials where condition_id = 1 and repetition = 2",
    "unpaired trials": "trials where condition_id = 2 and repetition = 2",
    "searched pairs": f"pairs where search_id = {FOUND}",
    "balanced pairs": "pairs where pair_id = 1000000",
    "committed trials": "pairs where pair_id = (select max(pair_id) from pairs)",
    "search steps": "search_steps where step = 1",
    "trajectories": f"search_steps where search_id = {FAILED}",
    "steps that found a pair": f"search_steps where search_id = {FOUND} and step > 0",
    "search attempts": f"search_attempts where search_id = {FAILED}",
    "search outcomes": f"search_outcomes where search_id = {FAILED}",
    "interference values": "interferences where layer = 0",
    "sampled tokens": "interference_tokens",
    "survey pairs": "survey_pairs where x_id = y_id",
    "range samples": "range_samples",
    "vocabularies": "vocabularies where name = 'words'",
    "current configs": "run_configs",
    "tasks": "tasks where stage = 'trials'",
}


def test_a_sound_store_passes(db, url, undisturbed):
    undisturbed().copy_to(db)
    checked = nmph("db", "check", "--db", url)
    assert checked.code == 0
    assert checked.out.splitlines() == [
        f"Schema version {REVISIONS[-1]}, 1 run(s).",
        "No missing or orphaned rows.",
    ]


def test_missing_rows_are_found(db, url, undisturbed):
    """The databases take turns, since the counting is the same on both."""
    for words, rows in list(DAMAGE.items())[url.startswith("postgresql") :: 2]:
        db.sql("delete from runs", write=True)
        undisturbed().copy_to(db)
        db.sql(f"delete from {rows}", write=True)
        assert words in str(db.check()), rows
    checked = nmph("db", "check", "--db", url)
    assert (checked.code, words in checked.out) == (1, True)


def test_missing_rows_of_an_unfinished_run_are_found(db, undisturbed):
    undisturbed().copy_to(db)
    db["lab"].extend(per_group=4, queue=True)
    assert db.check().problems == []
    db.sql("delete from trials where repetition = 2", write=True)
    db.sql("delete from interferences where repetition = 3", write=True)
    trials, interferences = db.check().problems
    assert "committed trials" in trials
    assert "committed interferences" in interferences


def test_orphaned_rows_are_found(db, url, undisturbed):
    undisturbed().copy_to(db)
    if url.startswith("postgresql"):
        connection = psycopg.connect(url)
        connection.execute("set session_replication_role = replica")
    else:
        connection = sqlite3.connect(url)  # which enforces no keys
    with closing(connection):
        connection.execute("delete from pairs")
        connection.commit()
    problems = db.check().problems
    assert f"{len(undisturbed().trials(None))} orphaned rows in trials, not in pairs." in problems


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_a_corrupt_file_is_found(undisturbed, tmp_path, share):
    path = tmp_path / "store.db"
    with nmph_db.connect(path) as db:
        undisturbed().copy_to(db)
    with path.open("r+b") as file:
        file.seek(int(path.stat().st_size * share) // 4096 * 4096)
        file.write(b"\xff" * 4096)
    checked = nmph("db", "check", "--db", path)
    assert checked.code == 1
    assert "SQLite reports" in checked.out or "is damaged" in checked.err
