"""The method's definitions, computed the plain way from a run's frames."""

import pandas as pd
from scipy import stats

from tests.analysis.synthetic import PHASES


def trials(run, layer=-1, balanced=False, baseline=None):
    rows = run.similarities(layer=layer).merge(run.pairs()).merge(run.trials())
    if baseline:
        control = run.similarities(layer=layer, condition=baseline)
        keys = ["pair_id", "repetition", "layer"]
        rows = rows.merge(control[[*keys, "delta"]], on=keys, suffixes=("", "_control"))
        rows["delta"] -= rows.delta_control
    rows["phase"] = rows.repetition.map(PHASES)
    return rows[(rows.repetition > 1) & (balanced | (rows.source != "balanced"))]


def pair_means(rows, phase):
    columns = ["pair_id", "x_id", "y_id", "initial_similarity", "similarity_group"]
    return rows[rows.phase == phase].groupby(columns).delta.mean().reset_index()


def t_tests(rows, by=(), unit="pair", alternative="two-sided"):
    keys, cells = ["phase", *by, "similarity_group"], {}
    for key, cell in rows.groupby(keys):
        values = cell.delta if unit == "trial" else cell.groupby("pair_id").delta.mean()
        if len(values) > 1:
            test = stats.ttest_1samp(values, 0, alternative=alternative)
            interval = stats.ttest_1samp(values, 0).confidence_interval()
            cells[key] = len(values), values.mean(), stats.sem(values), *test, *interval
    table = pd.DataFrame(cells, ["n", "mean", "sem", "t", "p", "ci_low", "ci_high"]).T
    return table.assign(q=stats.false_discovery_control(table.p, method="by")).rename_axis(keys)


def assert_same(table, expected):
    found = table.dropna(subset="p").set_index(expected.index.names)[expected.columns]
    pd.testing.assert_frame_equal(
        found.sort_index(),
        expected.sort_index(),
        check_dtype=False,
        check_index_type=False,
        rtol=1e-7,
        atol=1e-300,
    )
