"""A store of every format still opens whole, and its interrupted run still resumes."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

import nmph_db
from nmph_db import host
from tests.helpers import assert_same_results, nmph
from tests.release.make_fixture import OPTIONS

HERE = Path(__file__).parent
RELEASED = sorted(path.name.partition(".")[0] for path in HERE.glob("*.sqlite.gz"))


def row_counts(url):
    engine = sa.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )
    with engine.connect() as connection:
        inspector = sa.inspect(connection)
        tables = inspector.get_table_names() + inspector.get_view_names()
        return {t: connection.exec_driver_sql(f"select count(*) from {t}").scalar() for t in tables}


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
@pytest.mark.parametrize("revision", RELEASED)
def test_open_upgrade_and_resume(revision, kind, request, tmp_path, monkeypatch):
    data = gzip.decompress((HERE / f"{revision}.{kind}.gz").read_bytes())
    if kind == "sqlite":
        (tmp_path / "old.db").write_bytes(data)
        url = f"sqlite:///{tmp_path}/old.db"
    else:
        postgres = request.getfixturevalue("postgres")
        name = postgres.new_database()
        postgres.execute(data, name)
        url = postgres.url(name)
    before = row_counts(url)
    assert all(before.values())
    assert nmph("db", "upgrade", "--db", url).code == 0
    assert before.items() <= row_counts(url).items()

    db = nmph_db.connect(url)
    *statuses, last = db.runs().status
    assert (set(statuses), last) == ({"complete"}, "interrupted")
    assert db["complete"].tags == ("kept",) and "試行" in db["complete"].notes().text[0]
    assert db["complete"].questions().name.tolist() == ["heads"] * (revision >= "0003")
    assert db["interrupted"].ask(name="moves", test="change").questions().declared[0] == "before"
    assert db["supplied"].pairs().y.tolist() == ["dog", "▁earth"]
    with pytest.raises(nmph_db.ModelError, match="NMPH_MODEL_PATH"):
        db["interrupted"].resume()
    monkeypatch.setenv("NMPH_MODEL_PATH", str(HERE))
    assert_same_results(db["interrupted"].resume(), db["complete"])
    if revision >= "0003":
        before = db["probed"].probes()
        assert len(before) == 3 * 2 * 6 * 2 and "▁zork" in before.cue_text.values
        assert db["probed"].extend(participants=4).probes()[: len(before)].equals(before)
        assert db["probed"].verify(samples=3).passed
    else:  # what a release stored can take the new kinds of design
        design = {"name": "three", "study": ["x 'zork' y w1"], "probe": "all"}
        assert set(db["supplied"].extend(designs=[design]).probes().cue) == {"x", "y", "w1"}
    if revision >= "0004":
        assert db["factorial"].extend(participants=4).trials("cells").condition.nunique() == 4
        assert nmph_db.analysis.trend(db["factorial"], ["n", "cue"]).n[0] == 4
    assert db["complete"].verify(samples=3).passed  # last, since it also unloads the model
    assert db.check().problems == []


def edited(revision, tmp_path, *statements):
    """A released SQLite store, as if it had been made with the model where that is now."""
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress((HERE / f"{revision}.sqlite.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as connection, connection:
        model = [str(HERE / "model")]
        connection.execute("update models set name = ?", model)
        connection.execute("update run_configs set config = json_set(config, '$.model', ?)", model)
        connection.execute("update runs set owner = ?", [host.user_name()])
        for statement in statements:
            connection.execute(statement)
    return nmph_db.connect(path)


@pytest.mark.parametrize("revision", ["0002", "0003"])
def test_an_old_command_still_means_its_one_sham(revision, tmp_path):
    db = edited(revision, tmp_path)
    run = db.submit(HERE / "model", "interrupted", **OPTIONS)
    assert run.id == db["interrupted"].id and run.config.sham_conditions() == ("sham",)
    with pytest.raises(nmph_db.InputError, match="shams: stored 1, requested 8"):
        db.submit(HERE / "model", "interrupted", shams=8, **OPTIONS)
    assert db["supplied"].extend(lesion="0.0", queue=True).config.shams == 8


def test_an_old_run_keeps_its_fillers_and_still_skips_long_words(tmp_path):
    skipping = "update run_configs set config = json_set(config, '$.multi_token', null)"
    run = edited("0003", tmp_path, skipping)["probed"].extend(designs="spaced")
    assert run.config.multi_token is False
    (prompt,) = run.prompts(0, 30, "spaced")
    assert len(set(prompt) & set(run.token_ids("words").tolist())) > 40  # its list has six


def test_trials_that_format_0001_left_waiting_are_done(tmp_path):
    of_run = "run_id = (select id from runs where name = 'complete')"
    waiting = f"update tasks set state = 'pending' where stage = 'controls' and {of_run}"
    lost = [
        f"delete from {t} where condition_id > 0 and {of_run}" for t in ("similarities", "trials")
    ]
    db = edited("0001", tmp_path, waiting, *lost)
    assert db["complete"].trials("novel").empty
    assert_same_results(db["complete"].resume(), db["interrupted"].resume())
