from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from nmph_db import analysis
from nmph_db.errors import InputError
from tests.analysis import direct
from tests.analysis.pages import kinds
from tests.analysis.synthetic import Synthetic, falling


def test_runs_are_tested_apart_and_corrected_together(run, other):
    alone = pd.concat([analysis.change(run), analysis.change(other)], ignore_index=True)
    table = analysis.change([run, other, run])
    assert np.allclose(table.p, alone.p)
    assert np.allclose(table.q, stats.false_discovery_control(alone.p, method="by"))


def test_pooling_one_run_changes_nothing(run):
    direct.assert_same(analysis.change(run, pool=True), direct.t_tests(direct.trials(run)))


def test_pooled_means_allow_for_run_effects(store, run):
    model = {"commit_hash": "b", "tokenizer_hash": "b"}
    upper = Synthetic(
        store,
        "upper",
        curve=falling,
        span=(0.5, 1),
        model=model,
        texts={token: f"other {token}" for token in range(5000)},
        accuracy=analysis.phases(run).accuracy,
    ).fill()
    rows = pd.concat(
        direct.pair_means(direct.trials(r), "forgetting").assign(run=r.name) for r in (run, upper)
    )
    by_word = {"groups": np.arange(len(rows)), "use_correction": False}
    regression = smf.ols("delta ~ 0 + C(similarity_group) + C(run, Sum)", rows)
    fit = regression.fit(cov_type="cluster", cov_kwds=by_word)
    table = analysis.change([run, upper], pool=True).query("phase == 'forgetting'")
    assert np.allclose(table["mean"], fit.params[:17])
    cues = rows.groupby("similarity_group").size().to_numpy()
    scale = cues / (cues - 1) * (len(rows) - 17) / (len(rows) - 18)
    assert np.allclose(table["sem"], fit.bse[:17].to_numpy() * np.sqrt(scale))
    run_means = rows.groupby(["similarity_group", "run"]).delta.mean().groupby(level=0)
    assert np.allclose(table.sem_runs, run_means.sem(), equal_nan=True)
    assert table.runs.tolist() == [1] * 8 + [2] * 9
    assert "extrapolated" in kinds("change", [run, upper], pool=True)


def test_a_pair_of_the_same_weights_counts_once(store, run):
    twin = Synthetic(store, "twin", identical_from=0.8).fill()
    table = analysis.change([run, twin], pool=True)
    assert table.n.equals(analysis.change(run).n)
    assert "102 pairs" in kinds("change", [run, twin], pool=True)["recurring_pairs"].text


def test_layers_align_by_band_and_depth(run, other):
    assert set(analysis.change([run, other], pool=True).layer) == {"last"}
    for layer, own in (("late", ([6, 7], [10, 11])), ("50%", ([4], [6]))):
        table = analysis.change([run, other], layer=layer, pool=True, identical=True)
        rows = pd.concat(map(partial(direct.trials, identical=True), (run, other), own))
        rows = rows.query("phase == 'encoding'")
        assert np.allclose(table["mean"][:17], rows.groupby("similarity_group").delta.mean())
    assert (
        analysis.change([run, other], layer="all", pool=True, repetitions=2).layer.nunique() == 11
    )
    with pytest.raises(InputError, match="relative depth"):
        analysis.change([run, other], layer=4, pool=True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"groups": "0.1:0.9:0.1"}, "different groups"),
        ({"metric": "standardized"}, "different metrics"),
        ({"layer": 4}, "different search layers"),
    ],
)
def test_unlike_runs_are_not_pooled(store, run, options, reason):
    unlike = Synthetic(store, "unlike", **options).fill()
    for function in (analysis.change, analysis.u_shape, analysis.interference_regression):
        with pytest.raises(InputError, match=f"{reason}.*'unlike' has"):
            function([run, unlike], pool=True)
    assert analysis.change([run, unlike]).run.nunique() == 2


def test_runs_searched_at_other_layers_pool_by_band(store, run):
    mid = [Synthetic(store, str(layer), layer=layer, seed=layer).fill() for layer in (4, 5)]
    table = analysis.change([run, *mid], by="band", pool=True)
    assert table.groupby("band").n.max().to_dict() == {"last": 6, "mid": 12}
    counts = analysis.count_table(mid, pool=True).query("similarity_group == 0.1")
    assert counts[["band", "pairs", "trials"]].to_numpy().tolist() == [
        ["mid", 12, 12 * points] for points in (4, 3, 2)
    ]


def test_runs_of_one_name_are_told_apart(store, run):
    namesake = Synthetic(store, "full").fill()
    assert analysis.phase_table([run, namesake]).run.nunique() == 2
