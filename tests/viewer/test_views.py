"""Each view's Python, downloads and links; odd runs; and the list."""

import html
import io
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from werkzeug.http import parse_options_header

import nmph_db
from nmph_db import analysis
from nmph_db.config import built_in_design
from nmph_db.spreadsheet import protect_frame
from nmph_db.viewer import addresses
from tests.analysis import direct
from tests.analysis.synthetic import Synthetic, odd_run
from tests.viewer.reading import (
    downloads,
    get,
    links,
    points,
    python_of,
    shown_table,
    table_at,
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
    "means": ("/run/explore", {"condition": DESIGN, "baseline": "novel", "groups": 3}),
    "each pair": ("/run/explore", {"figure": "u_shape", "layer": "mid", "phase": "forgetting"}),
    "contrasts": ("/run/explore", {"figure": "contrasts", "value": "correct", "phase": "encoding"}),
    "course": ("/run/explore", {"figure": "course", "layer": 0, "value": "similarity"}),
    "accuracy": ("/run/explore", {"figure": "accuracy", "condition": "novel"}),
    "pairs": ("/run/pairs", {"group": 0.1, "sort": "-value", "search": TOKEN}),
    "pair": ("/run/pair", {"pair": 0, "condition": DESIGN, "r": 2}),
    "details": ("/run/details", {}),
    "item": ("/run/item", {"item": "controls"}),
    "compared answers": ("/compare", {"name": [NAME, "falling"]}),
    "overlaid": ("/compare", {"name": [NAME, "falling"], "layer": 3, "phase": "encoding"}),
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
    assert 'class="refused"' not in page, "a panel was refused"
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


def test_pair_values_are_plain_means_of_trials(filled):
    run = filled[NAME]
    table = analysis.pair_values(run, baseline="unpaired").set_index(["phase", "pair_id"])
    plain = direct.trials(run, baseline="unpaired").groupby(["phase", "pair_id"]).delta.mean()
    assert len(table) == len(plain) == 3 * 32
    assert table["value"][plain.index].tolist() == pytest.approx(plain.tolist())


def test_a_point_keeps_its_choices(client, filled):
    choices = {"layer": 2, "condition": DESIGN, "baseline": "novel", "groups": 3}
    cell = analysis.change(filled[NAME], **choices, identical=False).iloc[-1]
    link = links(get(client, "/run/explore", name=NAME, **choices), "/run/pairs")[-1]
    pairs = table_at(client, link, "pairs")
    assert (len(pairs), pairs["value"].mean()) == (cell["n"], pytest.approx(cell["mean"]))
    of_pair = table_at(client, links(client.get(link).text, "/run/pair")[0], "values")
    assert of_pair.set_index("phase")["value"][cell["phase"]] == pairs["value"][0]


@pytest.mark.parametrize(
    ("path", "name", "same_as"),
    [
        ("/run", "table", lambda runs: analysis.change(runs[0], identical=False)),
        ("/run", "u_test", lambda runs: analysis.u_shape(runs[0])),
        ("/run", "contrasts", lambda runs: analysis.contrasts(runs[0])),
        ("/run", "figure", None),
        ("/compare", "table", lambda runs: analysis.change(runs, identical=False, family="run")),
        ("/compare", "paired_test", analysis.compare),
        ("/compare", "differences_1", lambda runs: runs[0].diff(runs[1]).reset_index()),
        ("/compare", "paired_figure", None),
    ],
)
def test_released_downloads_that_the_page_no_longer_shows(client, filled, path, name, same_as):
    names = ["falling", NAME]
    file = client.get(path, query_string={"name": names, "download": name})
    if same_as is None:
        assert drawn(file.data)
    else:
        expected = protect_frame(same_as(filled.select(names)))
        assert file.data.decode("utf-8-sig") == expected.to_csv(index=False)


def test_downloads_of_different_views_have_different_names(client):
    views = [{}, {"layer": 2}, {"layer": "2%"}, {"name": NAME}, {"figure": "accuracy"}]
    queries = [{"name": "falling", "download": "table"} | view for view in views]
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


def test_the_pairs_have_the_users_columns_and_each_similarity_its_layer(client_of, rated):
    client, run = client_of(rated.url), rated["rated"]
    page = get(client, "/run/pairs", name="rated", layer=2, phase="encoding")
    shown, pairs = shown_table(page, "pairs"), run.pairs()[:50]
    assert shown["rating"][0] == "–"
    assert shown["rating"][1:].astype(float).tolist() == pairs["rating"][1:].tolist()
    assert shown[["value (yours)", "q"]].drop_duplicates().values.tolist() == [["7", "a"]]
    start = run.similarities(2, repetition=1)["similarity"][:50]
    viewed = shown.filter(like="layer 2").squeeze().astype(float)
    assert viewed.tolist() == pytest.approx(start.tolist(), abs=5.01e-4)
    grouped = shown.filter(like="layer 8").squeeze().astype(float)
    assert grouped.tolist() == pairs["similarity_group"].tolist()
    exec(python_of(page), results := {})
    results["db"].close()
    file = client.get(downloads(page)["pairs"]).data.decode("utf-8-sig")
    assert file == protect_frame(results["pairs"]).to_csv(index=False)
    one_pair = get(client, "/run/pair", name="rated", pair=0)
    assert not re.search(r"\b(nan|NaN|None)\b", words(page + one_pair))


def test_a_point_lists_only_the_pairs_that_it_counts(client_of, rated):
    client = client_of(rated.url)
    link, label = points(get(client, "/run/explore", name="rated"))[-1]
    assert "over 2 pairs" in label
    assert len(table_at(client, link, "pairs")) == 2
    assert len(table_at(client, link.replace("identical=no", ""), "pairs")) == 4
    assert '<b id="count">2</b>' in client.get(link).text


def test_supplied_pairs_name_no_search(client_of, rated):
    client = client_of(rated.url)
    for path in ("/", "/run/details"):
        assert "gcg" not in words(get(client, path, name="rated"))


def test_a_remedy_for_the_analysis_is_a_link(client_of, tmp_path):
    with nmph_db.connect(tmp_path / "odd.db") as db:
        odd_run(db.store, "no group")
    client = client_of(db.url)
    page = get(client, "/run/explore", name="no group")
    assert "figure" not in downloads(page)
    (link,) = links(re.search('data-kind="lack".*?</li>', page, re.S)[0], "/run/explore")
    assert table_at(client, link, "table")["similarity_group"].nunique() == 4


def test_a_real_run_with_measures_and_a_lesion(client_of, model, tmp_path):
    options = {
        "groups": "0:0.8:0.2",
        "per_group": 3,
        "repetitions": "1-3",
        "interference_sample": 0,
    }
    with nmph_db.connect(tmp_path / "real.db") as db:
        db.run(model, "real", measures=["drift"], lesion="induction:1", progress=False, **options)
        block, head = (
            db["real"].lesions().query("condition == 'lesioned'").iloc[0][["block", "head"]]
        )
        drift = db["real"].measures("x_drift", condition="sham", pair_id=0)["value"]
    client, choices = client_of(db.url), {"name": "real", "condition": "sham", "value": "x_drift"}
    assert 'id="download-figure"' in get(client, "/run/explore", **choices)
    link = downloads(get(client, "/run/pair", pair=0, **choices))["map_values"]
    assert pd.read_csv(io.BytesIO(client.get(link).data))["value"].tolist() == pytest.approx(drift)
    assert f" {block}.{head}" in re.search('id="basis">(.*)', get(client, "/run", name="real"))[1]
    (heads,) = [
        a for a in links(get(client, "/run/details", name="real"), "/run/item") if "heads" in a
    ]
    assert 'id="download-figure"' in client.get(heads).text


@pytest.mark.parametrize(
    "kind", ["no group", "one repetition", "only x = y", "unfinished", "queued"]
)
def test_an_odd_run_gets_every_page(client_of, tmp_path, kind):
    with nmph_db.connect(tmp_path / "odd.db") as db:
        odd_run(db.store, kind)
    client = client_of(db.url)
    paths = ("/run", "/parts/first-answer", "/run/explore", "/run/pairs", "/run/details")
    pages = "".join(get(client, path, name=kind) for path in paths)
    pages += get(client, "/run/pair", 404 if kind == "queued" else 200, name=kind, pair=0)
    assert not re.search(r"\bnan\b", words(pages), re.I)
    commands = re.findall(r"<code>(nmph [^<]*)", pages)
    assert commands and all(f"--db {tmp_path}" in command for command in commands)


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
        db.run(model, "more lists", progress=False, seed=1, **options)
        db.submit(model, "queued", **options)
        options = {"pairs": [("cat", "cat zq"), ("xqz", "dog")], "as_words": True, "prefix": " cat"}
        options |= {"multi_token": True, "designs": "serial", "interference_sample": 0}
        db.run(model, "items", repetitions="1-2", progress=False, **options)
        yield db


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/run/explore", {"design": DESIGN, "show": "map", "at": 2}),
        ("/run/explore", {"name": "items", "figure": "probes", "probed": "logprob", "show": "map"}),
        ("/run/pairs", {"design": DESIGN, "search": "a"}),
        ("/run/pairs", {"name": "items"}),
        ("/run/pair", {"pair": 1, "design": DESIGN, "r": 2}),
        ("/compare", {"name": ["lists", "more lists"], "tab": "explore", "show": "curve"}),
    ],
)
def test_pages_of_probes_and_items_give_their_downloads(client_of, probed, path, query):
    client = client_of(probed.url)
    check_downloads(client, get(client, path, **{"name": "lists"} | query))


def test_a_point_of_a_relation_leads_to_its_participant(client_of, probed):
    client = client_of(probed.url)
    link, _ = points(get(client, "/run", name="lists", question=1))[1]
    link = client.get(link).location
    shown, stored = (
        table_at(client, link, "responses"),
        probed["lists"].probes("serial", 2, pair_id=1),
    )
    assert shown.share.tolist() == pytest.approx(stored.share.tolist())
    for path in ("/run", "/run/explore", "/run/pairs", "/run/details"):
        assert "queued" in words(get(client, path, name="queued"))


def test_a_prompt_marks_whole_items_and_not_their_like(client_of, probed):
    page = get(client_of(probed.url), "/run/pair", name="items", pair=0, r=2)
    marked = re.findall(r'class="token ?(\w*)">(.*?)<', page.partition('id="prompts"')[2])
    pair = probed["items"].pairs().iloc[0]
    roles = ["cue"] * pair.x_tokens + ["target"] * pair.y_tokens
    assert [role for role, _ in marked] == [""] * (1 + pair.x_tokens) + 2 * roles
    assert [html.unescape(text) for _, text in marked] == probed["items"].prompts(0, 2, text=True)[
        0
    ]
