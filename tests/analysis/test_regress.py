import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from nmph_db import analysis
from nmph_db.analysis.stats.slopes import fit_slopes
from nmph_db.errors import InputError
from tests.analysis.norms import POINTS, STARTS, Rated, columns, fitted, kish, pair_means
from tests.analysis.pages import kinds
from tests.analysis.synthetic import GRID, Synthetic


def assert_term(row, fit, term):
    expected = [fit.params[term], fit.bse[term], *fit.conf_int().loc[term], fit.pvalues[term]]
    found = row[["estimate", "se", "ci_low", "ci_high", "p"]].tolist()
    assert found == pytest.approx(expected, rel=1e-5)


def test_it_equals_statsmodels(rated):
    with pytest.warns(analysis.AnalysisWarning, match="leaves out 11 pairs with no length"):
        table = analysis.regress(rated, ["rating", "length", "kind"], phases=STARTS)
    terms = {"rating": "rating", "length": "length"}
    terms |= {"kind: N − A": "kind[T.N]", "kind: V − A": "kind[T.V]"}
    assert table.term.tolist() == list(terms) * 3
    for _, row in table.iterrows():
        pairs = pair_means(rated, POINTS[row.phase]).dropna(subset="length")
        formula = "outcome ~ rating + length + kind"
        assert_term(row, fitted(formula + " + initial_similarity", pairs), terms[row.term])
        assert row.unadjusted == pytest.approx(fitted(formula, pairs).params[terms[row.term]])
        assert row.n == len(pairs)
    assert np.allclose(table.q, stats.false_discovery_control(table.p, method="by"))


def test_unadjusted(rated):
    table = analysis.regress(rated, "rating", value="correct", adjust=False, phases=STARTS)
    pairs = pair_means(rated, POINTS["encoding"], "correct")
    assert_term(table.iloc[0], fitted("outcome ~ rating", pairs), "rating")
    assert table.estimate.equals(table.unadjusted)


def test_a_contrast_as_the_outcome(rated):
    row = analysis.regress(rated, "Rating", baseline="novel", phases=STARTS).iloc[0]
    pairs = pair_means(rated, POINTS["encoding"])
    pairs["outcome"] -= pair_means(rated, POINTS["encoding"], condition="novel").outcome
    assert_term(row, fitted("outcome ~ rating + initial_similarity", pairs), "rating")


def test_pooled_runs_share_a_word_across_tokenizers(rated, bigger):
    row = analysis.regress([rated, bigger], "rating", pool=True, phases=STARTS).iloc[0]
    both = [pair_means(run, POINTS["encoding"]).assign(run=run.name) for run in (rated, bigger)]
    fit = fitted("outcome ~ rating + run * initial_similarity", pd.concat(both, ignore_index=True))
    assert_term(row, fit, "rating")
    assert (row.run, row.n, row.cues) == ("pooled", 204, 40)


def test_a_column_keeps_its_result_in_any_unit(store):
    def extras(pair):
        return {"small": pair.pair_id % 7, "huge": pair.pair_id % 7 * 1e15 + 1e16}

    run = Synthetic(store, "units", extras=extras, interference_sample=0).fill()
    small, huge = (analysis.regress(run, name).p for name in ("small", "huge"))
    assert np.allclose(small, huge)
    with pytest.warns(analysis.AnalysisWarning, match="small, huge is untested"):
        assert analysis.regress(run, ["small", "huge"]).estimate.isna().all()


def test_the_error_stays_above_zero_where_pairs_cancel_within_words():
    words = pd.DataFrame({"x_word": np.repeat(range(4), 4), "y_word": np.tile(range(4), 4)})
    checked = (-1.0) ** (words.x_word + words.y_word) + 0.01 * words.x_word
    fit = fit_slopes(checked.to_numpy(), np.ones((16, 1)), words.add([0, 4]).to_numpy(), 0.05)
    moves = [checked[words.x_word != word].mean() - checked.mean() for word in range(4)]
    assert fit.se[0] == pytest.approx(np.sqrt(np.square(moves).sum() / 2))


def test_a_column_that_only_echoes_the_start_gets_a_notice(store, rated):
    run = Synthetic(
        store, "echo", extras=lambda pair: {"echo": round(6 * pair.initial_similarity, 1)}
    ).fill()
    assert "echo" in kinds("regress", run, predictors="echo")["entangled"].text
    assert "entangled" not in kinds("regress", run, predictors="echo", adjust=False)
    assert "entangled" not in kinds("regress", rated, predictors="rating")


def test_a_continuous_column_in_by_points_to_regress(rated):
    with pytest.warns(analysis.AnalysisWarning, match=r"102 values.*regress\(run, 'rating'\)"):
        analysis.change(rated, by="rating")
    assert "regress" not in " ".join(analysis.change(rated, by="length").attrs["warnings"])


def test_the_figure_draws_the_real_values_and_both_slopes(rated):
    row = analysis.regress(rated, "rating", value="accuracy").iloc[0]
    points, *lines = analysis.plot_regress(rated, "rating", value="accuracy").axes[0].lines
    pairs = pair_means(rated, list(GRID[1:]), "correct")
    assert np.allclose(points.get_xydata(), pairs[["rating", "outcome"]])
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in lines]
    assert slopes == pytest.approx([row.estimate, row.unadjusted])


@pytest.mark.parametrize(
    ("predictors", "options", "message"),
    [
        ("ratng", {}, "no column 'ratng'.*'rating'"),
        ("note", {}, "is text, such as 'item 0'"),
        ([], {}, "predictors takes"),
        ("rating", {"value": "acuracy"}, "value must be.*'accuracy'"),
        ("rating", {"adjust": "no"}, "adjust must be"),
    ],
)
def test_bad_arguments(rated, predictors, options, message):
    with pytest.raises(InputError, match=message):
        analysis.regress(rated, predictors, **options)


@pytest.mark.parametrize("column", ["rating", "constant"])
def test_too_few_pairs_are_listed_but_untested(store, column):
    run = Rated(store, "few", span=(0.1, 0.15), per_group=3).fill()
    table = analysis.plot_regress(run, column).table
    assert table.q.isna().all() and set(table.n) == {3}


@pytest.mark.parametrize(
    ("per_group", "column", "fewest", "most"),
    [(1, "rating", 3, 16), (6, "rating", 20, 101), (6, "four", 3, 4)],
)
def test_a_slope_has_hc3_errors_and_kishs_count(store, per_group, column, fewest, most):
    def extras(pair):
        return columns(pair) | {"four": int(pair.pair_id % 30 == 0), "one": int(pair.pair_id == 7)}

    run = Synthetic(store, "run", extras=extras, per_group=per_group, interference_sample=0).fill()
    row = analysis.regress(run, column, adjust=False, phases=STARTS).iloc[0]
    pairs = pair_means(run, POINTS["encoding"])
    fit = smf.ols(f"outcome ~ {column}", pairs).fit(cov_type="HC3")
    df = kish((pairs[column] - pairs[column].mean()) ** 2) - 1
    expected = [fit.bse[column], df, 2 * stats.t.sf(abs(fit.tvalues[column]), df)]
    assert row[["se", "df", "p"]].tolist() == pytest.approx(expected) and fewest < df < most
    assert analysis.regress(run, "one").p.isna().all()
    assert "untested" in kinds("regress", run, predictors="one")


def test_the_error_leaves_out_each_word_on_either_side():
    random = np.random.default_rng(0)
    words = pd.DataFrame(random.integers(12, size=(80, 2)), columns=["x_word", "y_word"])
    x, y = (random.normal(size=12)[words.to_numpy()].sum(axis=1) for _ in range(2))
    design = np.column_stack([x, np.ones(80)])
    slope = np.polyfit(x, y, 1)[0]
    kept = [(words != word).all(axis=1) for word in range(12)]
    moves = np.array([np.polyfit(x[rows], y[rows], 1)[0] - slope for rows in kept])
    share = np.linalg.pinv(design)[0] * (y - np.polyval(np.polyfit(x, y, 1), x))
    couples = words.assign(share=share).query("x_word != y_word")
    ends = couples[["x_word", "y_word"]]
    twice = couples.groupby([ends.min(axis=1), ends.max(axis=1)]).share.sum()
    error = np.sqrt((moves**2).sum() - (twice**2).sum())
    fit = fit_slopes(y, design, words.to_numpy(), 0.05).iloc[0]
    assert fit.se == pytest.approx(error)
    assert fit.p == pytest.approx(2 * stats.t.sf(abs(slope) / error, fit.df))
