"""Every sentence comes from what was done, and every piece of advice can be followed."""

import re

import pytest

from nmph_db import analysis
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct
from tests.analysis.pages import page_of, section
from tests.analysis.synthetic import Synthetic

# For each odd run: what its report must say, and what it must not.
SENTENCES = {
    "no group": (
        ["outside every similarity group", "paired less unpaired is", "groups=4"],
        ["chosen by", "sorted them", "each group", "17 groups", "by_group=False to"],
    ),
    "supplied": (
        ["We sorted 50 of them into 17 groups", "only controls can tell"],
        ["chosen by", "searched at", "We sought", "In 0 pairs", "x = y were left out"],
    ),
    "one repetition": (
        ["at the first repetition, before learning", "--repetitions long"],
        ["was learned", "t-test", "two-lines test.", "Forgetting", "Change was"],
    ),
    "no consolidation": (
        ["There is no consolidation phase", "no trial lies in a consolidation phase"],
        ["Consolidation began", "in consolidation", "means, without x = y", "x = y are left"],
    ),
    "one pair": (
        ["over 1 pair peaks", "too little data or variation for any test"],
        ["1 pairs", "t-test", "We tested", "Filled markers", "No cue served"],
    ),
    "only x = y": (
        ["In 9 pairs, x and y were the same token", "too little data or variation for any test"],
        ["does not change this", "We tested"],
    ),
    "unfinished": (
        ["found 30 so far", "for 20 pairs", "unfinished when this was written"],
        ["Vocabulary interference was", "topped up", "Two controls", "The novel condition"],
    ),
    "queued": (
        ["found 0 so far", "nmph resume queued"],
        ["No cue served", "A trial was correct", "t-test", "topped up", "tertiles"],
    ),
}


@pytest.mark.parametrize("kind", SENTENCES)
def test_a_report_on_an_odd_run_says_only_what_was_done(odd, kind, tmp_path):
    page = page_of(odd[kind], tmp_path)
    true, false = SENTENCES[kind]
    assert [text for text in true if text not in page] == []
    assert [text for text in [*false, "speaks for association"] if text in page] == []


def test_a_run_outside_its_groups_still_gets_its_controls(odd, tmp_path):
    run = odd["no group"]
    rows = direct.trials(run, baseline="unpaired").query("phase == 'encoding'")
    assert f"paired less unpaired is {rows.delta.mean():+.3f}" in " ".join(analysis.findings(run))
    page = page_of(run, tmp_path, groups=3)
    assert "We sorted all of them into 3 groups" in section(page, "Methods")
    assert "analysis.plot_change(runs, groups=3)" in page
    assert "analysis.u_shape(runs)" in page


@pytest.mark.parametrize(
    "name",
    [
        *("change", "controls", "robustness", "categories", "category_change", "plot_change"),
        *("plot_controls", "plot_categories", "plot_change_by_layer", "plot_change_by_band"),
        "plot_change_by_repetition",
    ],
)
def test_the_advice_for_a_run_outside_its_groups_works(odd, name):
    function, run = getattr(analysis, name), odd["no group"]
    with pytest.raises(MissingDataError) as caught:
        function(run)
    ((argument, value),) = re.findall(r"(\w+)=(\w+)", str(caught.value))
    assert function(run, **{argument: eval(value)}).attrs["grid"]
    start = run.pairs().initial_similarity
    assert f"{start.min():.3f} to {start.max():.3f}" in str(caught.value)


def test_the_advice_for_unlike_runs_works(store, run):
    runs = [run, Synthetic(store, "mid", layer=4, control=True).fill()]
    with pytest.raises(InputError) as caught:
        analysis.plot_change(runs, pool=True)
    advice = re.search(r"analysis\.\w+\(.*\)", str(caught.value))[0]
    assert set(eval(advice, {"analysis": analysis, "runs": runs}).band) == {"mid", "last"}


def test_the_advice_for_levels_of_unlike_runs_works(store, run):
    runs = [run, Synthetic(store, "z", metric="standardized", control=True).fill()]
    with pytest.raises(InputError, match="per_run=True"):
        analysis.controls(runs, by="level")
    assert analysis.controls(runs, by="level", per_run=True).run.nunique() == 2


def test_figure_notes_follow_the_test(run, bare):
    def note(runs, **options):
        return " ".join(analysis.plot_change(runs, **options).get_supxlabel().split())

    assert "Filled markers lie below 0" in note(run, alternative="less")
    assert "Only correct trials count" in note(run, correct_only=True)
    assert "x = y are left out" in note(run)
    assert "x = y" not in note(bare)
    assert "untested" not in note(run)
    assert "no variation are untested" in note(run, value="correct", baseline="novel")
    assert "association" not in analysis.plot_controls(run).get_supxlabel()
