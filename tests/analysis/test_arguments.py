import inspect

import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis.core.snapshot import read
from nmph_db.analysis.questions.answers import answered
from nmph_db.errors import InputError
from nmph_db.inputs.extras import free_names
from tests.analysis import direct
from tests.analysis.synthetic import Synthetic


def test_shared_arguments_show_in_help_and_others_are_refused(run):
    assert inspect.signature(analysis.u_shape).parameters["threshold"].default == 0.03
    assert "- threshold: " in analysis.u_shape.__doc__
    assert "- phases: " not in analysis.phase_intervals.__doc__
    with pytest.raises(TypeError, match=r"phase_intervals\(\) got an unexpected .*'phases'"):
        analysis.phase_intervals(run, phases={"consolidation": 2})
    with pytest.raises(TypeError, match="side_by_side"):
        analysis.change(run, side_by_side=("novel",))


def test_reserved_names_keep_their_prefixes(store):
    assert free_names(["level", "df", "cue"]) == ["supplied_level", "df", "cue"]
    extras = {"cue": 1, "start_correlation": 2}
    run = Synthetic(store, "own", extras=lambda pair: extras, interference_sample=0).fill()
    table = analysis.u_shape(run, by=list(extras))
    assert table.iloc[0][["pairs.cue", "pairs.start_correlation"]].tolist() == [1, 2]


def test_a_range_regroups(run):
    rows = direct.trials(run)
    rows["similarity_group"] = np.floor(rows.initial_similarity * 5) / 5
    direct.assert_same(analysis.change(run, groups="0:1:0.2"), direct.t_tests(rows))
    counts = analysis.count_table(run, groups="0:1:0.5").query("phase == 'encoding'")
    assert counts.pairs.tolist() == [48, 54]


def test_a_number_makes_quantiles(run):
    start = run.pairs(source="searched").set_index("pair_id").initial_similarity
    quarter, edges = pd.qcut(start, 4, labels=False, retbins=True)
    rows = direct.trials(run)
    rows["similarity_group"] = edges[rows.pair_id.map(quarter)]
    direct.assert_same(analysis.change(run, groups=4), direct.t_tests(rows))
    line = analysis.plot_change(run, groups=4).axes[0].lines[0]
    assert np.allclose(line.get_xdata(), (edges[1:] + edges[:-1]) / 2)


def test_regrouped_runs_share_their_quantiles_when_pooled(store, run):
    unlike = Synthetic(store, "unlike", groups="0.1:0.9:0.1", seed=5).fill()
    table = analysis.change([run, unlike], groups=3, pool=True)
    assert table.n.tolist() == [50] * 9
    assert analysis.change([run, unlike], groups=3).similarity_group.nunique() == 6


@pytest.mark.parametrize("groups", [0, 2.5, True, "many", "0:1:0.3", 10**9, [0, 1]])
def test_bad_groups(run, groups):
    with pytest.raises(InputError, match="groups"):
        analysis.change(run, groups=groups)


def test_slopes_come_with_the_correlation_of_later_and_initial_similarity(run):
    pairs = direct.pair_means(direct.trials(run).query("x_id != y_id"), "consolidation")
    expected = pairs.initial_similarity.corr(pairs.initial_similarity + pairs.delta)
    assert analysis.u_shape(run).start_correlation[1] == pytest.approx(expected)
    assert f"correlates {expected:+.2f}" in " ".join(analysis.findings(run))
    assert analysis.interference_regression(run).start_correlation.between(0.5, 1).all()


def test_a_forgotten_start_is_named(store):
    run = Synthetic(store, "reset", curve=lambda start: 0.5 - start, interference_sample=0).fill()
    ((answer,),) = answered(read(run))
    assert "start_forgotten" in [notice.kind for notice in answer.caveats]
