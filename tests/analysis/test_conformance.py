"""Every analysis and figure works with every keyword that it takes, and on odd runs."""

import inspect
import re
from contextlib import suppress

import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import nmph_db
from nmph_db import analysis
from nmph_db.analysis.figures.paper_figure import style
from nmph_db.analysis.snapshot import read
from nmph_db.errors import MissingDataError
from tests.analysis.synthetic import ODD_RUNS
from tests.helpers import EVERYTHING

OTHERS = {"AnalysisWarning", "findings", "register", "report", "segment"}
# Probes have tests of their own.
FUNCTIONS = sorted(set(analysis.__all__) - OTHERS - {"plot_probes"})
FIGURES = [name for name in FUNCTIONS if name.startswith("plot_")]
EXAMPLES = {
    **{"condition": "novel", "value": "x_drift", "layer": 1, "by": "rating", "groups": 2},
    **{"baseline": "unpaired", "minus": "y_drift", "repetitions": "1-3", "threshold": 0.1},
    **{"phases": {"consolidation": 3}, "phase": "encoding", "unit": "trial", "alpha": 0.1},
    **{"identical": True, "pool": True, "draws": 3, "seed": 1, "up_to": 3, "balanced": True},
    **{"adjust": False, "by_group": False, "per_group": 2},
}
REQUIRED = {"predictors": "initial_similarity", "pair_id": 0, "search_id": 0, "effect": 0.1}
REQUIRED |= {"over": "repetition"}
# What a function needs besides, for the runs below or to be quick.
ALWAYS = {"power": {"draws": 2, "groups": 2}, "plot_forgetting": {"at": (2, 3)}}
ALWAYS |= {name: {"baseline": "unpaired"} for name in ("contrasts", "plot_contrasts")}


@pytest.fixture(scope="module")
def runs(model, finished, tmp_path_factory):
    """Two rated runs with every stage and long names, and one that searched. Each is read once."""
    pairs = pd.DataFrame({"x_id": 300 + n, "y_id": 400 + n, "rating": n % 2} for n in range(16))
    options = EVERYTHING | {"groups": "-1:1:0.5", "measures": "drift", "head_scores": True}
    options |= {"pairs": pairs, "progress": False}
    name = "Meta-Llama-3.1-8B-Instruct-WordSim-with-a-prefix-seed-"
    with nmph_db.connect(tmp_path_factory.mktemp("conformance") / "store.db") as db:
        yield read(db.run(model, f"{name}{s}", seed=s, **options) for s in (0, 1)), read(finished)


def call(name, several, searched=None, **options):
    function = getattr(analysis, name)
    parameters = inspect.signature(function).parameters
    given = several[-1] if "run" in parameters else several
    needed = {key: value for key, value in REQUIRED.items() if key in parameters}
    if "search_id" in parameters and searched:
        given = searched
    result = function(given, **needed | ALWAYS.get(name, {}) | options)
    table = result.table if name in FIGURES else result
    assert isinstance(table, pd.DataFrame) and table.columns.is_unique
    assert set(table.attrs) == {"grid", "boundaries", "alpha", "warnings"}
    return result


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_keyword_works_or_is_refused_by_name(runs, name):
    """Half of them at a time, so that they also meet."""
    for half in (0, 1):
        options = dict(list(EXAMPLES.items())[half::2])
        while True:
            try:
                call(name, *runs, **options)
                break
            except TypeError as error:
                del options[re.search(r"(?i)unexpected keyword argument '(\w+)'", str(error))[1]]


def cut_off(figure):
    """The texts that reach beyond the figure, and titles that run into each other."""
    with style():
        renderer = FigureCanvasAgg(figure).get_renderer()
        figure.draw_without_rendering()
        titles = [each for ax in figure.axes for each in ax.get_children() if is_title(ax, each)]
        texts = [*figure.texts, *figure.legends, *titles]
        for ax in figure.axes:
            texts += [*ax.texts, *filter(None, [ax.get_legend()])]
            if ax.axison:
                texts += [each.label for each in (ax.xaxis, ax.yaxis) if each.label.get_text()]
        boxes = {text: text.get_window_extent(renderer) for text in texts}
    page = figure.bbox.padded(1)
    outside = [t for t, box in boxes.items() if not all(page.contains(*p) for p in box.corners())]
    return outside + [
        a for a in titles for b in titles if a is not b and boxes[a].overlaps(boxes[b])
    ]


def is_title(ax, artist):
    return bool(ax.get_title("left")) and getattr(artist, "get_text", str)() == ax.get_title("left")


@pytest.mark.parametrize("name", FIGURES)
def test_no_text_of_a_figure_is_cut_off(runs, name):
    options = {"baseline": "unpaired", "value": "target_logprob"} if name == "plot_change" else {}
    assert cut_off(call(name, *runs, **options)) == []


@pytest.mark.parametrize(
    "options",
    [
        {"condition": "serial"},
        {"condition": "communities", "show": "map"},
        {"condition": "chains", "show": "relations", "value": "logprob"},
        {"condition": ["ring", "communities"], "figsize": (4, 3)},
    ],
)
def test_no_text_of_a_figure_of_probes_is_cut_off(lists, options):
    assert cut_off(lists.plot.probes(**options)) == []


def test_a_figure_takes_its_size_and_fits_its_text_to_it(run):
    figure = analysis.plot_change(run, layer="late", groups=4, figsize=(4, 3))
    assert figure.get_size_inches().tolist() == [4, 3] and cut_off(figure) == []
    figure.set_size_inches(1.5, 3)
    assert cut_off(figure)


@pytest.mark.parametrize(
    "functions",
    [
        pytest.param([name for name in FUNCTIONS if name not in FIGURES], id="tables"),
        pytest.param(FIGURES, id="figures", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("kind", ODD_RUNS)
def test_an_odd_run_gives_a_result_or_names_what_it_lacks(odd, rated, kind, functions):
    (run,), made = read(odd[kind]), 0
    for name in functions:
        if kind in ("queued", "unfinished") and name in ("plot_pair", "plot_trajectory"):
            continue  # it has no such id
        if (kind, name) == ("one repetition", "plot_forgetting"):
            continue  # it has no two repetitions to name
        with suppress(MissingDataError):
            call(name, [rated, run] if "compare" in name else [run])
            made += 1
    assert made


def test_a_u_is_drawn_for_pooled_runs(run, other):
    pooled = analysis.plot_u_shape([run, other], pool=True, phase="encoding")
    assert pooled.table.n.tolist() == [len(pooled.axes[0].lines[0].get_xdata())] == [93 + 102]
