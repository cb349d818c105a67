"""Every fast path against plain forward passes, on tiny models."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from transformers import AutoModel

from nmph_db import ComputeError
from nmph_db.experiment.interference import measure_interference, survey_cue
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.plain import PlainPasses
from nmph_db.experiment.scoring import Scorer
from nmph_db.lm import attention, kernels
from tests import tiny
from tests.compute.plain import Plain, casts_of, cosine, load_fast, trials_of

PAIRS = [[0, 300, 410, 520, 530], [1, 350, 350, 600, 300], [2, 300, 640, 333, 444]]
SAMPLE = np.array([290, 350, 377, 410, 455, 501, 590, 620])
CLOSE = {"atol": 2e-5, "rtol": 0}
TRANSFORMERS = ["llama", "mistral", "gemma2", "gpt2", "gpt_neox"]
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "factor": 32.0,
    "short_factor": [1.0] * 4,
    "long_factor": [6.0] * 4,
    "original_max_position_embeddings": 16,
}
HAS = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
CASES = [
    *((name, "cpu") for name in [*TRANSFORMERS, "bloom", "mamba"]),
    *((name, "onednn") for name in TRANSFORMERS if torch.backends.mkldnn.is_available()),
    *(
        pytest.param((name, device), marks=pytest.mark.gpu)
        for device in filter(HAS.get, HAS)
        for name in [*TRANSFORMERS, "bloom", "mamba"]
    ),
]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def both(request, tiny_models):
    """Both CPU libraries are tested, whichever this processor would get."""
    name, place = request.param
    with patch.object(kernels, "prefers_onednn", return_value=place == "onednn"):
        fast = load_fast(tiny_models(name), place.replace("onednn", "cpu"))
    assert ("oneDNN products" in fast.fast_paths) == (place == "onednn")
    return fast, Plain(tiny_models(name))


def assert_trials_match(fast, plain, grid, condition):
    pairs = PAIRS if condition != "paired" else [pair[:3] for pair in PAIRS]
    batches = trials_of(fast, pairs, grid, condition)
    assert sorted(r for batch in batches for r in batch.repetitions) == grid
    for batch in batches:
        for row, (_, x, y, u, v) in enumerate(PAIRS):
            before = {"paired": [x, y], "novel": [u, v], "unpaired": [x, u, y, v]}[condition]
            for column, repetition in enumerate(batch.repetitions):
                prompt, at = [*before * (repetition - 1), x, y], (row, column)
                logits = plain.last_two(*prompt)[2]
                np.testing.assert_allclose(batch.similarity[at], plain.similarity(*prompt), **CLOSE)
                assert batch.predicted_id[at] == logits.argmax().item()
                assert batch.correct[at] == (logits.argmax().item() == y)
                assert abs(batch.target_logprob[at] - logits.log_softmax(0)[y].item()) < 1e-4
                best, worst = (int((logits > logits[y] + gap).sum()) + 1 for gap in (1e-5, -1e-5))
                assert best <= batch.target_rank[at] < worst


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_get_the_fast_paths(tiny_models, name):
    assert load_fast(tiny_models(name)).fast_paths[:2] == [
        "reading layers by hooks",
        "sharing prefixes",
    ]


def test_a_state_space_model_falls_back_and_says_so(tiny_models, caplog):
    assert not load_fast(tiny_models("mamba")).shares_prefixes
    assert "runs without sharing prefixes" in caplog.text


@pytest.mark.parametrize("condition", ["paired", "novel", "unpaired"])
def test_trials_also_beyond_a_sliding_window(both, condition):
    assert_trials_match(*both, [1, 2, 3, 5, 12, 70], condition)


@pytest.mark.parametrize("name", ["mistral", "gemma2", "llama"])
def test_attention_in_many_blocks(tiny_models, monkeypatch, name):
    monkeypatch.setattr(attention, "_SCORES_PER_HEAD", 64)
    folder = tiny_models(name)
    assert_trials_match(load_fast(folder), Plain(folder), [1, 2, 9, 30], "unpaired")


def test_the_sliding_window_changes_these_results(tiny_models):
    windowed, unbounded = Plain(tiny_models("mistral")), Plain(tiny_models("mistral"))
    unbounded.network.config.sliding_window = None
    prompt = [300, 410] * 12
    assert np.abs(windowed.similarity(*prompt) - unbounded.similarity(*prompt)).max() > 1e-3


@pytest.mark.parametrize("condition", ["paired", "novel"])
def test_positions_that_depend_on_the_length_of_the_pass(tmp_path, condition):
    folder = tiny.make_model(tmp_path, rope_parameters=LONGROPE)
    assert_trials_match(load_fast(folder), Plain(folder), [1, 3, 7, 8, 20], condition)


@pytest.mark.parametrize("name", [*TRANSFORMERS, "bloom", "mamba", "longrope"])
def test_verify_feeds_a_long_prompt_in_pieces_where_that_is_exact(
    tiny_models, tmp_path, monkeypatch, name
):
    monkeypatch.setattr("nmph_db.experiment.plain.PIECE_TOKENS", 12)
    is_longrope = name == "longrope"
    folder = (
        tiny.make_model(tmp_path, rope_parameters=LONGROPE) if is_longrope else tiny_models(name)
    )
    plain, lengths = Plain(folder), []
    expected = plain.similarity(*[300, 410] * 20)
    plain.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, arguments: lengths.append(arguments[0].shape[1])
    )
    cue, target = PlainPasses(plain.network, None).read([0, *[300, 410] * 20])
    found = cosine(*(torch.tensor(np.array(token.states)) for token in (cue, target)))
    np.testing.assert_allclose(found, expected, **CLOSE)
    assert lengths == ([41] if name in ("mamba", "longrope") else [11, 10, 10, 10])


@pytest.mark.parametrize("condition", ["paired", "novel"])
def test_a_dense_grid_is_judged_in_pieces(both, monkeypatch, condition):
    monkeypatch.setattr("nmph_db.lm.forward.PREDICTIONS_AT_ONCE", 2)
    assert_trials_match(*both, [1, 2, 3, 4, 5], condition)


@pytest.mark.parametrize("layer", [0, 1, 3, 4])
def test_candidates_and_supplied_pairs(both, layer):
    fast, plain = both
    scorer, cues = Scorer(fast, Metric(), layer), [300, 410]
    expected = [[plain.similarity(x, y)[layer] for y in SAMPLE] for x in cues]
    np.testing.assert_allclose(scorer.candidates(cues, np.stack([SAMPLE] * 2)), expected, **CLOSE)
    np.testing.assert_allclose(scorer.pairs([(300, y) for y in SAMPLE]), expected[0], **CLOSE)


@pytest.mark.parametrize("layer", [0, 2, 4])
def test_search_gradient(both, layer):
    fast, plain = both
    pairs = [(300, 410), (520, 333)]
    together = Scorer(fast, Metric(), layer).gradients(pairs)
    for pair, similarity, gradient in zip(pairs, *together, strict=True):
        assert similarity == pytest.approx(plain.similarity(*pair)[layer], abs=2e-5)
        expected = plain.loss_gradient(*pair, layer, midpoint=0.9)
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(2 * (similarity - 0.9) * gradient, expected, **CLOSE)


@pytest.mark.parametrize(
    "device", ["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in filter(HAS.get, HAS))]
)
def test_search_gradient_where_attention_scores_are_huge(device):
    name = "EleutherAI/pythia-14m"
    fast = load_fast(name, device)
    exact = AutoModel.from_pretrained(name, dtype=torch.float64, attn_implementation="eager")
    table = exact.get_input_embeddings().weight.detach()
    for x, y in [(12881, 12881), (30683, 7233)]:
        embedded = table[[fast.info.bos_id, x, y]].requires_grad_()
        _, cue, target = exact(inputs_embeds=embedded[None]).last_hidden_state[0]
        (by_embedding,) = torch.autograd.grad(cosine(cue, target), embedded)
        expected = ((table - table[y]) @ by_embedding[2]).numpy()
        _, gradient = Scorer(fast, Metric(), fast.info.layers).gradient(x, y)
        np.testing.assert_allclose(gradient, expected, atol=5e-3 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("repetition", [1, 7])
def test_interference(both, repetition):
    fast, plain = both
    batch = measure_interference(fast, Metric(), casts_of(fast, PAIRS), repetition, SAMPLE)
    assert sorted(batch.pair_ids) == [0, 1, 2]
    for pair_id, values in zip(batch.pair_ids, batch.interference, strict=True):
        _, x, y, *_ = PAIRS[pair_id]
        np.testing.assert_allclose(values, plain.interference(x, y, SAMPLE, repetition), **CLOSE)


@pytest.mark.parametrize("batch_tokens", [5, 25])
def test_interference_of_several_cues_in_small_batches(model, batch_tokens):
    fast, plain = load_fast(model), Plain(model)
    fast.batch_tokens = batch_tokens
    pairs = [*PAIRS, [3, 520, 410], [4, 333, 290], [5, 520, 455]]  # two cues have two targets
    batch = measure_interference(fast, Metric(), casts_of(fast, pairs), 1, SAMPLE)
    expected = [plain.interference(*pairs[pair_id][1:3], SAMPLE) for pair_id in batch.pair_ids]
    assert sorted(batch.pair_ids) == list(range(6))
    np.testing.assert_allclose(batch.interference, expected, **CLOSE)


@pytest.mark.parametrize("sample", [SAMPLE, SAMPLE[:-1]], ids=["odd median", "even median"])
def test_survey(both, sample):
    fast, plain = both
    batch = survey_cue(fast, Metric(), 3, 350, sample)
    expected = [
        (plain.similarity(350, y)[3], plain.interference(350, y, sample)[3]) for y in sample
    ]
    np.testing.assert_allclose(np.c_[batch.similarity, batch.interference], expected, **CLOSE)


def test_no_layer_runs_past_the_one_searched(model):
    fast, ran = load_fast(model), []
    for index, block in enumerate(fast.network.model.layers):
        block.register_forward_hook(lambda *_, index=index: ran.append(index))
    Scorer(fast, Metric(), 2).candidates([300], SAMPLE[None])
    assert ran == [0, 1]


def limit_memory(fast, tokens):
    refused = []

    def allocate(module, arguments):
        if arguments[0].numel() > tokens:
            refused.append(arguments[0].numel())
            torch.empty(2**60, dtype=torch.uint8)  # torch's own out-of-memory error

    fast.network.get_input_embeddings().register_forward_pre_hook(allocate)
    return refused


def test_batches_shrink_to_fit_memory_and_stay_small(model):
    fast, plain = load_fast(model), Plain(model)
    refused = limit_memory(fast, 30)
    assert_trials_match(fast, plain, [1, 10], "paired")
    assert refused
    refused.clear()
    assert_trials_match(fast, plain, [1, 10], "paired")
    assert not refused
    tokens = np.arange(300, 400)
    scores = Scorer(fast, Metric(), 4).candidates([300], tokens[None])[0]
    np.testing.assert_allclose(scores, [plain.similarity(300, y)[4] for y in tokens], **CLOSE)


def test_a_prompt_that_cannot_fit_is_a_clear_error(model):
    fast = load_fast(model)
    limit_memory(fast, 30)
    with pytest.raises(ComputeError, match="Out of memory"):
        trials_of(fast, [[0, 300, 410]], [1, 50])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, 1e30])
def test_non_finite_activations_are_refused(model, value):
    fast = load_fast(model)
    fast.network.get_input_embeddings().weight[410] = value
    with pytest.raises(ComputeError, match="not finite"):
        trials_of(fast, [[0, 300, 410]], [1, 2])
    with pytest.raises(ComputeError, match="not finite"):
        measure_interference(fast, Metric(), casts_of(fast, [[0, 300, 350]]), 1, SAMPLE)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
def test_a_wrong_kernel_is_caught_when_the_model_loads(model, monkeypatch, caplog):
    right = kernels.product
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    monkeypatch.setattr(kernels, "product", lambda *arguments: right(*arguments) * 1.01)
    fast = load_fast(model)
    assert "runs without oneDNN products" in caplog.text
    assert_trials_match(fast, Plain(model), [1, 70], "paired")
