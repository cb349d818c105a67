import numpy as np
import patsy
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from nmph_db import analysis
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.snapshot import read
from tests.analysis import direct
from tests.analysis.synthetic import Synthetic, falling, planted_u


def two_lines(pairs, point):
    x = pairs.initial_similarity - point
    data = pairs.assign(low=np.minimum(x, 0), high=np.maximum(x, 0), jump=x > 1e-12)
    return smf.ols("delta ~ low + high + jump", data).fit(cov_type="HC3", use_t=True)


def smooth(x, y):
    """A penalised spline from Patsy's basis and numerical derivatives."""
    knots, fine = np.quantile(x, np.linspace(0, 1, 10)), np.linspace(x.min(), x.max(), 20_000)
    basis, dense = (
        patsy.cr(at, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])
        for at in (x, fine)
    )
    bend = np.diff(dense, 2, axis=0)
    penalty = bend.T @ bend * np.trace(basis.T @ basis) / np.trace(bend.T @ bend)
    fits = {}
    for weight in np.logspace(-4, 4, 33):
        hat = basis @ np.linalg.solve(basis.T @ basis + weight * penalty, basis.T)
        spare = len(y) - np.trace(hat)
        variance = ((y - hat @ y) ** 2).sum() / spare
        fits[variance / spare] = hat @ y, np.sqrt(variance * np.diag(hat))
    return fits[min(fits)]


def test_u_shape_equals_the_plain_procedure(run):
    table = analysis.u_shape(run)
    assert table.phase.tolist() == ["encoding", "consolidation", "forgetting"]
    for row in table.itertuples():
        pairs = direct.pair_means(direct.trials(run), row.phase)
        x = pairs.initial_similarity
        fitted, error = smooth(x.to_numpy(), pairs.delta.to_numpy())
        middle = x.between(*x.quantile([0.1, 0.9]))
        flat = x[middle & (fitted - error <= fitted[middle].min())]
        z = two_lines(pairs, flat.median()).tvalues.abs()
        assert row.breakpoint == pytest.approx(flat.quantile(z.high / (z.low + z.high)))
        fit = two_lines(pairs, row.breakpoint)
        assert (row.slope_low, row.slope_high) == pytest.approx((fit.params.low, fit.params.high))
        assert np.log(row.p) == pytest.approx(np.log(max(fit.pvalues.low, fit.pvalues.high)))
        assert row.trough_low < planted_u(0.55) < row.trough_high + 0.01
    assert np.allclose(table.q, stats.false_discovery_control(table.p, method="by"), atol=0)
    assert (table.is_u & table.differentiates).all()


def test_repeated_cues_are_left_out_together(store):
    run = Synthetic(store, "cues", cues=34).fill()
    row = analysis.u_shape(run).iloc[0]
    pairs = direct.pair_means(direct.trials(run), "encoding")
    slopes = [two_lines(pairs[pairs.x_id != cue], row.breakpoint).params.low for cue in range(34)]
    t = row.slope_low / np.linalg.norm(np.array(slopes) - row.slope_low)
    assert np.log(row.p_low) == pytest.approx(np.log(2 * stats.t.sf(abs(t), 33)))


def test_a_u_above_zero_does_not_differentiate(store):
    run = Synthetic(store, "high", curve=lambda s: planted_u(s) + 0.15, span=(0.2, 0.85)).fill()
    table = analysis.u_shape(run)
    assert table.is_u.all()
    assert not table.differentiates.any()


def test_an_inverted_u_is_no_u(store):
    table = analysis.u_shape(Synthetic(store, "hill", curve=lambda s: -planted_u(s)).fill())
    assert (table.slope_low > 0).all()
    assert (table.slope_high < 0).all()
    assert not table.is_u.any()


def test_a_u_made_by_identical_pairs_is_exposed(store):
    made = Synthetic(store, "same", curve=falling, per_group=12)
    made.pairs = [
        p._replace(y_id=p.x_id) if p.similarity_group >= 0.8 and p.pair_id % 4 else p
        for p in made.pairs
    ]
    made.curves["paired"] = lambda s: np.maximum(falling(s), -0.1)
    run = made.fill()
    table = analysis.u_shape(run)
    assert not table.is_u.any()
    assert table.is_u_with_identical.all()
    assert table.q_with_identical.equals(analysis.u_shape(run, identical=True).q)
    ((answer,),) = answered(read(run))
    assert answer.outcome == "inconclusive"
    assert "u_of_identical" in [notice.kind for notice in answer.caveats]


def test_by_level_layer_and_control(run):
    assert analysis.u_shape(run, by="level").n.sum() == 3 * (93 + 68)
    layers = analysis.u_shape(run, layer=[0, 4]).set_index("layer")
    assert layers.q[0].isna().all()
    assert layers.is_u[4].all()
    row = analysis.u_shape(run, baseline="unpaired", identical=True).iloc[0]
    pairs = direct.pair_means(direct.trials(run, baseline="unpaired", identical=True), "encoding")
    assert row.slope_low == pytest.approx(two_lines(pairs, row.breakpoint).params.low)


def test_too_few_pairs_are_untested(store):
    table = analysis.u_shape(Synthetic(store, "few", span=(0.1, 0.15)).fill())
    assert table.q.isna().all()
    assert not (table.is_u | table.differentiates).any()
    assert set(table.verdict) == {"untested"}
