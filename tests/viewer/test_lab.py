"""The lab page tells the truth: about runs, about the database, and about its own age."""

import html
import json
import re
import shlex
import threading
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

import nmph_db
from nmph_db.store.access.location import Location
from nmph_db.store.queries import watchdog
from nmph_db.store.queue.leases import Queue
from tests.analysis.synthetic import Synthetic
from tests.helpers import nmph
from tests.lab.conftest import QUICK, assert_no_password, lab, start  # noqa: F401
from tests.lab.mishaps import CUDA_ERROR, fail, hanging, impatient  # noqa: F401
from tests.lab.test_advice import kill_while_loading
from tests.viewer.reading import get, words
from tests.viewer.stores import MARKUP, NAME
from tests.viewer.test_browser import PHONE, check_page


def commands(page):
    return [html.unescape(text) for text in re.findall(r"<code>(nmph .*?)</code>", page)]


def troubled(db):
    """A failed run, one that a worker refused, and one that only waits."""
    fail(db, Synthetic(db.store, "broken").id, f"{CUDA_ERROR}\n{MARKUP}")
    Synthetic(db.store, NAME)
    queue = Queue(db.store, "cpu", 60)
    queue.refuse(queue.fronts()[1], f"There is no model folder at {MARKUP}.")
    queue.hand_back(sign_off=True)
    return Synthetic(db.store, "waiting")


def test_the_page_and_the_command_give_the_same_advice(client_of, url):
    with nmph_db.connect(url) as db:
        troubled(db)
    advice = json.loads(nmph("status", "--json", "--db", url).out)["advice"]
    assert [each["kind"] for each in advice] == ["failed", "refused", "no_worker"]
    page = get(client_of(url), "/lab")
    assert commands(page) == [each["remedy"] for each in advice]
    causes = re.findall(r'<p class="note">(.*?)</p>', page, re.S)
    assert list(map(html.unescape, causes)) == [each["cause"] for each in advice[:2]]
    assert "<img" not in page


def test_every_command_names_the_store_without_the_viewers_role(client_of, lab):  # noqa: F811
    client = client_of(lab.reader)
    pages = [get(client, "/")]
    with nmph_db.connect(lab.member_a) as db:
        troubled(db)
    pages += [get(client, "/lab"), get(client, "/run/details", name="waiting")]
    for page in pages:
        assert_no_password(page)
        split = [shlex.split(command) for command in commands(page)]
        targets = {parts[parts.index("--db") + 1] for parts in split}
        assert targets == {f"postgresql://{lab.reader.rpartition('@')[2]}"}


@pytest.mark.parametrize("path", ["/", "/lab", "/compare", "/run/pairs"])
def test_a_page_says_when_it_was_read(client, path):
    before = datetime.now(UTC).replace(microsecond=0)
    (moment,) = re.findall('<time datetime="(.*?)"', get(client, path, name="falling"))
    assert before <= datetime.fromisoformat(moment) <= datetime.now(UTC)


@pytest.mark.parametrize(
    ("how", "table", "path"),
    [("frozen", "", "/lab"), ("locked", "tasks", "/lab"), ("locked", "pairs", "/run/pairs")],
)
def test_a_database_that_hangs_still_gives_a_page(
    client_of,
    postgres,
    postgres_url,
    request,
    monkeypatch,
    how,
    table,
    path,
):
    with nmph_db.connect(postgres_url) as db:
        Synthetic(db.store, "r")
    client = client_of(postgres_url)
    get(client, "/lab")
    request.getfixturevalue("impatient")
    with hanging(postgres, postgres_url, how, table):
        assert "does not answer" in words(get(client, path, 503, name="r"))
        stuck = set(threading.enumerate())
        get(client, path, 503, name="r")
        assert set(threading.enumerate()) <= stuck
    monkeypatch.setattr(watchdog, "ANSWER_SECONDS", 60)
    get(client, path, name="r")


def test_slow_work_is_not_taken_for_a_hang(url, monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW_SECONDS", 0.01)
    monkeypatch.setattr(watchdog, "ANSWER_SECONDS", 60)
    dog = watchdog.Watchdog(Location.parse(url))
    assert dog.run(lambda: time.sleep(0.3) or "done") == "done"
    assert dog._question.exception() is None


@pytest.mark.parametrize("path", ["/", "/lab", "/run"])
def test_a_database_error_shows_no_sql(client_of, url, path):
    with nmph_db.connect(url) as db:
        Synthetic(db.store, "r")
        client = client_of(url)
        db.sql("alter table workers rename column expires_at to gone", write=True)
    page = words(get(client, path, 503, name="r"))
    assert "expires_at" in page
    assert not re.search(r"LINE \d|SELECT|FROM|WHERE|AND ", page)


def test_an_update_leaves_the_reader_where_they_were(ui, page, tmp_path):
    with nmph_db.connect(tmp_path / "lab.db") as db:
        earlier = Synthetic(db.store, "earlier")
        fail(db, Synthetic(db.store, "broken").id)
        last = [Synthetic(db.store, f"run {number}") for number in range(3)][-1]
        page.set_viewport_size(PHONE | {"width": 280, "height": 400})
        page.goto(f"{ui(db.url)}lab")
        page.get_by_text("Traceback", exact=True).click()
        link, box = page.get_by_role("link", name="run 2"), page.locator(".scroll")
        link.focus()
        box.evaluate("box => box.scrollLeft = 20")
        page.locator(".note").evaluate("note => getSelection().selectAllChildren(note)")
        page.locator(".note").scroll_into_view_if_needed()

        def place():
            top = page.locator(".note", has_text="CUDA").bounding_box()["y"]
            return round(top), box.first.evaluate("box => box.scrollLeft")

        before = place()
        assert before[1] == 20 and page.evaluate("scrollY") > 0
        # The focused row goes to the top, and another failure comes above the one being read.
        Queue(db.store, "cpu", 60).announce(last.id)
        fail(db, earlier.id, "another cause")
        expect(page.locator(".failure")).to_have_count(2)
        expect(page.locator("#queue tbody tr").first).to_contain_text("run 2")
        expect(link).to_be_focused()
        assert page.evaluate("getSelection().toString()") == f"RuntimeError: {CUDA_ERROR}"
        assert place() == pytest.approx(before, abs=1)
        folds = page.locator(".failure details").evaluate_all("all => all.map(d => d.open)")
        assert folds == [False, True]
        assert page.locator("#queue .name").all_inner_texts() == [
            *("run 2", "earlier", "broken", "run 0", "run 1")
        ]
        expect(page.locator("#read-at")).to_be_in_viewport()


def test_the_alarm_names_a_killed_load_and_ends_with_its_runs(ui, page, url, model, start):  # noqa: F811
    with nmph_db.connect(url) as db:
        big = db.submit(model, NAME, **QUICK)
        fail(db, db.submit(model, "broken", **QUICK).id)
        kill_while_loading(start, url, model)
        page.goto(f"{ui(url)}lab")
        expect(page.locator("#workers")).to_contain_text("dead")
        expect(page.locator("#advice .refused")).to_contain_text(NAME)
        expect(page.locator("#advice .failure")).to_contain_text("broken")
        check_page(page)
        db["broken"].cancel()
        expect(page.locator("#advice .failure")).to_have_count(0)
        expect(page.locator("#to-advice")).to_be_visible()
        big.cancel()
        expect(page.locator("#to-advice, #advice")).to_have_count(0)


def test_old_data_stays_and_shows_its_age(ui, page, filled):
    page.clock.install()
    page.goto(f"{ui(filled.url)}lab")
    line, read_at = page.locator("#read-at"), page.locator("#read-at time")
    page.route("**/lab", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    expect(page.locator("#trouble")).to_contain_text("502")
    first = read_at.text_content()
    page.unroute("**/lab")
    page.route("**/lab", lambda route: route.abort())
    page.clock.fast_forward("05:00")
    expect(page.locator("#trouble")).to_contain_text("does not answer")
    expect(page.locator("#age")).to_contain_text("5 min")
    assert (read_at.text_content(), page.locator("h1").text_content()) == (first, "The lab")
    check_page(page)

    page.unroute("**/lab")
    expect(line).not_to_have_class(re.compile("stale"))
    assert read_at.text_content() > first
    page.get_by_label("Pause").check()
    page.clock.fast_forward("03:00")
    expect(page.locator("#age")).to_contain_text("3 min")
    expect(line).to_have_class(re.compile("stale"))
