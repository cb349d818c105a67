import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis, records
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.snapshot import read
from nmph_db.errors import InputError
from nmph_db.inputs.extras import free_names
from tests.analysis import direct
from tests.analysis.synthetic import Synthetic


def test_analyses_are_real_functions_that_refuse_other_keywords(run):
    for name in set(analysis.__all__) - {"AnalysisWarning"}:
        function = getattr(analysis, name)
        assert inspect.getsource(function).startswith(f"def {name}(") and function.__doc__
    assert inspect.signature(analysis.change).parameters["threshold"].default == 0.03
    with pytest.raises(TypeError, match="'phases'"):
        analysis.phase_intervals(run, phases={"consolidation": 2})
    with pytest.raises(TypeError, match="Did you mean 'layer'"):
        analysis.u_shape(run, layers=2)


def test_reserved_names_keep_their_prefixes(store):
    assert free_names(["level", "df", "cue"]) == ["supplied_level", "df", "cue"]
    extras = {"cue": 1, "start_correlation": 2}
    run = Synthetic(store, "own", extras=lambda pair: extras, interference_sample=0).fill()
    table = analysis.u_shape(run, by=list(extras))
    assert table.iloc[0][["cue", "pairs.start_correlation"]].tolist() == [1, 2]


def test_a_range_regroups(run):
    rows = direct.trials(run)
    rows["similarity_group"] = np.floor(rows.initial_similarity * 5) / 5
    direct.assert_same(analysis.change(run, groups="0:1:0.2"), direct.t_tests(rows))
    counts = analysis.count_table(run, groups="0:1:0.5").query("phase == 'encoding'")
    assert counts.pairs.tolist() == [48, 45]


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
    assert table.n.tolist() == [50, 50, 41] * 3
    assert analysis.change([run, unlike], groups=3).similarity_group.nunique() == 6


@pytest.mark.parametrize("groups", [0, 2.5, True, "many", "0:1:0.3", 10**9, [0, 1]])
def test_bad_groups(run, groups):
    with pytest.raises(InputError, match="groups"):
        analysis.change(run, groups=groups)


def test_slopes_come_with_the_correlation_of_later_and_initial_similarity(run):
    pairs = direct.pair_means(direct.trials(run).query("x_id != y_id"), "consolidation")
    expected = pairs.initial_similarity.corr(pairs.initial_similarity + pairs.delta)
    assert analysis.u_shape(run).start_correlation[1] == pytest.approx(expected)
    assert analysis.interference_regression(run).start_correlation.between(0.5, 1).all()


def test_a_forgotten_start_is_named(store):
    run = Synthetic(store, "reset", curve=lambda start: 0.5 - start, interference_sample=0).fill()
    ((answer,),) = answered(read(run))
    assert "start_forgotten" in [notice.kind for notice in answer.caveats]


def test_a_forgotten_start_is_not_blamed_for_a_line_that_rises(store, monkeypatch):
    monkeypatch.setattr("nmph_db.analysis.tables.u_shape.start_correlation", lambda rows: 0.0)
    run = Synthetic(store, "up", curve=lambda s: 0.6 * (s - 1), interference_sample=0).fill()
    ((answer,),) = answered(read(run))
    assert answer.finding.row["start_correlation"] == 0 < answer.finding.row["slope_low"]
    assert "start_forgotten" not in [notice.kind for notice in answer.caveats]


def test_pairs_of_a_token_with_itself_are_left_out_by_default(store):
    """They are given values that would show in any result."""
    options = {"designs": "novel", "per_group": 3, "repetitions": "1-5"}
    made = Synthetic(store, "with", **options)
    made.pairs += [
        records.Pair(100 + n, 900 + n, 900 + n, 0.5, 0.52, "searched") for n in range(40)
    ]
    own, batches = made.pairs[:51], [made.trials(made.pairs, name) for name in ("paired", "novel")]
    batches[0].correct[51:] = [1, 1, 1, 0, 0]
    without = Synthetic(store, "without", **options).write(*own)
    made.write(*made.pairs, *batches)
    for batch in batches:
        arrays = {k: v[:51] for k, v in vars(batch).items() if isinstance(v, np.ndarray)}
        without.write(replace(batch, pair_ids=batch.pair_ids[:51], **arrays))
    for name in (
        *("change", "contrasts", "u_shape", "means", "pair_values", "answers", "phases"),
        *("phase_table", "phase_intervals", "count_table"),
    ):
        found, expected = (getattr(analysis, name)(each.run) for each in (made, without))
        same = [each for each in found.select_dtypes("number") if "identical" not in each]
        pd.testing.assert_frame_equal(found[same], expected[same], obj=name)
    assert analysis.phases(made.run, identical=True).phase.tolist()[-1] == "forgetting"
    steps = analysis.as_published(made.run, phases={"consolidation": 2})
    assert steps.n.tolist() == [91 * 4, 91, 51, 51]
