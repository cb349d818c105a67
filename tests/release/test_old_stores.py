"""A store of every format still opens whole, and its interrupted run still resumes."""

import gzip
from pathlib import Path

import pytest
import sqlalchemy as sa

import nmph_db
from tests.helpers import assert_same_results, nmph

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
    assert db["complete"].verify(samples=3).passed  # last, since it also unloads the model
    assert db.check().problems == []
