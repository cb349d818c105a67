import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.power import TTestPower

from nmph_db import analysis
from nmph_db.analysis.statistics.pilot_noise import PilotNoise
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct, word_simulations
from tests.analysis.simulations import ONE_PHASE


@pytest.mark.slow
@pytest.mark.parametrize("test", word_simulations.EFFECTS)
def test_power_matches_fresh_runs(test):
    """Each rate has a sampling error of about 0.05."""
    fresh = word_simulations.fresh_rate(test, 100)
    assert 0.2 < fresh < 0.8
    assert np.mean(word_simulations.predicted_rates(test, 4, 50)) == pytest.approx(fresh, abs=0.13)


def test_a_single_test_has_the_power_of_the_t_test(bare):
    values = direct.trials(bare).groupby("pair_id").delta.mean()
    options = {"test": "group", "groups": 1, "phases": ONE_PHASE, "draws": 2000}
    table = analysis.power(bare, values.std() / 3, [40, 100], **options)
    assert np.allclose(table.power, TTestPower().power(1 / 3, np.array([40, 100]), 0.05), atol=0.05)


def test_a_noisy_group_stays_noisy_and_equal_ones_stay_equal():
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(17), 12)
    for spread, tolerance in ((np.ones(17), 0.15), (np.geomspace(0.2, 5, 17), 0.5)):
        noise = PilotNoise(pd.DataFrame(random.normal(group, spread[group]), group))
        drawn = noise.around_each_group(random, 1, 2000)[0, :, :, 0]
        assert np.allclose(drawn.std(axis=1), spread, rtol=tolerance)
        assert np.allclose(drawn.mean(axis=1) / spread, 0, atol=0.1)


def test_every_supported_test_gets_rows_and_a_seed_repeats(run):
    table = analysis.power(run, 0.03, [4, 12], draws=4, group=0.3)
    assert table.target.unique().tolist() == [
        "the group from 0.3 to 0.35",
        "paired less novel",
        "paired less unpaired",
        "a U from 0.1 to 0.95",
    ]
    figure = analysis.plot_power(run, 0.03, [4, 12], draws=4, group=0.3)
    drawn = [y for bars in figure.axes[0].containers for y in bars.lines[0].get_ydata()]
    assert drawn == table.power.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": "big"}, "effect must be a number"),
        ({"per_group": 1}, "per_group must be"),
        ({"per_group": []}, "per_group must be"),
        ({"test": "u"}, "test must be one of"),
        ({"group": 0.99}, "pilot's groups, 0.1 to 0.95"),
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
