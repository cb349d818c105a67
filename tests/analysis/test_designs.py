"""Conditions, values, contrasts, measures and lesions, on a tiny model's real rows."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nmph_db
from nmph_db import analysis
from nmph_db.errors import InputError, MissingDataError
from tests.analysis import direct
from tests.analysis.pages import first_screen, page_of, section
from tests.analysis.synthetic import Synthetic
from tests.analysis.test_figures import drawn

PINNED = {"consolidation": 3}
MINE = {"name": "mine $x$", "study": [{"items": ["x y"], "times": 2}, {"items": ["x a ?"]}]}


@pytest.fixture(scope="module")
def rich(model, tmp_path_factory):
    with nmph_db.connect(tmp_path_factory.mktemp("rich") / "store.db") as db:
        yield db.run(
            model,
            "rich",
            strategy="screen",
            groups="0:0.8:0.2",
            layer=1,
            per_group=5,
            repetitions="1-4,9",
            interference_sample=0,
            designs=["random", "list", "list_apart", MINE],
            design_repetitions="2,4,9",
            measures=["drift", "prediction"],
            lesion="induction:1",
            shams=1,
            progress=False,
        )


def plain(run, value, condition, layer=1):
    """Pair × repetition, for pairs of two tokens. Change is worked out here."""
    if value in ("delta", "similarity"):
        rows, column = run.similarities(layer, condition=condition), "similarity"
    elif value in ("correct", "target_logprob"):
        rows, column = run.trials(condition), value
    else:
        rows, column = run.measures(value, layer, condition=condition), "value"
    table = rows.pivot(index="pair_id", columns="repetition", values=column).astype(float)
    table = table[table.index.isin(run.pairs().query("x_id != y_id").pair_id)]
    return table.sub(table[1], axis=0) if value == "delta" else table


@pytest.mark.parametrize("value", ["delta", "similarity", "target_logprob", "y_drift"])
def test_contrasts_equal_plain_tests_of_the_differences(rich, value):
    table = analysis.contrasts(rich, value=value, phases=PINNED)
    assert set(zip(table.condition, table.baseline, strict=True)) == {
        ("paired", "random"),
        ("list", "list_apart"),
        ("lesioned", "sham"),
        ("lesioned", "paired"),
        (MINE["name"], "paired"),
    }
    expected = []
    for row in table.itertuples():
        points = {"encoding": [2], "consolidation": [4, 9]}[row.phase]
        sides = [plain(rich, value, c)[points].mean(axis=1) for c in (row.condition, row.baseline)]
        difference = (sides[0] - sides[1]).dropna()
        pairs = rich.pairs().join(difference.rename("value"), on="pair_id", how="inner")
        mean, (error, df) = difference.mean(), direct.mean_error(pairs, "value")
        margin, p = stats.t.isf(0.025, df) * error, 2 * stats.t.sf(abs(mean) / (error or 1), df)
        expected.append((len(pairs), mean, mean - margin, mean + margin, p))
    found = table[["n", "mean", "ci_low", "ci_high", "p"]]
    tested = table.p.notna()
    assert tested.sum() >= 6
    assert np.allclose(found[tested], np.array(expected)[tested], atol=1e-7)
    assert np.allclose(table.q[tested], stats.false_discovery_control(table.p[tested], method="by"))
    words = {"integration", "differentiation"} if value == "delta" else {"higher", "lower"}
    assert set(table.effect) <= words | {"none", "untested"}


def test_any_two_conditions_can_be_contrasted(rich):
    table = analysis.contrasts(rich, condition="list", baseline="random", phases=PINNED)
    difference = plain(rich, "delta", "list")[2] - plain(rich, "delta", "random")[2]
    assert table["mean"][0] == pytest.approx(difference.mean())
    assert table.question[0] == "Does list differ from random?"
    assert set(analysis.contrasts(rich, baseline="paired").condition) == {"lesioned", MINE["name"]}


def test_a_condition_has_its_own_start(rich):
    ax = analysis.plot_u_shape(rich, condition="list_apart", phases=PINNED, phase="encoding").axes[
        0
    ]
    start, change = (plain(rich, value, "list_apart") for value in ("similarity", "delta"))
    assert np.allclose(ax.lines[0].get_xydata().T, [start[1], change[2]])
    assert "list_apart (layer 1)" in ax.get_xlabel() and "list_apart" in ax.get_ylabel()


def test_a_rise_in_accuracy_is_no_integration(run):
    options = {"value": "correct", "baseline": "novel"}
    table = analysis.change(run, **options, by_group=False)
    assert set(table.effect) == {"higher"}
    assert table["mean"][2] == pytest.approx(
        direct.trials(run).query("repetition == 50").correct.mean()
    )
    assert analysis.plot_change(run, **options).axes[0].get_ylabel() == "Accuracy, paired − novel"
    assert "differentiates" not in analysis.u_shape(run, **options)
    assert analysis.robustness(run, **options).holds.any()


def test_phases_can_come_from_another_condition(store):
    made = Synthetic(store, "lists", designs="list", design_repetitions="2,3,10,30")
    slow = made.trials(made.pairs, "list", [1, 2, 3, 10, 30])
    slow.correct[:, 3:] = True
    run = made.write(*made.pairs, made.trials(made.pairs), slow).run
    table = analysis.change(run, phases=analysis.phases(run, condition="list"), by_group=False)
    assert dict(zip(table.phase, table.repetitions, strict=True)) == {
        "encoding": "2,3,10",
        "consolidation": "30",
    }
    assert analysis.change(run, condition="list", by_group=False).repetitions[0] == "2,3"
    assert analysis.phase_table(run, condition="list").consolidation_start[0] == 30


def test_which_item_moved(rich):
    row = analysis.change(
        rich, value="x_drift", minus="y_drift", by_group=False, identical=False, phases=PINNED
    ).iloc[1]
    x, y = (
        plain(rich, value, "paired")[[3, 4, 9]].mean(axis=1) for value in ("x_drift", "y_drift")
    )
    pairs = rich.pairs().join((x - y).rename("value"), on="pair_id", how="inner")
    expected = (x - y).mean(), *direct.mean_error(pairs, "value")
    assert (row["mean"], row["sem"], row.df) == pytest.approx(expected)


def test_figures_of_contrasts_accuracy_and_measures(rich):
    table = analysis.contrasts(rich, phases=PINNED).query("phase == 'consolidation'")
    (ax,) = rich.plot.contrasts(phases=PINNED, phase="consolidation").axes
    assert np.allclose(ax.lines[0].get_xdata(), table["mean"])
    bars = [bar[:, 0] for bar in ax.collections[0].get_segments() if len(bar)]
    assert np.allclose(bars, table[["ci_low", "ci_high"]].dropna())
    labels = [" ".join(label.get_text().split()) for label in ax.get_yticklabels()]
    assert labels == (table.condition + " − " + table.baseline + " " + table.question).tolist()
    x, y, prediction = rich.plot.means(value=["x_drift", "y_drift", "prediction_overlap"]).axes
    assert drawn(x, plain(rich, "x_drift", "paired").mean())
    assert drawn(y, plain(rich, "y_drift", "paired").mean())
    assert drawn(prediction, plain(rich, "prediction_overlap", "paired", -1).mean())
    (ax,) = rich.plot.means(value="x_drift", layer=2, condition="sham").axes
    assert drawn(ax, plain(rich, "x_drift", "sham", 2).mean())


def test_accuracy_overlays_conditions(run):
    (ax,) = analysis.plot_accuracy(run, condition=["paired", "novel"]).axes
    for condition, line in zip(["paired", "novel"], ax.lines, strict=True):
        rows = run.trials(condition, source="searched").merge(run.pairs()).query("x_id != y_id")
        expected = rows.groupby("repetition").correct.mean()
        assert np.allclose(line.get_xydata(), expected.reset_index())


def test_head_maps_mark_the_lesions(rich):
    for ax, score in zip(rich.plot.heads().axes, ["induction", "previous_token"], strict=False):
        expected = rich.head_scores().pivot(index="block", columns="head", values=score)
        assert np.allclose(ax.collections[0].get_array(), expected)
        marks = [line.get_xydata().tolist() for line in ax.lines]
        assert marks == [[[row.head, row.block]] for row in rich.lesions().itertuples()]


def test_a_report_spells_designs_measures_and_lesions(rich, tmp_path):
    page = page_of(rich, tmp_path)
    methods, ((_, *real), (_, *sham)) = section(page, "Methods"), rich.lesions().to_numpy()
    (prompt,) = rich.prompts(rich.pairs().pair_id[0], 2, MINE["name"], text=True)
    for fact in (
        *("“x y” 2 times, then “x a ?” r − 1 times", "“f x” and “f y”", "at r = 1, 2, 4, 9."),
        *(f"{real[0]}.{real[1]} (block.head", f"{sham[0]}.{sham[1]} (block.head"),
        *(f"at layer {rich.model.layers} only, prediction_overlap", " ".join(prompt[1:])),
    ):
        assert fact in methods
    for title in ("Designs", "Measures and heads"):
        assert "<img" in section(page, title)
    saved = pd.read_csv(tmp_path / "tables" / "contrasts.csv")
    assert np.allclose(saved["mean"], analysis.contrasts(rich)["mean"])


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (lambda run: analysis.change(run, baseline="list_apart"), "--designs list_apart"),
        (lambda run: analysis.change(run, value="x_norm"), "--measures norm"),
        (lambda run: analysis.plot_accuracy(run, condition="sham"), "--lesion induction:5"),
        (analysis.plot_heads, "--head-scores"),
        (analysis.contrasts, "--control"),
    ],
)
def test_missing_data_names_the_command(bare, call, options):
    with pytest.raises(MissingDataError) as caught:
        call(bare)
    command = shlex.split(str(caught.value).partition("with: ")[2])
    assert command == ["nmph", "extend", "it's bare", *options.split()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"value": "prediction_overlap", "layer": 1}, "only at layer"),
        ({"value": "x_drfit"}, "Did you mean 'x_drift'"),
        ({"value": ["delta"]}, "one name"),
        ({"value": "correct", "layer": "all"}, "does not differ by layer"),
        ({"condition": "lits"}, "Did you mean 'list'"),
        ({"condition": ["list"]}, "one name"),
        ({"condition": "list", "baseline": "list"}, "another condition"),
        ({"condition": "list", "repetitions": 3}, "--design-repetitions 1-4,9"),
    ],
)
def test_refusals_name_the_cause(rich, options, cause):
    with pytest.raises(InputError, match=cause):
        analysis.change(rich, **options)


def test_one_name_for_two_designs_is_not_pooled(store):
    runs = [
        Synthetic(store, study, designs={"name": "mine", "study": study}, seed=seed).fill()
        for seed, study in enumerate(["x y a", "y x a"])
    ]
    with pytest.raises(InputError, match="designs called mine"):
        analysis.contrasts(runs, pool=True)
    assert analysis.contrasts(runs).run.tolist() == ["x y a"] * 3 + ["y x a"] * 3


@pytest.mark.slow
def test_a_report_can_be_written_while_an_extension_waits(rich, odd, tmp_path):
    with nmph_db.connect(tmp_path / "copy.db") as db:
        rich.copy_to(db)
        more = {"designs": "spaced", "measures": "norm", "repetitions": 12, "control": True}
        run = db["rich"].extend(queue=True, **more)
        page = page_of([run, odd["queued"], odd["one pair"]], tmp_path)
    assert "nmph resume rich" in first_screen(page)
    for waiting in ("In spaced", "x_norm", "9, 12"):
        assert waiting not in section(page, "Methods")
    assert analysis.answers(rich, "paired_vs_random").ask[0] in first_screen(page)
