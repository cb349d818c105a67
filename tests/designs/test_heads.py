"""Head scores, lesions and vectors against plain passes."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import nmph_db
from nmph_db import Design, InputError
from nmph_db.experiment.lesions import choose_heads, scoring_prompts
from nmph_db.records import HeadScore
from nmph_db.runner.working import stages
from tests import tiny
from tests.compute.plain import Plain, cosine
from tests.designs.by_the_book import assert_trials, compared
from tests.designs.conftest import QUICK
from tests.helpers import assert_same_results

PROJECTIONS = {
    "llama": "model.layers.{}.self_attn.o_proj",
    "mistral": "model.layers.{}.self_attn.o_proj",
    "gemma2": "model.layers.{}.self_attn.o_proj",
    "gpt2": "transformer.h.{}.attn.c_proj",
    "gpt_neox": "gpt_neox.layers.{}.attention.dense",
}
ZEROED = {"name": "zeroed", "study": "x y ?", "lesion": ["0.1", "2.0", "2.3"], "ablation": "zero"}


@pytest.fixture(scope="module", params=PROJECTIONS)
def lesioned(request, tmp_path_factory, tiny_models):
    name, home = request.param, tmp_path_factory.mktemp("heads")
    # Gemma-2's heads are wider than its hidden size over their number.
    folder = (
        tiny.make_model(home / "m", name, head_dim=12) if name == "gemma2" else tiny_models(name)
    )
    options = {"lesion": "induction:3", "designs": [ZEROED, "lesioned_apart"], "measures": "drift"}
    run = nmph_db.connect(home / "store.db").run(folder, **QUICK | options)

    def plain():
        network = Plain(folder).network
        return network, [network.get_submodule(PROJECTIONS[name].format(n)) for n in range(4)]

    network, projections = plain()
    prompts, inputs = torch.tensor(scoring_prompts(run.token_ids("words"), 0, 0)), []
    for projection in projections:
        projection.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    with torch.no_grad():
        attention = torch.stack(network(prompts, output_attentions=True).attentions)
    means = [each[:, 1:].mean((0, 1)).view(4, -1) for each in inputs]
    return SimpleNamespace(run=run, plain=plain, prompts=prompts, attention=attention, means=means)


def test_scores_are_the_mean_attention(lesioned):
    assert lesioned.prompts.shape == (32, 101)
    assert all(len(set(p[1:51])) == 50 and p[1:51] == p[51:] for p in lesioned.prompts.tolist())
    scores = lesioned.run.head_scores()
    for name, back in (("induction", 49), ("previous_token", 1)):
        attended = torch.stack([lesioned.attention[..., at, at - back] for at in range(51, 101)])
        np.testing.assert_allclose(scores[name], attended.mean((0, 2)).flatten(), atol=1e-6)
    chosen = lesioned.run.lesions().set_index("condition")
    highest = scores.nlargest(3, "induction").sort_index()[["block", "head"]].values.tolist()
    assert chosen.loc["lesioned"].values.tolist() == highest
    assert not {*map(tuple, highest)} & {*map(tuple, chosen.loc["sham"].values)}


def test_zeroing_equals_a_model_without_those_inputs(lesioned):
    run, (network, projections) = lesioned.run, lesioned.plain()
    width = lesioned.means[0].shape[1]
    for block, head in ((0, 1), (2, 0), (2, 3)):
        weight = projections[block].weight.data
        by_input = weight.T if isinstance(projections[block], torch.nn.Linear) else weight
        by_input[head * width : (head + 1) * width] = 0
    assert_trials(run, network, "zeroed", partial(run.prompts, condition="zeroed"), [0, 4])


@pytest.mark.parametrize("condition", ["lesioned", "sham", "lesioned_apart", "paired"])
def test_mean_ablation_equals_a_plain_hook(lesioned, condition):
    run, (network, projections) = lesioned.run, lesioned.plain()

    def replace(block, head, module, given):
        heads = given[0].unflatten(-1, (4, -1)).clone()
        heads[:, :, head] = lesioned.means[block][head]
        return heads.flatten(-2)

    for row in run.lesions().query("condition == @condition").itertuples():
        projections[row.block].register_forward_pre_hook(partial(replace, row.block, row.head))
    assert_trials(run, network, condition, partial(run.prompts, condition=condition), [2])
    vectors = run.vectors(2, 3, [4, 1], condition).to_numpy()
    expected, _, _ = compared(network, run.prompts(2, 3, condition))
    np.testing.assert_allclose(vectors, torch.stack(expected, 1)[[1, 4]].flatten(0, 1), atol=1e-4)


def test_verify_covers_heads_lesions_and_measures(lesioned, url):
    lesioned.run.copy_to(url)
    with nmph_db.connect(url) as db:
        (run,) = db
        assert run.verify(samples=2).passed
        for table, column in (("measures", "value"), ("head_scores", "induction")):
            db.sql(f"update {table} set {column} = {column} + 0.01", write=True)
        db.sql("delete from lesions where condition = 'zeroed' and block = 0", write=True)
        failed = set(run.verify(samples=2).table.query("not passed").quantity)
        assert {"x_drift", "head score", "zeroed similarity"} <= failed
        assert "lesioned similarity" not in failed


def scores_with(highest):
    return [HeadScore(b, h, float((b, h) in highest), 0, b"") for b in range(4) for h in range(4)]


def test_ties_go_to_the_lower_head_and_a_full_block_borrows_from_the_nearest():
    def heads(lesion, scores, seed=0):
        return choose_heads(Design(name="cut", study="x y", lesion=lesion), scores, seed)

    scores = scores_with([(2, 0), (2, 1), (2, 3), (1, 2)])
    assert [h[1:3] for h in heads("induction:5", scores)] == [
        (0, 0),
        (1, 2),
        (2, 0),
        (2, 1),
        (2, 3),
    ]
    sham = heads("sham:induction:4", scores)
    assert sorted((h.block, h.stands_for_block) for h in sham) == [(1, 1), (1, 2), (1, 2), (2, 2)]
    assert {h[1:3] for h in sham} == {(1, 0), (1, 1), (1, 3), (2, 2)}
    assert len({heads("sham:0.0", scores, seed)[0].head for seed in range(20)}) == 3


def test_a_borrowed_head_is_reported_and_a_lesion_extends_a_run(db, model):
    at_once = db.run(model, "at once", lesion="1.0,1.1,1.2", **QUICK)
    assert sum("Block 1 has too few other heads" in text for text in at_once.warnings()) == 1
    later = db.run(model, "later", **QUICK).extend(lesion=[(1, 0), (1, 1), (1, 2)], progress=False)
    assert_same_results(later, at_once)
    with pytest.raises(InputError, match="a lesion of its own"):
        later.extend(lesion="0.0")


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("mamba", {"lesion": "induction:1"}, "no attention heads"),
        ("mamba", {"head_scores": True}, "no attention heads"),
        ("llama", {"lesion": "4.0"}, "no head 4.0"),
        ("llama", {"lesion": "induction:9"}, "needs 18 heads"),
        ("llama", {"lesion": "copying:2"}, "is not heads such as"),
        ("llama", {"lesion": [1.10]}, "in quotes"),
        ("llama", {"ablation": "zero"}, "needs the option lesion"),
    ],
)
def test_refusals_come_before_any_work(db, tiny_models, architecture, options, message):
    with pytest.raises(InputError, match=message):
        db.run(tiny_models(architecture), **QUICK | options)
    assert db.runs().empty


@pytest.mark.parametrize("mishap", [KeyboardInterrupt, RuntimeError])
def test_a_lesion_leaks_into_no_other_work(db, model, monkeypatch, mishap):
    intact, plain = db.run(model, "intact", **QUICK), stages.run_trials
    vectors = intact.vectors()

    def fail_when_lesioned(model, metric, designs, *rest):
        batches = plain(model, metric, designs, *rest)
        if designs[0].lesion:
            with ThreadPoolExecutor(1) as thread:  # even one that does not wait its turn
                other = thread.submit(plain, model, metric, designs, *rest).result()
            expected = intact.similarities().similarity
            np.testing.assert_allclose(other[0].similarity.ravel(), expected, atol=1e-5)
            assert np.abs(batches[0].similarity.ravel() - expected).max() > 0.01
            raise mishap("planned")
        return batches

    monkeypatch.setattr(stages, "run_trials", fail_when_lesioned)
    with pytest.raises((KeyboardInterrupt, nmph_db.ComputeError), match="planned"):
        db.run(model, "cut", lesion="0.0,0.1", ablation="zero", **QUICK)
    assert intact.vectors().equals(vectors)
    assert_same_results(db.run(model, "after", **QUICK), intact, tolerance=0)


@pytest.mark.parametrize("metric", ["cosine", "standardized"])
def test_vectors_are_labelled_and_give_the_stored_similarities(db, model, metric):
    run = db.run(model, designs="list_apart,blocked", metric=metric, **QUICK)
    vectors = run.vectors(condition=None, standardized=metric == "standardized")
    assert vectors.index.names == ["condition", "pair_id", "repetition", "layer", "token"]
    x, y = (vectors.xs(token, level="token") for token in "xy")
    stored = run.similarities(condition=None).set_index(x.index.names).similarity.loc[x.index]
    assert len(stored) == 3 * 6 * 4 * 5
    np.testing.assert_allclose(
        cosine(torch.tensor(x.values), torch.tensor(y.values)), stored, atol=2e-5
    )
    raw, _, _ = compared(Plain(model).network, run.prompts(1, 3))
    np.testing.assert_allclose(run.vectors(1, 3, 2, "paired"), [raw[0][2], raw[1][2]], atol=1e-5)


def test_a_cosine_run_standardises_as_a_standardised_one_would(db, model):
    runs = [db.run(model, metric, metric=metric, **QUICK) for metric in ("cosine", "standardized")]
    np.testing.assert_allclose(
        *(run.vectors(layer=2, standardized=True) for run in runs), atol=1e-5
    )


def test_too_many_vectors_are_refused_with_their_size(db, model, monkeypatch):
    run = db.run(model, **QUICK)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2_000_000))
    with pytest.raises(InputError, match=r"15,000 vectors of 32 dimensions take 1\.92 MB"):
        run.vectors(repetition=range(1, 251))
    for wrong in ({"pair_id": 99}, {"condition": "list"}, {"repetition": 300}, {"layer": []}):
        with pytest.raises(InputError):
            run.vectors(**wrong)


@pytest.mark.slow
def test_gpt2_has_its_known_heads(db):
    run = db.run("openai-community/gpt2", head_scores=True, **QUICK | {"repetitions": 1})
    scores = run.head_scores().set_index(["block", "head"])
    assert set(scores.induction.nlargest(5).index) == {(5, 5), (6, 9), (5, 1), (7, 10), (7, 2)}
    assert scores.previous_token.idxmax() == (4, 11) and scores.previous_token.max() > 0.98
