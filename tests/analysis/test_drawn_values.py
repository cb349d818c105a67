"""What the figures draw equals a plain computation from the run's frames."""

import numpy as np
import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.analysis.observe import observe
from nmph_db.analysis.snapshot import read
from nmph_db.errors import InputError
from tests.analysis import direct
from tests.analysis.synthetic import Synthetic
from tests.analysis.test_figures import drawn


def band_spans(ax, low, high):
    paths = [path for band in ax.collections for path in band.get_paths()]
    heights = [np.unique(path.vertices[:, 1]) for path in paths]
    wanted = np.unique([low, high])
    return any(len(own) == len(wanted) and np.allclose(own, wanted) for own in heights)


@pytest.mark.parametrize("baseline", [None, "unpaired"])
def test_change(run, baseline):
    (ax,) = analysis.plot_change(run, baseline=baseline).axes
    for _, cells in direct.t_tests(direct.trials(run, baseline=baseline)).groupby("phase"):
        assert drawn(ax, cells["mean"])
        assert drawn(ax, cells["mean"][cells.q < 0.05])
        assert band_spans(ax, cells["mean"] - cells["sem"], cells["mean"] + cells["sem"])
    assert np.allclose(ax.lines[0].get_xdata(), np.arange(0.125, 0.95, 0.05))


def test_change_by_level(run):
    rows = direct.trials(run, balanced=True).merge(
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
        rows = direct.trials(run, layer=layers).query("phase == 'forgetting'")
        assert drawn(ax, rows.groupby("similarity_group").delta.mean())
    assert [text.get_text() for text in ax.figure.legends[0].texts] == ["layer 2", "late layers"]
    (ax,) = analysis.plot_change_by_repetition(run).axes
    points = [2, 5, 10, 30, 40, 50]
    assert [text.get_text() for text in ax.get_legend().texts] == [f"r = {r}" for r in points]
    means = direct.trials(run).groupby(["repetition", "similarity_group"]).delta.mean()
    assert all(drawn(ax, means[point]) for point in points)


def test_u_shape(run):
    (ax,) = analysis.plot_u_shape(run, phase="consolidation").axes
    pairs = direct.pair_means(direct.trials(run), "consolidation")
    assert np.allclose(ax.lines[0].get_xydata(), pairs[["initial_similarity", "delta"]], atol=1e-6)
    point = ax.lines[1].get_xdata()[0]
    below = pairs.initial_similarity <= point
    for line, side in zip(ax.lines[1:3], (pairs[below], pairs[~below]), strict=True):
        fit = np.polyfit(side.initial_similarity, side.delta, 1)
        assert np.allclose(line.get_ydata(), np.polyval(fit, line.get_xdata()), atol=1e-5)


def test_survey(run):
    mesh = analysis.plot_survey(run).axes[0].collections[0]
    survey, edges = run.survey(), (np.arange(0, 17) / 20, np.arange(-2, 21) / 20)
    labels = [label.get_text() for label in mesh.axes.get_xticklabels()]
    assert labels == [f"{edge:g}" for edge in edges[1][:-1:2]]
    counts, *_ = np.histogram2d(survey.interference, survey.similarity, edges)
    assert np.array_equal(mesh.get_array().filled(0), counts)


@pytest.mark.parametrize("size", [(0, 3), 5, "big", (1, 2, 3), (pd.NA, 2)])
def test_bad_sizes(run, size):
    with pytest.raises(InputError, match="figsize"):
        analysis.plot_accuracy(run, figsize=size)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plot_answers", {}),
        ("plot_u_shape", {"baseline": "novel"}),
        ("plot_regress", {"predictors": "initial_similarity", "value": "accuracy"}),
        ("plot_change", {"baseline": "unpaired", "layer": "late"}),
        ("plot_change_by_repetition", {}),
    ],
)
def test_a_point_leads_to_the_pairs_and_the_value_that_it_shows(run, name, options):
    (snapshot,), observed = read(run), {}
    marks = getattr(analysis, name)(snapshot, **options).marks
    for mark in marks:
        if mark.selection not in observed:
            observed[mark.selection] = observe([snapshot], mark.selection).rows.query("counted")
        rows = observed[mark.selection]
        if mark.selection.phase:
            rows = rows[rows.phase == mark.selection.phase]
        if mark.group:
            value = rows.value[rows.similarity_group == mark.group[0]].mean()
        else:
            (value,) = rows.value[rows.pair_id == mark.pair_id]
        assert mark.y == pytest.approx(value)
    assert len(marks) > 50


def test_a_condition_has_one_colour_in_all_figures(run):
    (legend,) = analysis.plot_means(run, condition=None).legends
    names = [text.get_text() for text in legend.texts]
    colours = dict(zip(names, (each.get_color() for each in legend.legend_handles), strict=True))
    assert len(set(colours.values())) == 3
    lines = analysis.plot_accuracy(run, condition=["unpaired", "paired"]).axes[0].lines
    assert [line.get_color() for line in lines] == [colours["unpaired"], colours["paired"]]
    lines = analysis.plot_answers(run, "paired_vs_unpaired").axes[0].lines
    assert [line.get_color() for line in lines[:3:2]] == [colours["paired"], colours["unpaired"]]


def test_a_note_promises_errors_only_where_they_are_drawn(run, odd):
    for figure, has_errors in (
        (analysis.plot_accuracy(run), True),
        (analysis.plot_accuracy(run, aligned=True), False),
        (analysis.plot_change_by_repetition(run), False),
        (analysis.plot_change(odd["one pair"]), False),
        (analysis.plot_contrasts(odd["only x = y"]), False),
    ):
        assert ("standard error" in figure.note or "interval" in figure.note) == has_errors


def test_the_trough_is_marked_and_counted(run):
    answer, (ax,) = analysis.answers(run, "u_shape"), analysis.plot_answers(run, "u_shape").axes
    low, high = ax.patches[0].get_bbox().intervalx
    pairs = direct.pair_means(direct.trials(run), "consolidation")
    marked = pairs.delta[pairs.initial_similarity.between(low - 1e-6, high + 1e-6)]
    assert marked.mean() == pytest.approx(answer.estimate[0])
    assert f" {len(marked)} " in answer.sentence[0]


def test_a_log_scale_has_plain_numbers(run):
    figure = analysis.plot_survey(run)
    figure.draw_without_rendering()
    scale = figure.axes[1]
    labels = [each.get_text() for each in scale.get_yticklabels(which="both")]
    assert "10" in labels and not any("$" in label for label in labels)


def test_a_figure_says_that_sham_is_a_mean(store):
    run = Synthetic(store, "run", lesion="0.1", shams=3, per_group=2, interference_sample=0).fill()
    for figure in (
        analysis.plot_means(run, condition=None),
        analysis.plot_contrasts(run),
        analysis.plot_change(run, condition="sham"),
    ):
        assert "mean of 3 shams" in figure.note
    assert "sham" not in analysis.plot_change(run).note
