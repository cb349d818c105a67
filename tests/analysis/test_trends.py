"""Trends and what the model said, against plain fits of each pair's own rows."""

import numpy as np
import pandas as pd
import pytest
import scipy

import nmph_db
from nmph_db import analysis
from tests import tiny
from tests.analysis import trend_simulations
from tests.helpers import nmph

CUES = {"same": "x", "other": "?", "third": "a"}
STUDY = [{"items": ["$cue ?"], "times": "$n"}, {"items": ["x y"]}]
CELLS = {"name": "cells", "factors": {"n": [1, 2, 8], "cue": CUES}, "study": STUDY}
PLACES = {
    "name": "places",
    "factors": [{"before": n, "after": 2 - n} for n in range(3)],
    "study": [
        {"items": ["? ?"], "times": "$before"},
        {"items": ["x y"], "times": 1},
        {"items": ["? ?"], "times": "$after"},
    ],
}
WORDS = [a + b + c for a in "bdfgkm" for b in "aeiou" for c in "pt"]
OPTIONS = {"pairs": list(zip(WORDS[:12], WORDS[12:24], strict=True)), "as_words": True}
OPTIONS |= {"repetitions": "1-3,6", "interference_sample": 0, "progress": False}
TWO = {"cue": ["same", "other"]}
VALUE = {"value": "target_logprob"}


@pytest.fixture(scope="module")
def cells(lab, model):
    return lab.run(model, "factorial", designs=[CELLS, PLACES], **OPTIONS)


@pytest.fixture(scope="module")
def sizes(lab, tmp_path_factory):
    models = [
        tiny.make_model(tmp_path_factory.mktemp("size"), num_hidden_layers=n) for n in (1, 2, 4)
    ]
    fewer = [OPTIONS, OPTIONS | {"pairs": OPTIONS["pairs"][2:]}, OPTIONS | {"repetitions": "1-3"}]
    return [
        lab.run(folder, f"size {n}", designs=CELLS, **options)
        for n, (folder, options) in enumerate(zip(models, fewer, strict=True))
    ]


def later_trials(run):
    rows = run.trials(None).astype({"condition": str}).query("repetition > 1")
    return rows.merge(run.designs()[["condition", "n", "cue"]]).merge(run.pairs()[["pair_id", "x"]])


def fitted(rows, *terms):
    """Each pair's last coefficient, in a plain fit of its own rows."""

    def coefficient(own):
        design = np.column_stack([np.ones(len(own)), *(term(own) for term in terms)]).astype(float)
        return np.linalg.lstsq(design, own["target_logprob"], rcond=None)[0][-1]

    return pd.Series({x: coefficient(own) for x, own in rows.groupby("x")})


def assert_tests(table, slopes):
    (row,), plain = table.to_dict("records"), scipy.stats.ttest_1samp(slopes, 0)
    assert (row["n"], row["df"]) == (len(slopes), len(slopes) - 1)
    assert [row["estimate"], row["t"], row["p"]] == pytest.approx([slopes.mean(), *plain], rel=1e-6)


def n(rows):
    return rows["n"].astype(float)


def doublings(rows):
    return np.log2(n(rows))


def is_other(rows):
    return (rows["cue"] == "other").astype(float)


def repetition(rows):
    return rows["repetition"]


@pytest.mark.parametrize(
    ("over", "keys", "kept", "terms"),
    [
        ("n", {}, "n > 0", [n]),
        ("n", {"scale": "log2", "at": {"cue": "same"}}, "cue == 'same'", [doublings]),
        ("n", {"at": {"n": [1, 8]}, "repetitions": 3}, "n in (1, 8) and repetition == 3", [n]),
        ("cue", {"at": TWO}, "cue in ('same', 'other')", [is_other]),
        ("repetition", {"condition": "cells"}, "n > 0", [repetition]),
        (
            ["n", "cue"],
            {"scale": "log2", "at": TWO},
            "cue in ('same', 'other')",
            [doublings, is_other, lambda rows: doublings(rows) * is_other(rows)],
        ),
        (["repetition", "n"], {}, "n > 0", [n, repetition, lambda r: n(r) * repetition(r)]),
    ],
)
def test_a_trend_is_the_mean_of_each_pairs_own_fit(cells, over, keys, kept, terms):
    rows = later_trials(cells).dropna(subset="n").query(kept)
    assert_tests(analysis.trend(cells, over, **VALUE, **keys), fitted(rows, *terms))


def test_a_baseline_gives_the_difference_of_two_trends(cells):
    rows = later_trials(cells)
    own, paired = (rows[rows.condition.str.startswith(name)] for name in ("cells", "paired"))
    table = analysis.trend(cells, "repetition", condition="cells", baseline="paired", **VALUE)
    assert_tests(table, fitted(own, repetition) - fitted(paired, repetition))


def test_a_designs_name_is_the_mean_of_its_cells(cells):
    rows = later_trials(cells).query("cue == 'third'")
    choices = {"condition": "cells", "at": {"cue": "third"}, "phases": False, "by_group": False}
    table = analysis.change(cells, **choices, **VALUE)
    assert table["mean"].item() == pytest.approx(rows["target_logprob"].mean())


def test_a_trend_across_runs_is_on_what_all_of_them_share(sizes):
    rows = pd.concat(later_trials(run).assign(size=run.model.parameters) for run in sizes)
    rows = rows.query("n > 0 and repetition <= 3")
    rows = rows[rows.groupby("x")["size"].transform("nunique") == 3]
    table = analysis.trend(sizes, "parameters", condition="cells", **VALUE)
    assert_tests(table, fitted(rows, lambda own: own["size"]))
    assert "3 models" in table["sentence"][0]
    # A slope for each of many steps is tiny, and is still no rounding error.
    steps = {run.name: 1e5 * run.model.parameters for run in sizes}
    again = analysis.trend(sizes[::-1], steps, condition="cells", **VALUE)
    assert again["t"].item() == pytest.approx(table["t"].item())
    drawn = analysis.plot_trend(sizes, "parameters", condition="cells", **VALUE).table
    assert drawn["mean"].tolist() == pytest.approx(
        rows.groupby("size").target_logprob.mean().tolist()
    )


def test_runs_are_compared_on_the_slope_over_the_repetitions_that_both_have(sizes):
    first, _, short = sizes
    first.ask(name="speed", test="trend", over="repetition", **VALUE)
    rows = [later_trials(run).query("condition == 'paired' and repetition <= 3") for run in sizes]
    expected = (fitted(rows[2], repetition) - fitted(rows[0], repetition)).mean()
    assert analysis.answers([first, short], "speed")["difference"][1] == pytest.approx(expected)


def test_the_figure_has_the_means_and_the_fit_of_the_test(cells):
    table = cells.plot.trend(["cue", "n"], scale="log2", **VALUE).table
    means = later_trials(cells).groupby(["n", "cue"])["target_logprob"].mean()
    assert len(table) == 9
    for row in table.itertuples():
        assert row.mean == pytest.approx(means[row.level, row.second_level])
    fit = table.query("second_level == 'same'").set_index("level")["fit"]
    slope = analysis.trend(cells, "n", scale="log2", at={"cue": "same"}, **VALUE)["estimate"][0]
    assert fit[2] - fit[1] == pytest.approx(slope)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"over": "m"}, "no factor 'm'"),
        ({"over": "cue"}, "3 labels.*at"),
        ({"over": "n", "at": {"n": 2}}, "levels of n"),
        ({"over": "n", "at": {"cue": "sane"}}, "no level 'sane'"),
        ({"over": "n", "at": {"clue": "same"}}, "no factor of cells"),
        ({"over": "n", "at": "same"}, "levels"),
        ({"over": ["n", "n"]}, "two of these"),
        ({"over": "n", "baseline": "paired"}, "paired has no factor 'n'"),
        ({"over": "repetition", "repetitions": 2}, "needs two"),
        ({"over": "parameters"}, "across runs"),
        ({"over": "before", "condition": "places", "scale": "log2"}, "0.*logarithm"),
        ({"over": ["before", "after"], "condition": "places"}, "do not cross"),
        ({}, "needs over"),
    ],
)
def test_a_trend_that_cannot_be_had_is_refused_before_any_work(lab, model, keys, cause):
    question = {"name": "q", "test": "trend", "condition": "cells", **VALUE, **keys}
    with pytest.raises(nmph_db.InputError, match=cause):
        lab.run(model, "refused", designs=[CELLS, PLACES], questions=question, **OPTIONS)
    assert "refused" not in lab


def test_a_stored_trend_survives_the_store_an_export_and_more_levels(url, model, tmp_path):
    design = CELLS | {"factors": {"n": [1, 2], "cue": {"same": "x", "other": "?"}}}
    keys = {
        "condition": "cells",
        "over": ["n", "cue"],
        "scale": "log2",
        "at": {"n": [1, 2]},
        **VALUE,
    }
    question = {"name": "dose", "test": "trend", "smallest": 0.05, **keys}
    with nmph_db.connect(url) as db:
        run = db.run(model, "asked", designs=design, questions=question, **OPTIONS)
        answer = analysis.answers(run)
        assert answer["declared"][0] == "before"
        assert answer["estimate"][0] == pytest.approx(analysis.trend(run, **keys)["estimate"][0])
        assert analysis.power(run, question="dose")["pairs"][0] > 1
        with pytest.raises(nmph_db.InputError, match="3 labels"):
            run.extend(designs=CELLS, progress=False)
        run.export(tmp_path / "out")
    other = tmp_path / "other.db"
    assert nmph("run", "--config", tmp_path / "out" / "config.toml", "--db", other).code == 0
    with nmph_db.connect(other) as db:
        again = analysis.answers(db["asked"])
        assert again["estimate"][0] == pytest.approx(answer["estimate"][0], abs=1e-5)


def test_tidy_has_the_levels_the_words_and_the_roles(cells):
    table = analysis.tidy(cells, condition="cells")
    assert (
        table["condition"] == "cells[n=" + table.n.astype(str) + " cue=" + table.cue + "]"
    ).all()
    assert ((table["said"] == "target") == table["correct"]).all()
    row = table.query("cue == 'third'").iloc[0]
    (prompt,) = cells.prompts(row.pair_id, 1, row.condition, text=True)
    assert "".join(prompt[1:]).startswith("▁" + row.a_word)
    shares = cells.plot.said("cells").table
    counted = pd.crosstab(table.query("repetition > 1").condition, table.said, normalize="index")
    for row in shares.to_dict("records"):
        own = counted.loc[row["bar"].replace(" ", "[", 1) + "]"]
        assert {role: row[role] for role in own.index} == pytest.approx(own.to_dict())
    studied = analysis.means(cells, value="said_other", condition="cells")
    assert studied["mean"].mean() == pytest.approx((table["said"] == "other").mean())


def test_a_report_without_a_question_leads_with_the_curve_and_the_line_that_asks(
    cells, lab, tmp_path
):
    page = analysis.report(cells, tmp_path).read_text()
    assert page.index("data:image") < page.index('id="methods"')
    assert pd.read_csv(tmp_path / "tables" / "trend_cells.csv")["level"].tolist()[::3] == [1, 2, 8]
    assert page.count("For example") == 3  # paired, and each design once
    (line,) = [
        line
        for line in nmph("show", cells.name, "--db", lab.url).out.splitlines()
        if ".ask(" in line
    ]
    cells.copy_to(copy := nmph_db.connect(tmp_path / "copy.db"))
    asked = eval(line[line.index("db[") :], {"db": copy})
    assert analysis.answers(asked)[["test", "n"]].values.tolist() == [["trend", 12]]


def test_a_lesion_of_a_factorial_list_is_tested_against_each_sham(lab, model, tmp_path):
    study = [{"items": ["w1", "w2", "w3"], "times": "$passes"}]
    design = {"name": "seq", "factors": {"passes": [1, 2, 3]}, "study": study, "probe": "all"}
    options = {"participants": 4, "repetitions": 1, "lesion": "induction:2", "shams": 3}
    run = lab.run(
        model, "cut lists", designs=design | {"cue": "_ 'cat'"}, progress=False, **options
    )
    names = {"condition": "seq_lesioned:lag+1", "baseline": "seq_sham:lag+1"}
    (row,) = analysis.trend(run, "passes", **names).to_dict("records")
    rows = run.probes().query("lag == 1").astype({"condition": str})
    parts = rows["condition"].str.extract(r"seq_(?P<kind>\w+)\[passes=(?P<passes>\d)").dropna()
    means = rows["share"].groupby([parts["kind"], parts["passes"]]).mean().unstack()
    slopes = (means["3"] - means["1"]) / 2
    heads = run.lesions().astype(str).groupby("condition").agg(" ".join).sum(axis=1)
    shams = slopes.drop("lesioned")[~heads[slopes.index.drop("lesioned")].duplicated()]
    assert row["estimate"] == pytest.approx(slopes["lesioned"] - shams.mean())
    assert row["se"] == pytest.approx(shams.std() * np.sqrt(1 + 1 / len(shams)))
    cells = run.probes().astype({"condition": str}).query("condition.str.contains('lesioned|sham')")
    totals = np.exp(cells["logprob"]).groupby([cells.condition, cells.pair_id, cells.cue]).sum()
    assert float(row["sentence"].split()[-1].rstrip(".")) == pytest.approx(
        totals.median(), rel=0.01
    )
    assert "seq" in analysis.report(run, tmp_path).read_text()


@pytest.mark.slow
def test_no_effect_gives_few_false_trends_on_a_small_pool(lab, model):
    runs = trend_simulations.runs_on(lab, model, 50)
    rates = trend_simulations.rates(runs, 100, ["two factors", "a factor, tested on w1 w2"])
    assert max(rates.values()) <= 0.1
