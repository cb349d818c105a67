"""A report leads with its answers, whatever kind of run it is about."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis.notices import LackError
from nmph_db.analysis.questions.defaults import unasked
from nmph_db.analysis.reporting.readable import readable
from nmph_db.analysis.snapshot import read_one
from nmph_db.config import Question
from nmph_db.config.question_scope import check_question
from tests.analysis.pages import first_screen, page_of, section
from tests.analysis.synthetic import ODD_RUNS, Synthetic, falling
from tests.analysis.test_answers import planted

SMALL = {"per_group": 2, "repetitions": "1-3", "interference_sample": 0}


def test_a_report_leads_with_the_question_and_its_answer(store, tmp_path):
    question = {"name": "q", "ask": "Is <it> lower?", "baseline": "novel", "expect": "lower"}
    run = planted(store, -0.1, question, **SMALL).fill()
    page = page_of(run, tmp_path)
    top, sentence = first_screen(page), analysis.answers(run).sentence[0]
    assert "Is" in top and sentence in top and top.count("<img") == 1
    assert "Is &lt;it&gt; lower?" in (tmp_path / "index.html").read_text()
    assert "nmph extend" not in page
    assert "paired with novel by a two-sided paired t-test" in section(page, "Methods")
    assert not (tmp_path / "figures" / "categories.png").exists()


def test_two_runs_are_compared_first(store, tmp_path):
    question = {"name": "q", "baseline": "novel"}
    runs = [
        planted(store, e, question, name=name, **SMALL).fill() for name, e in (("a", 0), ("b", 0.1))
    ]
    top, table = first_screen(page_of(runs, tmp_path)), analysis.answers(runs)
    places = [top.index(text) for text in (table.difference_sentence[1], *table.sentence)]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "options",
    [
        {"designs": [{"name": "one", "study": "x y a"}, {"name": "two", "study": "x a y"}]},
        {"extras": lambda pair: {"a": pair.pair_id, "b": pair.pair_id % 3}},
        {"extras": lambda pair: {"a": 1}},
    ],
)
def test_where_it_does_not_guess_it_gives_a_line_that_asks(store, tmp_path, options):
    run = Synthetic(store, "run", **SMALL, **options).fill()
    top = first_screen(page_of(run, tmp_path))
    assert top.count("<img") == 1 and "db['run'].ask(" in top
    question = Question(name="mine", **unasked(read_one(run)).example)
    check_question(question, run.config, run.model, run.extra_columns)


@pytest.mark.parametrize("kind", ODD_RUNS)
def test_an_odd_run_claims_only_what_was_tested(odd, kind, tmp_path):
    run = odd[kind]
    page, answers = page_of(run, tmp_path), analysis.answers(run)
    assert all(sentence in first_screen(page) for sentence in answers.sentence)
    assert not re.search(r"\bnan\b|\b1 pairs|no U\b|no effect\b", re.sub("<dl.*?</dl>", "", page))
    tested = (answers.outcome != "untested").any()
    assert tested == (kind in ("no group", "no consolidation", "unfinished"))
    assert tested == ("we averaged" in section(page, "Methods"))
    assert ("nmph resume" in first_screen(page)) == (run.status != "complete")


def test_a_u_that_is_not_found_is_never_shown_as_no(store, odd):
    for run, shown in (
        (Synthetic(store, "run", curve=falling).fill(), "inconclusive"),
        (odd["one pair"], "untested"),
    ):
        columns = {column.name: column.cells for column in readable(analysis.u_shape(run)).columns}
        assert set(columns["verdict"]) == {shown}
        assert "no" not in [cell for cells in columns.values() for cell in cells]
        assert shown in analysis.plot_u_shape(run).axes[0].get_title("left")


@pytest.mark.parametrize(
    ("status", "verb"),
    [("queued", "resume"), ("failed", "resume"), ("cancelled", "resume"), ("running", None)],
)
def test_advice_follows_the_runs_status(store, status, verb):
    name = "-x $(touch it) '"
    snapshot = read_one(Synthetic(store, name).run)
    snapshot.status = status
    with pytest.raises(LackError) as caught:
        analysis.change(snapshot)
    remedy = caught.value.notice.remedy
    assert (remedy and remedy.action) == verb
    if remedy:
        assert shlex.split(remedy.shell("my.db")) == ["nmph", verb, "--db", "my.db", "--", name]
        assert remedy.python() == f"db[{name!r}].resume()"


def test_a_table_keeps_its_numbers_under_readable_headers():
    table = pd.DataFrame({"run": "a", "n": [3, 1], "mean": [-1e-5, 0.25], "t": 2.0})
    table = table.assign(ci_low=[-0.5, np.nan], ci_high=[0.4, np.nan], q=[1.234e-7, np.nan])
    table = table.assign(initial=[0.99951, 0.99962])
    table.attrs["alpha"] = 0.1
    shown = readable(table)
    assert shown.shared == {"Run": "a"}
    assert [column.cells for column in shown.columns] == [
        *(["3", "1"], ["0.000", "0.250"], ["-0.500 to 0.400", "–"], ["1.23e-07", "–"]),
        ["0.99951", "0.99962"],
    ]
    assert "90%" in shown.columns[2].header
