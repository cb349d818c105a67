"""Each view's Python, downloads and links; odd runs; and the list."""

import io
import re
from xml.etree import ElementTree

import pandas as pd
import pytest

import nmph_db
from nmph_db import analysis

from nmph_db.spreadsheet import protect_frame
from nmph_db.viewer import addresses
from tests.analysis import direct
from tests.analysis.pages import page_of
from tests.analysis.synthetic import Synthetic, odd_run
from tests.viewer.reading import downloads, get, links, python_of, words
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
    "compare": ("/compare", {"name": [NAME, "falling"], "layer": 3, "phase": "encoding"}),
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
    page = get(client, path, **{"name": NAME} | query)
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
    pairs = pd.read_csv(io.BytesIO(client.get(f"{link}&download=pairs").data))
    assert (len(pairs), pairs["value"].mean()) == (cell["n"], pytest.approx(cell["mean"]))


def test_the_run_page_has_the_first_screen_of_the_report(client, filled, tmp_path):
    def first_screen(page):
        verdict = re.search(r'<p class="question">.*?<div class="data">', page, re.S)[0]
        caveats = re.search(r'<div class="caution caveats">.*?</div>', page, re.S)[0]
        return words(verdict + caveats)

    report = page_of(filled["falling"], tmp_path)
    viewer = " ".join(get(client, "/run", name="falling").split())
    assert "not proof of none" in first_screen(viewer)
    assert first_screen(viewer) == first_screen(report.replace("q < 0", "q &lt; 0"))


def test_a_real_run_with_measures_and_a_lesion(client_of, model, tmp_path):
    options = {
        "groups": "0:0.8:0.2",
        "per_group": 3,
        "repetitions": "1-3",
        "interference_sample": 0,
    }
    with nmph_db.connect(tmp_path / "real.db") as db:
        db.run(model, "real", measures=["drift"], lesion="induction:1", progress=False, **options)
        drift = db["real"].measures("x_drift", condition="sham", pair_id=0)["value"]
    client, choices = client_of(db.url), {"name": "real", "condition": "sham", "value": "x_drift"}
    assert 'id="download-figure"' in get(client, "/run/explore", **choices)
    link = downloads(get(client, "/run/pair", pair=0, **choices))["map_values"]
    assert pd.read_csv(io.BytesIO(client.get(link).data))["value"].tolist() == pytest.approx(drift)
    (heads,) = [
        a for a in links(get(client, "/run/details", name="real"), "/run/item") if "heads" in a
    ]
    assert 'id="download-figure"' in client.get(heads).text


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("no group", "Change in similarity of each pair"),
        ("one repetition", "nmph extend --db"),
        ("only x = y", "no test of the hypothesis"),
        ("unfinished", "So far"),
        ("queued", "No answer yet"),
    ],
)
def test_an_odd_run_gets_every_page(client_of, tmp_path, kind, answer):
    with nmph_db.connect(tmp_path / "odd.db") as db:
        odd_run(db._store, kind)
        Synthetic(db._store, "waiting")
    client = client_of(db.url)
    assert answer in words(get(client, "/run", name=kind))
    for path in ("/run/explore", "/run/pairs", "/run/details"):
        get(client, path, name=kind)
    get(client, "/run/pair", 404 if kind == "queued" else 200, name=kind, pair=0)
    assert "The run 'waiting' has no" in words(get(client, "/compare", name=["waiting", kind]))


def test_the_list_filters_sorts_and_pages(client_of, url, monkeypatch):
    monkeypatch.setattr(addresses, "PAGE_SIZE", 2)
    with nmph_db.connect(url) as db:
        for name, layer in (("b", 3), ("100%", 1), ("a_1", 2)):
            Synthetic(db._store, name, layer=layer, model={"vocab_size": 9})
        db["b"].tag("Pilot")
        db["a_1"].cancel()
    client = client_of(url)

    def listed(**query):
        return re.findall(r'href="/run\?[^>]*>([^<]*)', get(client, "/", **query))

    assert listed() == ["a_1", "100%"]
    assert listed(page=2) == listed(page=99) == ["b"]
    assert listed(sort="-layer") == ["b", "a_1"]
    assert listed(search="%") == ["100%"]
    assert listed(search="pilot") == listed(tag="Pilot") == ["b"]
    assert listed(status="cancelled") == listed(search="_") == ["a_1"]
    assert listed(search="' OR 1=1 --") == listed(owner="' OR 1=1 --", search="b") == []
    assert links(get(client, "/", sort="name", search="org"), "/")[-2].endswith("search=org&page=2")
