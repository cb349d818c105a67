"""A design's factors are controls, and each page shows the cells that they choose."""

import re

import pytest

import nmph_db
from tests.analysis.test_trends import CELLS, OPTIONS, PLACES
from tests.viewer.reading import downloads, get, points, table_at, tokens
from tests.viewer.test_views import check_downloads

pytestmark = pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning")

PROBED = {
    "name": "probed",
    "factors": {"gap": [0, 2]},
    "study": [{"items": ["w1", "w2", "w3"]}, {"items": ["?"], "times": "$gap"}],
    "probe": "all",
}
TREND = {"name": "dose", "test": "trend", "condition": "cells", "over": "n", "value": "correct"}
AT = {"name": "at", "condition": "cells", "baseline": "paired", "at": {"n": 2}}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with nmph_db.connect(tmp_path_factory.mktemp("factors") / "lab.db") as db:
        yield db


@pytest.fixture(scope="module")
def run(db, model):
    return db.run(
        model, "factors", designs=[CELLS, PLACES, PROBED], questions=[TREND, AT], **OPTIONS
    )


@pytest.fixture
def client(client_of, db, run):
    return client_of(db.url)


def offered(page):
    selects = re.findall(r'<select name="(\w+)">(.*?)</select>', page, re.S)
    return {name: re.findall(r'value="([^"]*)"', options) for name, options in selects}


def test_factors_are_offered_and_cells_are_not(client):
    controls = offered(get(client, "/run/pairs", name="factors", condition="cells"))
    assert controls["at_n"] == ["", "1", "2", "8"]
    assert controls["at_cue"] == ["", "same", "other", "third"]
    assert {"cells", "places", "probed", "probed:lag+1"} <= set(controls["condition"])
    assert not [name for name in controls["condition"] if "[" in name]


def test_a_factor_that_another_decides_cannot_be_set_against_it(client):
    page = get(client, "/run/pairs", name="factors", condition="places", at_before=1, at_after=0)
    assert "at_after" not in offered(page) and 'class="refused"' not in page


def test_the_list_has_the_values_of_the_chosen_cells(client, run):
    page = get(client, "/run/pairs", name="factors", condition="cells", at_n=8)
    shown = table_at(client, downloads(page)["pairs"].split("&download")[0], "pairs")
    cells = [f"cells[n=8 cue={cue}]" for cue in CELLS["factors"]["cue"]]
    plain = run.trials(cells).query("repetition > 1").groupby("pair_id")["target_logprob"].mean()
    assert shown["value"].tolist() == pytest.approx(plain.tolist())


def test_a_pairs_page_has_the_prompt_of_the_chosen_cell(client, run):
    query = {"name": "factors", "pair": 0, "condition": "cells", "r": 2}
    page = get(client, "/run/pair", **query, at_n=2, at_cue="other")
    (prompt,) = run.prompts(0, 2, "cells[n=2 cue=other]", text=True)
    assert [text for _, text in tokens(page)] == list(prompt)


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"over": "repetition", "at_n": 2, "scale": "log2"},
        {"at_n": 2, "at_cue": "same"},
        {"condition": "places"},
        {"condition": "probed:lag+1"},
        {"figure": "said"},
        {"figure": "said", "condition": "cells", "at_cue": "same"},
        {"figure": "means", "condition": "cells", "at_n": 1},
        {"figure": "probes", "at_gap": 2},
    ],
    ids=str,
)
def test_the_python_shown_gives_each_figure(client, query):
    check_downloads(client, get(client, "/run/explore", name="factors", **query))


def test_only_a_figure_with_points_offers_them_and_they_keep_the_levels(client):
    trend, at = (get(client, "/run", name="factors", question=number) for number in (1, 2))
    assert not points(trend) and "Click" not in trend and "Click" in at
    page = client.get(points(at)[0][0]).text
    assert "cells[n=2]" in offered(page)["condition"] and "at_n" not in offered(page)
