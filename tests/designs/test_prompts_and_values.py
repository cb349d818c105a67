"""Designs against prompts and values that are worked out by the book."""

import random
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import nmph_db
from nmph_db import draws
from nmph_db.config import built_in_design
from nmph_db.experiment.passes import tokens_read
from nmph_db.runner.models import Placement, using_model
from nmph_db.runner.planning import drawing
from tests import tiny
from tests.compute.plain import Plain
from tests.compute.test_fast_paths import LONGROPE
from tests.designs import by_the_book
from tests.designs.by_the_book import BUILT_IN, assert_trials, fixed, shuffled, symbols_of
from tests.designs.conftest import PAIRS, QUICK
from tests.helpers import assert_same_results

MEASURES = ["drift", "approach", "norm", "correlation", "prediction"]


def assert_by_the_book(db, run, definitions, folder, pair_ids, quoted=None):
    network, words = Plain(folder).network, set(run.token_ids("words").tolist())
    symbols = symbols_of(db, run)
    for name, definition in definitions.items():

        def prompts_of(pair_id, repetition, name=name, definition=definition):
            shown = run.prompts(pair_id, repetition, name)
            own = symbols[pair_id] | (quoted or {})
            prompts, _ = by_the_book.rebuilt(definition, own, words, repetition, shown)
            assert prompts == shown
            return prompts

        assert_trials(run, network, name, prompts_of, pair_ids)


@pytest.mark.parametrize("architecture", ["llama", "mistral", "gemma2", "mamba"])
def test_every_built_in_design(db, tiny_models, architecture):
    folder, options = (
        tiny_models(architecture),
        QUICK | {"repetitions": "1,2,5", "pairs": PAIRS[:4]},
    )
    run = db.run(folder, designs=list(BUILT_IN), **options)
    assert set(nmph_db.designs().condition) == {*by_the_book.STUDIES, *by_the_book.PROBING}
    assert_by_the_book(db, run, BUILT_IN, folder, [1])


def random_design(chance):
    symbols = ["x", "y", "x", "y", "x2", "y2", "y3", "x5", "a", "f", "h", "?", "?", "'.'"]

    def item(least=1):
        return " ".join(chance.choices(symbols, k=chance.randint(least, 3)))

    study = [
        chance.choice([fixed, shuffled])(
            *(item() for _ in range(chance.randint(1, 3))), times=chance.choice([None, None, 1, 9])
        )
        for _ in range(chance.randint(1, 3))
    ]
    return {
        "study": study,
        "test": chance.choice([[item(2)], [item(), item()], study[-1]["items"][:1] * 2]),
    }


@pytest.mark.parametrize("architecture", ["mistral", "gpt2", "mamba", "longrope"])
def test_random_designs_with_every_measure(db, tiny_models, tmp_path, architecture):
    if architecture == "longrope":
        folder = tiny.make_model(tmp_path / "model", rope_parameters=LONGROPE)
    else:
        folder = tiny_models(architecture)
    chance = random.Random(architecture)
    definitions = {f"design {n}": random_design(chance) for n in range(10)}
    definitions["twin"] = definitions["design 0"] | {"test": ["x y"]}
    designs = [{"name": name, **definition} for name, definition in definitions.items()]
    run = db.run(folder, designs=designs, measures=MEASURES, **QUICK | {"repetitions": "1,2,4"})
    (dot,) = (token for token, text in run.token_text().items() if text == ".")
    definitions["paired"] = BUILT_IN["paired"]
    assert_by_the_book(db, run, definitions, folder, [3], {"'.'": dot})
    assert run.verify(samples=1).passed
    assert db.check().problems == []


def test_measures_added_later_and_at_later_repetitions_are_the_same(db, model):
    options = QUICK | {"designs": "list_apart,blocked,retroactive"}
    at_once = db.run(model, "at once", measures=MEASURES, **options)
    later = db.run(model, "later", measures="norm", **options | {"repetitions": "1,2"})
    later.extend(measures=MEASURES[:2], repetitions=3, progress=False)
    later.extend(measures=MEASURES, progress=False).extend(repetitions=7, progress=False)
    assert_same_results(later, at_once)
    assert db.check().problems == []


@pytest.fixture(scope="module")
def drawn(tmp_path_factory, model):
    db = nmph_db.connect(tmp_path_factory.mktemp("drawn") / "store.db")
    return db, db.run(model, designs=list(by_the_book.STUDIES), **QUICK | {"repetitions": "1,2"})


def passes_of(drawn, name, pair_id, repetition):
    db, run = drawn
    words, shown = set(run.token_ids("words").tolist()), run.prompts(pair_id, repetition, name)
    symbols = symbols_of(db, run)[pair_id]
    return by_the_book.rebuilt(BUILT_IN[name], symbols, words, repetition, shown)[1]


def test_drawn_symbols_share_no_token(drawn):
    for symbols in symbols_of(*drawn).values():
        assert set("abcdefgh") | {"x6", "y6"} <= set(symbols)
        assert len(set(symbols.values())) == len(symbols)
        assert {(symbols[f"x{n}"], symbols[f"y{n}"]) for n in range(2, 7)} < set(PAIRS)


def test_shuffled_passes_are_matched_nested_and_never_repeat_an_item(drawn):
    (passes,) = passes_of(drawn, "list", 0, 60)
    orders = [order for order, _ in passes]
    assert len(set(orders)) > 12 and all(a[-1] != b[0] for a, b in pairwise(orders))
    assert passes_of(drawn, "list", 0, 20) == [passes[:19]] != passes_of(drawn, "list", 1, 20)
    swapped = dict(
        zip(
            BUILT_IN["rearranged"]["study"][0]["items"],
            BUILT_IN["list"]["study"][0]["items"],
            strict=True,
        )
    )
    (rearranged,) = passes_of(drawn, "rearranged", 0, 60)
    assert [tuple(map(swapped.get, order)) for order, _ in rearranged] == orders
    (shared,), (separate,) = (passes_of(drawn, name, 0, 40) for name in ("shared", "separate"))
    assert [tokens[::3] + tokens[2::3] for _, tokens in shared] == [
        tokens[::3] + tokens[2::3] for _, tokens in separate
    ]
    assert len({tokens[2] for _, tokens in shared}) > 30
    short, long = (passes_of(drawn, "blocked", 0, repetition) for repetition in (4, 9))
    assert short == [block[:3] for block in long]


def test_every_allowed_order_is_equally_likely():
    orders = draws.orders(3, 24_000, 0, 0).tolist()
    after_the_same_item = Counter(tuple(b) for a, b in pairwise(orders) if a[-1] == 0)
    shares = np.array(list(after_the_same_item.values())) / after_the_same_item.total()
    np.testing.assert_allclose(shares, [0.25] * 4, atol=0.02)


def test_adding_designs_or_pairs_changes_no_prompt(db, model, drawn, monkeypatch):
    monkeypatch.setattr(drawing, "PAIRS_PER_PAGE", 4)
    _, whole = drawn
    run = db.run(model, "in steps", designs="spaced", **QUICK | {"repetitions": "1,2"})
    run.extend(control=True, progress=False).extend(designs="list,random", progress=False)
    for name in run.conditions:
        assert [run.prompts(n, 30, name) for n in range(6)] == [
            whole.prompts(n, 30, name) for n in range(6)
        ]

    few = {
        "groups": "-1:1:2",
        "per_group": 1,
        "strategy": "screen",
        "screen_batch": 2,
        "pairs": None,
    }
    run = db.run(model, "growing", designs="spaced,shared", **QUICK | few)
    before = [run.prompts(0, 80, name) for name in ("spaced", "shared")]
    run.extend(
        per_group=9, designs=["list", {"name": "both", "study": "x y x4 y4 ?"}], progress=False
    )
    assert [run.prompts(0, 80, name) for name in ("spaced", "shared")] == before
    definitions = {"list": BUILT_IN["list"], "paired": BUILT_IN["paired"]}
    assert_by_the_book(db, run, definitions, model, [0])
    (prompt,) = run.prompts(0, 80, "both")
    assert not set(prompt[1:5]) & set(prompt[5::5])


def tokens_fed(run, work):
    fed = []
    with using_model(run.model, "float32", Placement()) as model:
        embedding = model.network.get_input_embeddings()
        with embedding.register_forward_pre_hook(lambda _, given: fed.append(given[0].numel())):
            work()
    return sum(fed)


@pytest.mark.parametrize(
    ("designs", "tokens"),
    [(["list", "list_apart"], 1 + 8 * 6 + 4 * 3 * 2), (["blocked"], 3 + 9 + 15 + 39)],
)
def test_one_pass_serves_all_that_shares_a_study(db, model, designs, tokens):
    run = db.run(model, **QUICK)
    assert tokens_fed(run, lambda: run.extend(designs=designs, progress=False)) == 6 * tokens
    assert tokens_read(list(map(built_in_design, designs)), [1, 2, 3, 7]) == tokens


def test_a_dense_grid_reads_its_prompt_once(db, tmp_path):
    folder = tiny.make_model(tmp_path / "model", max_position_embeddings=2048)
    run = db.run(folder, measures="prediction", **QUICK | {"pairs": PAIRS[:1], "repetitions": 1})
    assert tokens_fed(run, lambda: run.extend(repetitions="1-600", progress=False)) == 1201
    assert run.verify(samples=10).passed


def test_prompts_need_no_torch(drawn):
    db, run = drawn
    code = (
        "import sys, nmph_db\n"
        "(run,) = nmph_db.connect(sys.argv[1], read_only=True)\n"
        "print(run.prompts(0, 3, 'shared', text=True))\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code, db.url], capture_output=True, text=True)
    texts = run.token_text()
    assert done.stdout.strip() == str([[texts[t] for t in run.prompts(0, 3, "shared")[0]]]), (
        done.stderr
    )
    assert done.returncode == 0, done.stderr
