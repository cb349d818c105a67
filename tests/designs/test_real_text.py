"""Items of several tokens, quoted text, prefixes and probes, against plain passes."""

import random
import string
from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest
import torch

from nmph_db import draws
from nmph_db.config import built_in_design
from nmph_db.experiment.calibration import scale_pairs
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.trials import run_trials
from tests import tiny
from tests.compute.plain import Plain, cosine, load_fast
from tests.compute.test_fast_paths import LONGROPE
from tests.designs import by_the_book
from tests.designs.by_the_book import fixed, shuffled
from tests.designs.spelt_out import SpeltOut, logprob, split
from tests.designs.test_prompts_and_values import MEASURES, tokens_fed

CLOSE = {"atol": 4e-5, "rtol": 1e-5}
SYMBOLS = ["x", "y", "x", "y", "x2", "y2", "a", "?", "w1", "w2", "'.'", "' goes with'", "{hint}"]
CASES = [
    ("llama", "sentencepiece", "mean"),
    ("llama", "bytes", "last"),
    ("mistral", "sentencepiece", "last"),
    ("gemma2", "bytes", "mean"),
    ("mamba", "sentencepiece", "mean"),
    ("mamba", "bytes", "last"),
    ("longrope", "bytes", "last"),
]


def words(chance, count):
    """Distinct words, none of which starts another."""
    made = {}
    while len(made) < count:
        word = "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 5)))
        made[word[:2]] = word
    return list(made.values())


def random_test_design(chance):
    def item(least=1):
        return " ".join(chance.choices(SYMBOLS, k=chance.randint(least, 3)))

    study = [
        chance.choice([fixed, shuffled])(
            *(item() for _ in range(chance.randint(1, 2))), times=chance.choice([None, None, 1, 2])
        )
        for _ in range(chance.randint(1, 2))
    ]
    test = chance.choice([[item(2)], [item(), item()]])
    named = list(dict.fromkeys(split(test[0])))
    if len(test) == 1 and len(named) > 1 and chance.random() < 0.6:
        return {"study": study, "test": test, "compare": " ".join(chance.sample(named, 2))}
    return {"study": study, "test": test}


def random_probing_design(chance):
    nodes = chance.sample(["x", "w1", "w2", "w3", "w4", "a"], 3)
    edges = {"items": list(map(" ".join, pairwise(nodes))), "times": None, "order": "walk"}
    first = chance.choice([fixed(*nodes), shuffled(*nodes), edges, shuffled(*edges["items"])])
    after = chance.choice([[], [fixed("'.' ?", times=1)], [fixed(f"{nodes[0]} ' goes with'")]])
    return {"study": [first, *after], "probe": nodes}


def assert_trials(plain, name, definition, pair_id):
    run, tests = plain.run, list(map(split, definition["test"]))
    chosen = {"condition": name, "pair_id": pair_id}
    trials, similarities, stored = (
        f(**chosen) for f in (run.trials, run.similarities, run.measures)
    )
    assert list(trials.repetition) == list(run.config.grid)
    first = None
    for trial in trials.itertuples():
        study, endings, _ = plain.prompts(name, definition, tests, pair_id, trial.repetition)
        if len(tests) == 2:
            target = endings[1][-1]
            # Without its last token, so that longrope's prompt is as long as the run's.
            *_, x, (_, logits) = plain.read(study, [*endings[0], target[:-1] or [0]])
            if len(target) == 1:
                x = plain.read(study, endings[0])[-1]
                logits = x[1][-1:]
            y = plain.read(study, endings[1])[-1]
        else:
            last = {symbol: place for place, symbol in enumerate(tests[0])}
            places = [last[s] for s in split(definition.get("compare", ""))] or [-2, -1]
            x, y = (plain.read(study, endings[0])[place] for place in places)
            target, logits = endings[0][places[1]], y[1]
        now = (x[0], y[0]), (x[1][-1], y[1][-1]), None
        first = first or now
        found = similarities.similarity[similarities.repetition == trial.repetition]
        np.testing.assert_allclose(found, cosine(x[0], y[0]), **CLOSE, err_msg=name)
        assert trial.target_logprob == pytest.approx(logprob(logits, target), abs=3e-4)
        assert trial.correct == (logits[: len(target)].argmax(-1).tolist() == target)
        assert logits[0, trial.predicted_id] > logits[0].max() - 1e-4
        best, worst = (int((logits[0] > logits[0, target[0]] + g).sum()) + 1 for g in (1e-4, -1e-4))
        assert best <= trial.target_rank < worst
        for value, expected in by_the_book.measures(now, first).items():
            own = stored[(stored.repetition == trial.repetition) & (stored.measure == value)]
            np.testing.assert_allclose(own.value, expected, **CLOSE, err_msg=value)


def assert_probes(plain, name, definition, pair_id, layers):
    run, probed = plain.run, definition["probe"]
    stored = run.probes(name, pair_id=pair_id).set_index(["repetition", "cue", "response"])
    assert len(stored) == len(run.config.grid) * len(probed) * (len(probed) - 1) * len(layers)
    for repetition in run.config.grid:
        tests = [[symbol] for symbol in probed]
        study, endings, _ = plain.prompts(name, definition, tests, pair_id, repetition)
        items = {symbol: own for symbol, (own,) in zip(probed, endings, strict=True)}
        as_cue = {symbol: plain.read(study, [own])[0] for symbol, own in items.items()}
        whole = {}
        for cue, response in permutations(probed, 2):
            first, *rest = items[response]
            whole[cue, response] = logprob(as_cue[cue][1][-1:], [first])
            if rest:
                _, (_, logits) = plain.read(study, [items[cue], items[response][:-1]])
                whole[cue, response] += logprob(logits[1:], rest)
        *_, blocks = plain.prompts(name, definition, tests, pair_id, max(2, repetition))
        listed = blocks[0][-1] if len(definition["study"][0]["items"]) == len(probed) else None
        for (cue, response), expected in whole.items():
            rows = stored[stored.index == (repetition, cue, response)]
            total = sum(np.exp(value) for (other, _), value in whole.items() if other == cue)
            assert list(rows.layer) == layers
            np.testing.assert_allclose(rows.logprob, expected, atol=3e-4)
            np.testing.assert_allclose(rows.share, np.exp(expected) / total, rtol=1e-3)
            similarity = cosine(as_cue[cue][0], as_cue[response][0])[layers]
            np.testing.assert_allclose(rows.similarity, similarity, **CLOSE)
            lag = listed.index(response) - listed.index(cue) if listed else 0
            assert set(rows.lag.fillna(0)) == {lag}


@pytest.mark.parametrize(("architecture", "tokenizer", "readout"), CASES)
def test_random_items_designs_and_prefixes(db, tmp_path, architecture, tokenizer, readout):
    chance = random.Random(architecture + tokenizer)
    changes = {"rope_parameters": LONGROPE | {"original_max_position_embeddings": 40}}
    folder = tiny.make_model(
        tmp_path / "model",
        architecture.replace("longrope", "llama"),
        tokenizer=tiny.make_sentencepiece_tokenizer() if tokenizer == "sentencepiece" else None,
        **changes if architecture == "longrope" else {},
    )
    pool = words(chance, 36)
    (tmp_path / "pool.txt").write_text("\n".join(pool[12:]))
    rows = [",".join(pool[3 * n : 3 * n + 3]) for n in range(4)]
    (tmp_path / "pairs.csv").write_text("\n".join(["x,y,hint", *rows]))
    prefix = " ".join(words(chance, chance.randint(1, 3)))
    definitions = {f"test {n}": random_test_design(chance) for n in range(4)}
    definitions["sentence"] = {
        "study": [fixed("x ' goes with' y '.'")],
        "test": ["x ' goes with' y '.'"],
        "compare": chance.choice(["x y", "y x"]),
    }
    probing = {f"probe {n}": random_probing_design(chance) for n in range(2)}
    run = db.run(
        folder,
        pairs=tmp_path / "pairs.csv",
        vocabulary=tmp_path / "pool.txt",
        as_words=True,
        multi_token=readout,
        prefix=prefix,
        designs=[{"name": name, **each} for name, each in (definitions | probing).items()],
        measures=MEASURES,
        repetitions="1,2,4",
        probe_layers="1,4",
        interference_sample=5,
        interference_repetitions="1,2",
        progress=False,
    )
    pairs, plain = run.pairs(), SpeltOut(db, run, folder, prefix, readout)
    assert [f"▁{word}" for word in pool[:12:3]] == list(pairs.x) and pairs.y_tokens.max() > 1
    pair_id = chance.randrange(4)
    for name, definition in (definitions | {"paired": by_the_book.BUILT_IN["paired"]}).items():
        assert_trials(plain, name, definition, pair_id)
    for name, definition in probing.items():
        assert_probes(plain, name, definition, pair_id, [1, 4])
    x, y = (plain.tokens(pair_id, side) for side in "xy")
    (cue, _), (target, _) = plain.read(plain.opening, [x, y])
    assert pairs.initial_similarity[pair_id] == pytest.approx(
        float(cosine(cue, target)[4]), abs=4e-5
    )
    vectors = run.vectors(pair_id, 1, 3, "paired").to_numpy()
    np.testing.assert_allclose(vectors, np.stack([cue[3], target[3]]), atol=1e-4)
    target, *others = (
        plain.read(plain.opening + x + y + x, [own])[0][0]
        for own in [y, *([t] for t in run.interference_sample_ids if [t] != y)]
    )
    expected = np.median([cosine(target, other) for other in others], axis=0)
    found = run.interference(None, 2, pair_id=pair_id).interference
    np.testing.assert_allclose(found, expected, **CLOSE)
    assert (verification := run.verify(samples=1, interference=1)), verification
    assert db.check().problems == []


@pytest.mark.parametrize("certainty", [1, 20])
def test_responses_are_exclusive(db, tmp_path, certainty):
    """With great certainty, the longer word takes all but a tiny part of the shorter one's."""
    folder = tiny.make_model(tmp_path / "model")
    network = Plain(folder).network
    network.lm_head.weight.data *= certainty
    network.lm_head.weight.data[np.r_[:66, 70 : network.config.vocab_size]] = 0  # all but a to d
    network.save_pretrained(folder)
    texts = ["a", "aa", "ab", "abc", "ac", "b", "bc", "bcda", "c", "ca", "d", "dd"]
    design = {"name": "mine", "study": "x y", "probe": [f"'{text}'" for text in texts]}
    run = db.run(folder, participants=1, designs=design, repetitions=1, progress=False)
    tokenizer, found, least_left = tiny.make_tokenizer(), run.probes(), 1

    def chance(cue, response):
        start, tokens = [0, *tokenizer.encode(cue)], tokenizer.encode(response)
        with torch.no_grad():
            logits = network(torch.tensor([start + tokens])).logits[0, len(start) - 1 :]
        return np.exp(logprob(logits.double(), tokens))

    for cue in texts:
        exclusive = {}
        for text in sorted(texts, key=len, reverse=True):
            whole = chance(cue, text)
            exclusive[text] = whole - sum(p for t, p in exclusive.items() if t.startswith(text))
            least_left = min(least_left, exclusive[text] / whole)
        expected = np.array([exclusive[text] for text in texts if text != cue])
        rows = found[found.cue_text == cue]
        np.testing.assert_allclose(rows.logprob, np.log(expected), atol=1e-3)
        np.testing.assert_allclose(rows.share, expected / expected.sum(), rtol=2e-3)
    assert (least_left < 1e-6) == (certainty > 1)
    assert (verification := run.verify(samples=1)), verification


def test_a_target_is_correct_only_if_every_token_wins(model):
    fast, network = load_fast(model), Plain(model).network
    greedy = network.generate(torch.tensor([[0, 300]]), max_new_tokens=3, do_sample=False)[0, 2:]
    right, late_slip = greedy.tolist(), [*greedy[:2].tolist(), int(greedy[2]) + 1]
    items = {900: right, 901: late_slip, 902: right[:2]}
    bindings = [Binding(y, {"x": 300, "y": y}, [0], items=items) for y in (900, 901, 902, right[0])]
    (batch,) = run_trials(fast, Metric(), [built_in_design("paired")], bindings, [1])
    assert dict(zip(batch.pair_ids, batch.correct[:, 0], strict=True)) == {
        y: y != 901 for y in (900, 901, 902, right[0])
    }
    assert set(batch.target_rank.ravel()) == {1} and set(batch.predicted_id.ravel()) == {right[0]}


@pytest.mark.parametrize("architecture", ["mistral", "gpt2", "mamba"])
def test_a_prefix_is_in_every_prompt_but_those_of_head_scores(db, tiny_models, architecture):
    folder, options = tiny_models(architecture), {"repetitions": "1,3", "progress": False}
    options |= {"groups": "-1:1:1", "per_group": 1, "candidates": 8, "max_steps": 2, "patience": 1}
    options |= {"interference_sample": 4, "survey": True, "metric": "standardized"}
    options |= {} if architecture == "mamba" else {"lesion": "induction:3"}
    run = db.run(folder, prefix="the cat and the dog", **options)
    assert (verification := run.verify(samples=2, interference=1)), verification
    plain = SpeltOut(db, run, folder, "the cat and the dog")
    assert (
        len(plain.opening) == 6 and run.prompts(run.pairs().pair_id[0], 1)[0][:6] == plain.opening
    )
    pairs = scale_pairs(run.token_ids("words"), 0)
    prompts = torch.cat(
        [torch.tensor(plain.opening).expand(len(pairs), -1), torch.tensor(pairs)], 1
    )
    with torch.no_grad():
        states = plain.network(prompts, output_hidden_states=True).hidden_states[-1][:, -2:]
    stored = db.sql("select mean from layer_scales where layer = 4")["mean"][0]
    np.testing.assert_allclose(np.frombuffer(stored, "<f4"), states.mean((0, 1)), atol=1e-4)


@pytest.mark.parametrize("architecture", ["mistral", "gemma2", "mamba"])
def test_the_gradient_after_a_prefix(tiny_models, architecture):
    fast, network = load_fast(tiny_models(architecture)), Plain(tiny_models(architecture)).network
    opening, embed = [0, *range(500, 511)], network.get_input_embeddings()
    table = embed(torch.arange(len(embed.weight))).detach()
    embedded = table[[*opening, 300, 410]].requires_grad_()
    states = network(inputs_embeds=embedded[None], output_hidden_states=True).hidden_states[3]
    (by_embedding,) = torch.autograd.grad(cosine(*states[0, -2:]), embedded)
    fast.open_with(opening)
    _, gradient = Scorer(fast, Metric(), 3).gradient(300, 410)
    np.testing.assert_allclose(gradient, (table - table[410]) @ by_embedding[-1], **CLOSE)


def test_a_prefix_is_read_once_and_a_probe_costs_one_token(db, model):
    options = {"repetitions": "1,2,5", "interference_sample": 0, "progress": False}
    run = db.run(model, participants=6, prefix="the cat and the dog", **options)
    fed = tokens_fed(run, lambda: run.extend(designs="serial", progress=False))
    # The prefix's last token stands where BOS would. Each study ends with a full stop.
    assert fed == 5 + 6 * (1 + 4 * 12 + 3 * (1 + 12))


def test_words_are_distinct_and_stay_when_a_run_grows(db, model):
    options = {"repetitions": "1,2", "progress": False}
    run = db.run(model, participants=2, designs="ring", **options)
    before = [run.prompts(n, 3, "ring") for n in range(2)]
    run.extend(participants=4, designs="communities", control=True, progress=False)
    assert [run.prompts(n, 3, "ring") for n in range(2)] == before
    assert before[0] == [p[:21] + p[-1:] for p in run.prompts(0, 9, "ring")]
    for symbols in by_the_book.symbols_of(db, run).values():
        own = [symbols[s] for s in ("x", "y", *(f"w{n}" for n in range(1, 16)))]
        assert len(set(own)) == 17
    assert run.probes("communities").pair_id.nunique() == 4 and db.check().problems == []


def test_a_walk_takes_each_edge_of_a_node_equally_often():
    (block,) = built_in_design("communities").study
    steps = Counter(pairwise(draws.walk(block.neighbours, 60_000, 0, 0)))
    assert {frozenset(step) for step in steps} == set(map(frozenset, block.symbols))
    np.testing.assert_allclose(list(steps.values()), 1000, rtol=0.2)
    assert len({draws.walk(block.neighbours, 1, 0, n)[0] for n in range(200)}) == 15


def test_verify_finds_a_wrong_probe(db, model):
    run = db.run(model, participants=1, designs="serial", repetitions="1,2", progress=False)
    assert run.verify(samples=1)
    with db.store.write() as connection:
        connection.exec_driver_sql("update probes set logprob = logprob - 1, share = 1, lag = -lag")
        connection.exec_driver_sql("update probe_similarities set similarity = 1")
    table = run.verify(samples=1).table
    assert sorted(table.quantity[~table.passed]) == sorted(
        table.quantity[table.quantity.str.startswith("probe")]
    )
    assert (~table.passed).sum() == 4


def test_an_attention_sink_is_measured_and_a_prefix_removes_it(db, tmp_path):
    folder = tiny.make_model(tmp_path / "model", "gpt2")
    network = Plain(folder).network
    network.transformer.wpe.weight.data[1] *= 100
    network.save_pretrained(folder)
    options = {"pairs": [(300, 410)], "repetitions": 1, "interference_sample": 0, "progress": False}
    with torch.no_grad():
        states = network(
            torch.tensor([[0, 300, 410, 300]]), output_hidden_states=True
        ).hidden_states
    ratios = [float(layer[0, 1].norm() / layer[0, 3].norm()) for layer in states]
    sink = db.run(folder, "bare", **options).sink
    assert sink == {"layer": np.argmax(ratios), "ratio": pytest.approx(max(ratios), rel=1e-4)}
    assert db.run(folder, "after a word", prefix="cat", **options).sink is None
