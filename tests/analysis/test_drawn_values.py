"""What the figures draw equals a plain computation from the run's frames."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from nmph_db import analysis
from nmph_db.errors import InputError
from tests.analysis import direct
from tests.analysis.test_figures import drawn


def distinct(run, **options):
    return direct.trials(run, **options).query("x_id != y_id")


def band_spans(ax, low, high):
    heights = [np.unique(band.get_paths()[0].vertices[:, 1]) for band in ax.collections]
    wanted = np.unique([low, high])
    return any(len(own) == len(wanted) and np.allclose(own, wanted) for own in heights)


@pytest.mark.parametrize("baseline", [None, "unpaired"])
def test_change(run, baseline):
    (ax,) = analysis.plot_change(run, baseline=baseline).axes
    for _, cells in direct.t_tests(distinct(run, baseline=baseline)).groupby("phase"):
        assert drawn(ax, cells["mean"])
        assert drawn(ax, cells["mean"][cells.q < 0.05])
        assert band_spans(ax, cells["mean"] - cells["sem"], cells["mean"] + cells["sem"])
    assert np.allclose(ax.lines[0].get_xdata(), np.arange(0.125, 0.95, 0.05))


def test_change_by_level(run):
    rows = distinct(run, balanced=True).merge(
        analysis.interference_levels(run)[["pair_id", "level"]]
    )
    means = rows.groupby(["level", "phase", "similarity_group"]).delta.mean().unstack()
    axes = dict(zip(["low", "mid", "high"], analysis.plot_change_by_level(run).axes, strict=True))
    for (level, _), curve in means.iterrows():
        assert drawn(axes[level], curve)
        assert f"{level} interference" in axes[level].get_title("left")


def test_change_by_layer_and_by_repetition(run):
    (ax,) = analysis.plot_change_by_layer(run, layer=[2, "late"], phase="forgetting").axes
    for layers in (2, [6, 7]):
        rows = distinct(run, layer=layers).query("phase == 'forgetting'")
        assert drawn(ax, rows.groupby("similarity_group").delta.mean())
    assert [text.get_text() for text in ax.figure.legends[0].texts] == ["layer 2", "late layers"]
    (ax,) = analysis.plot_change_by_repetition(run).axes
    points = [2, 5, 10, 30, 40, 50]
    assert [text.get_text() for text in ax.get_legend().texts] == [f"r = {r}" for r in points]
    means = distinct(run).groupby(["repetition", "similarity_group"]).delta.mean()
    assert all(drawn(ax, means[point]) for point in points)


def test_u_shape(run):
    (ax,) = analysis.plot_u_shape(run, phase="consolidation").axes
    pairs = direct.pair_means(distinct(run), "consolidation")
    assert np.allclose(ax.lines[0].get_xydata(), pairs[["initial_similarity", "delta"]], atol=1e-6)
    point = ax.lines[2].get_xdata()[0]
    below = pairs.initial_similarity <= point
    for line, side in zip(ax.lines[2:4], (pairs[below], pairs[~below]), strict=True):
        fit = np.polyfit(side.initial_similarity, side.delta, 1)
        assert np.allclose(line.get_ydata(), np.polyval(fit, line.get_xdata()), atol=1e-5)


def test_survey(run):
    mesh = analysis.plot_survey(run).axes[0].collections[0]
    corners, survey = mesh.get_coordinates(), run.survey()
    edges = corners[:, 0, 1], corners[0, :, 0]
    counts, *_ = np.histogram2d(survey.interference, survey.similarity, edges)
    assert np.array_equal(mesh.get_array().filled(0), counts)


def test_runs_are_overlaid_on_the_users_axes(run, other):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    runs = [run, other]
    assert analysis.plot_change(runs, overlay=True, phase="encoding", ax=right) is figure
    analysis.plot_accuracy(runs, overlay=True, ax=left)
    for one in runs:
        rows = distinct(one).query("phase == 'encoding'")
        assert drawn(right, rows.groupby("similarity_group").delta.mean())
        assert drawn(left, one.trials(source="searched").groupby("repetition").correct.mean())
    assert [text.get_text() for text in left.get_legend().texts] == ["full", "other"]
    assert right.get_ylabel() == "Change in similarity"
    assert (figure.legends, figure.texts, figure.axes) == ([], [], [left, right])
    with pytest.raises(InputError, match="several"):
        analysis.plot_change(runs, ax=left)


def test_partial_results_are_marked_on_the_users_axes(odd):
    ax = Figure().subplots()
    analysis.plot_accuracy(odd["unfinished"], ax=ax)
    assert "PARTIAL" in ax.get_title("left")


@pytest.mark.parametrize("size", [(0, 3), 5, "big", (1, 2, 3), (pd.NA, 2)])
def test_bad_sizes(run, size):
    with pytest.raises(InputError, match="figsize"):
        analysis.plot_accuracy(run, figsize=size)
