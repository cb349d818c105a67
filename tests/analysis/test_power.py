import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.power import TTestPower

from nmph_db import analysis
from nmph_db.analysis.questions.simulation import Noise
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct, power_simulations
from tests.analysis.simulations import ONE_PHASE


@pytest.mark.slow
@pytest.mark.parametrize("test", ["group", "contrast", "u_shape"])
def test_power_matches_fresh_runs(test):
    """Each rate has a sampling error of about 0.05."""
    fresh = power_simulations.fresh_rate(test, 100)
    assert 0.2 < fresh < 0.8
    assert np.mean(power_simulations.predicted_rates(test, 4, 50)) == pytest.approx(fresh, abs=0.13)


def test_power_for_a_u_keeps_the_pilots_slope():
    """This slope hides the U's rise, so fresh runs hardly ever find it."""
    assert power_simulations.fresh_rate(power_simulations.U_ON_A_SLOPE, 20) <= 0.15
    assert power_simulations.predicted_rates(power_simulations.U_ON_A_SLOPE, 1, 30)[0] <= 0.15


def test_a_question_gets_the_pairs_of_a_paired_t_test(run):
    question = {"name": "q", "baseline": "novel", "repetitions": "2,3", "smallest": 0.02}
    rows = direct.trials(run, baseline="novel").query("x_id != y_id and repetition <= 3")
    size = 0.02 / rows.groupby("pair_id").delta.mean().std()
    (row,) = analysis.power(run, question=question).itertuples()
    assert row.pairs == np.ceil(TTestPower().solve_power(size, alpha=0.05, power=0.8))
    assert row.pilot_power == pytest.approx(TTestPower().power(size, 93, 0.05), abs=1e-3)
    assert analysis.power(run, 0.04, question=question).pairs[0] < row.pairs / 3


def test_a_runs_other_questions_ask_for_more_pairs(run):
    alone = analysis.power(run, 0.02, question={"name": "q", "baseline": "novel"})
    among = analysis.power(run, 0.02, question="paired_vs_novel")
    assert (alone.questions[0], among.questions[0]) == (1, 3)
    assert alone.pairs[0] < among.pairs[0]


def test_a_deeper_u_needs_fewer_pairs(bare):
    shallow, deep = (analysis.power(bare, d, question="u_shape", draws=10) for d in (0.1, 1))
    assert deep.pairs[0] < shallow.pairs[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"question": "u_shap", "effect": 1}, "Did you mean 'u_shape'"),
        ({"question": "u_shape"}, "smallest"),
        ({"question": "u_shape", "effect": 1, "layer": 2}, "only effect and alpha"),
        ({"question": {"name": "q", "baseline": "novl"}, "effect": 1}, "no condition 'novl'"),
    ],
)
def test_bad_questions(bare, options, message):
    with pytest.raises(InputError, match=message):
        analysis.power(bare, **options)


def test_a_single_test_has_the_power_of_the_t_test(bare):
    values = direct.trials(bare).groupby("pair_id").delta.mean()
    options = {"test": "group", "groups": 1, "phases": ONE_PHASE, "draws": 2000}
    table = analysis.power(bare, values.std() / 3, [40, 100], **options)
    assert np.allclose(table.power, TTestPower().power(1 / 3, np.array([40, 100]), 0.05), atol=0.05)


def test_a_noisy_group_stays_noisy_and_equal_ones_stay_equal():
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(17), 12)
    for spread, tolerance in ((np.ones(17), 0.15), (np.geomspace(0.2, 5, 17), 0.5)):
        noise = Noise(pd.DataFrame(random.normal(group, spread[group]), group))
        drawn = noise.around_each_group(random, 1, 2000)[0, :, :, 0]
        assert np.allclose(drawn.std(axis=1), spread, rtol=tolerance)
        assert np.allclose(drawn.mean(axis=1) / spread, 0, atol=0.1)


def test_every_supported_test_gets_rows_and_a_seed_repeats(run):
    table = analysis.power(run, 0.03, [4, 12], draws=4)
    assert table.target.unique().tolist() == [
        "the group from 0.5 to 0.55",
        "paired less novel",
        "paired less unpaired",
        "a U from 0.1 to 0.95",
    ]
    assert analysis.power(run, 0.03, [4, 12], draws=4).equals(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": "big"}, "effect must be a number"),
        ({"per_group": 1}, "per_group must be"),
        ({"per_group": []}, "per_group must be"),
        ({"test": "u"}, "test must be one of"),
        ({"phase": "forgetting"}, "one of encoding, consolidation"),
        ({"layer": "all"}, "one layer"),
        ({"test": "contrast"}, "--control"),
    ],
)
def test_bad_arguments(bare, options, message):
    with pytest.raises(InputError, match=message):
        analysis.power(bare, **{"effect": 0.1, **options})


@pytest.mark.parametrize("kind", ["one pair", "only x = y", "no group"])
def test_a_pilot_without_noise_is_refused(odd, kind):
    with pytest.raises(MissingDataError, match="groups="):
        analysis.power(odd[kind], 0.1)
