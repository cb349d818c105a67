import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from nmph_db import analysis, records
from nmph_db.errors import InputError
from tests.analysis import direct
from tests.analysis.pages import kinds
from tests.analysis.synthetic import Synthetic


@pytest.mark.parametrize("unit", ["pair", "trial"])
@pytest.mark.parametrize("identical", [False, True])
def test_change_equals_scipy(run, unit, identical):
    table = analysis.change(run, unit=unit, identical=identical)
    assert len(table) == 3 * 17
    direct.assert_same(table, direct.t_tests(direct.trials(run, identical=identical), (), unit))
    assert table.identical_share.tolist() == ([0] * 14 + [0.5] * 3) * 3


def test_effects_follow_q_and_the_sign(run):
    table = analysis.change(run, alpha=0.01)
    assert (table.effect == "differentiation").equals((table.q < 0.01) & (table["mean"] < 0))
    assert (table.effect == "integration").equals((table.q < 0.01) & (table["mean"] > 0))
    assert set(table.effect) == {"differentiation", "integration", "none"}


@pytest.mark.parametrize("baseline", ["novel", "unpaired"])
def test_baseline_is_subtracted_trial_by_trial(run, baseline):
    table = analysis.change(run, baseline=baseline)
    direct.assert_same(table, direct.t_tests(direct.trials(run, baseline=baseline)))
    assert table.repetitions.unique().tolist() == ["2,3", "10,30", "50"]


def test_unpaired_control_covers_only_what_fits(store):
    run = Synthetic(store, "short", control=True, model={"max_positions": 101}).fill()
    table = analysis.contrasts(run).set_index("phase")
    assert table.repetitions["consolidation"].tolist() == ["10,20,30", "10,20"]
    assert table.baseline["forgetting"] == "novel"


@pytest.mark.parametrize(
    ("options", "layers", "by"),
    [
        ({"layer": 3}, [3], ()),
        ({"layer": "50%"}, [4], ()),
        ({"layer": "late"}, [6, 7], ()),
        ({"layer": "mid", "by": "layer"}, [4, 5], ("layer",)),
        ({"layer": [2, -1, 8]}, [2, 8], ("layer",)),
        ({"layer": "all"}, range(1, 9), ("layer",)),
        ({"by": "repetition"}, [8], ("repetition",)),
    ],
)
def test_layers_and_splits(run, options, layers, by):
    expected = direct.t_tests(direct.trials(run, layers), by)
    direct.assert_same(analysis.change(run, **options), expected)


def test_cells_without_variance_or_pairs_are_untested(store, run):
    assert set(analysis.change(run, layer=0).effect) == {"untested"}
    table = analysis.change(
        Synthetic(store, "one", per_group=1, identical_from=0.9).fill(), identical=False
    )
    assert set(table.effect) == {"untested"}
    assert table.q.isna().all()
    assert table.n[15:17].tolist() == [1, 0]


def test_by_level_counts_balanced_pairs(run):
    levels = analysis.interference_levels(run)[["pair_id", "level"]]
    rows = direct.trials(run, balanced=True).merge(levels)
    direct.assert_same(analysis.change(run, by="level"), direct.t_tests(rows, ["level"]))


def test_by_a_supplied_column(store):
    def extras(pair):
        return {"kind": ["a", "b", None][pair.pair_id % 3], "mean": pair.pair_id % 2}

    run = Synthetic(store, "own", extras=extras).fill()
    table = analysis.change(run, by="kind").fillna({"kind": "blank"})
    rows = direct.trials(run).fillna({"kind": "blank"})
    direct.assert_same(table, direct.t_tests(rows, ["kind"]))
    both = analysis.change(run, by=["mean", "kind"], by_group=False)
    assert both.columns[3:6].tolist() == ["pairs.mean", "kind", "n"]
    assert set(both.n) == {17}


def test_pairs_outside_every_group_are_reported(store):
    made = Synthetic(store, "outside")
    made.pairs[0] = made.pairs[0]._replace(similarity_group=None)
    table = analysis.change(made.fill())
    assert table.n[:2].tolist() == [5, 6]
    assert "1 pair " in kinds("change", made.run)["outside_groups"].text


def test_cues_that_recur_equally_often_are_plain_clusters(store):
    run = Synthetic(store, "cues", cues=51).fill()
    pairs = direct.pair_means(direct.trials(run), "encoding").query("similarity_group == 0.1")
    fit = smf.ols("delta ~ 1", pairs).fit(
        cov_type="cluster", cov_kwds={"groups": pairs.x_id}, use_t=True
    )
    row = analysis.change(run).iloc[0]
    assert (row.n, row.df) == (6, 2)
    assert (row["sem"], row.p) == pytest.approx((fit.bse.iloc[0], fit.pvalues.iloc[0]))


def test_controls_that_land_before_their_paired_trials_are_ignored(store):
    made = Synthetic(store, "early", control=True)
    pairs = made.pairs
    made.write(*pairs, *(records.ControlContext(p.pair_id, 0 if p.pair_id else 1) for p in pairs))
    made.write(made.trials(pairs[:68]), made.trials(pairs[17:], "novel"))
    table = analysis.change(made.run, baseline="novel", phases={"consolidation": 2})
    assert set(table.n) == {3}
    assert table["mean"].notna().all()


def test_rows_written_during_an_analysis_do_not_mix_in(store, monkeypatch):
    made = Synthetic(store, "live")
    made.write(*made.pairs[:68], made.trials(made.pairs[:51]))
    before, read = analysis.change(made.run), made.run.similarities

    def write_then_read(*args, **kwargs):
        made.write(*made.pairs[68:], made.trials(made.pairs[51:]))
        return read(*args, **kwargs)

    monkeypatch.setattr(made.run, "similarities", write_then_read)
    pd.testing.assert_frame_equal(analysis.change(made.run), before)


def test_results_survive_parquet_and_concat(run, tmp_path):
    table = analysis.change(run, by="level")
    table.to_parquet(tmp_path / "table.parquet")
    assert pd.read_parquet(tmp_path / "table.parquet").attrs == table.attrs
    assert pd.concat([table, table]).attrs["grid"] == {"full": list(run.config.grid)}


@pytest.mark.parametrize(
    "options",
    [
        {"unit": "pairs"},
        {"baseline": "paired"},
        {"layer": 99},
        {"layer": "middle"},
        {"layer": 0.5},
        {"layer": []},
        {"by": "levels"},
        {"by": 3},
        {"alpha": 5},
        {"threshold": 3},
        {"identical": "no"},
        {"repetitions": "ten"},
    ],
)
def test_bad_arguments(run, options):
    with pytest.raises(InputError):
        analysis.change(run, **options)


@pytest.mark.parametrize("runs", ["full", [], None, pd.DataFrame({"name": ["full"]})])
def test_runs_must_be_runs(runs):
    with pytest.raises(InputError, match="run"):
        analysis.change(runs)


@pytest.mark.parametrize("name", ["category", "value", "points", "later", "question"])
def test_a_users_column_is_never_taken_for_one_of_ours(store, name):
    def extras(pair):
        return {name: ["tool", "high", "low"][pair.pair_id % 3]}

    run = Synthetic(store, "own", extras=extras, interference_sample=0).fill()
    table = analysis.change(run, by=name, by_group=False).query("phase == 'encoding'")
    assert table[name].tolist() == ["tool", "high", "low"]
    expected = direct.trials(run).query("phase == 'encoding'").groupby(name).delta.mean()
    assert np.allclose(table["mean"], expected[table[name]])
