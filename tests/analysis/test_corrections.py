"""Recurring words, shams, pooled pairs, and differences that are no effects."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nmph_db
from nmph_db import analysis
from nmph_db.errors import InputError
from nmph_db.store.writing.questions import add_questions
from tests.analysis import direct
from tests.analysis.norms import STARTS, Rated, pair_means
from tests.analysis.pages import kinds
from tests.analysis.simulations import ONE_PHASE
from tests.analysis.synthetic import GRID, Synthetic

FIXED = {"name": "fixed", "study": [{"items": ["x y"], "times": 3}]}
DASHED = {"name": "dashed", "study": "x '▁the' y", "test": "x '▁the' y"}


class Tangled(Synthetic):
    """Words recur unequally, and on both sides."""

    def _draw_pairs(self, *arguments):
        pairs = super()._draw_pairs(*arguments)
        couples = np.random.default_rng(0).choice(90**2, len(pairs), replace=False)
        return [
            p._replace(x_id=c // 90, y_id=c % 90)
            for p, c in zip(pairs, couples.tolist(), strict=True)
        ]


def test_means_leave_out_each_word_that_recurs_on_either_side(store):
    run = Tangled(store, "run", designs="novel", interference_sample=0).fill()
    pairs = direct.pair_means(direct.trials(run, baseline="novel"), "encoding").query(
        "x_id != y_id"
    )
    row = analysis.contrasts(run).iloc[0]
    assert (row["sem"], row.df) == pytest.approx(direct.mean_error(pairs, "delta"))
    cells = analysis.change(run, baseline="novel", groups=3, identical=False, phase="encoding")
    third = pd.qcut(run.pairs().set_index("pair_id").initial_similarity, 3, labels=False)
    expected = [
        direct.mean_error(own, "delta") for _, own in pairs.groupby(pairs.pair_id.map(third))
    ]
    assert np.allclose(cells[["sem", "df"]], expected)


def test_the_two_lines_leave_out_each_target_that_recurs(store):
    made = Synthetic(store, "run", interference_sample=0)
    made.pairs = [pair._replace(y_id=3000 + pair.pair_id % 20) for pair in made.pairs]
    row = analysis.u_shape(made.fill()).iloc[0]
    pairs = direct.pair_means(direct.trials(made.run), "encoding")

    def slope(kept):
        low = kept[kept.initial_similarity <= row.breakpoint + 1e-12]
        return np.polyfit(low.initial_similarity, low.delta, 1)[0]

    error = np.linalg.norm(np.array(direct.without_each_word(slope, pairs)) - row.slope_low)
    assert np.log(row.p_low) == pytest.approx(np.log(2 * stats.t.sf(-row.slope_low / error, 19)))


@pytest.fixture(scope="module")
def real(tiny_models, tmp_path_factory):
    """A lesion with four shams, a design that does not grow, and one that compares other tokens."""
    with nmph_db.connect(tmp_path_factory.mktemp("real") / "store.db") as db:
        yield db.run(
            tiny_models("llama"),
            "real",
            pairs=[(300 + n, 400 + n) for n in range(14)],
            repetitions="1-3",
            interference_sample=0,
            designs=[FIXED, DASHED],
            lesion="induction:2",
            shams=4,
            measures="drift",
            progress=False,
        )


def test_a_lesion_is_one_case_against_its_different_shams(real):
    heads = real.lesions().groupby("condition", sort=False)[["block", "head"]]
    different = heads.apply(lambda own: str(own.to_numpy())).drop("lesioned").drop_duplicates()
    means = (
        real.trials(None, repetition=[2, 3])
        .groupby("condition", observed=True)
        .target_logprob.mean()
    )
    shams, count = means[different.index], len(different)
    t = (means["lesioned"] - shams.mean()) / (shams.std() * np.sqrt(1 + 1 / count))
    real.ask(name="q", condition="lesioned", baseline="sham", value="target_logprob")
    table = analysis.contrasts(real, value="target_logprob", phases=ONE_PHASE)
    (row,) = table[table.baseline.str.startswith("sham")].itertuples()
    assert count > 1 and (row.shams, row.df, row.t) == (
        count,
        count - 1,
        pytest.approx(t, rel=1e-4),
    )
    assert analysis.answers(real, "q").p[0] == pytest.approx(
        2 * stats.t.sf(abs(t), count - 1), rel=1e-4
    )
    options = {"condition": "lesioned", "baseline": "sham"}
    assert "these_shams" not in kinds("contrasts", real, **options)
    assert "these_shams" in kinds("regress", real, predictors="initial_similarity", **options)


@pytest.mark.parametrize("sides", [("lesioned", "sham"), ("sham", "lesioned")])
def test_no_test_is_made_against_one_sham(store, sides):
    options = {"lesion": "0.1", "shams": 1, "interference_sample": 9, "per_group": 2}
    run, again = (
        Synthetic(store, name, curves={"lesioned": lambda start: 0 * start + 0.3}, **options).fill()
        for name in ("run", "again")
    )
    asked = dict(zip(("condition", "baseline"), sides, strict=True))
    command = "nmph extend run --shams 8"
    for name, runs in (("change", run), ("contrasts", run), ("compare", [run, again])):
        table = getattr(analysis, name)(runs, **asked)
        assert table["mean"].notna().all() and table.q.isna().all()
        assert any(command in text for text in table.attrs["warnings"])
    assert set(analysis.robustness(run, **asked).loc[:, "effect":"threshold_5"].stack()) == {
        "untested"
    }
    for call in (
        lambda: analysis.u_shape(run, **asked),
        lambda: analysis.regress(run, "initial_similarity", **asked),
        lambda: analysis.interference_regression(run, **asked),
        lambda: analysis.change(run, pool=True, **asked),
    ):
        with pytest.raises(InputError, match=command):
            call()
    with store.write() as connection:
        add_questions(connection, run.id, [nmph_db.Question(name="q", **asked)])
    table = analysis.answers([run, again], "q")
    assert set(table.outcome) == {"untested"} and table.difference_q.isna().all()
    assert any(command in text for text in table.attrs["warnings"])


def test_sham_is_the_mean_of_all_shams_as_a_condition_too(store):
    made = Synthetic(store, "run", lesion="0.1", shams=3, per_group=2, interference_sample=0)
    run, names = made.fill(), ["sham", "sham2", "sham3"]
    rows = run.similarities(-1, condition=names)
    by_repetition = rows.groupby("repetition").delta.mean()
    assert np.allclose(analysis.means(run, condition="sham")["mean"], by_repetition)
    row = analysis.change(run, condition="sham", by_group=False, phases=False).iloc[0]
    assert row["mean"] == pytest.approx(by_repetition[1:].mean())
    forth, back = (
        analysis.change(run, condition=one, baseline=other, by_group=False)
        for one, other in permutations(["sham", "lesioned"])
    )
    assert np.allclose(forth["mean"], -back["mean"]) and np.allclose(forth.p, back.p)
    assert set(analysis.tidy(run, condition="sham").condition) == set(names)


@pytest.mark.parametrize("value", ["delta", "x_drift"])
def test_the_change_of_a_design_that_does_not_grow_is_no_effect(real, value):
    for options in (
        {"condition": "fixed"},
        {"condition": "fixed", "baseline": "paired"},
        {"baseline": "fixed"},
    ):
        table = analysis.change(real, value=value, by_group=False, **options)
        assert set(table.effect) == {"untested"} and table["mean"].isna().all()
        assert "fixed_design" in kinds("change", real, value=value, by_group=False, **options)
    assert set(analysis.contrasts(real, value=value).query("condition == 'fixed'").effect) == {
        "untested"
    }
    real.ask(name=f"fixed {value}", condition="fixed", baseline="paired", value=value)
    assert analysis.answers(real, f"fixed {value}").outcome[0] == "untested"


def test_the_first_repetition_alone_can_be_contrasted(real):
    options = {"condition": "fixed", "baseline": "paired", "repetitions": "1"}
    (row,) = analysis.contrasts(real, value="target_logprob", **options).itertuples()
    first, second = (real.trials(name, repetition=1).target_logprob for name in ("fixed", "paired"))
    assert row.p == pytest.approx(stats.ttest_rel(first, second).pvalue, rel=1e-4)
    assert analysis.contrasts(real, value="correct", **options).repetitions.tolist() == ["1"]
    with pytest.raises(InputError, match="nothing can change"):
        analysis.contrasts(real, **options)


def test_tidy_names_what_was_compared_and_judged(real):
    table = analysis.tidy(real).set_index("condition")
    assert set(table.compared_x["dashed"]) == {"▁the"}
    assert table.compared_x["paired"].equals(table.x["paired"]) and table.target.equals(table.y)
    assert (table.predicted == table.target).astype(int).equals(table.correct)


def test_a_users_column_is_kept_beside_one_of_ours_with_its_name(store):
    run = Synthetic(store, "run", extras=lambda pair: {"target": 7}, interference_sample=0).fill()
    table = analysis.tidy(run, repetitions=2)
    assert set(table["pairs.target"]) == {7} and table.target.equals(table.y)


@pytest.mark.parametrize(("gap", "flips"), [(0.05, False), (-0.2, True)])
def test_a_sign_that_comes_from_different_starts_is_told(store, gap, flips):
    curves = {
        "curve": lambda start: 0 * start + 0.1,
        "curves": {"proactive": lambda start: 0 * start},
    }
    made = Synthetic(
        store, "run", designs="proactive", span=(0.1, 0.6), interference_sample=0, **curves
    )
    other = made.trials(made.pairs, "proactive")
    made.write(
        *made.pairs, made.trials(made.pairs), replace(other, similarity=other.similarity - gap)
    )
    row = analysis.contrasts(made.run, phases=ONE_PHASE).iloc[0]
    first, second = (
        pair_means(made.run, list(GRID[1:]), "similarity", c).outcome
        for c in ("proactive", "paired")
    )
    assert row.similarity_difference == pytest.approx((first - second).mean())
    assert ("different_starts" in kinds("contrasts", made.run)) == flips
    assert ("different_starts" in kinds("answers", made.run)) == flips
    assert f"{row.similarity_difference:+.3f}" in analysis.answers(made.run).sentence[0]


class SamePairs(Synthetic):
    def _draw_pairs(self, *arguments):
        return [p._replace(y_id=2500 + p.pair_id) for p in super()._draw_pairs(*arguments)]


@pytest.fixture(scope="module")
def repeats(study):
    """One model and list: two seeds, a copy of the first, and a longer grid."""
    options = {"designs": "spaced", "interference_sample": 0, "per_group": 2}
    grids = {"seed 0": (0, "1-3"), "seed 1": (1, "1-3"), "copy": (0, "1-3"), "longer": (2, "1-5")}
    return {
        n: SamePairs(study, n, seed=s, repetitions=g, **options).fill()
        for n, (s, g) in grids.items()
    }


def test_pooled_runs_count_each_distinct_trial_of_a_pair_once(repeats):
    distinct = [run for name, run in repeats.items() if name != "copy"]
    trials = pd.concat(run.similarities(-1, condition="spaced") for run in distinct)
    values = trials.query("repetition > 1").groupby("pair_id").delta.mean()
    options = {"condition": "spaced", "pool": True, "by_group": False, "phases": ONE_PHASE}
    (row,) = analysis.change(repeats.values(), **options).itertuples()
    assert (row.n, row.repetitions) == (34, "2-5")
    assert (row.mean, row.sem) == pytest.approx((values.mean(), stats.sem(values)))
    assert analysis.change(repeats.values(), unit="trial", **options).n[0] == 34 * 8
    # In `paired` nothing is drawn, so another seed gives no new trial.
    assert (
        analysis.change(repeats.values(), unit="trial", **options | {"condition": "paired"}).n[0]
        == 34 * 4
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("change", {}),
        ("contrasts", {}),
        ("u_shape", {"baseline": "spaced"}),
        ("regress", {"predictors": "initial_similarity", "value": "accuracy"}),
    ],
)
def test_the_order_of_pooled_runs_changes_nothing(repeats, name, options):
    orders = list(permutations([repeats[key] for key in ("seed 0", "seed 1", "longer")]))[::2]
    first, *others = (getattr(analysis, name)(runs, pool=True, **options) for runs in orders)
    for table in others:
        pd.testing.assert_frame_equal(table, first)


def test_accuracy_is_correct_over_the_whole_grid_unless_phases_are_named(store):
    run = Rated(store, "run", designs="novel").fill()
    (row,) = analysis.contrasts(run, value="accuracy").itertuples()
    whole = pair_means(run, list(GRID[1:]), "correct").outcome.mean()
    assert (row.phase, row.mean) == ("all", pytest.approx(whole))
    by_phase = [
        analysis.change(run, value=value, phases=STARTS) for value in ("accuracy", "correct")
    ]
    pd.testing.assert_frame_equal(*by_phase)


def test_shams_that_are_under_way_take_no_pairs_from_the_others(store):
    made = Synthetic(store, "run", lesion="0.1", shams=4, per_group=2, interference_sample=0)
    made.write(
        *made.pairs,
        *(made.trials(made.pairs, name) for name in ("paired", "lesioned", "sham", "sham2")),
    )
    run = made.write(made.trials(made.pairs[:1], "sham3")).run
    row = analysis.change(run, condition="lesioned", baseline="sham", by_group=False).iloc[0]
    assert (row.n, row.shams) == (34, 2)
