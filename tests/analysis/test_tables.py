import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis, records
from nmph_db.errors import InputError
from tests.analysis import direct
from tests.analysis.norms import fitted
from tests.analysis.pages import kinds
from tests.analysis.synthetic import Synthetic


def test_levels_are_tertiles_before_learning(run, other):
    values = pd.concat([r.interference(-1, 1).interference for r in (run, other)])
    assert len(values) == 340  # so each tertile is exactly one of the values
    edges = [-np.inf, *np.sort(values)[[113, 226]], np.inf]
    expected = pd.cut(values, edges, labels=["low", "mid", "high"])
    table = analysis.interference_levels([run, other])
    assert table.level.tolist() == expected.tolist()
    assert np.allclose(table[["low_threshold", "high_threshold"]], edges[1:3])
    counts = analysis.plot_interference([run, other]).axes[1].collections[0].get_array()
    assert counts.sum(axis=1).tolist() == expected.value_counts(sort=False).tolist()


def test_levels_of_other_metrics_are_not_pooled(store, run):
    unlike = Synthetic(store, "z", metric="standardized").fill()
    with pytest.raises(InputError, match="different metrics"):
        analysis.change([run, unlike], by="level")


def test_levels_that_follow_similarity_warn(store):
    made = Synthetic(store, "tied")
    values = np.array([[pair.initial_similarity] * 9 for pair in made.pairs])
    made.write(*made.pairs, records.InterferenceBatch(list(range(102)), 1, values))
    warning = analysis.interference_levels(made.run).attrs["warnings"][-1]
    assert "correlates +1.00" in warning
    assert warning.endswith("nmph extend tied --survey")


def test_regression_equals_statsmodels(run):
    pairs = direct.pair_means(direct.trials(run, balanced=True), "consolidation")
    pairs = pairs.query("x_id != y_id").merge(run.interference(-1, 1))
    fit = fitted("delta ~ center(initial_similarity) * center(interference)", pairs)
    table = analysis.interference_regression(run).query("phase == 'consolidation'")
    assert np.allclose(table[["estimate", "se", "p"]].T, [fit.params, fit.bse, fit.pvalues])
    assert (table.n.iloc[0], table.cues.iloc[0]) == (161, 123)


def test_an_interaction_that_rests_on_one_pair_is_untested_and_says_why(store):
    made = Synthetic(store, "outlier")
    values = made.random.normal(0.3, 0.001, (102, 9))
    # Of the pairs with high interference, only the first is outside the middle group.
    values[[0, *range(8, 102, 17)]] = 0.9
    ids = [pair.pair_id for pair in made.pairs]
    made.write(*made.pairs, made.trials(made.pairs), records.InterferenceBatch(ids, 1, values))
    table = analysis.interference_regression(made.run)
    assert set(table[table.p.isna()].term) == {"similarity:interference"}
    assert "similarity:interference" in kinds("interference_regression", made.run)["untested"].text
    assert not any("nan" in sentence for sentence in analysis.findings(made.run))


def test_robustness_repeats_change_under_each_choice(run):
    table = analysis.robustness(run)
    variants = {
        "trial_unit": {"unit": "trial"},
        "distinct": {"identical": False},
        "threshold_2": {"threshold": 0.02},
        "with_identical": {"identical": True},
        "threshold_5": {"threshold": 0.05},
    }
    assert table.q.equals(analysis.change(run, identical=False).q)
    tests = direct.t_tests(direct.trials(run).query("correct"))
    found = table.set_index(["phase", "similarity_group"]).correct_only[tests.index]
    assert found.ne("none").tolist() == (tests.q < 0.05).tolist()
    holds = (table.q < 0.05) & (table.correct_only == table.effect)
    for name, options in variants.items():
        assert table[name].equals(analysis.change(run, **{"identical": False, **options}).effect)
        holds &= table[name] == table.effect
    assert table.holds.equals(holds)
    assert 0 < holds.sum() < (table.q < 0.05).sum()


def test_categories_surround_the_groups_that_differentiate(run):
    rows = direct.trials(run)
    mid = direct.t_tests(rows).loc["consolidation"].query("q < 0.05 and mean < 0").index
    group, table = rows.similarity_group, analysis.plot_categories(run).table
    members = {"low": group < mid.min(), "mid": group.isin(mid), "high": group > mid.max()}
    for category, is_member in members.items():
        expected = rows[is_member].groupby("repetition").delta.agg(["mean", "sem"])
        assert np.allclose(table.loc[table.category == category, ["mean", "sem"]], expected)


def test_no_differentiation_means_no_categories(store):
    run = Synthetic(store, "up", curve=lambda s: 0 * s + 0.04).fill()
    table = analysis.plot_categories(run).table
    assert table.empty
    assert "no similarity categories" in table.attrs["warnings"][0]


def test_survey_counts_equal_a_histogram(run, other):
    survey = pd.concat([run.survey(), other.survey()])
    cells = np.floor(survey[["similarity", "interference"]] * 20) / 20
    table = analysis.plot_survey([run, other], pool=True).table
    found = table.set_index(["similarity_group", "interference_bin"]).pairs
    assert found.to_dict() == cells.value_counts().to_dict()
    balanced = analysis.plot_survey(run, balanced=True).table
    assert set(balanced.groupby("similarity_group").pairs.sum()) == {10}


def test_models_and_examples(run, other, bare):
    assert analysis.model_table([run, other, bare]).layers.tolist() == [8, 12]
    examples = analysis.example_pairs(run, per_group=2)
    assert len(examples) == 17
    assert examples.loc[0, ["pair_1", "pair_2"]].tolist() == ["(▁t0, ▁t2500)", "(▁t17, ▁t2517)"]
