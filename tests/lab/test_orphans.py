"""No similarity is left without its trial, by a key on SQLite or by triggers on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import nmph_db
from tests.lab.conftest import count
from tests.lab.processes import wait_until

A_TRIAL = "pair_id = (select min(pair_id) from pairs) and condition_id = 0 and repetition = 2"
ADD_LAYER = (
    "insert into similarities select run_id, pair_id, condition_id, {}, 99, 0.5"
    f" from trials where {A_TRIAL}"
)
ORPHANS = (
    "similarities s left join trials t using (run_id, pair_id, condition_id, repetition)"
    " where t.run_id is null"
)


@pytest.fixture
def server(postgres_url, finished):
    finished.copy_to(postgres_url)
    with nmph_db.connect(postgres_url) as db:
        yield db


def test_statements_that_would_make_orphans_are_refused(db, finished):
    finished.copy_to(db)
    for statement in (
        ADD_LAYER.format(777),
        f"update similarities set repetition = 777 where {A_TRIAL}",
        f"update trials set repetition = 777 where {A_TRIAL}",
    ):
        with pytest.raises(nmph_db.StoreError, match=r"FOREIGN KEY|without a trial"):
            db.sql(statement, write=True)
    assert db.check().problems == []
    db.sql(ADD_LAYER.format(2), write=True)
    db.sql("update trials set repetition = repetition, correct = not correct", write=True)
    assert count(db, "similarities where layer = 99") == 1


def test_deletion_cascades_from_every_parent_and_no_further(db, finished):
    finished.copy_to(db)
    finished.copy_to(db, name="twin")
    layers, whole = finished.model.layers + 1, count(db, "similarities") // 2
    for rows in (
        f"trials where run_id = 1 and {A_TRIAL}",
        "pairs where run_id = 1 and pair_id = (select max(pair_id) from pairs)",
        "runs where id = 1",
    ):
        before = count(db, "trials")
        db.sql(f"delete from {rows}", write=True)
        assert count(db, "similarities") == layers * count(db, "trials") < layers * before
    assert (count(db, "similarities"), db.check().problems) == (whole, [])


@pytest.mark.parametrize("tables", ["runs", "trials", "trials, similarities"])
def test_truncation_cascades(server, tables):
    server.sql(f"truncate {tables} cascade", write=True)
    assert count(server, "similarities") == 0


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
@pytest.mark.parametrize("first", ["insert", "delete"])
@pytest.mark.parametrize("delete", ["delete from runs", f"delete from trials where {A_TRIAL}"])
def test_a_deletion_and_an_insertion_at_once(server, isolation, first, delete):
    statements = {"insert": ADD_LAYER.format(2), "delete": delete}
    leading, (following,) = statements.pop(first), statements.values()
    waiting = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    with (
        ThreadPoolExecutor(1) as thread,
        psycopg.connect(server.url) as second,
        psycopg.connect(server.url) as leader,
    ):
        assert leader.execute(leading).rowcount == 1
        second.execute(f"set transaction isolation level {isolation}")
        outcome = thread.submit(second.execute, following)
        wait_until(lambda: outcome.done() or count(server, waiting), "the second one waits")
        leader.commit()
        error = outcome.exception()
    assert count(server, ORPHANS) == 0
    if isolation == "repeatable read":
        assert isinstance(error, psycopg.errors.SerializationFailure)
    elif first == "delete":
        assert isinstance(error, psycopg.errors.ForeignKeyViolation)
    else:
        assert (error, count(server, "similarities where layer = 99")) == (None, 0)


def test_storing_a_run_rewrites_no_trial(server):
    # A rewritten row leaves a gap in its page.
    gaps = "select max((ctid::text::point)[1]) - count(*) as n from trials"
    assert set(server.sql(f"{gaps} group by (ctid::text::point)[0]").n) == {0}


def test_a_members_temporary_table_does_not_stand_in_for_trials(lab, finished):
    finished.copy_to(lab.member_a)
    with psycopg.connect(lab.member_a) as member:
        member.execute("create temporary table trials as select * from trials")
        member.execute("update trials set repetition = 777 where repetition = 2")
        with pytest.raises(psycopg.errors.ForeignKeyViolation):
            member.execute(ADD_LAYER.format(777).replace("repetition = 2", "repetition = 777"))
