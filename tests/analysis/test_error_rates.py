"""Short versions of the simulations. Bounds allow for the sampling error of so few draws."""

import pytest
from scipy import stats

from tests.analysis import list_simulations, question_simulations, word_simulations
from tests.analysis.simulations import SCENARIOS

DRAWS = 20


@pytest.mark.parametrize(
    "name",
    [
        "change: no effect",
        "change: no effect, three pairs a cue",
        "is_u: straight fall",
        "is_u: L shape",
        "is_u: two falling runs, pooled",
        "differentiates: no effect",
    ],
)
def test_false_positives_stay_near_alpha(name):
    assert SCENARIOS[name](DRAWS) * DRAWS <= stats.binom.isf(0.05, DRAWS, 0.05)


@pytest.mark.parametrize(
    "name",
    [
        "is_u: planted U",
        "change: no effect, trial as unit",
        "is_u: two falling runs, merged naively",
    ],
)
def test_a_planted_u_is_found_and_naive_tests_are_fooled(name):
    assert SCENARIOS[name](10) >= 0.7


@pytest.mark.parametrize("test", word_simulations.TESTS)
@pytest.mark.parametrize("layout", ["like SimLex", "200 pairs on 20 targets"])
def test_false_positives_stay_near_alpha_where_words_recur(layout, test):
    found = word_simulations.rate(test, word_simulations.LAYOUTS[layout], 60) * 60
    assert found <= stats.binom.isf(0.01, 60, 0.05)


@pytest.mark.parametrize("layout", ["no word recurs", "200 pairs on 20 targets"])
def test_a_value_that_few_words_have_fools_no_regression(layout):
    words = word_simulations.LAYOUTS[layout]
    for count in (1, 2, 3):
        assert word_simulations.rare_rate(words, count, 60) * 60 <= stats.binom.isf(0.01, 60, 0.05)
    assert word_simulations.rare_rate(words, 5, 20, effect=3) >= 0.8


@pytest.mark.parametrize("test", ["change", "contrasts", "regress", "u_shape"])
def test_effects_are_found_where_words_recur(test):
    words = word_simulations.LAYOUTS["like SimLex"]
    assert word_simulations.rate(test, words, 10, word_simulations.EFFECT) >= 0.8


def test_a_test_that_ignores_recurring_targets_is_fooled():
    words = word_simulations.LAYOUTS["200 pairs on 20 targets"]
    assert word_simulations.rate("change", words, 100, allow=False) > 0.15


def test_a_small_pool_fools_a_plain_test_of_participants_and_not_ours():
    ours, plain = list_simulations.rates(50, 20)
    assert ours * 20 <= stats.binom.isf(0.01, 20, 0.05) and plain > 0.25
    assert list_simulations.rates(50, 5, effect=1)[0] >= 0.8


def test_eight_shams_hold_the_rate_and_one_finds_nothing():
    assert word_simulations.sham_rate(1, 50, effect=4) == 0
    assert word_simulations.sham_rate(8, 400) <= 0.07
    assert word_simulations.sham_rate(8, 200, effect=4) > 0.8


def test_a_slope_holds_its_rate_on_few_pairs_and_on_rare_values():
    rates = word_simulations.slope_rates(200)
    assert len(rates) == 6 and max(rates.values()) * 200 <= stats.binom.isf(0.05, 200, 0.05)


def test_five_questions_with_no_effect_seldom_give_a_positive_outcome():
    assert question_simulations.any_positive(10) <= 0.2
