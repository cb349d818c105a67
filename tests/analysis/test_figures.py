import io
import shlex

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.registry import backend_registry
from matplotlib.figure import Figure

from nmph_db import analysis
from nmph_db.analysis.plots import RunPlots
from nmph_db.errors import InputError, MissingDataError
from tests.analysis.synthetic import Synthetic


def drawn(ax, values):
    lines = (np.asarray(line.get_ydata(), float) for line in ax.lines)
    return any(len(y) == len(values) and np.allclose(y, values, equal_nan=True) for y in lines)


def test_accuracy_figures(run, bare):
    table = analysis.phases(run)
    first, _ = analysis.plot_accuracy([run, bare]).axes
    assert all(drawn(first, points.accuracy) for _, points in table.groupby("phase"))
    assert analysis.plot_accuracy(run, up_to=5).axes[0].get_xlim()[1] < 10
    forgetting = analysis.plot_accuracy([run, bare], aligned=True).axes[0].lines[-1].get_ydata()
    assert forgetting[-1] == table.accuracy.iloc[-1]


def test_forgetting_figure_marks_each_groups_similarity(run):
    ax = analysis.plot_forgetting(run).axes[1]
    rows = run.similarities(-1, 40, source="searched").merge(run.pairs()).query("x_id != y_id")
    means = rows.groupby("similarity_group").similarity.mean()
    assert np.allclose([line.get_xdata()[0] for line in ax.lines[1:]], means)
    assert "at this repetition" in ax.get_xlabel()


def test_one_search_and_one_pair(run):
    plots = RunPlots(run)
    assert drawn(plots.trajectory(0).axes[0], [0.8, 0.12])
    expected = run.similarities(pair_id=3).pivot(
        index="layer", columns="repetition", values="delta"
    )
    assert np.allclose(plots.pair(3).axes[0].collections[0].get_array(), expected)
    for missing in (plots.trajectory, plots.pair):
        with pytest.raises(InputError, match="999"):
            missing(999)


def test_figures_leave_pyplot_and_its_settings_alone(run):
    settings, open_before = dict(mpl.rcParams), pyplot.get_fignums()
    figure = analysis.plot_accuracy(run)
    assert isinstance(figure, Figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert (dict(mpl.rcParams), pyplot.get_fignums()) == (settings, open_before)


def test_show_hands_the_figure_to_pyplot(run, monkeypatch):
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure = analysis.plot_accuracy(run)
    figure.show()
    pyplot.close(figure)
    assert shown == [figure]


def test_with_a_screen_pyplot_gets_the_figure_once(run, monkeypatch):
    pyplot.close(pyplot.figure())
    monkeypatch.setattr(backend_registry, "resolve_backend", lambda name: (name, "tk"))
    figure = RunPlots(run).accuracy()
    held = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close(figure)
    assert held == [figure]


def test_names_stay_text(store, run):
    name = r"_$\nope{$ Ωж"
    image = io.StringIO()
    analysis.plot_accuracy([run, Synthetic(store, name).fill()], aligned=True).savefig(
        image, format="svg"
    )
    assert f">{name}</text>" in image.getvalue()


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (analysis.plot_contrasts, "--control"),
        (lambda run: analysis.u_shape(run, baseline="novel"), "--control"),
        (analysis.plot_change_by_level, "--interference-sample 1000"),
        (analysis.interference_regression, "--interference-sample 1000"),
        (analysis.plot_survey, "--interference-sample 1000 --survey"),
        (analysis.plot_forgetting, "--repetitions long"),
        (lambda run: analysis.change(run, repetitions="7"), "--repetitions 1-5,7,10,20"),
        (lambda run: analysis.plot_forgetting(run, at=(10, 20)), "--interference-sample 1000"),
    ],
)
def test_missing_data_names_the_command(bare, call, options):
    with pytest.raises(MissingDataError) as caught:
        call(bare)
    command = shlex.split(str(caught.value).partition("with: ")[2])
    assert command == ["nmph", "extend", "it's bare", *options.split()]


def test_metrics_are_on_scales_of_their_own(store, run):
    scaled = Synthetic(store, "scaled", metric="standardized", per_group=2).fill()
    first, second = analysis.plot_change([run, scaled], phase="encoding").axes
    assert not first.get_shared_y_axes().joined(first, second)


def test_a_log_axis_says_so_and_a_range_follows_the_data(run, odd):
    (long,), (short,) = (analysis.plot_accuracy(run, up_to=last).axes for last in (50, 5))
    for ax in (long, short):
        assert (ax.get_xscale() == "log") == ("log" in ax.get_xlabel()) == (ax is long)
    assert analysis.plot_change(odd["unfinished"]).axes[0].get_xlim()[1] < 1.05
    assert analysis.plot_change(odd["one pair"]).axes[0].get_xlim()[1] < 0.3
