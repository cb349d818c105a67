"""Relations and figures of probes, against plain pandas and SciPy on `run.probes()`."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nmph_db
from nmph_db import analysis
from nmph_db.config import built_in_design
from nmph_db.errors import InputError, MissingDataError
from tests.analysis.pages import first_screen, page_of, section
from tests.helpers import nmph

QUIET = {"progress": False, "repetitions": "1-2"}


def cells_of(run, condition, layer=2):
    """A relation's rows, with `delta`."""
    name, relation = condition.split(":")
    rows = run.probes(name, layer=layer)
    first = rows.groupby(["pair_id", "cue", "response"]).similarity.transform("first")
    rows["delta"] = rows.similarity - first
    for kind in ("lag", "distance"):
        if relation.startswith(kind):
            return rows[rows[kind] == int(relation.removeprefix(kind))]
    listed = run.conditions[name].design.relations[relation]
    return rows[(rows.cue + " " + rows.response).isin(listed)]


def plain_test(runs, signs, value, points):
    """The estimate and its error, with each two participants' cells that share a word."""
    weighted = []
    for (run, condition), sign in zip(runs, signs, strict=True):
        rows = cells_of(run, condition).query("repetition in @points")
        apart = rows[value] - rows.groupby("repetition")[value].transform("mean")
        size = rows.groupby("pair_id")[value].transform("size")
        rows = rows.assign(term=sign * rows[value] / size, part=sign * apart / size)
        weighted.append(rows)
    rows = pd.concat(weighted)
    each = rows.groupby("pair_id").term.sum()
    ends = pd.concat(
        rows.assign(symbol=rows[end], word=rows[f"{end}_text"]) for end in ("cue", "response")
    )
    parts = ends.groupby(["pair_id", "symbol", "word"]).part.sum()
    parts -= parts.groupby("symbol").transform("mean")
    shared = sum(
        one * other for _, own in parts.groupby("word") for one, other in permutations(own, 2)
    )
    return each, np.sqrt(each.sem() ** 2 + max(shared, 0) / len(each) ** 2)


def test_participants_are_listed_as_drawn(lab, lists):
    assert lab.runs().set_index("name").strategy[lists.name] == "drawn"


def test_each_built_in_design_answers_its_own_question(lists):
    answers, widened = analysis.answers(lists).set_index("name"), 0
    asked = {
        "serial": ("lag+1", "lag-1", "share"),
        "chains": ("indirect", "foil", "share"),
        "ring": ("distance1", "distance2", "share"),
        "communities": ("within", "between", "similarity"),
    }
    assert set(answers.index) == set(asked) and set(answers.declared) == {"default"}
    for name, (one, other, value) in asked.items():
        sides = [(lists, f"{name}:{one}"), (lists, f"{name}:{other}")]
        each, error = plain_test(sides, (1, -1), value, [2, 3])
        assert answers.estimate[name] == pytest.approx(each.mean())
        assert answers.p[name] == pytest.approx(2 * stats.t.sf(abs(each.mean()) / error, 5))
        widened += error > each.sem()
    assert widened


@pytest.mark.parametrize("value", ["share", "logprob", "similarity", "delta"])
def test_means_and_tests_of_a_relation(lists, value):
    means = analysis.means(lists, value=value, condition="ring:distance2").set_index("repetition")
    test = analysis.change(lists, value=value, condition="ring:distance2", by_group=False).iloc[0]
    for row, points in ((means.loc[3], [3]), (test, [2, 3])):
        each, error = plain_test([(lists, "ring:distance2")], [1], value, points)
        assert row[["n", "mean", "sem"]].tolist() == pytest.approx([6, each.mean(), error], 1e-5)


def test_contrasts_and_power_take_relations(lists):
    table = analysis.contrasts(lists).set_index("condition")
    each, error = plain_test(
        [(lists, "serial:lag+1"), (lists, "serial:lag-1")], (1, -1), "share", [2, 3]
    )
    assert len(table) == 4
    assert table.loc["serial:lag+1", ["mean", "sem"]].tolist() == pytest.approx(
        [each.mean(), error]
    )
    power = analysis.power(lists, question="serial", effect=4 * error).iloc[0]
    level = 0.05 / 4 / (1 + 1 / 2 + 1 / 3 + 1 / 4)
    assert power.pilot_power == pytest.approx(stats.nct.sf(stats.t.isf(level / 2, 5), 5, 4))


def test_runs_on_the_same_lists_are_compared_and_pooled_by_participant(lists, lab, tiny_models):
    options = {
        "vocabulary": lists.provenance["vocabulary_source"],
        "as_words": True,
        "prefix": "Go.",
    }
    options |= {"multi_token": "mean", "participants": 6, "designs": "serial", "probe_layers": 2}
    other = lab.run(tiny_models("mistral"), "other lists", **options, **QUIET)
    again = lab.run(lists.config.model, "lists again", **options, **QUIET)
    each, error = plain_test(
        [(other, "serial:lag+1"), (lists, "serial:lag+1")], (1, -1), "share", [2]
    )
    row = analysis.compare([lists, other], condition="serial:lag+1").iloc[0]
    assert row[["n", "mean", "sem"]].tolist() == pytest.approx([6, each.mean(), error])
    asked = {"condition": "serial:lag+1", "by_group": False, "repetitions": 2}
    alone, pooled = (
        analysis.change(lists, **asked),
        analysis.change([lists, again], pool=True, **asked),
    )
    assert pooled[["n", "mean", "sem"]].values == pytest.approx(
        alone[["n", "mean", "sem"]].values, 1e-4
    )


@pytest.mark.parametrize("by_option", [True, False])
def test_a_lesion_is_one_case_against_its_shams(lab, model, by_option):
    serial, shams = built_in_design("serial"), ("sham", "sham2", "sham3")
    start = "serial_" * by_option
    if by_option:
        options = {"designs": "serial", "lesion": "1.0,2.1", "shams": 3}
    else:
        designs = [serial.replace(name=name, lesion=f"{name}:1.0,2.1") for name in shams]
        question = {"name": "cut", "condition": "lesioned:lag+1", "baseline": "sham:lag+1"}
        options = {"designs": [serial.replace(name="lesioned", lesion="1.0,2.1"), *designs]}
        options["questions"] = [question]
    run = lab.run(model, f"cut {by_option}", participants=3, **options, **QUIET)
    next_items = run.probes(repetition=2).query("lag == 1")
    means = next_items.groupby("condition", observed=True).share.mean()
    silenced = run.lesions().groupby("condition", observed=True)[["block", "head"]]
    heads = silenced.apply(lambda own: str(own.values))
    assert heads[start + "lesioned"] == heads["lesioned"]
    others = means[heads[[start + name for name in shams]].drop_duplicates().index]
    difference = means[start + "lesioned"] - others.mean()
    t = difference / (others.std() * np.sqrt(1 + 1 / len(others)))
    answer = analysis.answers(run).iloc[0]
    assert answer.declared == ("default" if by_option else "before")
    expected = [difference, 2 * stats.t.sf(abs(t), len(others) - 1)]
    assert [answer.estimate, answer.p] == pytest.approx(expected)


def test_the_matrix_and_the_curve_show_plain_means(lists):
    figure, rows = lists.plot.probes("serial"), lists.probes("serial", layer=1)
    symbols = [f"w{n}" for n in range(1, 13)]
    plain = rows.query("repetition == 3").pivot_table("share", "cue", "response")
    drawn = figure.axes[0].collections[0].get_array().filled(np.nan)
    assert np.allclose(drawn, plain.loc[symbols, symbols], equal_nan=True)
    by_lag = rows.groupby(["repetition", rows.lag > 0, "lag"]).share.mean()
    points = np.vstack([line.get_xydata() for line in figure.axes[1].lines[:-1]])
    assert np.allclose(points, by_lag.droplevel([0, 1]).reset_index().astype(float))
    assert figure.axes[1].lines[-1].get_ydata()[0] == pytest.approx(1 / 11)


def test_a_map_is_classical_scaling_with_the_graphs_edges(lists):
    figure = lists.plot.probes("ring", show="map", layer=1)
    for ax, (point, own) in zip(figure.axes, figure.table.groupby("repetition"), strict=True):
        mean = lists.probes("ring", point, 1).pivot_table("similarity", "cue", "response")
        squared = 2 - 2 * mean.loc[own.item, own.item].fillna(1).to_numpy()
        inner = -(squared - squared.mean(0) - squared.mean(1)[:, None] + squared.mean()) / 2
        left, sizes, right = np.linalg.svd(inner)
        places = own[["across", "up"]].to_numpy()
        assert np.allclose(places @ places.T, left[:, :2] * sizes[:2] @ right[:2], atol=1e-6)
        assert own.explained.iloc[0] == pytest.approx(sizes[:2].sum() / sizes.sum())
        edges = {frozenset(map(tuple, line.get_xydata())) for line in ax.lines}
        assert edges == {frozenset(map(tuple, places[[n - 1, n]])) for n in range(10)}


@pytest.mark.parametrize(
    "options",
    [
        {"condition": "chains", "value": "logprob", "repetitions": "2"},
        {"condition": "communities", "show": "relations", "value": "delta", "layer": "early"},
        {"condition": ["ring", "communities"], "at": 2, "value": "similarity"},
        {"show": "matrix", "at": 1, "value": "delta"},
    ],
)
def test_the_figure_takes_its_arguments(lists, options):
    table = lists.plot.probes(**options).table
    assert set(table.value) == {options["value"]} and table["mean"].notna().all()
    assert table.repetition.max() == options.get("at", 2 if "repetitions" in options else 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda run: run.plot.probes("serail"), "serial"),
        (lambda run: run.plot.probes("serial", show="map"), "walk"),
        (lambda run: run.plot.probes(at=7), "1-3"),
        (lambda run: run.plot.probes(value="similarity", layer=3), "probe_layers"),
        (lambda run: analysis.means(run, condition="serial"), r"serial:lag\+1"),
        (lambda run: analysis.means(run, condition="ring:distance1", value="correct"), "share"),
        (lambda run: analysis.means(run, value="share"), "design that probes"),
        (lambda run: analysis.power(run, 0.1, condition="ring:distance1"), "question"),
        (lambda run: run.ask(name="q", condition="serial:lag+12", test="change"), "lag-11"),
        (lambda run: run.ask(name="q", condition="serial:lag+1", test="u_shape"), "neither x"),
        (lambda run: analysis.regress(run, "x_tokens", condition="serial:lag+1"), "neither x"),
        (lambda run: analysis.u_shape(run, condition="serial:lag+1"), "neither x"),
    ],
)
def test_refusals_name_their_cause(lists, call, cause):
    with pytest.raises(InputError, match=cause):
        call(lists)


def test_a_run_that_only_probes_is_reported_as_that(lists, lab, tmp_path):
    page = page_of(lists, tmp_path)
    assert "6 participants" in first_screen(page) and '"Go."' in first_screen(page)
    saved = {path.stem for path in (tmp_path / "tables").iterdir()}
    assert {"probes_serial", "probes_ring_map", "probes_communities_relations"} <= saved
    assert {name.split("_")[0] for name in saved} == {"answers", "probes"}
    prompt = lists.prompts(0, 2, "serial", text=True)[0]
    methods = section(page, "Methods")
    assert " ".join(prompt[len(lists.opening) :]) in methods and "In paired" not in methods
    shown = nmph("show", lists.name, "--db", lab.url).out
    assert "serial:lag+1" in shown and "similarity_group" not in shown


def test_a_run_with_no_probes_yet_says_so(lab, model, tmp_path):
    run = lab.submit(model, "queued", participants=2, designs="ring", repetitions="1-2")
    assert analysis.answers(run).outcome.tolist() == ["untested"]
    assert "nmph resume queued" in page_of(run, tmp_path)
    with pytest.raises(MissingDataError):
        run.plot.probes()


def test_ones_own_designs_with_shuffled_lists_and_fixed_words(lab, model, tmp_path):
    study = [{"items": [f"w{n}" for n in range(1, 7)], "order": "shuffled"}]
    some = nmph_db.Design(name="some", study=study, probe="w1 w2 w3")
    edges = ["' cat' ' dog'", "' dog' ' moon'", "' moon' ' the'"]
    walk = {"name": "$w$", "study": [{"items": edges, "order": "walk"}]}
    walk["probe"] = "' cat' ' dog' ' moon' ' the'"
    bare = {"name": "bare", "study": "x a y", "probe": "all"}
    run = lab.run(model, "own", participants=8, designs=[some, walk, bare], **QUIET)
    curve = run.plot.probes("some", show="curve", at=2).table.set_index("lag")
    each = run.probes("some", 2).groupby(["lag", "pair_id"]).share.mean().groupby("lag")
    assert np.allclose(curve[["n", "mean"]].sort_index(), each.agg(["size", "mean"]))
    run.ask(name="lags", condition="some:lag+1", baseline="some:lag+2")
    answer, lags = analysis.answers(run, "lags"), run.probes("some", 2).groupby("pair_id").lag
    both = lags.agg(lambda own: {1, 2} <= set(own)).sum()
    assert answer.n[0] == both < 8
    assert any(f"{both} of 8" in said and "some:lag+2" in said for said in answer.attrs["warnings"])
    # The words are the same for all, and each participant has its own walk.
    row = analysis.contrasts(run, condition="$w$:distance1", baseline="$w$:distance2").iloc[0]
    near, far = (
        run.probes("$w$", 2).query(f"distance == {n}").groupby("pair_id").share.mean()
        for n in (1, 2)
    )
    assert row.p == pytest.approx(stats.ttest_rel(near, far).pvalue)
    assert "<img" in section(page_of(run, tmp_path), "Probes")


def test_runs_that_differ_in_a_relation_are_told_its_cells(lab, model):
    runs = []
    for cell in ("w1 w2", "w1 w3"):
        design = {"name": "own", "study": "w1 w2 w3", "probe": "all", "relations": {"to": [cell]}}
        runs.append(lab.run(model, cell, participants=2, designs=[design], **QUIET))
    with pytest.raises(InputError, match=r"'w1 w2'\].*'w1 w3'\]"):
        analysis.compare(runs, condition="own:to")


def test_the_methods_count_alike_shams_once_and_give_head_scores_no_prefix(lab, model, tmp_path):
    options = {"designs": "serial", "lesion": "1.0", "shams": 6, "prefix": "Go."}
    run = lab.run(model, "alike", participants=2, **options, **QUIET)
    silenced = run.lesions().set_index("condition").filter(like="serial_sham", axis=0)
    different = len(silenced[["block", "head"]].drop_duplicates())
    methods = section(page_of(run, tmp_path), "Methods")
    assert different < 6 and f"only {different} different" in methods
    assert "but those that scored heads" in methods
