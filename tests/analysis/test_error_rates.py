"""Short versions of the simulations. Bounds allow for the sampling error of so few draws."""

import pytest
from scipy import stats

from tests.analysis import word_simulations
from tests.analysis.simulations import SCENARIOS

DRAWS = 50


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
    assert SCENARIOS[name](20) >= 0.7


@pytest.mark.parametrize(
    ("name", "test"),
    [
        ("regress: no effect", "p"),
        ("compare: no difference", "p"),
        ("regress: no effect, words on either side", "p_by_word"),
        ("compare: no difference, words on either side", "p_by_word"),
    ],
)
def test_false_positives_stay_near_alpha_with_repeated_words(name, test):
    assert word_simulations.SCENARIOS[name](120)[test] * 120 <= stats.binom.isf(0.01, 120, 0.05)


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("regress: a slope", 0.8),
        ("compare: a shift", 0.8),
        ("regress: no effect, unadjusted", 0.8),
        ("compare: no difference, unclustered", 0.15),
    ],
)
def test_effects_on_words_are_found_and_naive_tests_are_fooled(name, least):
    assert word_simulations.SCENARIOS[name](30).p >= least
