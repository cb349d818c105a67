"""Roles, passwords, read-only connections, and the ways to name a store."""

import os
import sqlite3
from contextlib import closing, suppress
from urllib.parse import quote
from uuid import uuid4

import psycopg
import pytest
import sqlalchemy as sa

import nmph_db
from nmph_db import host
from nmph_db.store.access import sqlite_file
from nmph_db.store.access.location import Location
from nmph_db.store.columns import Base
from tests.helpers import flags, nmph
from tests.lab.conftest import OPTIONS, PASSWORD, QUICK, assert_no_password, count

TABLES = Base.metadata.tables


def allowed(url, *statements):
    """Those that the server itself accepts, and lets change a row."""
    found = []
    with psycopg.connect(url) as connection:
        for statement in statements:
            with suppress(psycopg.errors.InsufficientPrivilege):
                found += [statement] * (connection.execute(statement).rowcount != 0)
            connection.rollback()
    return found


@pytest.fixture
def theirs(lab, undisturbed):
    """The finished and tagged run `lab`, which belongs to `member_a`."""
    db = nmph_db.connect(lab.member_a)
    undisturbed().copy_to(db)
    db["lab"].tag("published")
    db["lab"].note("Checked.")
    return db["lab"]


def test_a_member_runs_extends_and_deletes_an_experiment(lab, model, start, assert_whole):
    start("run", model, "--name=lab", *flags(OPTIONS), "--db", lab.member_a).succeed()
    db = nmph_db.connect(lab.member_a)
    assert_whole(db)
    run = db["lab"].extend(repetitions=[5], progress=False)
    assert (run.status, run.owner) == ("complete", lab.roles["member_a"])
    run.delete()
    assert count(db, "similarities") == 0


def test_a_member_works_on_anothers_run(lab, model):
    run = nmph_db.connect(lab.member_a).submit(model, "shared", **QUICK)
    assert nmph("worker", "--until-idle", "--db", lab.member_b).code == 0
    assert (run.status, run.owner) == ("complete", lab.roles["member_a"])


@pytest.mark.parametrize("who", ["reader", "member_b"])
def test_the_server_refuses_changes_to_anothers_results(lab, theirs, who, assert_whole):
    url = getattr(lab, who)
    assert allowed(lab.owner, "DELETE FROM similarities")
    changes = []
    for name, table in TABLES.items():
        changes += [f"DELETE FROM {name}", f"TRUNCATE {name} CASCADE", f"DROP TABLE {name} CASCADE"]
        if who == "reader" or name not in ("tasks", "workers"):
            columns = [column.name for column in table.c if not column.identity]
            changes += [f'UPDATE {name} SET "{column}" = "{column}"' for column in columns]
    assert not allowed(
        url,
        *changes,
        "UPDATE tasks SET run_id = run_id",
        "UPDATE tasks SET payload = payload",
        "ALTER TABLE runs DISABLE ROW LEVEL SECURITY",
        "UPDATE nmph_schema_version SET version_num = 'x'",
        "INSERT INTO run_configs SELECT run_id, 1, config, created_by, now() FROM run_configs",
        "INSERT INTO runs (uuid, name, owner, model_id, method_version, config_revision, origin,"
        " created_at) SELECT 'u', 'forged', owner, model_id, 1, 0, origin, now() FROM runs",
    )
    assert_whole(nmph_db.connect(url))


def test_commands_on_anothers_run_name_its_owner(lab, theirs, model, tmp_path, assert_whole):
    other = tmp_path / "other.db"
    nmph_db.connect(other).submit(model, "lab", **QUICK)
    for command in (
        ["rm", "lab", "--yes", "--db", lab.member_b],
        ["cancel", "lab", "--db", lab.member_b],
        ["extend", "lab", "--per-group=9", "--queue", "--db", lab.member_b],
        ["copy", "lab", "--replace", "--db", other, "--to", lab.member_b],
    ):
        finished = nmph(*command)
        assert (finished.code, f"Only its owner, {theirs.owner}," in finished.err) == (1, True)
    with pytest.raises(nmph_db.PermissionDeniedError):
        nmph_db.connect(lab.member_b)["lab"].untag("published")
    assert_whole(nmph_db.connect(lab.member_b))
    assert nmph("rm", "lab", "--yes", "--db", lab.owner).code == 0


def test_a_reader_reads_everything_and_adds_nothing(lab, theirs, model, tmp_path):
    assert not allowed(lab.reader, *(f"INSERT INTO {name} DEFAULT VALUES" for name in TABLES))
    where = ["--db", lab.reader]
    for command in (["ls"], ["status"], ["db", "check"], ["copy", "lab", "--to", tmp_path / "a"]):
        assert nmph(*command, *where).code == 0
    assert count(nmph_db.connect(lab.reader), "similarity_details") > 0
    assert count(nmph_db.connect(lab.reader), "probe_details") == 0
    for command in (["submit", model], ["worker"], ["launch", "--local"], ["rm", "lab", "-y"]):
        finished = nmph(*command, *where)
        assert (finished.code, "nmph db grant" in finished.err) == (1, True), finished.err


def test_rights_can_be_lowered_and_revoked(lab, model):
    db, role = nmph_db.connect(lab.member_a), lab.roles["member_a"]
    run = db.submit(model, "mine", **QUICK)
    assert nmph("db", "grant", role, "reader", "--db", lab.owner).code == 0
    assert not allowed(lab.member_a, "UPDATE tasks SET state = 'done'")
    with pytest.raises(nmph_db.PermissionDeniedError):
        run.cancel()
    assert run.status == "queued"
    assert nmph("db", "grant", role, "none", "--db", lab.owner).code == 0
    with pytest.raises(nmph_db.PermissionDeniedError):
        db.runs()


def test_grant_refuses_what_it_cannot_enforce(lab, postgres, tmp_path):
    roles = lab.roles
    postgres.execute(f"GRANT {roles['member_a']} TO {roles['member_b']}")
    nmph_db.connect(tmp_path / "store.db")
    for role, rights, url, message in (
        ("nobody here", "member", lab.owner, "There is no role"),
        (roles["reader"], "admin", lab.owner, "Rights are reader, member, none"),
        ("postgres", "reader", lab.owner, "no limit binds it"),
        (roles["member_b"], "reader", lab.owner, "through another role"),
        (roles["reader"], "member", lab.member_a, "Only the store's owner"),
        (roles["reader"], "member", tmp_path / "store.db", "Roles need PostgreSQL"),
    ):
        finished = nmph("db", "grant", role, rights, "--db", url)
        assert (bool(finished.code), message in finished.err) == (True, True), finished.err


def test_a_role_name_is_only_a_name(lab, postgres):
    role = f'Odd "%s" :name; -- {uuid4().hex}'
    postgres.execute('CREATE ROLE "{}"'.format(role.replace('"', '""')))
    db = nmph_db.connect(lab.owner)
    db.grant(role, "reader")
    assert db.sql("select has_table_privilege(:role, 'pairs', 'SELECT') as may", role=role).may[0]


def test_the_password_works_and_appears_nowhere(lab, theirs, model, start, tmp_path):
    url, login = lab.member_b, f"{lab.roles['member_b']}:{quote(PASSWORD, safe='')}"
    bare = url.replace(quote(PASSWORD, safe=""), PASSWORD)
    in_query = f"{url.replace(login, lab.roles['member_b'])}?password={quote(PASSWORD, safe='')}"
    said = []
    for spelling in (url, bare, in_query, url.replace("postgresql:", "postgres:")):
        db = nmph_db.connect(spelling)
        assert "lab" in db
        said += [repr(db), str(db), db.url, db._repr_html_(), repr(vars(db.store))]
    for code, *command in (
        (0, "run", model, "--name=mine", *flags(QUICK), "--db", url),
        (0, "show", "mine", "--db", url),
        (0, "status", "--json", "--db", url),
        (0, "db", "upgrade", "--db", url),
        (0, "export", "mine", "--out", tmp_path / "out", "--db", url),
        (0, "copy", "mine", "--name=twin", "--db", url, "--to", bare),
        (0, "launch", "--dry-run", "--slurm", "--db", url),
        (0, "launch", "--dry-run", "--local", "--db", in_query),
        (2, "show", "missing", "--db", bare),
        (2, "ls", url),
        (2, "ls", in_query),
        (2, "ls", "--db", url.replace("postgresql", "mysql")),
        (2, "ls", "--db", url.replace("://", ":/")),
        (1, "ls", "--db", f"{url}_missing"),
        (1, "ls", "--db", url.replace(login, f"{login}wrong")),
        (1, "ls", "--db", f"{url}?no_such_option=1"),
    ):
        finished = nmph(*command)
        assert finished.code == code, finished.err
        said += [finished.out, finished.err]
    said += [path.read_text() for path in (tmp_path / "out").iterdir()]
    said += [db.sql(f"select * from {name}").to_csv() for name in TABLES]
    assert_no_password(*said)


def test_libpq_variables_and_pgpass(lab, postgres, start, tmp_path):
    role, database = lab.roles["reader"], lab.reader.rpartition("/")[2]
    server = {"PGHOST": "127.0.0.1", "PGPORT": str(postgres.port), "HOME": str(tmp_path)}
    variables = server | {"PGUSER": role, "PGDATABASE": database, "NMPH_DB_URL": "postgresql://"}
    assert "No workers" in start("status", env=variables | {"PGPASSWORD": PASSWORD}).succeed().out
    without = start("status", env=variables).finish()
    assert (without.code, "Cannot log in" in without.err) == (1, True)
    (tmp_path / ".pgpass").write_text(f"127.0.0.1:{postgres.port}:*:{role}:{PASSWORD}\n")
    (tmp_path / ".pgpass").chmod(0o600)
    url = postgres.url(database, role).replace("postgresql:", "postgres:")
    assert "No workers" in start("status", "--db", url, env={"HOME": str(tmp_path)}).succeed().out


def test_read_only_is_enforced_by_the_database(db, url, undisturbed, model, assert_whole):
    undisturbed().copy_to(db)
    reading = nmph_db.connect(url, read_only=True)
    run = reading["lab"]
    for change in (
        run.delete,
        run.cancel,
        lambda: run.tag("x"),
        lambda: run.extend(per_group=9, queue=True),
        lambda: run.copy_to(reading, name="twin"),
        lambda: reading.submit(model, "new"),
        reading.work,
        lambda: reading.sql("delete from trials", write=True),
    ):
        with pytest.raises(nmph_db.PermissionDeniedError):
            change()
    for statement in ("delete from trials", sa.delete(TABLES["trials"]), "drop view pair_details"):
        with pytest.raises(nmph_db.PermissionDeniedError, match="read-only"):
            reading.sql(statement)
    with pytest.raises(nmph_db.StoreError):
        reading.sql("commit; delete from trials")
    assert_whole(db)


def test_a_reader_without_rights_on_the_folder_sees_later_writes(tmp_path, monkeypatch):
    path = tmp_path / "store.db"
    nmph_db.connect(path).close()
    monkeypatch.setattr(sqlite_file, "is_guest", lambda path: True)
    reader = nmph_db.connect(path, read_only=True)
    assert reader.runs().empty
    with closing(sqlite3.connect(path, isolation_level=None)) as owner:
        owner.execute("create table later as select 1 as n")
        assert count(reader, "later") == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://",
        "postgresql:///lab?host=/run/postgresql",
        "postgresql://%2Frun%2Fpostgresql/lab",
        "postgres://first.last%40lab:secret@[::1]:6432/my%20lab?sslmode=verify-full",
    ],
)
def test_a_printed_address_names_the_same_store(url):
    location = Location.parse(url)
    assert Location.parse(str(location)).url == location.url
    assert "secret" not in f"{location} {location!r}"


def test_a_process_hidden_in_proc_is_not_taken_for_dead(monkeypatch):
    def kill(pid, number):
        raise PermissionError if pid == 1001 else ProcessLookupError

    monkeypatch.setattr(host, "process_start", lambda pid: None)
    monkeypatch.setattr(os, "kill", kill)
    assert [host.process_has_ended(pid, 0.0) for pid in (1001, 1002)] == [False, True]


def test_a_reused_process_id_is_taken_for_dead():
    started = host.process_start(os.getpid())
    assert not host.process_has_ended(os.getpid(), started)
    assert host.process_has_ended(os.getpid(), started - 60)
