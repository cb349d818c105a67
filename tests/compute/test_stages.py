"""Whole runs on a tiny model, against brute force."""

from collections import Counter

import numpy as np
import pytest
import torch

import nmph_db
from nmph_db.experiment.calibration import scale_pairs
from nmph_db.lm.model import GPU_BATCH_TOKENS
from nmph_db.runner.models import Placement, using_model
from tests.compute.plain import Plain
from tests.helpers import EVERYTHING, SEARCH_ONLY, assert_same_results, results

CLOSE = {"atol": 2e-5, "rtol": 0}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return nmph_db.connect(tmp_path_factory.mktemp("stages") / "store.db")


@pytest.fixture(scope="module", params=["cosine", "standardized"])
def both(request, db, model):
    options = EVERYTHING | {"metric": request.param, "balanced_per_cell": 3, "layer": -2}
    run, plain = db.run(model, request.param, **options), Plain(model)
    if request.param == "cosine":
        return run, plain
    prompts = torch.tensor(np.insert(scale_pairs(run.token_ids("words"), 0), 0, 0, axis=1))
    with torch.no_grad():
        layers = plain.network(prompts, output_hidden_states=True).hidden_states
    states = torch.stack([layer[:, 1:].flatten(0, 1) for layer in layers])
    return run, Plain(model, scales=(states.mean(1), states.std(1, correction=0)))


def tokens_of(run):
    return {pair.pair_id: [pair.x_id, pair.y_id] for pair in run.pairs().itertuples()}


def test_every_trial_of_every_condition(both):
    run, plain = both
    tokens, stored = tokens_of(run), run.similarities(condition=None)
    assert len(stored) == len(tokens) * 3 * 5 * 5
    for (pair_id, condition, r), rows in stored.groupby(["pair_id", "condition", "repetition"]):
        x, y = before = tokens[pair_id]
        if condition != "paired":
            u, v = tokens[rows.context_pair_id.iloc[0]]
            assert not {x, y} & {u, v}
            before = [u, v] if condition == "novel" else [x, u, y, v]
        expected = plain.similarity(*before * (r - 1), x, y)
        np.testing.assert_allclose(rows.similarity, expected, **CLOSE)
        np.testing.assert_allclose(rows.delta, expected - plain.similarity(x, y), **CLOSE)


def test_initial_similarity_and_interference(both):
    run, plain = both
    tokens, sample = tokens_of(run), run.interference_sample_ids
    expected = [plain.similarity(*pair)[3] for pair in tokens.values()]
    np.testing.assert_allclose(run.pairs().initial_similarity, expected, **CLOSE)
    stored = run.interference().groupby(["pair_id", "repetition"])
    assert len(stored) == 2 * len(tokens) and len(set(sample)) == 12
    for (pair_id, r), rows in stored:
        expected = plain.interference(*tokens[pair_id], sample, r)
        np.testing.assert_allclose(rows.interference, expected, **CLOSE)


def test_survey_and_balanced_set(both):
    run, plain = both
    sample = run.interference_sample_ids

    def measure(x, y):
        return plain.similarity(x, y)[3], plain.interference(x, y, sample)[3]

    def cells(pairs):
        values = [measure(*pair) for pair in pairs]
        return Counter((s // 0.2, i // 0.05) for s, i in values if 0 <= s < 0.8)

    everything = [(x, y) for x in sample for y in sample]
    np.testing.assert_allclose(run.survey(), [(*p, *measure(*p)) for p in everything], **CLOSE)
    own, drawn = (
        set(run.pairs(source=source)[["x_id", "y_id"]].itertuples(index=False))
        for source in ("searched", "balanced")
    )
    assert drawn <= set(everything) - own
    had, available = cells(own), cells(set(everything) - own)
    assert had & available and max(available.values()) > 3
    assert cells(drawn) == +Counter({c: min(n, 3 - had[c]) for c, n in available.items()})
    assert cells(drawn).total() == len(drawn)


def test_the_sample_comes_from_words_whatever_the_vocabulary(db, model):
    options = SEARCH_ONLY | {"interference_sample": 30, "per_group": 1}
    words, wordnet = (db.run(model, v, vocabulary=v, **options) for v in ("words", "wordnet"))
    supplied = db.run(model, "supplied", pairs=[("the", "42")], **options)
    assert words.interference_sample_ids == wordnet.interference_sample_ids
    assert words.interference_sample_ids == supplied.interference_sample_ids
    spelt = set(words.token_text(words.token_ids()).values())
    assert {"cat", "▁cat", "width", "problem", "Width", "NA"} <= spelt
    assert not {"the", "▁the", "The", "a", "42", "ab1", "=sum", "<s>"} & spelt
    lemmas = set(wordnet.token_text(wordnet.token_ids()).values())
    assert {"cat", "▁cat", "Width"} <= lemmas < spelt and "zuxa" in spelt - lemmas


def test_extending_equals_asking_at_first(url, model, monkeypatch):
    monkeypatch.setattr("nmph_db.runner.planning.missing_work.ROWS_PER_PAGE", 11)
    db = nmph_db.connect(url)
    small = EVERYTHING | {"per_group": 1, "repetitions": "1,3", "survey": False, "control": False}
    run = db.run(
        model, "grown", **small | {"interference_sample": 0, "interference_repetitions": 1}
    )
    before = results(run)
    assert before["designs"].pop("repetitions").tolist() == ["1,3"]  # the one value that grows
    run.extend(per_group=3, repetitions="2,4,9")
    run.extend(interference_sample=12, interference_repetitions="3")
    run.extend(survey=True, control=True)
    assert_same_results(run, db.run(model, "at once", **EVERYTHING))
    for name, rows in before.items():
        assert rows.empty or len(rows.merge(results(run)[name])) == len(rows), name
    assert [config.per_group for config in run.config_history] == [1, 3, 3, 3]
    assert db.check().problems == []


def test_extending_computes_only_what_is_missing(db, model):
    run = db.run(model, "once", **SEARCH_ONLY | {"interference_sample": 5})

    def seconds():
        return {entry["stage"]: entry["seconds"] for entry in run.provenance["work"]}

    before = seconds()
    run.extend(repetitions="2")
    assert [stage for stage in before if seconds()[stage] != before[stage]] == ["trials"]
    assert len(run.extend(repetitions="2", per_group=3).config_history) == 2


@pytest.mark.parametrize("strategy", ["gcg", "backtracking", "screen"])
def test_an_extension_does_not_depend_on_when_it_was_asked_for(db, model, strategy):
    options = EVERYTHING | {"strategy": strategy, "per_group": 1, "control_repetitions": "2"}
    more = {"per_group": 4, "repetitions": "6", "control_repetitions": "6"}
    late = db.run(model, f"late {strategy}", **options).extend(**more)
    early = db.submit(model, f"early {strategy}", **options).extend(queue=True, **more)
    assert early.status == "queued"
    assert_same_results(early.resume(), late, tolerance=0)
    assert set(late.trials("novel").repetition) == {1, 2, 6}
    assert db.check().problems == []


def test_a_later_search_does_not_repeat_a_balanced_pair(db, model):
    options = SEARCH_ONLY | {"groups": "-1:1:2", "per_group": 1, "interference_sample": 20}
    run = db.run(model, "overlap", **options, survey=True, balanced_per_cell=400)
    run.extend(per_group=100)
    assert set(run.pairs(source="searched").x_id[1:]) & set(run.interference_sample_ids)
    assert len(run.pairs(source="searched")) == 100
    assert not run.pairs().duplicated(["x_id", "y_id"]).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"per_group": 1}, "can only grow"),
        ({"seed": 4}, "start a new run"),
        ({"interference_sample": 9}, "stored already"),
        ({"repetitions": "300"}, "at most 255"),
        ({"per_grup": 9}, "Did you mean 'per_group'"),
    ],
)
def test_what_extend_refuses(db, model, change, message):
    run = db.run(model, "fixed", **SEARCH_ONLY | {"interference_sample": 5})
    with pytest.raises(nmph_db.InputError, match=message):
        run.extend(**change)
    assert len(run.config_history) == 1


def test_controls_say_what_they_cannot_cover(db, model):
    pairs = [("cat", "dog"), ("dog", "moon"), ("moon", "earth")]
    run = db.run(model, "gaps", pairs=pairs, control=True, **SEARCH_ONLY | {"repetitions": "long"})
    assert run.config.repetitions[-1] == 200
    assert run.trials("novel").repetition.max() == 200
    assert run.trials("unpaired").repetition.max() == 100
    assert set(run.trials("novel").pair_id) == {0, 2}
    warnings = " ".join(run.warnings())
    assert "repetitions 150,200" in warnings
    assert all(f"1 of 3 pairs have no {name} trials" in warnings for name in ("novel", "unpaired"))


@pytest.mark.parametrize(
    "options",
    [
        {"pairs": [(300 + n, 400) for n in range(80)], "interference_sample": 0},
        {
            "pairs": [(300 + n, 400) for n in range(54)],
            "interference_sample": 300,
            "repetitions": 1,
        },
    ],
    ids=["trials", "interference"],
)
def test_a_task_is_one_full_batch_of_a_gpu(db, model, options, monkeypatch):
    run, fed = db.submit(model, f"batches {options['interference_sample']}", **options), []
    with using_model(run.model, "float32", Placement()) as loaded:
        monkeypatch.setattr(loaded, "batch_tokens", GPU_BATCH_TOKENS)
        embedding = loaded.network.get_input_embeddings()
        with embedding.register_forward_pre_hook(lambda _, given: fed.append(given[0].numel())):
            run.resume(progress=False)
    assert [0.95 < tokens / GPU_BATCH_TOKENS <= 1 for tokens in fed[-2:]] == [True, True]


def test_vectors_are_the_plain_hidden_states(db, model):
    run = db.run(model, "vectors", pairs=[(300, 410)], **SEARCH_ONLY)
    cue, target, _ = Plain(model).last_two(300, 410, 300, 410)
    x, y = run.vectors(0, repetition=2, layer=2).to_numpy()
    np.testing.assert_allclose([x, y], [cue[2], target[2]], **CLOSE)
    nmph_db.free_model()
    np.testing.assert_allclose(run.vectors(0, 2, -1).iloc[1], target[4], **CLOSE)
    with pytest.raises(nmph_db.InputError, match="no pair 7"):
        run.vectors(7)
