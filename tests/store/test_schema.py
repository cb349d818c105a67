"""Migrations, and databases that are not the current format."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

import nmph_db
from nmph_db.store.access import schema
from tests.helpers import assert_same_results, nmph, results

ROOT = Path(__file__).parents[2]
REBUILD_PAIRS = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "test", "{head}"


def upgrade():
    rebuild = "always" if op.get_bind().dialect.name == "sqlite" else "auto"
    for view in ("trial", "similarity", "measure", "interference", "probe", "pair"):
        op.execute(f"DROP VIEW {{view}}_details")
    with op.batch_alter_table("pairs", recreate=rebuild) as pairs:
        pairs.add_column(sa.Column("remark", sa.Text))
    op.execute("{last}")
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def empty(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "100% new?.db")
    postgres = request.getfixturevalue("postgres")
    return postgres.url(postgres.new_database())


@pytest.fixture
def next_release(monkeypatch, tmp_path):
    """Adds a migration that rebuilds a parent table, and then runs a last statement."""

    def install(last):
        folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
        script = REBUILD_PAIRS.format(head=schema.REVISIONS[-1], last=last)
        (folder / "versions" / "next.py").write_text(script)
        monkeypatch.setattr(schema, "MIGRATIONS", folder)
        monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "test"))

    return install


def test_alembic_works_from_the_root_and_agrees_with_the_models(empty):
    for command in (["upgrade", "head"], ["check"]):
        alembic = [sys.executable, "-m", "alembic", "-x", f"db={empty}", *command]
        done = subprocess.run(alembic, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert nmph_db.connect(empty, read_only=True).runs().empty


def test_the_listed_revisions_are_the_migrations():
    scripts = ScriptDirectory(str(schema.MIGRATIONS)).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == schema.REVISIONS


def test_reading_never_creates_a_store(empty, tmp_path):
    with pytest.raises(nmph_db.SchemaError, match="no nmph-db store"):
        nmph_db.connect(empty, read_only=True)
    for command in (["ls"], ["show", "a"], ["status"], ["resume", "a"], ["db", "check"]):
        assert nmph(*command, "--db", empty).code == 2
    assert not list(tmp_path.iterdir())
    assert "Created" in nmph("db", "upgrade", "--db", empty).out
    assert "already" in nmph("db", "upgrade", "--db", empty).out


def test_a_migration_can_rebuild_a_parent_table(db, finished, next_release, tmp_path):
    expected = results(finished)
    next_release("SELECT 1")
    assert "Upgraded" in nmph("db", "upgrade", "--db", db.url).out
    assert_same_results(nmph_db.connect(db.url)["full"], expected, tolerance=0)
    if not db.url.startswith("postgresql"):
        (backup,) = tmp_path.glob("*.bak")
        with closing(sqlite3.connect(backup)) as old:
            assert len(old.execute("select * from pair_details").fetchall()) == len(
                expected["pairs"]
            )


def test_a_failed_upgrade_changes_nothing(db, finished, next_release, monkeypatch, tmp_path):
    next_release("SELECT no_such_function()")
    assert nmph("db", "upgrade", "--db", db.url).code == 1
    monkeypatch.undo()
    assert not list(tmp_path.glob("*.bak"))
    reopened = nmph_db.connect(db.url)
    assert len(reopened.sql("select * from pair_details")) == len(finished.pairs())


def test_a_newer_store_is_refused(db):
    db.sql("update nmph_schema_version set version_num = '9999'", write=True)
    for command in (["ls"], ["db", "upgrade"]):
        result = nmph(*command, "--db", db.url)
        assert result.code == 2 and "newer" in result.err


def test_a_foreign_postgresql_database_is_refused(postgres):
    name = postgres.new_database()
    postgres.execute("create table alembic_version (version_num text)", name)
    with pytest.raises(nmph_db.SchemaError, match="not an nmph-db store"):
        nmph_db.connect(postgres.url(name))
    assert postgres.execute("select count(*) from pg_stat_user_tables", name) == [(1,)]


@pytest.mark.parametrize(
    "content", [None, b"x,y\ncat,dog\n" * 99, b"\n"], ids=["db", "text", "byte"]
)
def test_a_foreign_file_is_refused_untouched(tmp_path, content):
    path = tmp_path / "theirs.db"
    if content:
        path.write_bytes(content)
    else:
        with closing(sqlite3.connect(path)) as theirs:
            theirs.execute("create table runs (id)")
    before = path.read_bytes()
    with pytest.raises(nmph_db.SchemaError, match="left untouched"):
        nmph_db.connect(path)
    assert nmph("db", "upgrade", "--db", path).code == 2
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_plain_copy_of_an_open_file_is_whole(finished, tmp_path):
    shutil.copy(str(finished.store.location), tmp_path / "copy.db")
    assert_same_results(nmph_db.connect(tmp_path / "copy.db")["full"], finished, tolerance=0)


def test_the_default_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert nmph_db.connect().url == str(tmp_path / "nmph.db")
    monkeypatch.setenv("NMPH_DB_URL", "sqlite:///named.db")
    assert nmph_db.connect().url == str(tmp_path / "named.db")
