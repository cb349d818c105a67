import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from nmph_db import analysis
from nmph_db.analysis.core.word_errors import clustered_fit
from nmph_db.errors import InputError
from tests.analysis.norms import POINTS, STARTS, Rated, fitted, pair_means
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


def test_one_at_a_time_and_unadjusted(rated):
    table = analysis.regress(
        rated, ["length", "rating"], "correct", False, separately=True, phases=STARTS
    )
    pairs = pair_means(rated, POINTS["encoding"], "correct")
    assert_term(table.iloc[1], fitted("outcome ~ rating", pairs), "rating")
    assert table.n[:2].tolist() == [91, 102] and table.estimate.equals(table.unadjusted)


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


def test_learning_speed_by_the_definition(rated):
    expected = []
    for _, trials in rated.trials().sort_values("repetition").groupby("pair_id"):
        right = [*trials.correct, True]
        met = [r for i, r in enumerate(GRID) if right[i] and right[i + 1]]
        expected.append((np.mean(right[1:-1]), met[0] if met else GRID[-1], not met))
    table = analysis.learning_speed(rated)
    assert list(table[["accuracy", "to_criterion", "censored"]].itertuples(index=False)) == expected
    assert table.censored.any() and table.rating.equals(rated.pairs().rating)


def test_a_pair_that_is_right_only_at_the_last_point_is_not_censored(store):
    made = Synthetic(store, "late", repetitions="1-4", accuracy=(0, 0, 0, 1), interference_sample=0)
    run = made.fill()
    late, cut = analysis.learning_speed(run), analysis.learning_speed(run, repetitions="1-3")
    assert set(zip(late.to_criterion, late.censored, strict=True)) == {(4, False)}
    assert set(zip(cut.to_criterion, cut.censored, strict=True)) == {(3, True)}


def test_censored_pairs_stay_in_a_regression_and_are_counted(rated):
    speed = analysis.learning_speed(rated)
    with pytest.warns(analysis.AnalysisWarning, match=f"{speed.censored.sum()} of 102 pairs never"):
        row = analysis.regress(rated, "rating", "to_criterion").iloc[0]
    pairs = rated.pairs().assign(outcome=speed.to_criterion)
    assert_term(row, fitted("outcome ~ rating + initial_similarity", pairs), "rating")


def test_a_column_keeps_its_result_in_any_unit(store):
    def extras(pair):
        return {"small": pair.pair_id % 7, "huge": pair.pair_id % 7 * 1e15 + 1e16}

    run = Synthetic(store, "units", extras=extras, interference_sample=0).fill()
    small, huge = (analysis.regress(run, name).p for name in ("small", "huge"))
    assert np.allclose(small, huge)
    with pytest.warns(analysis.AnalysisWarning, match="small, huge is untested"):
        assert analysis.regress(run, ["small", "huge"]).estimate.isna().all()


def test_a_negative_two_way_variance_gives_way_to_a_one_way_one():
    words = pd.DataFrame({"x_word": np.repeat(range(4), 4), "y_word": np.tile(range(4), 4)})
    checked = (-1.0) ** (words.x_word + words.y_word) + 0.01 * words.x_word
    fit = clustered_fit(checked.to_numpy(), np.ones((16, 1)), words.add([0, 4]).to_numpy(), 0.05)
    assert fit.se[0] == pytest.approx(stats.sem(checked.groupby(words.x_word).mean()))


def test_a_column_that_only_echoes_the_start_gets_a_notice(store, rated):
    run = Synthetic(
        store, "echo", extras=lambda pair: {"echo": round(6 * pair.initial_similarity, 1)}
    ).fill()
    assert kinds("regress", run, predictors="echo")["entangled"].facts == {"term": "echo"}
    assert "entangled" not in kinds("regress", run, predictors="echo", adjust=False)
    assert "entangled" not in kinds("regress", rated, predictors="rating")


def test_a_continuous_column_in_by_points_to_regress(rated):
    with pytest.warns(analysis.AnalysisWarning, match=r"102 values.*regress\(run, 'rating'\)"):
        analysis.change(rated, by="rating")
    assert "regress" not in " ".join(analysis.change(rated, by="length").attrs["warnings"])


def test_the_figure_draws_the_estimate_through_its_points(rated):
    row = analysis.regress(rated, "rating").iloc[0]
    ax = analysis.plot_regress(rated, "rating", phase="encoding").axes[0]
    drawn = [line.get_data() for line in ax.lines]
    slopes = [np.polyfit(x, y, 1)[0] for x, y in drawn]
    assert slopes == pytest.approx([row.estimate, row.estimate, row.unadjusted])


def test_the_speed_figure_never_counts_a_censored_pair(rated):
    speed = analysis.learning_speed(rated)
    lines = analysis.plot_learning_speed(rated, by="kind").axes[0].lines
    reached = 1 - speed.groupby("kind").censored.mean()
    assert [line.get_ydata()[-1] for line in lines] == pytest.approx(reached.tolist())
    assert len(analysis.plot_learning_speed(rated, by="rating").axes[0].lines) == 3


@pytest.mark.parametrize(
    ("predictors", "options", "message"),
    [
        ("ratng", {}, "no column 'ratng'.*'rating'"),
        ("note", {}, "is text, such as 'item 0'"),
        ([], {}, "predictors takes"),
        ("rating", {"outcome": "acuracy"}, "value must be.*'accuracy'"),
        ("rating", {"value": "to_criterion", "phases": STARTS}, "whole grid"),
        ("rating", {"outcome": "correct", "value": "similarity"}, "only one"),
        ("rating", {"adjust": "no"}, "adjust must be"),
    ],
)
def test_bad_arguments(rated, predictors, options, message):
    with pytest.raises(InputError, match=message):
        analysis.regress(rated, predictors, **options)


def test_too_few_pairs_are_listed_but_untested(store):
    run = Rated(store, "few", span=(0.1, 0.15), per_group=3).fill()
    table = analysis.regress(run, ["rating", "constant"], separately=True)
    assert table.q.isna().all() and set(table.n) == {3}
    assert analysis.plot_regress(run, ["rating", "constant"], separately=True).axes


def test_a_slope_on_rare_values_has_their_degrees_of_freedom(store):
    def marks(pair):
        return {"one": int(pair.pair_id == 7), "four": int(pair.pair_id % 30 == 0)}

    run = Synthetic(store, "rare", extras=marks, interference_sample=0).fill()
    table = analysis.regress(run, ["one", "four"], adjust=False, separately=True, phases=STARTS)
    one, four = table.query("phase == 'encoding'").itertuples()
    assert np.isnan(one.p) and "rare_values" in kinds("regress", run, predictors="one")
    pairs = pair_means(run, POINTS["encoding"])
    fit = smf.ols("outcome ~ four", pairs).fit()
    # Each pair is left out with its cue and with its target, and its share is taken off once.
    t = fit.params["four"] / np.sqrt(2 * fit.HC3_se["four"] ** 2 - fit.HC0_se["four"] ** 2)
    shares = (pairs.four - pairs.four.mean()) ** 2
    df = shares.sum() ** 2 / (shares**2).sum() - 1
    assert 3 < df < 4
    assert four.p == pytest.approx(2 * stats.t.sf(abs(t), df))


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
    fit = clustered_fit(y, design, words.to_numpy(), 0.05).iloc[0]
    assert fit.se == pytest.approx(error)
    assert fit.p == fit.p_by_word == pytest.approx(2 * stats.t.sf(abs(slope) / error, fit.df))
