"""A run's answers, those of several runs, and an analysis that is added from outside."""

import base64
import html
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.analysis.plots import REGISTERED
from nmph_db.analysis.reporting.first_screen import DECLARED
from nmph_db.analysis.reporting.sections import SECTIONS
from nmph_db.viewer import cache, drawing
from tests.analysis.synthetic import Synthetic, falling, odd_run
from tests.helpers import nmph
from tests.lab.processes import PATIENCE_SECONDS
from tests.viewer.reading import commands, downloads, get, points, sentences, table_at, words

pytestmark = pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning")
SMALL = {"interference_sample": 0, "groups": "0.1:0.9:0.2", "repetitions": "1-3"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with nmph_db.connect(tmp_path_factory.mktemp("answers") / "lab.db") as db:
        Synthetic(db.store, "waiting", **SMALL)
        first = Synthetic(db.store, "first", control=True, **SMALL)
        db["first"].ask(name="moves", test="change", expect="lower")
        first.fill()
        db["first"].ask(name="control", baseline="novel", layer=3)
        Synthetic(db.store, "deep", curve=falling, model={"layers": 12}, **SMALL).fill()
        Synthetic(db.store, "other metric", metric="standardized", **SMALL).fill()
        odd_run(db.store, "no group")
        yield db


@pytest.fixture
def client(client_of, lab):
    return client_of(lab.url)


@pytest.fixture(scope="module")
def report(lab, tmp_path_factory):
    """The run's report while an analysis from outside is registered."""

    def draw(ax, table):
        ax.plot(table["repetition"], table["correct"])

    @analysis.register("shares", title="Share <correct>", draw=draw)
    def shares(run):
        return run.trials("paired").groupby("repetition", as_index=False)["correct"].mean()

    try:
        yield analysis.report(lab["first"], tmp_path_factory.mktemp("report")).read_text()
    finally:
        del REGISTERED["shares"], SECTIONS["Your own analyses"]


def test_a_run_leads_with_the_answers_of_its_report(client, lab, report):
    def answers(page):
        sections = re.findall(r'<section class="answer">.*?</section>', page, re.S)
        figures = r'<figure>.*?</figure>|<a class="later".*?</a>'
        sections = [re.sub(" --db [^<]*", "", each) for each in sections]
        return [words(re.sub(figures, "", each, flags=re.S)) for each in sections]

    page, table = get(client, "/run", name="first"), analysis.answers(lab["first"])
    assert table["declared"].tolist() == ["before", "after"]
    assert sentences(page) == table["sentence"].tolist()
    assert answers(page) == answers(report)
    assert table["sentence"][0] in words(get(client, "/parts/first-answer", name="first"))


def test_an_analysis_from_outside_is_in_run_plot_the_report_and_the_viewer(client, lab, report):
    trials = lab["first"].trials("paired")
    expected = [trials["correct"][trials["repetition"] == r].mean() for r in (1, 2, 3)]
    assert lab["first"].plot.shares().axes[0].lines[0].get_ydata().tolist() == expected
    assert "<figcaption>Share &lt;correct&gt;</figcaption>" in report
    for path, table in (("/run/details", "result_table"), ("/run/explore", "figure_table")):
        page = get(client, path, name="first")
        link = html.unescape(re.search(r'href="([^"]*)">Share &lt;correct&gt;</a>', page)[1])
        assert "<image" in client.get(link).text
        assert table_at(client, link, table)["correct"].tolist() == pytest.approx(expected)


def test_answers_are_computed_once_and_drawn_when_shown(client, lab, monkeypatch):
    done = []
    for module, name in ((cache, "answered"), (drawing, "svg_of")):
        plain = getattr(module, name)
        monkeypatch.setattr(module, name, lambda x, f=plain: done.append(f.__name__) or f(x))
    get(client, "/")
    assert done == []
    get(client, "/parts/first-answer", name="first")
    assert done == ["answered"]
    page = get(client, "/run", name="first")
    assert done == ["answered", "svg_of"]
    assert len(points(page)) == len(lab["first"].pairs())
    later = client.get(html.unescape(re.search('class="later" href="([^"]*)', page)[1])).text
    assert done == ["answered", "svg_of", "svg_of"]
    assert points(later) and all("layer=3" in link for link, _ in points(later))


def test_the_list_s_answers_keep_no_page_waiting(client, monkeypatch):
    plain = cache.answered

    def answered(runs):
        if runs[0].name == "deep":
            other = pool.submit(get, client.application.test_client(), "/run", name="waiting")
            assert "queued" in other.result(PATIENCE_SECONDS)
        return plain(runs)

    monkeypatch.setattr(cache, "answered", answered)
    with ThreadPoolExecutor(1) as pool:
        assert "data-outcome" in get(client, "/parts/first-answer", name="deep")


def test_a_comparison_gives_the_difference_and_then_each_answer(client, lab):
    page = get(client, "/compare", name=["first", "deep"])
    own = analysis.answers(lab.select(["first", "deep"]), "moves")
    assert sentences(page)[:3] == [own["difference_sentence"][1], *own["sentence"]]
    assert page.count("<image") == 2


def test_odd_runs_change_no_run_s_own_answer(client):
    names = ["waiting", "first", "gone", "deep", "no group", "other metric"]
    page = get(client, "/compare", name=names)
    for name in ("first", "deep"):
        assert set(sentences(get(client, "/run", name=name))) < set(sentences(page))
    assert 'class="gone">gone' in page


def test_a_borrowed_question_is_badged_as_that(client):
    page = get(client, "/compare", name=["waiting", "first"], question=1)
    badges = re.findall(r'headline">(\w+):.*?badge">(.*?)<', page, re.S)
    assert [(name, html.unescape(text)) for name, text in badges] == [
        ("waiting", DECLARED["borrowed"]),
        ("first", DECLARED["before"]),
    ]


def test_an_answer_says_what_each_design_is(client, lab):
    shown = words(get(client, "/run", name="first", question=2))
    for name in ("paired", "novel"):
        assert lab["first"].conditions[name].design.study_text in shown


def scales(svg):
    """For each panel of a figure, the value at its lowest and its highest height."""
    found = []
    for axes in ElementTree.fromstring(svg).iterfind(".//{*}g"):
        if axes.get("id", "").startswith("axes_"):
            ticks = [g for g in axes.iterfind(".//{*}g") if g.get("id", "").startswith("ytick")]
            heights = [float(tick.find(".//{*}use").get("y")) for tick in ticks]
            values = [float(tick.find(".//{*}text").text.replace("−", "-")) for tick in ticks]
            frame = [float(n) for n in re.findall(r"[\d.]+", axes.find(".//{*}path").get("d"))]
            line = np.polyfit(heights, values, 1)
            found.append(np.polyval(line, [max(frame[1::2]), min(frame[1::2])]))
    return found


def test_runs_share_an_axis_on_the_page_and_in_the_download(client):
    page = get(client, "/compare", name=["first", "deep"], question=1)
    images = map(base64.b64decode, re.findall('base64,([^"]*)', page))
    shown = [scale for image in images for scale in scales(image)]
    saved = scales(client.get(downloads(page)["answer_1"]).data)
    assert len(shown) == len(saved) == 2
    assert np.ptp([*shown, *saved], axis=0).max() < 1e-4


def test_the_command_that_is_advised_answers_the_question(client_of, model, tmp_path):
    options = {"participants": 1, "repetitions": "1-2", "progress": False}
    with nmph_db.connect(tmp_path / "it's a lab.db") as db:
        db.run(model, "-few pairs", **options).ask(name="moves", test="change")
    client = client_of(db.url)
    page = get(client, "/run", name="-few pairs")
    assert 'class="verdict untested"' in page
    (command,) = commands(page)
    assert nmph(*shlex.split(command)[1:]).code == 0
    assert 'class="verdict untested"' not in get(client, "/run", name="-few pairs")
