import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis.paper.as_published import published_steps
from tests.analysis import direct
from tests.analysis.synthetic import Synthetic, falling

OF_U = ["n", "breakpoint", "slope_low", "slope_high", "q", "is_u", "differentiates"]


def consolidation(table):
    return table[table.phase == "consolidation"]


def test_the_first_step_is_plain_t_tests_on_all_runs_trials(run, other):
    _, table, cells = published_steps([run, other], {})
    cells = cells.query("step == 'as published'")
    trials = pd.concat(direct.trials(each, identical=True) for each in (run, other))
    expected = direct.t_tests(trials, unit="trial").loc[["consolidation"]]
    direct.assert_same(cells, expected)
    assert table.significant_groups[0] == (expected.q < 0.05).sum()
    assert table.n[0] == len(consolidation(trials))
    assert table.query("default").run.tolist() == ["full", "other"]
    pooled = consolidation(analysis.u_shape([run, other], pool=True))
    assert table.iloc[3][["run", *OF_U]].tolist() == pooled.iloc[0][["run", *OF_U]].tolist()


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ("pair as unit", {"identical": True}),
        ("without x = y", {"identical": False}),
        ("against unpaired", {"identical": False, "baseline": "unpaired"}),
    ],
)
def test_later_steps_are_our_own_analyses(run, step, options):
    row = analysis.as_published(run).set_index("step").loc[step]
    assert (
        row[OF_U].tolist() == consolidation(analysis.u_shape(run, **options)).iloc[0][OF_U].tolist()
    )
    cells = consolidation(analysis.change(run, **options))
    assert row.significant_groups == (cells.q < 0.05).sum()
    lowest = cells.query("effect == 'differentiation'").similarity_group.min()
    assert row.differentiation.startswith(f"{lowest:g} to ")
    assert row.default == (step == "without x = y")


def test_the_step_that_removes_a_u_leaves_it_inconclusive(store):
    made = Synthetic(store, "same", curve=falling, per_group=12, interference_sample=0)
    made.pairs = [
        pair._replace(y_id=pair.x_id)
        if pair.pair_id % 12 < 50 * (pair.initial_similarity - 0.7)
        else pair
        for pair in made.pairs
    ]
    run = made.fill()
    assert analysis.as_published(run).is_u.tolist() == [True, True, False]
    assert analysis.as_published(run).verdict.tolist() == ["found", "found", "inconclusive"]


def test_the_figure_has_each_steps_means(run):
    axes = analysis.plot_as_published(run).axes
    for ax, identical in ((axes[1], True), (axes[2], False)):
        means = consolidation(analysis.change(run, identical=identical))["mean"]
        assert np.allclose(ax.lines[0].get_ydata(), means)
