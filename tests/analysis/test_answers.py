"""Each outcome of each test, on planted data, against SciPy and statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nmph_db import Question, analysis
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.snapshot import read
from nmph_db.errors import InputError
from nmph_db.store.writing.questions import add_questions
from tests.analysis import direct
from tests.analysis.norms import Rated, fitted, pair_means
from tests.analysis.synthetic import GRID, Synthetic, falling, planted_u

NUMBERS = ["estimate", "ci_low", "ci_high", "p"]
BARE = {"interference_sample": 0}


def level(value):
    return lambda start: 0 * start + value


def ask(made, *questions):
    with made.store.write() as connection:
        add_questions(connection, made.id, [Question(**keys) for keys in questions])
    return made


def planted(store, effect, *questions, name="run", **options):
    """Its change is `effect` above that of its control, `novel`."""
    curves = {"curve": level(0.1 + effect), "curves": {"novel": level(0.1)}, "designs": "novel"}
    return ask(Synthetic(store, name, **curves | BARE | options), *questions)


def means(run, condition="paired", points=GRID[1:], value="delta"):
    return pair_means(run, list(points), value, condition).outcome


def decimals_in(text):
    return [float(each) for each in re.findall(r"[-+]?\d+\.\d+", text)]


def kinds_of(answer):
    return {notice.kind for notice in answer.caveats}


def t_test(values):
    test = stats.ttest_1samp(values, 0)
    return [values.mean(), *test.confidence_interval(), test.pvalue]


@pytest.mark.parametrize(
    ("effect", "keys", "outcome"),
    [
        (-0.05, {"expect": "lower"}, "supported"),
        (0.05, {"expect": "higher", "smallest": 1}, "supported"),
        (0.05, {"expect": "lower"}, "contradicted"),
        (-0.05, {}, "found"),
        (0, {"smallest": 0.02}, "negligible"),
        (0, {"smallest": 0.002, "expect": "lower"}, "inconclusive"),
        (0, {}, "inconclusive"),
    ],
)
def test_a_contrast(store, effect, keys, outcome):
    question = {"name": "q", "baseline": "novel", "repetitions": "2-5", **keys}
    run = planted(store, effect, question).fill()
    first, second = (means(run, name, range(2, 6)) for name in ("paired", "novel"))
    (row,) = analysis.answers(run).to_dict("records")
    assert [row[name] for name in NUMBERS] == pytest.approx(t_test(first - second))
    assert (row["outcome"], row["n"], row["declared"], row["q"]) == (
        outcome,
        102,
        "before",
        row["p"],
    )
    test = stats.ttest_rel(first, second)
    assert [row["se"], row["t"], row["df"]] == pytest.approx(
        [stats.sem(first - second), test.statistic, test.df]
    )
    # The finding comes first, and the interval, which is about ±0.008, sets the digits.
    finding, _, figures = row["sentence"].partition(": ")
    expected = [first.mean(), second.mean(), *(row[name] for name in NUMBERS[:3])]
    assert decimals_in(figures)[:5] == np.round(expected, 4).tolist()
    assert ("lower" in finding) == (effect < 0) and ("higher" in finding) == (effect > 0)


def test_negligible_is_the_two_one_sided_tests(store):
    run = planted(store, 0).fill()
    difference = means(run) - means(run, "novel")
    edge = np.abs(stats.ttest_1samp(difference, 0).confidence_interval(0.9)).max()
    bounds = {"over": 1.01 * edge, "under": 0.99 * edge}
    made = planted(
        store,
        0,
        *({"name": n, "baseline": "novel", "smallest": s} for n, s in bounds.items()),
        name="b",
    )
    assert analysis.answers(made.fill()).outcome.tolist() == ["negligible", "inconclusive"]


@pytest.mark.parametrize(
    ("keys", "points", "value"),
    [
        ({}, GRID[1:], "delta"),
        ({"phase": "forgetting"}, [40, 50], "delta"),
        ({"value": "similarity", "repetitions": 1}, [1], "similarity"),
        ({"value": "accuracy", "repetitions": "1-3"}, [1, 2, 3], "correct"),
    ],
)
def test_change_over_the_repetitions_named(store, keys, points, value):
    run = planted(store, 0, {"name": "q", "test": "change", **keys}).fill()
    row = analysis.answers(run).iloc[0]
    assert row[NUMBERS].tolist() == pytest.approx(t_test(means(run, "paired", points, value)))


def test_only_a_question_with_a_phase_depends_on_paired(store):
    questions = [{"name": "free"}, {"name": "phased", "phase": "encoding"}]
    made = planted(store, 0, *({"test": "change", "condition": "novel", **q} for q in questions))
    made.write(*made.pairs, made.trials(made.pairs, "novel"))
    table = analysis.answers(made.run)
    assert table.outcome.tolist() == ["found", "untested"]
    assert table.estimate[0] == pytest.approx(means(made.run, "novel").mean())


@pytest.mark.parametrize("adjust", [True, False])
def test_a_slope(store, adjust):
    def extras(pair):
        return {"rating": pair.initial_similarity + pair.pair_id % 5 / 10}

    question = {"name": "q", "test": "regress", "predictor": "rating", "adjust": adjust}
    made = Synthetic(store, "run", curve=falling, extras=extras, **BARE)
    run = ask(made, question | {"expect": "lower"}).fill()
    formula = "outcome ~ rating" + " + initial_similarity" * adjust
    pairs = pair_means(run, list(GRID[1:]))
    fit = fitted(formula, pairs)
    row = analysis.answers(run).iloc[0]
    expected = [fit.params.rating, *fit.conf_int().loc["rating"], fit.pvalues.rating]
    assert row[NUMBERS].tolist() == pytest.approx(expected)
    assert row.outcome == ("inconclusive" if adjust else "supported")


@pytest.mark.parametrize(
    ("curve", "expect", "outcome"),
    [
        (planted_u, None, "found"),
        (planted_u, "lower", "supported"),
        (lambda start: planted_u(start) + 0.2, "lower", "contradicted"),
        (lambda start: planted_u(start) + 0.115, "lower", "inconclusive"),
        (falling, None, "inconclusive"),
    ],
)
def test_a_u(store, curve, expect, outcome):
    question = {"name": "q", "test": "u_shape", "expect": expect, "smallest": 9}
    run = ask(Synthetic(store, "run", curve=curve, span=(0.2, 0.85), **BARE), question).fill()
    row, fit = analysis.answers(run).iloc[0], analysis.u_shape(run, phase="consolidation").iloc[0]
    expected = [fit.trough_mean, fit.trough_low, fit.trough_high, fit.p if fit.is_u else 1]
    assert row[NUMBERS].tolist() == pytest.approx(expected)
    assert row.outcome == outcome


@pytest.mark.parametrize(
    ("options", "keys", "reason"),
    [
        ({"span": (0.1, 0.15), "per_group": 1}, {}, "too few pairs"),
        ({}, {"value": "target_logprob"}, "no variation"),
        (None, {}, "yet"),
    ],
)
def test_an_untested_answer_says_why(store, options, keys, reason):
    made = planted(store, 0, {"name": "q", "baseline": "novel", **keys}, **options or {})
    row = analysis.answers(made.run if options is None else made.fill()).iloc[0]
    assert row.outcome == "untested" and np.isnan(row.q) and reason in row.sentence


def test_a_later_question_never_changes_a_declared_answer(store):
    def at(point):
        return {"name": f"r{point}", "baseline": "novel", "repetitions": point}

    made = planted(store, 0.01, at(2), at(3), at(4))
    before = analysis.answers(made.fill())
    table = analysis.answers(ask(made, at(5), at(10)).run)
    assert table.declared.tolist() == ["before"] * 3 + ["after"] * 2
    pd.testing.assert_frame_equal(table[:3], before)
    assert np.allclose(before.q, stats.false_discovery_control(before.p, method="by"))
    assert np.allclose(table.q[3:], stats.false_discovery_control(table.p, method="by")[3:])
    assert analysis.answers(made.run, "r5").q[0] == table.q[3]
    with pytest.raises(InputError, match="Did you mean 'r10'"):
        analysis.answers(made.run, "r100")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["u_shape"]),
        (
            {"designs": "list,rearranged,novel"},
            ["list_vs_rearranged", "u_shape", "paired_vs_novel"],
        ),
        ({"extras": lambda pair: {"a": pair.pair_id, "kind": "n"}}, ["column"]),
        ({"extras": lambda pair: {"a": pair.pair_id, "b": pair.pair_id % 3}}, []),
        ({"designs": {"name": "mine", "study": "x y a"}}, []),
    ],
)
def test_default_questions(store, options, names):
    table = analysis.answers(Synthetic(store, "run", per_group=2, **BARE, **options).fill())
    assert table.name.tolist() == names and set(table.declared) <= {"default"}


def test_runs_on_the_same_words_differ_pair_by_pair(store):
    question = {"name": "q", "baseline": "novel", "expect": "higher"}
    first = planted(store, 0, question).fill()
    second = planted(store, 0.05, name="b", model={"commit_hash": "b"}, repetitions="1-5").fill()
    table = analysis.answers([first, second]).query("name == 'q'")
    assert table.declared.tolist() == ["before", "borrowed"]
    assert table.q.iloc[0] == analysis.answers(first).q[0]
    base, own = (
        means(r, points=range(2, 6)) - means(r, "novel", range(2, 6)) for r in (first, second)
    )
    row = table.iloc[1]
    found = row[["difference", "difference_low", "difference_high"]].tolist()
    assert found == pytest.approx(t_test(own - base)[:3]) and row.baseline_run == "run"


def test_runs_on_other_words_differ_as_independent_samples(store):
    question = {"name": "q", "test": "change"}
    runs = [
        planted(store, 0.02 * seed, question, name=str(seed), seed=seed).fill() for seed in (0, 1)
    ]
    test = stats.ttest_ind(means(runs[1]), means(runs[0]), equal_var=False)
    row = analysis.answers(runs).iloc[1]
    found = row[["difference_low", "difference_high", "difference_q"]].tolist()
    assert found == pytest.approx([*test.confidence_interval(), test.pvalue])


def test_slopes_of_two_runs_differ_by_their_interaction(store):
    question = {"name": "q", "test": "regress", "predictor": "rating"}
    runs = [ask(Rated(store, name, seed=seed), question).fill() for seed, name in enumerate("ab")]
    both = pd.concat([pair_means(run, list(GRID[1:])).assign(run=run.name) for run in runs])
    fit = fitted("outcome ~ run * (rating + initial_similarity)", both.reset_index())
    row, term = analysis.answers(runs).iloc[1], "run[T.b]:rating"
    found = row[["difference", "difference_low", "difference_high"]].tolist()
    assert found == pytest.approx([fit.params[term], *fit.conf_int().loc[term]])


def test_an_odd_run_beside_a_good_one_is_untested_and_changes_nothing(store, odd):
    good = planted(store, 0.05, {"name": "q", "baseline": "novel"}).fill()
    scaled = planted(store, 0, name="scaled", metric="standardized").fill()
    table = analysis.answers([odd["queued"], good, odd["one pair"], scaled]).query("name == 'q'")
    assert table.outcome.tolist() == ["untested", "found", "untested", "inconclusive"]
    assert table.q.iloc[1] == analysis.answers(good).q[0] and table.difference.isna().all()


def test_only_what_bears_on_an_answer_is_its_caveat(store):
    questions = [{"name": "free"}, {"name": "phased", "phase": "consolidation"}]
    made = planted(store, 0, *({"test": "change", **q} for q in questions), accuracy=[0.1] * 10)
    (free,), (phased,) = answered(read(made.fill()))
    assert (free.caveats, [notice.kind for notice in phased.caveats]) == ([], ["low_peak"])


def test_pairs_that_start_near_the_ceiling_are_a_caveat_of_change_alone(store):
    questions = [
        {"name": value, "test": "change", "value": value} for value in ("delta", "correct")
    ]
    made = planted(store, -0.2, *questions, groups="0.95:1:0.05", span=(0.9, 1))
    (change,), (accuracy,) = answered(read(made.fill()))
    assert (kinds_of(change), kinds_of(accuracy)) == ({"ceiling"}, set())


def test_the_figure_shows_the_pairs_behind_the_answer(run):
    (ax,) = analysis.plot_answers(run, "paired_vs_novel").axes
    rows = direct.trials(run, baseline="novel").query("x_id != y_id")
    row = analysis.answers(run, "paired_vs_novel").iloc[0]
    assert np.allclose(ax.lines[4].get_ydata(), rows.groupby("pair_id").delta.mean())
    assert np.allclose(ax.collections[0].get_segments()[0][:, 1], [row.ci_low, row.ci_high])


def test_a_small_difference_of_large_values_has_its_own_axis(store):
    question = {"name": "q", "baseline": "novel", "value": "similarity"}
    run = planted(store, 0.02, question, span=(0.7, 0.8), groups="0.7:0.8:0.05").fill()
    figure, row = analysis.plot_answers(run), analysis.answers(run).iloc[0]
    figure.draw_without_rendering()
    (left,), (right,) = figure.axes, figure.axes[0].child_axes
    assert left.get_ylim()[0] > 0.5

    def read_on_the_right(points):
        return right.transData.inverted().transform(left.transData.transform(points))[:, 1]

    paired, novel = (means(run, name, value="similarity") for name in ("paired", "novel"))
    assert np.allclose(left.lines[0].get_ydata(), paired)
    assert np.allclose(read_on_the_right(left.lines[4].get_xydata()), paired - novel)
    bar = left.collections[0].get_segments()[0]
    assert np.allclose(read_on_the_right(bar), [row.ci_low, row.ci_high])


def test_a_contrast_needs_only_the_trials_that_its_designs_share(store):
    made = planted(store, 0, {"name": "q", "baseline": "novel"}, design_repetitions="1-3")
    made.write(
        *made.pairs, made.trials(made.pairs[:2]), made.trials(made.pairs[2:], grid=[1, 2, 3])
    )
    assert analysis.answers(made.write(made.trials(made.pairs, "novel", [1, 2, 3])).run).n[0] == 102


def test_one_test_under_two_names_has_two_answers(store):
    run = planted(store, 0, *({"name": name, "baseline": "novel"} for name in "ab")).fill()
    assert [[each.question.name for each in group] for group in answered(read(run))] == [
        ["a"],
        ["b"],
    ]


def test_a_third_run_changes_no_q_of_the_other_two(store):
    def at(*points):
        return [
            {"name": f"r{point}", "baseline": "novel", "repetitions": point} for point in points
        ]

    asked = {"a": at(2), "b": at(3), "c": at(4, 5)}
    runs = [
        planted(store, 0.01, *own, name=name, seed=len(own), per_group=ord(name) - 95).fill()
        for name, own in asked.items()
    ]
    two, three = analysis.answers(runs[:2]), analysis.answers(runs)
    shared = three[three.run.isin(two.run) & three.name.isin(two.name)]
    assert np.allclose(shared[["q", "difference"]], two[["q", "difference"]], equal_nan=True)


def test_runs_with_only_a_u_are_still_compared(store):
    runs = [
        Synthetic(store, name, accuracy=[level] * 10, **BARE).fill()
        for name, level in (("a", 0.5), ("b", 1))
    ]
    table = analysis.answers(runs)
    assert table.name.unique().tolist() == ["accuracy", "change", "u_shape"]
    assert table.difference[1] == pytest.approx(0.5)


def test_a_sentence_gives_zero_as_zero_and_the_true_coverage(store):
    question = {"name": "q", "condition": "novel", "baseline": "paired", "value": "correct"}
    (sentence,) = analysis.answers(
        planted(store, 0, question, per_group=3).fill(), alpha=0.001
    ).sentence
    assert decimals_in(sentence)[0] == 0 and "99.9% interval" in sentence


def test_a_question_that_could_never_be_answered_is_refused(store):
    made = Rated(store, "run")
    with pytest.raises(InputError, match="3 categories"):
        ask(made, {"name": "q", "test": "regress", "predictor": "kind"})
    with pytest.raises(InputError, match="no value 'to_criterion'"):
        ask(made, {"name": "q", "test": "change", "value": "to_criterion"})
    assert made.run.questions().empty
