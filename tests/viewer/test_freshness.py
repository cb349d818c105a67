"""A view is computed once, is never stale, and leaves the store alone."""

import gzip
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import matplotlib as mpl
import pytest

import nmph_db
from nmph_db.store.queue.leases import Commit, NewTask, Queue
from nmph_db.viewer import cache
from tests.analysis.synthetic import Synthetic
from tests.lab.test_upgrades import RELEASE
from tests.viewer.reading import get, words
from tests.viewer.stores import NAME
from tests.viewer.test_proxy import ask
from tests.viewer.test_views import drawn


@pytest.fixture
def computed(monkeypatch):
    """Grows by one whenever a view is computed. Its `meanwhile`, if set, is then called once."""

    class Computed(list):
        meanwhile = None

    views, plain = Computed(), cache.respond

    def respond(view):
        views.append(view.template)
        if act := vars(views).pop("meanwhile", None):
            act()
        return plain(view)

    monkeypatch.setattr(cache, "respond", respond)
    return views


def test_every_change_to_a_run_shows_at_once(client_of, url, computed):
    with nmph_db.connect(url) as db:
        made, client = Synthetic(db.store, "r", model={"vocab_size": 3000}), client_of(url)
        run, queue = db["r"], Queue(db.store, "cpu", 60)

        def page(path="/run"):
            first, before = get(client, path, name="r"), len(computed)
            assert get(client, path, name="r") == first and len(computed) == before
            return words(first)

        assert "queued" in page()
        run.tag("pilot")
        assert "pilot" in page()
        run.untag("pilot")
        run.tag("final")
        assert "pilot" not in page()
        run.note("a remark")
        assert "a remark" in page()
        run.ask(name="mine", ask="Does it move?", test="change")
        assert "Does it move?" in page() and "Does it move?" in page("/parts/first-answer")
        queue.commit(queue.claim(made.id, 0), Commit([], then=[[NewTask("trials", {})]]))
        claim = queue.claim(made.id, 1)
        assert "none yet" in page("/run/pairs")
        queue.commit(claim, Commit(made.pairs[:3], done=False, progress=1))
        assert "3 rows" in page("/run/pairs")
        queue.hand_back(sign_off=True)
        assert "interrupted" in page()
        run.cancel()
        assert "cancelled" in page()
        run.delete()
        get(client, "/run", 404, name="r")
        Synthetic(db.store, "r", layer=5, model={"vocab_size": 3000})
        assert "5, as run" in page("/run/pairs")


def test_a_view_of_a_run_that_changed_under_it_is_not_kept(client_of, tmp_path, computed):
    with nmph_db.connect(tmp_path / "lab.db") as db:
        Synthetic(db.store, "r")
        client = client_of(db.url)
        computed.meanwhile = lambda: db["r"].tag("brief")
        get(client, "/run", name="r")
        db["r"].untag("brief")
        get(client, "/run", name="r")
    assert len(computed) == 2


def test_old_views_are_forgotten(client, computed, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 1.5 * len(get(client, "/run/pairs", name="falling")))
    for query in ({"sort": "value"}, {"sort": "value"}, {}):
        get(client, "/run/pairs", name="falling", **query)
    assert len(computed) == 3


def test_figures_asked_for_together_are_those_asked_for_alone(client_of, filled):
    def figure(client, layer):
        query = {"name": NAME, "layer": layer, "phase": "encoding", "download": "figure"}
        return drawn(get(client.application.test_client(), "/run/explore", **query))

    settings, together, alone = dict(mpl.rcParams), client_of(filled.url), client_of(filled.url)
    with ThreadPoolExecutor(3) as pool:
        figures = list(pool.map(figure, [together] * 3, [1, 2, 3]))
    assert dict(mpl.rcParams) == settings
    assert figures == [figure(alone, layer) for layer in (1, 2, 3)]


def test_no_transaction_outlasts_a_request(client_of, url, request):
    with nmph_db.connect(url) as db:
        Synthetic(db.store, "r")
        client = client_of(url)
        for path in ("/", "/lab", "/run", "/run/details"):
            get(client, path, name="r")
        db["r"].tag("written since")
        if url.startswith("postgresql"):
            open_ones = "select 1 from pg_stat_activity where state like 'idle in transaction%'"
            assert request.getfixturevalue("postgres").execute(open_ones) == []
        else:
            with closing(sqlite3.connect(url, timeout=0)) as file:
                blocked, *_ = file.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            assert not blocked


def store_with(path, name):
    with nmph_db.connect(path) as db:
        Synthetic(db.store, name)
    return path


def test_a_stopped_viewer_leaves_only_the_store(ui, tmp_path):
    path = store_with(tmp_path / "lab.db", "former")
    port = urlsplit(ui(str(path))).port
    assert b"former" in ask(port, "/", {})[2]
    store_with(path, "meanwhile")
    assert b"meanwhile" in ask(port, "/", {})[2]
    ui.processes[0].send_signal(signal.SIGTERM)
    ui.processes[0].wait()
    assert list(tmp_path.iterdir()) == [path]
    shutil.copy(store_with(tmp_path / "other.db", "fetched"), path)
    with nmph_db.connect(path) as db:
        assert (db.runs().name.tolist(), db.check().problems) == (["fetched"], [])


def test_a_store_that_is_copied_over_the_viewed_one_shows_at_once(client_of, tmp_path):
    path = store_with(tmp_path / "lab.db", "former")
    client = client_of(str(path))
    get(client, "/run", name="former")
    shutil.copy(store_with(tmp_path / "other.db", "fetched"), path)
    assert "fetched" in get(client, "/")
    get(client, "/run", 404, name="former")
    path.write_bytes(gzip.decompress((RELEASE / "0002.sqlite.gz").read_bytes()))
    assert "supplied" in get(client, "/")


def test_a_file_that_is_removed_and_then_replaced(client_of, filled, tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    with nmph_db.connect(folder / "lab.db") as db:
        Synthetic(db.store, "former")
    client = client_of(db.url)
    assert "former" in get(client, "/")
    shutil.rmtree(folder)
    assert "The database cannot be read" in get(client, "/", 503)
    assert not folder.exists()
    folder.mkdir()
    filled["falling"].copy_to(folder / "lab.db")
    assert "falling" in get(client, "/")
