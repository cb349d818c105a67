"""Every piece of advice can be followed, and a figure's note follows its test."""

import re

import pytest

from nmph_db import analysis
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct
from tests.analysis.pages import page_of
from tests.analysis.synthetic import Synthetic


def test_a_run_outside_its_groups_still_gets_its_controls(odd, tmp_path):
    run = odd["no group"]
    rows = direct.trials(run, baseline="unpaired").query("phase == 'encoding'")
    assert f"unpaired is {rows.delta.mean():+.3g} in encoding" in " ".join(analysis.findings(run))
    page = page_of(run, tmp_path, groups=3)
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
