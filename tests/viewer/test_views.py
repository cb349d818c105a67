"""Each view's Python, downloads and links; odd runs; and the list."""

import html
import io
import re
import shlex
from xml.etree import ElementTree

import pandas as pd
import pytest
from werkzeug.http import parse_options_header

import nmph_db
from nmph_db.config import built_in_design
from nmph_db.spreadsheet import protect_frame
from nmph_db.viewer import addresses
from tests.analysis.synthetic import Synthetic, odd_run
from tests.helpers import nmph
from tests.viewer.reading import (
    commands,
    downloads,
    get,
    links,
    points,
    python_of,
    sentences,
    shown_table,
    table_at,
    tokens,
    words,
)
from tests.viewer.stores import DESIGN, NAME, TAG, TOKEN

pytestmark = [
    pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning"),
    pytest.mark.filterwarnings("ignore:Glyph"),
]
VIEWS = {
    "list": ("/", {"search": "'\"\\", "tag": TAG, "sort": "name", "name": None}),
    "lab": ("/lab", {"name": None}),
    "answer": ("/run", {}),
    "groups": ("/run/explore", {"condition": DESIGN, "baseline": "novel", "groups": 3}),
    "each pair": ("/run/explore", {"figure": "u_shape", "layer": "mid", "phase": "forgetting"}),
    "contrasts": ("/run/explore", {"figure": "contrasts", "value": "correct", "phase": "none"}),
    "means": ("/run/explore", {"figure": "means", "layer": 0, "value": "similarity"}),
    "accuracy": ("/run/explore", {"figure": "accuracy", "condition": "novel"}),
    "pairs": ("/run/pairs", {"group": "0.1:0.2", "sort": "-value", "search": TOKEN}),
    "pair": ("/run/pair", {"pair": 0, "condition": DESIGN, "baseline": "novel", "r": 2}),
    "item": ("/run/item", {"item": "phase_table"}),
    "compared answers": ("/compare", {"name": [NAME, "falling"], "question": 1}),
}


def drawn(svg):
    """A figure's lines, markers and words."""
    return [
        (element.get("d"), element.get("x"), element.get("y"), element.text)
        for element in ElementTree.fromstring(svg).iter()
        if element.tag.endswith(("path", "use", "text"))
    ]


@pytest.mark.parametrize("view", VIEWS)
def test_the_python_shown_gives_the_downloads(client, view):
    path, query = VIEWS[view]
    check_downloads(client, get(client, path, **{"name": NAME} | query))


def check_downloads(client, page):
    assert "<img" not in page and "<script>" not in page
    assert 'class="refused"' not in page and "not-offered" not in page
    results = {}
    exec(python_of(page), results)
    assert downloads(page)
    for name, link in downloads(page).items():
        file, result = client.get(link), results[name]
        assert file.headers["Content-Disposition"].startswith("attachment")
        if isinstance(result, pd.DataFrame):
            assert file.data.decode("utf-8-sig") == protect_frame(result).to_csv(index=False)
            assert len(result)
        else:
            result.savefig(svg := io.BytesIO(), format="svg")
            assert drawn(file.data) == drawn(svg.getvalue())
    results["db"].close()


def test_downloads_of_different_views_have_different_names(client):
    views = [{}, {"layer": 2}, {"layer": "2%"}, {"name": NAME}, {"figure": "accuracy"}]
    queries = [{"name": "falling", "download": "figure_table"} | view for view in views]
    files = [client.get("/run/explore", query_string=query) for query in queries]
    names = {parse_options_header(f.headers["Content-Disposition"])[1]["filename"] for f in files}
    assert len(names) == len(views) and any("日本" in name for name in names)
    assert all(re.fullmatch(r"[\w-]+\.csv", name) for name in names)


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    """Its columns have names that tables use too, and some cells are empty."""

    def extras(pair):
        return {"rating": (pair.pair_id + 1) / 1e5 if pair.pair_id else None, "value": 7, "q": "a"}

    with nmph_db.connect(tmp_path_factory.mktemp("rated") / "lab.db") as db:
        options = {"extras": extras, "identical_from": 0.9, "interference_sample": 0}
        Synthetic(db.store, "rated", per_group=4, **options).fill()
        yield db


def test_the_pairs_have_the_users_columns(client_of, rated):
    client, run = client_of(rated.url), rated["rated"]
    page = get(client, "/run/pairs", name="rated", layer=2, identical="yes")
    shown, pairs = shown_table(page, "pairs"), run.pairs()[:50]
    assert shown["rating"][0] == "–"
    assert shown["rating"][1:].astype(float).tolist() == pairs["rating"][1:].tolist()
    assert shown[["value (yours)", "q"]].drop_duplicates().values.tolist() == [["7", "a"]]
    start = run.similarities(2, repetition=1)["similarity"][:50]
    viewed = shown.filter(like="at r = 1").squeeze().astype(float)
    assert viewed.tolist() == pytest.approx(start.tolist(), abs=5.01e-4)
    exec(python_of(page), results := {})
    results["db"].close()
    file = client.get(downloads(page)["pairs"]).data.decode("utf-8-sig")
    assert file == protect_frame(results["pairs"]).to_csv(index=False)
    one_pair = get(client, "/run/pair", name="rated", pair=0)
    assert not re.search(r"\b(nan|NaN|None)\b", words(page + one_pair))


def test_a_point_lists_only_the_pairs_that_it_counts(client_of, rated):
    client = client_of(rated.url)
    link, label = points(get(client, "/run/explore", name="rated", figure="change"))[-1]
    assert "over 2 pairs" in label
    assert len(table_at(client, link, "pairs")) == 2
    assert len(table_at(client, f"{link}&identical=yes", "pairs")) == 4
    assert '<b id="count">2</b>' in client.get(link).text


def test_phases_and_groups_appear_unasked_only_in_the_paper_s_study(client_of, rated, filled):
    def shown(db, name):
        client = client_of(db.url)
        pages = [get(client, path, name=name) for path in ("/run", "/run/details")]
        pages += [get(client, "/run/pairs", name=name).partition("</form>")[2]]
        drawn = get(client, "/run/explore", name=name, download="figure_table")
        return set(re.findall("consolidation|similarity_group|Group at", "".join(pages) + drawn))

    assert shown(rated, "rated") == set()
    assert len(shown(filled, "falling")) == 3


def test_an_unasked_run_can_be_asked_as_its_page_says(client_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def columns(pair):
        return {'a "b"': pair.pair_id % 5, "c": pair.pair_id % 3}

    with nmph_db.connect(tmp_path / "lab.db") as db:
        Synthetic(db.store, "r", per_group=2, interference_sample=0, extras=columns).fill()
    client = client_of(db.url)
    page = get(client, "/run", name="r")
    assert "side_by_side" in downloads(page)
    file = re.search(r"<code>(\[\[questions.*?)</code>", page, re.S)[1]
    (tmp_path / "questions.toml").write_text(html.unescape(file))
    assert nmph(*shlex.split(commands(page)[0])[1:]).code == 0
    assert 'a "b"' in sentences(get(client, "/run", name="r"))[0]


def test_supplied_pairs_name_no_search(client_of, rated):
    client = client_of(rated.url)
    for path in ("/", "/run/details"):
        assert "gcg" not in words(get(client, path, name="rated"))


def test_a_remedy_for_the_analysis_is_a_link(client_of, tmp_path):
    with nmph_db.connect(tmp_path / "odd.db") as db:
        odd_run(db.store, "no group")
    client = client_of(db.url)
    page = get(client, "/run/explore", name="no group", figure="change")
    assert "figure" not in downloads(page)
    (link,) = links(re.search('data-kind="lack".*?</li>', page, re.S)[0], "/run/explore")
    assert table_at(client, link, "figure_table")["similarity_group"].nunique() == 4


@pytest.mark.parametrize(
    "kind", ["no group", "one repetition", "one pair", "only x = y", "unfinished", "queued"]
)
def test_an_odd_run_gets_every_page(client_of, tmp_path, kind):
    with nmph_db.connect(tmp_path / "odd.db") as db:
        odd_run(db.store, kind)
    client = client_of(db.url)
    paths = ("/run", "/parts/first-answer", "/run/explore", "/run/pairs", "/run/details")
    pages = "".join(get(client, path, name=kind) for path in paths)
    pages += get(client, "/run/pair", 404 if kind == "queued" else 200, name=kind, pair=0)
    assert not re.search(r"\bnan\b", words(pages), re.I)
    assert all(f"--db {tmp_path}" in command for command in commands(pages))


def test_the_list_filters_sorts_and_pages(client_of, url, monkeypatch):
    monkeypatch.setattr(addresses, "PAGE_SIZE", 2)
    with nmph_db.connect(url) as db:
        for name, layer in (("b", 3), ("100%", 1), ("a_1", 2)):
            model = {"vocab_size": 9} | ({"name": "gpt2"} if name == "b" else {})
            Synthetic(db.store, name, layer=layer, model=model)
        db["b"].tag("Pilot")
        db["a_1"].cancel()
    client = client_of(url)

    def listed(**query):
        return re.findall(r'href="/run\?[^>]*>([^<]*)', get(client, "/", **query))

    assert listed() == ["a_1", "100%"]
    assert listed(page=2) == listed(page=99) == ["b"]
    assert listed(sort="-layer") == ["b", "a_1"]
    assert listed(search="%") == ["100%"]
    assert listed(search="pilot") == listed(tag="Pilot") == listed(search="GPT-2") == ["b"]
    assert listed(status="cancelled") == listed(search="_") == listed(search="A 1") == ["a_1"]
    assert listed(search="' OR 1=1 --") == listed(owner="' OR 1=1 --", search="b") == []
    assert links(get(client, "/", sort="name", search="t"), "/")[-2].endswith("search=t&page=2")


@pytest.fixture(scope="module")
def probed(model, tmp_path_factory):
    """Runs that only probe, one of them still queued, and one with items of several tokens."""
    with nmph_db.connect(tmp_path_factory.mktemp("probed") / "lab.db") as db:
        walk = built_in_design("ring").replace(name=DESIGN)
        options = {"participants": 3, "designs": ["serial", walk], "repetitions": "1-2"}
        db.run(model, "lists", progress=False, **options)
        db.submit(model, "queued", **options)
        options = {"pairs": [("cat", "cat zq"), ("xqz", "dog")], "as_words": True, "prefix": " cat"}
        options |= {"multi_token": True, "designs": "serial", "interference_sample": 0}
        db.run(model, "items", repetitions="1-2", progress=False, **options)
        yield db


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/run/explore", {"figure": "map", "at": 2}),
        ("/run/explore", {"figure": "means", "condition": "serial:lag+1"}),
        ("/run/explore", {"name": "items", "figure": "probes", "value": "logprob"}),
        ("/run/pairs", {"condition": DESIGN, "search": "a"}),
        ("/run/pairs", {"name": "items"}),
        ("/run/pair", {"pair": 1, "condition": DESIGN, "r": 2}),
        ("/run/pair", {"pair": 1, "condition": "serial:lag+1", "baseline": "serial:lag-1"}),
    ],
)
def test_pages_of_probes_and_items_give_their_downloads(client_of, probed, path, query):
    client = client_of(probed.url)
    check_downloads(client, get(client, path, **{"name": "lists"} | query))


def test_a_participant_s_words_and_responses(client_of, probed):
    client, stored = client_of(probed.url), probed["lists"].probes("serial", 2, pair_id=1)
    page = get(client, "/run/pairs", name="lists")
    listed = table_at(client, "/run/pairs?name=lists", "pairs").set_index("pair_id")
    assert listed.loc[1].to_dict() == dict(zip(stored["cue"], stored["cue_text"], strict=True))
    shown = table_at(client, links(page, "/run/pair")[1], "responses")
    assert shown["share"].tolist() == pytest.approx(stored["share"].tolist())
    for path in ("/run", "/run/explore", "/run/pairs", "/run/details"):
        assert "queued" in words(get(client, path, name="queued"))


def test_the_map_of_a_graph_is_one_click_from_the_answers(client_of, probed):
    client = client_of(probed.url)
    link, *_ = links(get(client, "/run", name="lists", question=1), "/run/item")
    assert set(table_at(client, link, "result_table")["panel"]) == {"map"}


def test_a_prompt_marks_whole_items_and_not_their_like(client_of, probed):
    marked = tokens(get(client_of(probed.url), "/run/pair", name="items", pair=0, r=2))
    pair = probed["items"].pairs().iloc[0]
    roles = ["cue"] * pair.x_tokens + ["target"] * pair.y_tokens
    assert [role for role, _ in marked] == [""] * (1 + pair.x_tokens) + 2 * roles
    assert [[text for _, text in marked]] == probed["items"].prompts(0, 2, text=True)
