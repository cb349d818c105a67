"""Real Chromium, on `nmph ui` as a process of its own, over both databases."""

import base64
import io
import re
import warnings
from itertools import pairwise
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import nmph_db
from nmph_db import analysis
from tests.analysis.synthetic import Synthetic, falling
from tests.helpers import flags, nmph
from tests.lab.conftest import assert_no_password, lab, start  # noqa: F401
from tests.lab.faults import Failing, Pause
from tests.viewer import stores
from tests.viewer.stores import DESIGN, MARKUP, NAME, NOTE, TAG, TOKEN

PHONE = {"width": 360, "height": 740}
DESKTOP = {"width": 1280, "height": 900}
SMALL_RUN = {
    "groups": "0:0.8:0.2",
    "per_group": 3,
    "repetitions": "1-4,9",
    "interference_sample": 0,
}
CUT = "(all, edge) => all.filter(e => e.getBoundingClientRect().right > edge).map(e => e.outerHTML)"
TARGETS = "header a, main :is(nav a, td > a, a[download], select, button, summary, .tick)"
TOO_SMALL = """all => all.filter(e => e.checkVisibility())
    .filter(e => Math.min(e.offsetWidth, e.offsetHeight) < 44).map(e => e.outerHTML)"""
CENTRES = """all => all.map(e => [e, e.getBoundingClientRect()]).map(([e, box]) => ({
    x: box.x + box.width / 2, y: box.y + box.height / 2, radius: e.r.baseVal.value,
    link: new URL(e.parentNode.getAttribute("href"), location).href}))"""
OUTSIDE = """all => all.filter(e => {
    const text = e.getBoundingClientRect(), image = e.ownerSVGElement.getBoundingClientRect();
    return text.left < image.left - 2 || text.right > image.right + 2
        || text.top < image.top - 2 || text.bottom > image.bottom + 2;
}).map(e => e.textContent)"""
CELLS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"


@pytest.fixture(autouse=True)
def no_analysis_warnings():
    warnings.simplefilter("ignore", analysis.AnalysisWarning)


def shown(page, selector):
    header, *rows = page.locator(f"{selector} tr:not(.first-answer)").evaluate_all(CELLS)
    return pd.DataFrame(rows, columns=header)


def chosen(page, name):
    return page.locator(f"select[name={name}]").input_value()


def assert_shows(cells, numbers):
    assert len(cells) and cells.astype(float).tolist() == pytest.approx(list(numbers), abs=5.01e-4)


def check_page(page):
    """No markup of the user's became an element, and nothing sticks out of a phone's screen."""
    page.wait_for_load_state()
    assert page.locator("img[src='x'], script:not([src])").count() == 0
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator(".drawn").evaluate_all(CUT, PHONE["width"]) == []
    assert page.locator(TARGETS).evaluate_all(TOO_SMALL) == []
    page.set_viewport_size(DESKTOP)


def go(page, action, *arguments):
    with page.expect_navigation():
        action(*arguments)
    check_page(page)


def follow(page, text):
    go(page, page.locator("main").get_by_role("link", name=text, exact=True).first.click)


def test_from_the_list_to_a_pair(url, ui, page):
    with nmph_db.connect(url) as db:
        run = stores.fill(db)[NAME]
        table = analysis.change(run)
        answers = analysis.answers(run)
        prompt = run.prompts(0, 3, DESIGN, text=True)[0]
    page.goto(ui(url))
    assert shown(page, "#runs")["Run"].tolist() == ["falling", NAME]
    page.get_by_label("Search").fill("ONERROR")
    go(page, page.keyboard.press, "Enter")
    assert shown(page, "#runs")[["Run", "Pairs", "Tags"]].values.tolist() == [[NAME, "32", TAG]]

    expect(page.locator(".first-answer")).to_contain_text(answers["sentence"][0])

    follow(page, NAME)
    expect(page.locator(".note")).to_have_text(NOTE)
    for part in (".answer h2", ".drawn"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)
    page.locator(f"#answer_{len(answers)}").scroll_into_view_if_needed()
    expect(page.locator(f"#answer_{len(answers)} .drawn")).to_be_visible()

    follow(page, "Explore")
    assert_shows(shown(page, "#figure_table")["Mean"], table["mean"])

    # Each link lies on the marker that Matplotlib drew for its mean.
    image = base64.b64decode(page.locator("#figure image").get_attribute("href").partition(",")[2])
    markers = np.array(re.findall(r'<use [^>]*x="([\d.]+)" y="([\d.]+)"', image.decode()), float)
    circles = page.locator("#figure circle")
    places = np.array(
        circles.evaluate_all("c => c.map(e => [e.cx, e.cy].map(n => n.baseVal.value))")
    )
    assert len(places) == len(table)
    assert np.abs(places[:, None] - markers).max(axis=2).min(axis=1).max() < 0.1

    # A tap beside the point is enough.
    point = page.locator("#figure a[href*='phase=forgetting'][href*='group=0.1']").bounding_box()
    go(page, page.mouse.click, point["x"] - 6, point["y"] + point["height"] / 2)
    cell = table.query("similarity_group == 0.1").set_index("phase").loc[chosen(page, "phase")]
    pairs = shown(page, "#pairs")
    assert len(pairs) == cell["n"]
    assert pairs["Value"].astype(float).mean() == pytest.approx(cell["mean"], abs=5.01e-4)
    assert pairs["Cue (x)"][0] == TOKEN

    follow(page, "0")
    page.get_by_label("Condition").select_option(DESIGN)
    go(page, page.get_by_role("button", name="Show").click)
    assert page.locator(".prompt .token").all_text_contents() == prompt
    assert TOKEN in prompt
    assert page.locator("#layers image, #search image").count() == 2


def test_controls_by_keyboard_and_a_comparison(url, ui, page):
    with nmph_db.connect(url) as db:
        runs = stores.fill(db).select([NAME, "falling"])
        table = analysis.change(runs[0], layer=2, baseline="novel")
        table = table[table.phase == "consolidation"]
    page.goto(ui(url, "--token"))
    assert "token" not in page.url
    follow(page, NAME)
    follow(page, "Explore")
    page.get_by_label("Condition").focus()
    for typed in ("", "nov", "", "2", "cons", ""):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    go(page, page.keyboard.press, "Enter")
    for link in ("Details", "Answers", "Pairs", "0", "Explore"):
        follow(page, link)
        if link not in ("Details", "Answers"):
            assert (chosen(page, "layer"), chosen(page, "baseline")) == ("2", "novel")
    page.get_by_label("Layer").select_option("4")
    go(page, page.get_by_role("button", name="Show").click)
    go(page, page.go_back)
    expect(page.get_by_label("Layer")).to_have_value("2")
    assert_shows(shown(page, "#figure_table")["Mean"], table["mean"])
    page.locator("#figure_table summary").press("Enter")
    with page.expect_download() as download:
        page.locator("#download-figure_table").press("Enter")
    assert pd.read_csv(download.value.path()).q.tolist() == pytest.approx(table.q.tolist())
    check_page(page)

    follow(page, "Compare")
    follow(page, "Add runs from the list")
    page.get_by_label("Compare falling").press("Space")
    go(page, page.get_by_role("button", name="Compare the ticked runs").press, "Enter")
    expect(page.locator(".difference").first).to_be_in_viewport(ratio=1)
    differences = shown(page, "#differences_1")
    assert differences.columns.tolist() == ["option", NAME, "falling"]
    assert differences.values.tolist() == [["patience", str(runs[0].config.patience), "7"]]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_two_models_are_compared_wherever_an_odd_run_stands(url, ui, page, place):
    order = ["deep", "shallow"]
    order.insert(place, "odd")
    options = {"interference_sample": 0, "groups": "0.1:0.9:0.2", "repetitions": "1-3"}
    own = {"shallow": {}, "deep": {"curve": falling, "model": {"layers": 12}}, "odd": {"seed": 99}}
    with nmph_db.connect(url) as db:
        for name in reversed(order):  # the list is newest first
            Synthetic(db.store, name, **options, **own[name]).fill()
            db[name].ask(name="moves", test="change")
        moved = {name: db[name].similarities(-1, [2, 3])["delta"].mean() for name in own}
    page.goto(ui(url))
    for name in order:
        page.get_by_label(f"Compare {name}").check()
    go(page, page.get_by_role("button", name="Compare the ticked runs").click)

    def check(first, second):
        item = page.locator(".chosen li", has=page.get_by_role("link", name=second, exact=True))
        expect(item.locator(".against")).to_have_text(first)
        expect(page.locator(".difference", has_text="that they share")).to_have_count(1)
        answers = pd.read_csv(io.BytesIO(page.request.get(f"{page.url}&download=answers").body()))
        row = answers.set_index(["name", "run"]).loc["moves", second]
        assert row["difference"] == pytest.approx(moved[second] - moved[first])
        expect(page.locator("#answer_1")).to_contain_text(row["difference_sentence"])

    check("deep", "shallow")
    page.set_viewport_size(PHONE)
    boxes = [each.bounding_box() for each in page.locator("#answer_1 .drawn").all()]
    assert len(boxes) == 3 and all(b["x"] >= 0 and b["width"] > 300 for b in boxes)
    assert all(a["y"] + a["height"] <= b["y"] for a, b in pairwise(boxes))
    for _ in range(order.index("shallow") - order.index("deep")):
        go(page, page.get_by_label("Move shallow up").click)
    check("shallow", "deep")


def test_a_click_on_a_point_s_centre_opens_that_point(ui, page, tmp_path):
    with nmph_db.connect(tmp_path / "lab.db") as db:
        Synthetic(db.store, "crowd", interference_sample=0, per_group=5, repetitions="1-2").fill()
        db["crowd"].ask(name="moves", test="change")
    page.goto(f"{ui(db.url)}run?name=crowd")
    opened = []

    def stay(route):
        opened.append(route.request.url)
        route.fulfill(status=204)

    page.route("**/run/pair?*", stay)
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        page.locator(".drawn").scroll_into_view_if_needed()
        points = page.locator(".drawn circle").evaluate_all(CENTRES)
        crowded = sorted(points, key=lambda point: point["radius"])[:20]
        assert crowded[-1]["radius"] < 2.25  # each has a neighbour within the usual radius
        opened.clear()
        for point in crowded:
            with page.expect_response("**/run/pair?*"):
                page.mouse.click(point["x"], point["y"])
        assert opened == [point["link"] for point in crowded]


def test_no_label_is_cut_off(ui, page, tmp_path):
    name, design = "a long name for a run, " * 4 + "W" * 8, "a_long_name_for_a_design_" * 2
    options = stores.OPTIONS | {"designs": [{"name": design, "study": ["x y y"]}]}
    with nmph_db.connect(tmp_path / "lab.db") as db:
        Synthetic(db.store, name, **options).fill()
        db[name].ask(name="mine", condition=design, baseline="unpaired", value="target_logprob")
    link, choices = ui(db.url), {"name": name, "condition": design, "baseline": "unpaired"}
    figures = ("change", "u_shape", "means", "contrasts")
    paths = ["run?", "run/pair?pair=1&", *(f"run/explore?figure={each}&" for each in figures)]
    for path in paths:
        page.set_viewport_size(PHONE)
        page.goto(link + path + urlencode(choices))
        page.goto(page.locator(".drawn image").first.get_attribute("href"))
        assert page.locator("text").count() > 5
        assert page.locator("text").evaluate_all(OUTSIDE) == [], path


def test_the_lab_follows_a_live_worker(url, ui, page, model, start, tmp_path):  # noqa: F811
    link = ui(url)
    page.goto(link)
    expect(page.locator("h1")).to_have_text("This store has no runs yet")
    for name in (NAME, "doomed"):
        assert nmph("submit", model, f"--name={name}", *flags(SMALL_RUN), "--db", url).code == 0
    expect(page.locator("#runs")).to_contain_text("doomed")
    follow(page, NAME)
    expect(page.locator(".verdict.untested")).to_be_visible()
    answer = page.url

    page.goto(f"{link}lab")
    expect(page.locator("main")).to_contain_text("nmph worker --db")
    page.evaluate("window.neverReloaded = true")
    page.locator("#python-summary").press("Enter")
    faults = [
        Pause("trials", 2, until=tmp_path / "go"),
        Failing("trials", "doomed", message=MARKUP),
    ]
    worker = start("worker", "--until-idle", "--db", url, faults=faults)
    worker.wait_to_say("paused")
    with nmph_db.connect(url) as db:
        state = db.status()["runs"][0]
        row = page.locator("#queue tr", has_text="onerror")
        expect(row).to_contain_text(f"trials, {state['done']} of {state['total']}")
        expect(row).to_contain_text(re.compile(r"running.*\d:\d\d:\d\d", re.S))
        assert 0 < state["done"] < state["total"]
        workers = shown(page, "#workers")[["Process", "State", "Run"]]
        assert workers.values.tolist() == [[str(worker.pid), "working", NAME]]
        check_page(page)

        (tmp_path / "go").touch()
        worker.finish()
        expect(page.locator("#complete")).to_have_text("1 complete")
        expect(page.locator(".failure").first).to_contain_text(f"RuntimeError: {MARKUP}")
        expect(page.locator("#python-summary")).to_be_focused()
        expect(page.locator("#python pre")).to_be_visible()
        assert page.evaluate("window.neverReloaded")
        exec(page.locator("#python code").text_content(), results := {})
        results["db"].close()
        assert (
            page.locator(".failure details pre").first.text_content()
            in results["failures"]["doomed"]
        )
        check_page(page)

        page.goto(answer)
        expect(page.locator(".sentence")).to_have_text(
            analysis.answers(db[NAME])["sentence"].tolist()
        )
        db[NAME].delete()
    assert page.reload().status == 404
    expect(page.locator("main")).to_contain_text("may have been deleted")
    check_page(page)


def test_a_lost_server_comes_back_by_itself(postgres, lab, ui, page):  # noqa: F811
    page.goto(f"{ui(lab.reader)}lab")
    expect(page.locator("#python")).to_contain_text(f"postgresql://{lab.roles['reader']}@")
    assert_no_password(page.content())
    postgres.crash()
    try:
        expect(page.locator("#trouble")).to_contain_text("Cannot reach")
        assert_no_password(page.content())
        assert page.reload().status == 503
        expect(page.locator("h1")).to_have_text("The database cannot be read")
        assert_no_password(page.content())
        check_page(page)
    finally:
        postgres.start()
    expect(page.locator("h1")).to_have_text("The lab")


def test_the_report_leads_with_its_answer(filled, page, tmp_path):
    page.goto(analysis.report(filled["falling"], tmp_path).as_uri())
    for part in (".answer h2", ".verdict", ".answer img"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)
    assert page.locator("img:visible").count() == page.locator(".answer").count()
    assert page.locator("table:visible").count() == 0
    page.locator("details").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    too_wide = "boxes => boxes.filter(b => b.scrollWidth > b.clientWidth).map(b => b.ariaLabel)"
    assert page.locator(".scroll").count() > 4
    assert page.locator(".scroll").evaluate_all(too_wide) == []
    check_page(page)
