"""The method's definitions, computed the plain way from a run's frames."""

import pandas as pd
from scipy import stats

from tests.analysis.synthetic import PHASES


def trials(run, layer=-1, balanced=False, baseline=None, identical=False):
    rows = run.similarities(layer=layer).merge(run.pairs()).merge(run.trials())
    if baseline:
        control = run.similarities(layer=layer, condition=baseline)
        keys = ["pair_id", "repetition", "layer"]
        rows = rows.merge(control[[*keys, "delta"]], on=keys, suffixes=("", "_control"))
        rows["delta"] -= rows.delta_control
    rows["phase"] = rows.repetition.map(PHASES)
    rows = rows[identical | (rows.x_id != rows.y_id)]
    return rows[(rows.repetition > 1) & (balanced | (rows.source != "balanced"))]


def pair_means(rows, phase):
    columns = ["pair_id", "x_id", "y_id", "initial_similarity", "similarity_group"]
    return rows[rows.phase == phase].groupby(columns).delta.mean().reset_index()


def t_tests(rows, by=(), unit="pair"):
    keys, cells = ["phase", *by, "similarity_group"], {}
    for key, cell in rows.groupby(keys):
        values = cell.delta if unit == "trial" else cell.groupby("pair_id").delta.mean()
        if len(values) > 1:
            test = stats.ttest_1samp(values, 0)
            interval = test.confidence_interval()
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


def without_each_word(estimate, pairs):
    """For each word of several pairs, and each pair with no such word, the estimate without it."""
    words = [set(row) for row in pairs[["x_id", "y_id"]].to_numpy()]
    recurring = {word for own in words for word in own if sum(word in d for d in words) > 1}
    left_out = [{word} for word in recurring] + [own for own in words if not own & recurring]
    return [estimate(pairs[[not own & gone for own in words]]) for gone in left_out]


def mean_error(pairs, column):
    """The standard error of a mean where words recur, and its degrees of freedom."""
    if "x" in pairs:  # a word is the same with or without its leading space
        pairs = pairs.assign(x_id=pairs.x.str.removeprefix("▁"), y_id=pairs.y.str.removeprefix("▁"))
    mean, count = pairs[column].mean(), min(pairs.x_id.nunique(), pairs.y_id.nunique())
    moved = without_each_word(lambda kept: kept[column].mean() - mean, pairs)
    uses = pd.concat([pairs.x_id, pairs.y_id[pairs.x_id != pairs.y_id]]).value_counts()
    twice = pairs[(pairs.x_id.map(uses) > 1) & (pairs.y_id.map(uses) > 1)].query("x_id != y_id")
    couple = [twice[["x_id", "y_id"]].min(axis=1), twice[["x_id", "y_id"]].max(axis=1)]
    shares = ((twice[column] - mean) / len(pairs)).groupby(couple).sum()
    squares = sum(move**2 for move in moved)
    variance = max(squares - (shares**2).sum(), squares / 2) * (count - 1) / count
    return variance**0.5, count - 1
