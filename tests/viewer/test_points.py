"""A point leads to the prompt that it stands for, and to the value that it shows."""

from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import sqlalchemy as sa

import nmph_db
from nmph_db import analysis
from nmph_db.store.models import TokenText
from tests.analysis.synthetic import Synthetic
from tests.viewer.reading import get, links, points, shown_table, table_at, tokens, words

pytestmark = pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning")
# Each question's keys, and the layers and the repetitions that it stands for.
QUESTIONS = {
    "shorter baseline": ({"baseline": "novel"}, [8], [2, 3]),
    "with the first": (
        {"baseline": "unpaired", "value": "similarity", "repetitions": "1-2", "layer": -3},
        [6],
        [1, 2],
    ),
    "phase": ({"test": "change", "phase": "consolidation", "layer": "50%"}, [4], [10, 20, 30]),
    "slope": ({"test": "regress", "predictor": "initial_similarity", "repetitions": 4}, [8], [4]),
}


def check_point(client, point, expected):
    """Gives the point's page."""
    link, label = point
    page = client.get(link).text
    assert "not-offered" not in page
    assert table_at(client, link, "value")["value"].tolist() == [pytest.approx(expected, abs=1e-6)]
    for text in (label.rpartition(": ")[2], shown_table(page, "value")["Value"][0]):
        assert float(text) == pytest.approx(expected, rel=0.006, abs=1e-6)
    return page


def query_of(point):
    return dict(parse_qsl(urlsplit(point[0]).query))


def test_each_column_of_an_answer_opens_its_own_prompt_and_value(client_of, url):
    with nmph_db.connect(url) as db:
        options = {"control": True, "control_repetitions": "1-3", "interference_sample": 0}
        Synthetic(db.store, "r", per_group=2, **options).fill()
        run, client = db["r"], client_of(url)
        run.ask(*({"name": name, **keys} for name, (keys, _, _) in QUESTIONS.items()))
        for number, (keys, layers, grid) in enumerate(QUESTIONS.values(), 1):
            names = ["paired", keys["baseline"]] if "baseline" in keys else ["paired"]
            rows = run.similarities(layers, grid, names, pair_id=5)
            means = rows.groupby("condition")[keys.get("value", "delta")].mean()
            expected = [(name, means[name]) for name in names]
            if "baseline" in keys:
                expected.append(("paired", means["paired"] - means[keys["baseline"]]))
            drawn = points(get(client, "/run", name="r", question=number))
            own = [point for point in drawn if query_of(point)["pair"] == "5"]
            for point, (name, value) in zip(own, expected, strict=True):
                prompt = [text for _, text in tokens(check_point(client, point, value))]
                possible = run.config.grid if "phase" in keys else grid
                assert [prompt] in [run.prompts(5, r, name, text=True) for r in possible]


@pytest.fixture(scope="module")
def real(model, tmp_path_factory):
    with nmph_db.connect(tmp_path_factory.mktemp("real") / "lab.db") as db:
        options = {"participants": 4, "repetitions": "1-3", "designs": "serial", "shams": 3}
        run = db.run(
            model, "r", measures=["drift"], lesion="induction:1", progress=False, **options
        )
        run.ask(name="lesion", condition="lesioned", baseline="sham", value="x_drift")
        run.ask(name="lag", condition="serial:lag+1", baseline="serial:lag-1", repetitions=3)
        yield db


def test_a_point_of_the_shams_is_their_mean(client_of, real):
    client, run = client_of(real.url), real["r"]
    shams = run.lesions().query("condition.str.startswith('sham')")
    distinct = shams.drop_duplicates(["block", "head"])["condition"].tolist()
    assert len(distinct) > 1
    point = points(get(client, "/run", name="r"))[4]
    values = run.measures("x_drift", -1, [2, 3], distinct, pair_id=0)["value"]
    page = check_point(client, point, values.mean())
    assert f"in sham (mean of {len(distinct)})" in words(page)
    assert set(table_at(client, point[0], "trials")["condition"]) >= set(distinct)


def test_a_point_of_a_relation_opens_its_participant(client_of, real):
    client, cells = client_of(real.url), real["r"].probes("serial", 3, pair_id=1)
    point = points(get(client, "/run", name="r", question=2))[4 + 1]
    check_point(client, point, cells.query("lag == -1")["share"].mean())
    assert np.allclose(table_at(client, point[0], "responses")["share"], cells["share"])


def test_a_predicted_line_break_is_visible(client_of, tmp_path):
    with nmph_db.connect(tmp_path / "lab.db") as db:
        Synthetic(db.store, "r", interference_sample=0, per_group=1).fill()
        (predicted,) = db["r"].trials()["predicted_id"].unique().tolist()
        with db.store.write() as connection:
            connection.execute(sa.update(TokenText).filter_by(token_id=predicted).values(text="\n"))
    page = get(client_of(db.url), "/run/pair", name="r", pair=0)
    assert set(shown_table(page, "trials")["Predicted"]) == {"\\n"}


@pytest.mark.parametrize("item", ["change", "change_by_repetition", "change_by_layer"])
def test_a_group_s_point_lists_the_pairs_of_its_mean(client, item):
    link, label = points(get(client, "/run/item", name="falling", item=item))[-1]
    mean, _, count, _ = label.rpartition(": ")[2].split()
    values = table_at(client, link, "pairs")["value"]
    assert (len(values), values.mean()) == (int(count), pytest.approx(float(mean), rel=0.006))


def test_a_point_keeps_its_choices(client, filled):
    choices = {"layer": 2, "condition": "unpaired", "baseline": "novel", "groups": 3}
    cell = analysis.change(filled["falling"], **choices).iloc[-1]
    link, _ = points(get(client, "/run/explore", name="falling", **choices))[-1]
    pairs = table_at(client, link, "pairs")
    assert (len(pairs), pairs["value"].mean()) == (cell["n"], pytest.approx(cell["mean"]))
    of_pair = table_at(client, links(client.get(link).text, "/run/pair")[0], "value")
    assert of_pair["value"].tolist() == [pairs["value"][0]]
