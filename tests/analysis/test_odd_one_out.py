"""Two comparable runs are compared, wherever an odd one stands in the list."""

import numpy as np
import pytest
from scipy import stats

from nmph_db import analysis
from nmph_db.analysis.figures.answers import page_figures
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.reporting.methods import methods_of
from nmph_db.analysis.snapshot import read
from tests.analysis.pages import first_screen, page_of
from tests.analysis.test_answers import decimals_in, means, planted

QUESTION = {"name": "q", "baseline": "novel", "expect": "lower"}
SMALL = {"repetitions": "1-3", "per_group": 2, "span": (0.1, 0.6)}
ODD = {
    "other words": {"seed": 5},
    "another metric": {"metric": "standardized"},
    "a few of the pairs": {"span": (0.1, 0.2)},
    "no later repetition": {"repetitions": 1},
    "no control": {"designs": "spaced"},
    "no trials": {},
}


@pytest.fixture(scope="module")
def models(study):
    """Both effects are negative, and the second is the larger in size. It has a longer grid."""
    first = planted(study, -0.05, QUESTION, name="first model", **SMALL)
    options = SMALL | {"repetitions": "1-5", "model": {"commit_hash": "b", "name": "org/b"}}
    return [first.fill(), planted(study, -0.15, QUESTION, name="second model", **options).fill()]


@pytest.fixture(scope="module")
def odd_ones(study):
    own = {"name": "own", "test": "change", "value": "correct", "repetitions": 1}
    made = {kind: planted(study, 0, own, name=f"with {kind}", **SMALL | ODD[kind]) for kind in ODD}
    unstarted = made.pop("no trials")
    runs = {kind: each.fill() for kind, each in made.items()}
    return runs | {"no trials": unstarted.write(*unstarted.pairs).run}


def effects(run):
    return means(run, points=[2, 3]) - means(run, "novel", [2, 3])


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("kind", ODD)
def test_the_models_are_compared_with_each_other(models, odd_ones, kind, place):
    runs = read([*models[:place], odd_ones[kind], *models[place:]])
    test = stats.ttest_rel(effects(models[1]), effects(models[0]))
    answers = analysis.answers(runs, "q").set_index("run")
    compared = analysis.compare(runs, baseline="novel", phases=False).set_index("run")
    for table, ends in ((answers, "difference_"), (compared, "ci_")):
        row = table.loc["second model"]
        assert row.baseline_run == "first model"
        assert [row[ends + "low"], row[ends + "high"]] == pytest.approx(test.confidence_interval())
    assert answers.q["first model"] == answers.p["first model"]
    assert answers.declared[f"with {kind}"] == "borrowed"


def test_the_differences_between_three_runs_are_one_family(store):
    runs = [
        planted(store, 0.02 * n, QUESTION, name=str(n), repetitions=f"1-{3 + n}").fill()
        for n in range(3)
    ]
    p = [stats.ttest_rel(effects(run), effects(runs[0])).pvalue for run in runs[1:]]
    q = stats.false_discovery_control(p, method="by")
    assert np.allclose(analysis.answers(runs, "q").difference_q[1:], q, atol=0)
    assert np.allclose(analysis.compare(runs, baseline="novel", phases=False).q, q, atol=0)


def test_a_difference_gives_both_estimates_on_the_shared_repetitions_first(models):
    sentence = analysis.answers(models, "q").difference_sentence[1]
    base, own = (effects(run).mean() for run in models)
    assert decimals_in(sentence)[:3] == pytest.approx([own, base, own - base], abs=6e-4)
    assert sentence.index("second model") < sentence.index("first model")
    assert "lower" not in sentence and "higher" not in sentence


def test_a_queued_run_is_not_said_to_have_asked_late(models, odd, tmp_path):
    top = first_screen(page_of([odd["queued"], models[0]], tmp_path))
    assert "another run's question" in top and "after the trials" not in top


def test_the_methods_say_each_thing_once_and_describe_the_test_between_runs(models, odd_ones):
    runs = read([*models, odd_ones["other words"]])
    text = " ".join(methods_of(runs, answered(runs)))
    for once in ("We sought", "The similarity of two items", "compared paired with novel", "org/b"):
        assert text.count(once) == 1
    between = [each for each in text.split(". ") if "with first model" in each]
    assert ["paired t-test" in each for each in between if "second model" in each] == [True]
    assert ["Welch" in each for each in between if "other words" in each] == [True]


def test_runs_answers_share_their_axes_on_a_page_and_in_a_file(models):
    (group,) = [each for each in answered(read(models)) if each[0].question.name == "q"]
    for one, other in (
        [figure.axes[0] for figure in page_figures(group)],
        analysis.plot_answers(models, "q").axes,
        analysis.plot_contrasts(models).axes,
    ):
        assert (one.get_xlim(), one.get_ylim()) == (other.get_xlim(), other.get_ylim())


def test_a_run_that_only_lacks_a_phase_is_said_to_lack_that(run, bare):
    figure = analysis.plot_change_by_layer([run, bare], layer=[4, 8])
    said = [text.get_text() for ax in figure.axes for text in ax.texts]
    assert len(said) == 1 and "forgetting" in said[0] and "group" not in said[0]
