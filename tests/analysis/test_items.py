"""Items of several tokens, prefixes and templates in the analyses."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.snapshot import read
from nmph_db.errors import InputError
from nmph_db.store.queries.view import RunView
from tests.analysis.pages import first_screen, kinds, page_of, section

PAIRS = [
    {
        "x": "zq" + "xj"[n % 2] * (1 + n % 3) + "bcdfghklmnpr"[n],
        "y": "vk" + "w" * (n % 4) + "abcdefghijkl"[n],
        "rating": n * n % 7,
    }
    for n in range(12)
]


@pytest.fixture(scope="module")
def make(lab, model):
    def run(name, pairs=PAIRS, **options):
        usual = {"as_words": True, "multi_token": "last", "interference_sample": 0}
        return lab.run(
            model,
            name,
            pairs=pd.DataFrame(pairs),
            repetitions="1-2",
            progress=False,
            **usual | options,
        )

    return run


@pytest.fixture(scope="module")
def items(make):
    return make("items", prefix="Learn\nthese.")


def test_items_match_by_text_and_not_by_their_ids(items, make):
    turned = make("turned", PAIRS[:3:-1], prefix="Learn\nthese.")
    assert len(items.pairs().merge(turned.pairs(), on=["x", "x_id"])) < 8
    row = analysis.compare([items, turned], value="target_logprob").iloc[0]
    assert row.n == 8 and abs(row["mean"]) < 1e-4
    pooled = analysis.change([items, turned], pool=True, by_group=False)
    assert pooled.n.tolist() == [12]
    assert pooled["mean"][0] == pytest.approx(
        analysis.change(items, by_group=False)["mean"][0], abs=1e-5
    )


def test_length_is_a_column_and_can_be_adjusted_for(items):
    rows = analysis.tidy(items).query("repetition == 2")
    assert rows.y_tokens.tolist() == items.pairs().y_tokens.tolist() and rows.y_tokens.nunique() > 1
    asked = {"test": "regress", "value": "target_logprob"}
    items.ask(name="length", predictor="y_tokens", adjust=False, **asked)
    items.ask(name="rating", predictor="rating", adjust=["y_tokens"], **asked)
    answers = analysis.answers(items)
    for place, terms in enumerate([["y_tokens"], ["rating", "y_tokens", "initial_similarity"]]):
        slope = np.linalg.lstsq(rows[terms].assign(one=1).astype(float), rows.target_logprob)[0][0]
        assert answers.estimate[place] == pytest.approx(slope, 1e-3)
    assert answers.n.tolist() == [12, 12]


@pytest.mark.parametrize(
    ("what", "options"),
    [("prefixes", {}), ("readouts", {"prefix": "Learn\nthese.", "multi_token": "mean"})],
)
def test_other_prefixes_and_readouts_are_not_pooled(items, make, what, options):
    runs = [items, make(what, **options)]
    with pytest.raises(InputError, match=what):
        analysis.change(runs, pool=True)
    assert what in kinds("compare", runs)["unlike_framing"].text
    answers = analysis.answers(runs)
    both = answers[answers.name == answers.name[0]]
    assert both.difference.iloc[1] == pytest.approx(np.diff(both.estimate)[0])


def test_a_report_names_the_readout_and_the_prefix(items, tmp_path):
    page = page_of(items, tmp_path)
    (prompt,) = items.prompts(0, 2, text=True)
    for text in (first_screen(page), section(page, "Methods")):
        assert "last token" in text and '"Learn\\nthese."' in text
    assert " ".join(prompt[len(items.opening) :]).replace("\n", "\\n") in section(page, "Methods")
    assert pd.read_csv(tmp_path / "tables" / "answers.csv").n.eq(12).all()


def test_a_sink_reaches_the_answers_that_it_bears_on(make):
    run = make("doubted")
    run.ask(name="change", test="change")
    run.ask(name="recall", test="change", value="target_logprob")

    def told():
        found = answered(read(run))
        return [{n.kind for n in each.caveats} - {"ceiling", "more_data"} for (each,) in found]

    assert told() == [set(), set()]
    with mock.patch.object(RunView, "sink", {"layer": 2, "ratio": 50.0}):
        assert told() == [{"sink"}, set()]
