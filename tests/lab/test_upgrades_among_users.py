"""Upgrades of a store that others use: their locks, their connections and their own objects."""

import gzip
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

import nmph_db
from nmph_db.store.access import schema, sqlite_file, upgrading
from tests.helpers import nmph
from tests.lab.processes import wait_until
from tests.lab.test_upgrades import (  # noqa: F401  (fixtures)
    RELEASE,
    assert_upgraded_whole,
    backups,
    contents,
    new_role,
    old,
    old_file,
    old_server,
    plain,
    version,
)

# ruff: noqa: F811  (tests name the fixtures that are imported above)

WAITING = "select 1 from pg_locks where not granted"


def execute(url, *statements):
    with plain(url) as store, store.write() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_an_open_transaction_stops_an_upgrade(postgres, old_server):
    before, theirs = contents(old_server), postgres.url(old_server.rpartition("/")[2])
    with (
        ThreadPoolExecutor() as pool,
        psycopg.connect(theirs) as notebook,
    ):
        notebook.execute("select count(*) from pair_details")
        error = pool.submit(schema.upgrade, old_server).exception(timeout=60)
        assert isinstance(error, nmph_db.StoreUnavailableError)
        assert "lock" in str(error)
        assert contents(old_server) == before
    assert nmph("db", "upgrade", "--db", old_server).code == 0


def test_nobody_queues_behind_a_killed_upgrade(postgres, old_server, start):
    theirs = postgres.url(old_server.rpartition("/")[2])
    with psycopg.connect(theirs) as notebook:
        notebook.execute("select count(*) from pair_details")
        child = start("db", "upgrade", "--db", old_server)
        child.wait_until(lambda: postgres.execute(WAITING), "it waited")
        child.send(9)
        with psycopg.connect(theirs, options="-c lock_timeout=30s") as other:
            assert other.execute("select count(*) from runs, models").fetchone()[0] > 0
    assert version(old_server) == "0001"


def test_a_writer_stops_the_upgrade_of_a_file(old_file, monkeypatch):
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.1)
    monkeypatch.setattr(schema, "LOCK_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(old_file)) as notebook:
        notebook.execute("begin immediate")
        error = pool.submit(nmph_db.connect, old_file).exception(timeout=60)
    assert isinstance(error, nmph_db.StoreUnavailableError)
    assert (version(old_file), backups(old_file)) == ("0001", [])


def test_a_process_that_connected_earlier_says_what_to_install(db, finished):
    finished.copy_to(db)
    run, reader = db["full"], nmph_db.connect(db.url, read_only=True)
    execute(db.url, "update nmph_schema_version set version_num = '9999'")
    for call in (db.runs, reader.runs, run.pairs, lambda: run.config, lambda: run.tag("lost")):
        with pytest.raises(nmph_db.SchemaError, match=r"upgraded to format 9999.*Install"):
            call()
    assert contents(db.url)["run_tags"] == []


def test_no_transaction_spans_an_upgrade(postgres, postgres_url, monkeypatch):
    db = nmph_db.connect(postgres_url)
    with ThreadPoolExecutor() as pool, monkeypatch.context() as next_release:
        next_release.setattr(schema, "REVISIONS", (*schema.REVISIONS, "9999"))
        with plain(postgres_url) as store, schema.migrating(store) as connection:
            next_release.undo()
            reading = pool.submit(db.runs)
            wait_until(lambda: reading.done() or postgres.execute(WAITING), "the reader waits")
            connection.exec_driver_sql("update nmph_schema_version set version_num = '9999'")
    assert isinstance(reading.exception(), nmph_db.SchemaError)


@pytest.mark.parametrize(
    ("kind", "name"), [("table", "Measures"), ("table", "items"), ("view", "probe_details")]
)
def test_an_object_with_a_name_that_the_upgrade_needs(old, kind, name):
    execute(old, f"create {kind} {name} as select 1 as mine")
    before, refused = contents(old), nmph("db", "upgrade", "--db", old)
    assert (refused.code, contents(old)) == (2, before)
    assert name.lower() in refused.err.lower() and "upgrade" in refused.err
    if not old.startswith("postgresql"):
        with pytest.raises(nmph_db.SchemaError, match=name):
            nmph_db.connect(old, read_only=True)
    if kind == "table":
        execute(old, f"alter table {name} rename to my_{name}")
        assert nmph("db", "upgrade", "--db", old).code == 0
        assert nmph_db.connect(old).sql(f"select * from my_{name}").mine.tolist() == [1]


def test_any_other_obstacle_is_blamed_on_the_upgrade(old_file):
    execute(old_file, "alter table models add column tokens_of")
    with pytest.raises(nmph_db.StoreError, match=r"upgrade.*tokens_of"):
        nmph_db.connect(old_file)


def test_the_names_that_each_format_adds_are_listed(tmp_path):
    known = None
    for revision in schema.REVISIONS:
        path = tmp_path / revision
        if revision == schema.REVISIONS[-1]:
            schema.upgrade(path)
        else:
            path.write_bytes(gzip.decompress((RELEASE / f"{revision}.sqlite.gz").read_bytes()))
        names = set(contents(path))
        assert known is None or names - known == set(upgrading.NEW_NAMES[revision])
        known = names


def test_views_keep_their_options(postgres, old_server):
    database = old_server.rpartition("/")[2]
    postgres.execute(
        'CREATE VIEW "100% mine" WITH (security_invoker, security_barrier) AS SELECT * FROM tokens;'
        "CREATE VIEW checked AS SELECT * FROM tokens WHERE token_id > 5 WITH LOCAL CHECK OPTION;"
        "ALTER VIEW pair_details SET (security_invoker)",
        database,
    )
    options = "select relname, reloptions from pg_class where reloptions is not null order by 1"
    before = postgres.execute(options, database)
    finished = nmph("db", "upgrade", "--db", postgres.url(database))
    assert finished.code == 0, finished.err
    assert postgres.execute(options, database) == before


@pytest.mark.parametrize("spelling", ["tokens(model_id, token_id)", '"tokens"'])
def test_a_foreign_key_to_tokens_still_holds(old, spelling):
    execute(
        old,
        f"create table ratings (m bigint, t integer, foreign key (m, t) references {spelling})",
        "insert into ratings values (1, 5)",
    )
    finished = nmph("db", "upgrade", "--db", old)
    assert (finished.code, "ratings" in finished.err) == (0, True), finished.err
    db = nmph_db.connect(old)
    db.sql("insert into ratings values (1, 6)", write=True)
    with pytest.raises(nmph_db.StoreError, match=r"(?i)foreign key constraint"):
        db.sql("insert into ratings values (1, -1)", write=True)
    assert db.sql("select t from ratings").t.tolist() == [5, 6]
    assert db.check().problems == []


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_view_of_ones_own_shows_items_after_an_upgrade_of_0002(kind, request, tmp_path, model):
    saved, url = gzip.decompress((RELEASE / f"0002.{kind}.gz").read_bytes()), tmp_path / "old.db"
    if kind == "sqlite":
        url.write_bytes(saved)
    else:
        postgres = request.getfixturevalue("postgres")
        postgres.execute(saved, name := postgres.new_database())
        url = postgres.url(name)
    execute(url, "create view mine as select run, x from pair_details")
    before = contents(url)
    assert nmph("db", "upgrade", "--db", url).code == 0
    assert_upgraded_whole(url, before)
    db = nmph_db.connect(url)
    options = {"repetitions": 1, "interference_sample": 0, "progress": False}
    db.run(model, "new", pairs=[("zork", "cat")], as_words=True, multi_token=True, **options)
    assert db.sql("select x from mine where run = 'new'").x.tolist() == ["▁zork"]


def test_a_trigger_on_one_of_our_views_survives(old_file):
    execute(
        old_file,
        "create table hidden (pair_id)",
        "create trigger hide instead of delete on pair_details"
        " begin insert into hidden values (old.pair_id); end",
    )
    db = nmph_db.connect(old_file)
    db.sql("delete from pair_details where run = 'supplied'", write=True)
    assert len(db.sql("select * from hidden")) == 2


def test_grants_at_once_all_hold(postgres, postgres_url):
    db, roles = nmph_db.connect(postgres_url), [new_role(postgres) for _ in range(6)]
    with ThreadPoolExecutor(len(roles)) as pool:
        list(pool.map(db.grant, roles, ["member"] * len(roles)))
    for role in roles:
        assert db.sql("select has_table_privilege(:r, 'trials', 'insert') as may", r=role).may[0]


def test_the_version_comes_with_the_store_format():
    citation = (RELEASE.parents[1] / "CITATION.cff").read_text()
    (cited,) = re.findall(r"^version: (.*)", citation, re.MULTILINE)
    assert re.findall(r"[0-9.]+", nmph("--version").out) == [cited, schema.REVISIONS[-1]]
