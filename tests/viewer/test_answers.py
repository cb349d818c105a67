"""A run's answers, those of several runs, and an analysis that is added from outside."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.analysis.core import public
from nmph_db.viewer import cache, drawing
from tests.analysis.pages import page_of
from tests.analysis.synthetic import Synthetic, falling, odd_run
from tests.lab.processes import PATIENCE_SECONDS
from tests.viewer.reading import downloads, get, links, points, table_at, words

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

    def say(table):
        return f"The best share is {table['correct'].max():.3f}."

    @analysis.register("shares", title="Share <correct>", draw=draw, say=say)
    def shares(run):
        return run.trials("paired").groupby("repetition", as_index=False)["correct"].mean()

    try:
        page_of(lab["first"], folder := tmp_path_factory.mktemp("report"))
        yield (folder / "index.html").read_text()
    finally:
        public.remove("shares")


def sentences(page):
    return list(map(words, re.findall(r'<p class="sentence">(.*?)</p>', page, re.S)))


def test_a_run_leads_with_the_answers_of_its_report(client, lab, report):
    def answers(page):
        sections = re.findall(r'<section class="answer">.*?</section>', page, re.S)
        figures = r'<figure>.*?</figure>|<a class="later".*?</a>'
        return [words(re.sub(figures, "", each, flags=re.S)) for each in sections]

    page, table = get(client, "/run", name="first"), analysis.answers(lab["first"])
    assert table["declared"].tolist() == ["before", "after"]
    assert sentences(page) == table["sentence"].tolist()
    assert answers(page) == answers(report)
    assert table["sentence"][0] in words(get(client, "/parts/first-answer", name="first"))


def test_an_analysis_from_outside_is_in_run_plot_the_report_and_the_viewer(client, lab, report):
    trials = lab["first"].trials("paired")
    expected = [trials["correct"][trials["repetition"] == r].mean() for r in (1, 2, 3)]
    finding = f"The best share is {max(expected):.3f}."
    assert lab["first"].plot.shares().axes[0].lines[0].get_ydata().tolist() == expected
    assert "<figcaption>Share &lt;correct&gt;</figcaption>" in report and finding in report
    assert finding in get(client, "/run/details", name="first")
    for path in ("/run/details", "/run/explore"):
        page = get(client, path, name="first")
        link = html.unescape(re.search(r'href="([^"]*)">Share &lt;correct&gt;</a>', page)[1])
        assert "<image" in client.get(link).text
        assert table_at(client, link, "table")["correct"].tolist() == pytest.approx(expected)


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
    assert all("layer=3" in link and "baseline=novel" in link for link, _ in points(later))
    assert points(later)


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


def test_odd_runs_change_nothing_for_the_others(client):
    names = ["waiting", "first", "gone", "deep", "no group", "other metric"]

    def rows(names, download):
        query = "&".join(f"name={name}" for name in names)
        table = table_at(client, f"/compare?{query}", download)
        return table[table["run"] == "deep"].reset_index(drop=True)

    for download in ("table", "paired_test"):
        alone = rows(["first", "deep"], download)
        assert len(alone) and alone[["mean", "q"]].equals(rows(names, download)[["mean", "q"]])
    answers = get(client, "/compare", name=names)
    assert set(sentences(get(client, "/compare", name=["first", "deep"]))[:3]) < set(
        sentences(answers)
    )
    assert 'class="gone">gone' in answers
    page = get(client, "/compare", name=names, tab="explore")
    assert {"figure", "paired_figure", "accuracy"} <= set(downloads(page))
    overlay = words(re.search(r'<section id="figure".*?</section>', page, re.S)[0])
    assert "waiting" in overlay and "no group" in overlay


def test_a_point_at_a_depth_leads_to_its_pairs(client, lab):
    page = get(client, "/compare", name=["first", "deep"], layer="50%")
    link, _ = points(page)[-1]
    cell = analysis.change(lab["deep"], layer=6).iloc[-1]
    assert table_at(client, link, "pairs")["value"].mean() == pytest.approx(cell["mean"])
    (pair, *_) = links(client.get(link).text, "/run/pair")
    assert "values" in downloads(client.get(pair).text)
