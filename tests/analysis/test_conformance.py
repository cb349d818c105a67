"""Every analysis and figure works with every argument that it accepts."""

import inspect

import pandas as pd
import pytest
from matplotlib.figure import Figure

import nmph_db
from nmph_db import analysis
from nmph_db.analysis.core.analysis import ANALYSES
from nmph_db.analysis.core.choices import SHARED
from nmph_db.analysis.core.snapshot import read
from nmph_db.errors import InputError
from tests.helpers import EVERYTHING

FUNCTIONS = [
    name
    for name in analysis.__all__
    if getattr(getattr(analysis, name), "__module__", "") == "nmph_db.analysis"
    and name != "plot_probes"  # it takes a design that probes, and has tests of its own
]
EXAMPLES = {
    **{"condition": "novel", "baseline": "unpaired", "value": "x_drift", "minus": "y_drift"},
    **{"outcome": "similarity", "measure": "drift", "layer": 1, "by": "rating", "groups": 2},
    **{"repetitions": "1-3", "phases": {"consolidation": 3}, "threshold": 0.1, "phase": "encoding"},
    **{"unit": "trial", "alpha": 0.1, "alternative": "less", "family": "run", "against": "search"},
    **{"draws": 3, "seed": 1, "thresholds": [0.1], "quantiles": (0.2, 0.8), "per_group": 2},
    **{"up_to": 3, "score": "induction", "along": "revision", "question": "column"},
    **{"test": "group", "group": 0.8, "after_learning": False, "figsize": (9, 5), "at": (2, 3)},
}
REQUIRED = {"predictors": "rating", "pair_id": 0, "search_id": 0, "effect": 0.1}
# What a function needs besides, for the runs below or to be quick.
ALWAYS = {
    "contrasts": {"baseline": "unpaired"},
    "power": {"draws": 2, "groups": 2},
    "forgetting": {"at": (2, 3)},
}
# Arguments that a function refuses on purpose in this form, or that need another value there.
REFUSED = {
    ("plot_change_by_repetition", "pool"),
    ("plot_measures", "at"),
    ("plot_measures", "by"),
    ("power", "question"),
    ("compare", "along"),
    ("plot_compare", "along"),
}


@pytest.fixture(scope="module")
def runs(model, finished, tmp_path_factory):
    """Two rated runs with every stage, read once."""
    pairs = [{"x_id": 300 + n, "y_id": 400 + n, "rating": n % 2} for n in range(16)]
    options = EVERYTHING | {"groups": "-1:1:0.5", "measures": "drift", "head_scores": True}
    with nmph_db.connect(tmp_path_factory.mktemp("conformance") / "store.db") as db:
        made = [
            db.run(model, f"run {s}", pairs=pairs, seed=s, progress=False, **options)
            for s in (0, 1)
        ]
        yield read(made), read(finished)


def call(runs, name, **options):
    function, (rated, searched) = getattr(analysis, name), runs
    parameters = inspect.signature(function).parameters
    given = searched if "search_id" in parameters else rated[: 1 if "run" in parameters else 2]
    needed = {key: value for key, value in REQUIRED.items() if key in parameters}
    result = function(given, **needed | ALWAYS.get(name.removeprefix("plot_"), {}) | options)
    table = result.table if name.startswith("plot_") else result
    assert (
        isinstance(table, pd.DataFrame) and table.columns.is_unique and "warnings" in result.attrs
    )
    return result


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument(runs, name):
    _, *parameters = inspect.signature(getattr(analysis, name)).parameters.values()
    given = {
        each.name: not each.default if isinstance(each.default, bool) else EXAMPLES[each.name]
        for each in parameters
        if each.name not in (*REQUIRED, "options", "ax")
    }
    for argument in [each for each in given if (name, each) in REFUSED]:
        with pytest.raises(InputError):
            call(runs, name, **{argument: given.pop(argument)})
    # Half of them at a time, so that they also meet. Another name for `value` goes alone.
    aliases = [{each: given.pop(each)} for each in ("outcome", "measure") if each in given]
    for options in (*(dict(list(given.items())[half::2]) for half in (0, 1)), *aliases):
        call(runs, name, **options)
    if name.startswith("plot_"):
        try:
            call(runs, name, ax=Figure().subplots())
        except InputError as error:
            assert "one panel" in str(error)


@pytest.mark.slow
@pytest.mark.parametrize("value", ["accuracy", "target_rank", "to_criterion"])
def test_every_value_works_wherever_one_is_taken(runs, value):
    for name in FUNCTIONS:
        by_layer = name in ("plot_pair", "plot_change_by_layer")
        if "value" in inspect.signature(getattr(analysis, name)).parameters and not by_layer:
            call(runs, name, value=value)


def test_a_u_is_drawn_for_pooled_runs_and_for_correct_trials(run, other):
    pooled = analysis.plot_u_shape([run, other], pool=True, phase="encoding")
    assert pooled.table.n.tolist() == [len(pooled.axes[0].lines[0].get_xdata())] == [93 + 102]
    figure = analysis.plot_u_shape(run, correct_only=True)
    assert figure.table.q.equals(analysis.u_shape(run, correct_only=True).q)


def test_the_registry_names_only_shared_arguments_and_each_figure_is_offered(run):
    for each in ANALYSES.values():
        assert set(each.takes) <= set(SHARED)
        assert hasattr(analysis.RunPlots, each.name) == bool(each.draw and not each.several_runs)
