import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis, records
from nmph_db.analysis.core.snapshot import read_one
from nmph_db.analysis.reporting.contents import findings_of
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
    assert table.attrs["thresholds"]["other"] == pytest.approx(edges[1:3])
    assert table.attrs["counts"]["full"] == expected[:170].value_counts().to_dict()
    apart = analysis.interference_levels([run, other], per_run=True)
    assert apart.level[:170].equals(analysis.interference_levels(run).level)
    counts = analysis.level_counts([run, other])
    assert counts.groupby("level").pairs.sum().to_dict() == expected.value_counts().to_dict()


def test_levels_of_other_metrics_are_not_pooled(store, run):
    unlike = Synthetic(store, "z", metric="standardized").fill()
    with pytest.raises(InputError, match="per_run=True"):
        analysis.change([run, unlike], by="level")
    assert analysis.change([run, unlike], by="level", per_run=True).run.nunique() == 2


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
    notice = kinds("interference_regression", made.run)["rare_values"]
    assert notice.facts["term"] == "similarity:interference" and notice.facts["words"] < 2
    assert not any("nan" in sentence for sentence in findings_of(read_one(made.run)))


def test_robustness_repeats_change_under_each_choice(run):
    table = analysis.robustness(run, thresholds=[0.05])
    variants = {
        "trial_unit": {"unit": "trial"},
        "distinct": {"identical": False},
        "correct_only": {"correct_only": True},
        "with_identical": {"identical": True},
        "threshold_5": {"threshold": 0.05},
    }
    assert table.q.equals(analysis.change(run, identical=False).q)
    holds = table.q < 0.05
    for name, options in variants.items():
        assert table[name].equals(analysis.change(run, **{"identical": False, **options}).effect)
        holds &= table[name] == table.effect
    assert table.holds.equals(holds)
    assert 0 < holds.sum() < (table.q < 0.05).sum()
    assert table.attrs["variant_boundaries"]["threshold_5"]["full"]["consolidation"] == 5


def test_categories_surround_the_groups_that_differentiate(run):
    tests = direct.t_tests(direct.trials(run).query("x_id != y_id")).loc["consolidation"]
    mid = tests.query("q < 0.05 and mean < 0").index
    groups = analysis.categories(run).groupby("category").similarity_group.agg(list)
    assert groups["mid"] == mid.tolist()
    assert groups["low"] == [edge for edge in tests.index if edge < mid.min()]
    assert groups["high"] == [edge for edge in tests.index if edge > mid.max()]
    rows = direct.trials(run).query("x_id != y_id and similarity_group in @mid")
    course = analysis.category_change(run).query("category == 'mid'")
    assert np.allclose(course["mean"], rows.groupby("repetition").delta.mean())
    assert np.allclose(course["sem"], rows.groupby("repetition").delta.sem())


def test_no_differentiation_means_no_categories(store):
    table = analysis.categories(Synthetic(store, "up", curve=lambda s: 0 * s + 0.04).fill())
    assert table.empty
    assert "no similarity categories" in table.attrs["warnings"][0]


def test_survey_counts_equal_a_histogram(run, other):
    survey = pd.concat([run.survey(), other.survey()])
    cells = np.floor(survey[["similarity", "interference"]] * 20) / 20
    table = analysis.survey_counts([run, other], pool=True)
    found = table.set_index(["similarity_group", "interference_bin"]).pairs
    assert found.to_dict() == cells.value_counts().to_dict()
    balanced = analysis.survey_counts(run, balanced=True)
    assert set(balanced.groupby("similarity_group").pairs.sum()) == {10}


def test_models_and_examples(run, other, bare):
    assert analysis.model_table([run, other, bare]).layers.tolist() == [8, 12]
    examples = analysis.example_pairs(run, per_group=2)
    assert len(examples) == 17
    assert examples.loc[0, ["pair_1", "pair_2"]].tolist() == ["(▁t0, ▁t2500)", "(▁t17, ▁t2517)"]
