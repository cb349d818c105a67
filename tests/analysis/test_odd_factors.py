"""Designs whose cells are not all alike: uncrossed, of other lengths, or added later."""

import pytest

import nmph_db
from nmph_db import analysis
from nmph_db.analysis.questions.defaults import unasked
from nmph_db.analysis.questions.sentences import design_line
from nmph_db.analysis.reporting.design_methods import design_sentences
from nmph_db.analysis.snapshot import read_one
from tests.analysis.test_trends import CELLS, OPTIONS, PLACES

pytestmark = pytest.mark.filterwarnings("ignore::nmph_db.analysis.AnalysisWarning")

UNCROSSED = CELLS | {
    "name": "uncrossed",
    "factors": [{"n": [1, 2, 4], "cue": {"same": "x"}}, {"n": [2, 4, 8], "cue": {"other": "?"}}],
}
TARGETS = {
    "name": "targets",
    "factors": {"t": {"own": "y", "other": "b"}},
    "study": ["x $t"],
    "test": "x a $t",
    "compare": "x $t",
}
LENGTHS = {
    "name": "lengths",
    "factors": {"more": [0, 1]},
    "study": [{"items": ["w4", "w5"], "times": "$more"}, {"items": ["w1", "w2", "w3"]}],
    "probe": "all",
}
WALKS = {
    "name": "walks",
    "factors": {"k": [0, 1, 3]},
    "study": [{"items": ["w1 w2", "w2 w3", "w3 w4"], "order": "walk", "times": "$k"}],
    "probe": ["w1", "w2", "w3", "w4"],
}


@pytest.fixture(scope="module")
def run(lab, model):
    designs = [LENGTHS, WALKS, UNCROSSED, PLACES, TARGETS]
    return lab.run(model, "odd factors", designs=designs, **OPTIONS)


def test_a_trend_that_would_mix_two_factors_is_refused(run):
    for over in ("n", "cue"):
        with pytest.raises(nmph_db.InputError, match="mix"):
            analysis.trend(run, over, condition="uncrossed")
    with pytest.raises(nmph_db.InputError, match="mix"):
        run.ask(name="mixed", test="trend", condition="uncrossed", over="n", value="correct")
    assert analysis.trend(run, "cue", condition="uncrossed", at={"n": [2, 4]}).n[0] == 12
    assert analysis.trend(run, "before").n[0] == 12


def test_cells_that_are_not_crossed_are_named(run):
    assert "(0, 2), (1, 1), (2, 0)" in design_line(read_one(run), "places")
    assert "(4, same), (2, other)" in design_line(read_one(run), "uncrossed")


def test_shares_of_other_numbers_of_responses_are_not_compared(run):
    short, long = "lengths[more=0]:lag+1", "lengths[more=1]:lag+1"
    for refused in (
        lambda: analysis.trend(run, "more", condition="lengths:lag+1"),
        lambda: analysis.change(run, condition=short, baseline=long),
        lambda: run.ask(name="chance", condition=short, baseline=long),
    ):
        with pytest.raises(nmph_db.InputError, match="logprob"):
            refused()
    assert analysis.trend(run, "more", condition="lengths:lag+1", value="logprob").n[0] == 12
    # Chance is the same on both sides of each cell.
    assert analysis.trend(run, "more", condition="lengths:lag+1", baseline="lengths:lag-1").n[0]


def test_the_suggested_question_about_a_design_that_probes_is_a_trend(run):
    example = unasked(read_one(run)).example
    assert (example.pop("test"), example["value"]) == ("trend", "logprob")
    assert analysis.trend(run, **example).n[0] == 12


def test_a_cell_without_the_relation_is_named(run):
    table = analysis.trend(run, "k", condition="walks:distance1")
    assert any("walks[k=0]" in warning for warning in table.attrs["warnings"])


def test_probes_are_drawn_for_every_cell_that_has_a_curve(run):
    assert set(run.plot.probes("lengths").table.condition) == {"lengths[more=0]", "lengths[more=1]"}
    assert set(run.plot.probes("walks").table.condition) == {"walks[k=1]", "walks[k=3]"}
    assert set(run.plot.probes("walks", show="map").table.condition) == {"walks[k=3]"}


def test_the_methods_hold_for_every_cell(run):
    text = " ".join(design_sentences(read_one(run)))
    assert "compared x with $t" in text and "each of w1, w2, w3, w4, w5" not in text


def test_a_level_that_the_design_lacks_is_refused(run):
    with pytest.raises(nmph_db.InputError):
        analysis.trend(run, "before", condition="places[before=0|1|7]")
    with pytest.raises(nmph_db.InputError):
        analysis.trend(run, "before", condition=["places"])


def test_frames_take_a_designs_own_name(run):
    assert run.trials("places").condition.nunique() == 3
    assert run.similarities(condition="places", layer=0).condition.nunique() == 3
    assert run.probes("walks").condition.nunique() == 3


@pytest.mark.parametrize("name", ["partial", "a_word"])
def test_a_factor_cannot_have_the_name_of_a_column(name):
    with pytest.raises(nmph_db.InputError, match=name):
        nmph_db.Design(
            name="d", factors={name: [1, 2]}, study=[{"items": "x", "times": f"${name}"}]
        )


def test_levels_that_were_added_later_are_told_of(lab, model):
    design = {"name": "d", "factors": {"n": [1, 2]}, "study": [{"items": "x y", "times": "$n"}]}
    question = {"name": "q", "test": "trend", "condition": "d", "over": "n", "value": "correct"}
    run = lab.run(model, "more levels", designs=design, questions=question, **OPTIONS)
    assert not any("d[n=" in text for text in analysis.answers(run).attrs["warnings"])
    run = run.extend(designs=design | {"factors": {"n": [1, 2, 5]}}, progress=False)
    assert any("d[n=5]" in text for text in analysis.answers(run).attrs["warnings"])
    assert "We added d[n=5]" in " ".join(design_sentences(read_one(run)))


def test_a_figure_does_not_call_cells_shams(run):
    figure = analysis.plot_trend(run, "before")
    assert figure.note and "sham" not in figure.note


def test_a_heat_map_of_one_repetition_has_a_width(lab, model):
    run = lab.run(model, "one point", **OPTIONS | {"repetitions": 1})
    (mesh,) = run.plot.pair(0, value="similarity").axes[0].collections
    assert mesh.get_coordinates()[0, :, 0].tolist() == [-0.5, 0.5]
