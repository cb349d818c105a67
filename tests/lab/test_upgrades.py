"""Upgrades of the first release's stores: at once, under workers, killed, and short of space."""

import gc
import gzip
import os
import pickle
import signal
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import pytest
import sqlalchemy as sa

import nmph_db
from nmph_db import host
from nmph_db.store.access import roles, schema
from nmph_db.store.access.connection import Store, now
from nmph_db.store.access.location import Location
from nmph_db.store.columns import Base
from nmph_db.store.queue.models import Worker
from tests.helpers import nmph
from tests.lab import faults
from tests.lab.conftest import PASSWORD, QUICK, count

RELEASE = Path(__file__).parents[1] / "release"
RUNS = ["complete", "supplied", "interrupted"]
# The columns that a migration spells out anew, and one that a view now computes differently.
REWRITTEN = {
    ("runs", "origin"),
    ("run_configs", "config"),
    ("tasks", "payload"),
    ("similarity_details", "delta"),
}


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "store" / "old.db"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((RELEASE / "0001.sqlite.gz").read_bytes()))
    return path


@pytest.fixture
def old_server(postgres):
    """The URL of its owner, an ordinary role."""
    owner, name = new_role(postgres), postgres.new_database()
    postgres.execute(f"ALTER DATABASE {name} OWNER TO {owner}")
    dump = gzip.decompress((RELEASE / "0001.postgresql.gz").read_bytes())
    postgres.execute(f"SET ROLE {owner};".encode() + dump, name)
    yield postgres.url(name, f"{owner}:{PASSWORD}")
    postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["old_file", "old_server"])
def old(request):
    return str(request.getfixturevalue(request.param))


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder for temporary files, here and in child processes."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def new_role(postgres):
    role = f"role_{uuid4().hex}"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    return role


def plain(url):
    """A store whose format nothing checks, as the old release would use it."""
    return closing(Store(Location.parse(url)))


def contents(url):
    """The rows of every table and view, in a form that can be compared."""
    with plain(url) as store, store.read() as connection:
        inspector = sa.inspect(connection)
        names = (*inspector.get_table_names(), *inspector.get_view_names())
        rows = {name: connection.exec_driver_sql(f"select * from {name}").all() for name in names}
    return {name: sorted((row._asdict() for row in rows[name]), key=repr) for name in names}


def version(url):
    with plain(url) as store:
        return schema.stored_version(store)


def assert_upgraded_whole(url, before, edited=()):
    after = contents(url)
    assert version(url) == schema.REVISIONS[-1]
    for name in before.keys() - {schema.VERSION_TABLE, *edited}:
        kept = [column for column in before[name][0] if (name, column) not in REWRITTEN]
        old, new = ([repr([row[c] for c in kept]) for row in at[name]] for at in (before, after))
        assert sorted(new) == sorted(old), name
    assert nmph_db.connect(url).check().problems == []


def backups(path):
    return list(path.parent.glob("*.bak"))


def test_connect_upgrades_a_file_after_a_backup(old_file, caplog):
    before = contents(old_file)
    old_file.chmod(0o640)
    assert nmph_db.connect(old_file).runs().name.tolist() == RUNS
    (backup,) = backups(old_file)
    assert f"saved as {backup}" in caplog.text
    assert (contents(backup), backup.stat().st_mode & 0o777) == (before, 0o640)
    assert_upgraded_whole(old_file, before)


def test_a_server_is_upgraded_only_on_request(old_server):
    for read_only in (False, True):
        with pytest.raises(nmph_db.SchemaError, match=r"older format.*nmph db upgrade"):
            nmph_db.connect(old_server, read_only=read_only)
    assert version(old_server) == "0001"


def test_processes_that_upgrade_at_once_do_it_once(old, start, tmp_path):
    before, is_file = contents(old), not old.startswith("postgresql")
    command = ["cancel", "interrupted"] if is_file else ["db", "upgrade"]
    together = [faults.patient_upgrade, faults.Together(tmp_path, 3)]
    crew = [start(*command, "--db", old, faults=together) for _ in range(3)]
    said = "".join(child.succeed().err + child.out for child in crew)
    assert said.count("Upgraded") == 1
    assert_upgraded_whole(old, before, edited=["runs"])
    if is_file:
        assert [contents(backup) for backup in backups(Path(old))] == [before]


@pytest.mark.parametrize(
    ("elsewhere", "lease", "refused"),
    [(False, 60, True), (False, -60, True), (True, 60, True), (True, -60, False)],
    ids=["here", "frozen here", "elsewhere", "long silent elsewhere"],
)
def test_no_upgrade_under_live_workers(old, elsewhere, lease, refused):
    worker = {"id": "old", "user_name": "member", "host": "node", "device": "cpu"}
    worker |= {"process_space": "another host" if elsewhere else host.process_space()}
    worker |= {"pid": os.getppid(), "process_start": host.process_start(os.getppid())}
    with plain(old) as store, store.write() as connection:
        moment = now(connection)
        worker |= {"heartbeat_at": moment, "expires_at": moment + timedelta(seconds=lease)}
        connection.execute(sa.insert(Worker).values(worker))
    finished = nmph("db", "upgrade", "--db", old)
    assert (finished.code, "1 worker(s) use it" in finished.err) == (2 * refused, refused)
    assert (version(old) == "0001") == refused
    if refused and not old.startswith("postgresql"):
        with pytest.raises(nmph_db.SchemaError, match="worker"):
            nmph_db.connect(old)
        assert "complete" in nmph("ls", "--db", old).out
        assert not backups(Path(old))
    if not elsewhere:
        with plain(old) as store, store.write() as connection:
            connection.execute(sa.update(Worker).values(stopped_at=moment))
        assert nmph("db", "upgrade", "--db", old).code == 0


def test_kills_during_an_upgrade_lose_nothing(old, start):
    before = contents(old)
    for nth in range(1, 200, 9):
        child = start("db", "upgrade", "--db", old, faults=[faults.DieInMigration(nth)])
        if (code := child.finish().code) == 0:
            break
        assert (code, contents(old)) == (-signal.SIGKILL, before)
    assert nth > 1
    assert_upgraded_whole(old, before)
    if not old.startswith("postgresql"):
        assert all(contents(backup) == before for backup in backups(Path(old)))


def test_a_killed_backup_leaves_no_false_one(old_file, start):
    before = contents(old_file)
    child = start("db", "upgrade", "--db", old_file, faults=[faults.die_in_backup])
    assert (child.finish().code, backups(old_file)) == (-signal.SIGKILL, [])
    assert list(old_file.parent.glob(".nmph-backup-*/partial"))
    nmph_db.connect(old_file).close()
    assert not list(old_file.parent.glob(".nmph-backup-*"))
    assert [contents(backup) for backup in backups(old_file)] == [before]


def test_no_room_for_a_backup_or_a_copy_changes_nothing(old_file, start, scratch):
    before, limit = contents(old_file), faults.FileSizeLimit(old_file.stat().st_size // 2)
    for command, message in ((["db", "upgrade"], "Cannot back up"), (["ls"], "set TMPDIR")):
        finished = start(*command, "--db", old_file, faults=[limit]).finish()
        assert (finished.code, message in finished.err) == (1, True), finished.err
    assert contents(old_file) == before
    assert [path for path in old_file.parent.iterdir() if "backup" in path.name] == []
    assert backups(old_file) == list(scratch.iterdir()) == []


def test_reading_goes_through_a_copy_that_is_removed(old_file, scratch):
    before = old_file.read_bytes()
    db = nmph_db.connect(old_file, read_only=True)
    assert (db.url, db.runs().name.tolist(), db.check().problems) == (str(old_file), RUNS, [])
    with pytest.raises(nmph_db.PermissionDeniedError, match=str(old_file)):
        db["complete"].tag("no")
    saved, pairs = pickle.dumps(db["complete"]), db["complete"].pairs()
    assert len(list(scratch.iterdir())) == 1
    db.close()
    assert not list(scratch.iterdir())
    assert pickle.loads(saved).pairs().equals(pairs) and "complete" in db
    del db
    gc.collect()
    assert not list(scratch.iterdir())
    assert (old_file.read_bytes(), backups(old_file)) == (before, [])


def test_commands_remove_their_copy_and_a_killed_ones(old_file, scratch, start):
    watcher = start("status", "--watch", "--db", old_file)
    watcher.wait_until(lambda: watcher.out, "it printed")
    watcher.send(signal.SIGKILL)
    watcher.finish()
    assert list(scratch.glob("nmph-copy-*"))
    listed = start("ls", "--db", old_file).succeed()
    assert "temporary copy" in listed.err and "supplied" in listed.out
    assert not list(scratch.glob("nmph-copy-*"))


def test_a_reader_of_a_copy_sees_later_writes(old_file, scratch, monkeypatch):
    monkeypatch.setattr(schema, "COPY_LIFE", 0)
    reader = nmph_db.connect(old_file, read_only=True)
    with closing(sqlite3.connect(old_file, isolation_level=None)) as old_release:
        old_release.execute("update runs set name = 'renamed' where name = 'supplied'")
    assert "renamed" in reader
    nmph_db.connect(old_file)["complete"].tag("upgraded")
    assert "upgraded" in reader["complete"].tags
    assert not list(scratch.iterdir())


def rights(postgres, url):
    """Each grant as `role, relation, privilege`, the last with any column and grant option."""
    query = """
        SELECT grantee::text, table_name::text, privilege_type || is_grantable
        FROM information_schema.table_privileges WHERE table_schema = 'public'
        UNION SELECT grantee::regrole::text, attrelid::regclass::text, privilege_type || attname
        FROM pg_attribute, aclexplode(attacl) WHERE attrelid > 16383
    """
    return set(postgres.execute(query, url.rpartition("/")[2]))


def test_an_upgrade_keeps_grants_and_extends_them(postgres, old_server):
    database, relations = old_server.rpartition("/")[2], set(contents(old_server))
    reader, narrow = f'Odd "%s" :name {uuid4().hex}', new_role(postgres)
    quoted = '"{}"'.format(reader.replace('"', '""'))
    postgres.execute(
        f"CREATE ROLE {quoted}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {quoted}"
        f" WITH GRANT OPTION; GRANT SELECT ON step_details, tokens TO PUBLIC;"
        f"GRANT SELECT (text) ON tokens TO {narrow}; GRANT SELECT (x) ON pair_details TO {narrow};"
        "CREATE SCHEMA postgres; CREATE VIEW postgres.mine AS SELECT * FROM similarity_details;"
        "CREATE VIEW postgres.words AS SELECT * FROM tokens",
        database,
    )
    before = rights(postgres, old_server)
    # By a superuser with a schema of its own, neither of which may get the new tables.
    assert nmph("db", "upgrade", "--db", postgres.url(database)).code == 0
    after, added = rights(postgres, old_server), set(contents(old_server)) - relations
    assert added and before <= after
    assert {(reader, name, "SELECTYES") for name in added} <= after
    assert {name for role, name, _ in after - before if role in (narrow, "PUBLIC")} == {
        "token_texts"
    }
    owners = "select distinct schemaname, tableowner from pg_tables"
    ours = [row for row in postgres.execute(owners, database) if row[0] in ("public", "postgres")]
    assert ours == [("public", sa.make_url(old_server).username)]
    assert postgres.execute("select count(*) from postgres.mine", database)[0][0]
    ((words,),) = postgres.execute("select pg_get_viewdef('postgres.words')", database)
    assert "token_texts" not in words


def test_a_member_of_the_old_store_works_in_the_new(postgres, old_server, model):
    database, member = old_server.rpartition("/")[2], new_role(postgres)
    tables = ", ".join(name for name in contents(old_server) if name in Base.metadata.tables)
    postgres.execute(  # as the first release's `nmph db grant` did
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {member};"
        f"GRANT INSERT ON {tables}, tokens TO {member}; REVOKE INSERT ON conditions FROM {member};"
        + "".join(f"GRANT {may} ON {on} TO {member};" for on, may in roles._MEMBER_CHANGES.items())
        + f"CREATE VIEW theirs AS SELECT * FROM tokens; ALTER VIEW theirs OWNER TO {member}",
        database,
    )
    assert "The view theirs reads `tokens`" in nmph("db", "upgrade", "--db", old_server).err
    carried_over = rights(postgres, old_server) - {(member, "tokens", "INSERTNO")}
    db = nmph_db.connect(postgres.url(database, f"{member}:{PASSWORD}"))
    probed = {"name": "probed", "study": ["x ' zork' y"], "probe": "all"}
    run = db.run(model, designs=["random", probed], measures=["drift"], progress=False, **QUICK)
    assert len(run.measures(condition="random")) > 0
    assert count(db, "probe_details") > 0 and count(db, "items") == 1
    run.delete()
    nmph_db.connect(old_server).grant(member, "member")
    assert rights(postgres, old_server) == carried_over


def test_only_the_owner_upgrades(postgres, old_server):
    database, role = old_server.rpartition("/")[2], new_role(postgres)
    postgres.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}", database)
    finished = nmph("db", "upgrade", "--db", postgres.url(database, f"{role}:{PASSWORD}"))
    assert (finished.code, "Only the store's owner" in finished.err) == (1, True)
