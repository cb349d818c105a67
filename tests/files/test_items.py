"""Items of several tokens, prefixes and participants, from what a user gives to what is stored."""

import pandas as pd
import pytest

import nmph_db
from nmph_db import InputError
from nmph_db.store.queue import planning
from tests import tiny
from tests.files.samples import write
from tests.helpers import nmph

SMALL = {"repetitions": "1,2", "interference_sample": 0}
WORDS = SMALL | {"as_words": True, "multi_token": "last"}
LIST = [("cat", "zorp"), ("ice cream", "dog"), ("река", "猫"), ("=wug", "007"), ("café", "-ing")]
POOL = [*tiny.REAL_WORDS, *(a + b for a in "bdq" for b in "aeiou")]
TEMPLATE = "{{ bos_token }}[{{ messages[0].content }}]{{ '>' if add_generation_prompt }}"


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pool.txt", "\n".join(POOL))
    return nmph_db.connect()


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A model with another tokenizer, and with a chat template."""
    tokenizer = tiny.make_sentencepiece_tokenizer()
    tokenizer.chat_template = TEMPLATE
    return tiny.make_model(tmp_path_factory.mktemp("other"), tokenizer=tokenizer)


def texts(run):
    text = run.token_text()
    return [(text[x], text[y]) for _, x, y in planning.supplied_pairs(run.store, run.id)]


def spaced(pairs):
    return [(f"▁{x}", f"▁{y}") for x, y in pairs]


def probing(study, **more):
    return {"designs": [{"name": "mine", "study": [study], "probe": "all", **more}]}


REFUSALS = {
    "empty": ({"pairs": [("cat", "dog"), ("cat", "")]}, "row 2: y is blank"),
    "only a space": ({"pairs": [("cat", "▁")]}, "row 1: it is empty"),
    "long": ({"pairs": [("cat", "q" * 32)]}, "33 tokens, over the limit of 32"),
    "special": ({"pairs": [("cat", "a</s>b")]}, "special token '</s>'"),
    "invalid": ({"pairs": [("cat", "a\ud800")]}, "does not know"),
    "long word": ({"participants": 1, "vocabulary": "long.txt"}, "row 2: .* limit of 32"),
    "long column": (
        {"pairs": pd.DataFrame({"x": ["cat"], "y": "dog", "hint": "q" * 40})}
        | {"designs": [{"name": "mine", "study": "x {hint}"}]},
        "'hint'(.|\n)*limit of 32",
    ),
    "long quote": (
        {"pairs": LIST, "designs": [{"name": "mine", "study": f"x '{'q' * 33}'"}]},
        "'mine'.* limit of 32",
    ),
    "no room": ({"pairs": LIST, "prefix": "q" * 510}, "512.* takes 511"),
    "no room for r": ({"pairs": LIST, "prefix": "q" * 485}, "takes 486.* at most 1 "),
    "no room for a design": (
        {"participants": 1, "vocabulary": "pool.txt", "prefix": "q" * 490, "designs": "serial"},
        "'serial' needs .* takes 491",
    ),
    "question past the room": (
        {"pairs": LIST, "repetitions": "1,2,20", "control": True}
        | {"questions": [{"name": "q", "baseline": "unpaired", "repetitions": 20}]},
        "lacks the repetitions 20",
    ),
    "no template": ({"pairs": LIST, "chat": True}, "chat template"),
    "search": ({"vocabulary": "pool.txt"}, "search uses single tokens"),
    "both": ({"pairs": LIST, "participants": 2}, "participants .* pairs"),
    "graph": (
        {"pairs": LIST} | probing({"items": ["w1 w2", "w3 w4"], "order": "walk"}),
        "not connected.* w1 to w3",
    ),
    "relation": (
        {"pairs": LIST} | probing("w1 w2", relations={"far": ["w1 w3"]}),
        "'far' names w3",
    ),
    "few words": (
        {"participants": 1, "vocabulary": "pool.txt"} | probing("w1 w28"),
        "needs 30 words.* has 29",
    ),
    "few words beside pairs": (
        {"participants": 9, "vocabulary": "pool.txt"} | probing("x2 w27"),
        "needs 30 words.* has 29",
    ),
    "few words for fillers": (
        {"participants": 1, "vocabulary": "pool.txt"} | probing("w1 w17 ?"),
        "needs 30 words.* has 29",
    ),
    "few pairs": ({"participants": 813, "vocabulary": "pool.txt"}, "only 812 pairs"),
    "cells": (
        {"participants": 800, "vocabulary": "pool.txt", "repetitions": "1-40"}
        | {"probe_layers": "all"}
        | probing({"items": [f"w{n}" for n in range(1, 27)], "times": 1}),
        "104,000,000 cells.* 100,000,000",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refused_before_anything_is_stored(db, model, tmp_path, case):
    write(tmp_path / "long.txt", f"cat\n{'q' * 40}\ndog")
    options, cause = REFUSALS[case]
    with pytest.raises(InputError, match=cause):
        db.submit(model, **WORDS | options)
    assert db.runs().empty


def test_text_that_a_tokenizer_does_not_know_is_refused(db, tmp_path):
    from transformers import PreTrainedTokenizerFast

    tokenizer = tiny.make_sentencepiece_tokenizer()
    tokenizer.backend_tokenizer.model.byte_fallback = False
    tokenizer.backend_tokenizer.model.unk_token = "<unk>"
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, **names)
    folder = tiny.make_model(tmp_path / "model", tokenizer=tokenizer)
    with pytest.raises(InputError, match=r"row 2: '▁a猫'"):
        db.submit(folder, pairs=[("cat", "dog"), ("cat", "a猫")], **WORDS)
    with pytest.raises(InputError, match="prefix"):
        db.submit(folder, pairs=[("cat", "dog")], prefix="a猫", **WORDS)


def test_the_limit_itself_is_allowed_and_words_are_skipped_only_if_asked(db, model):
    run = db.submit(model, "kept", pairs=[("cat", "q" * 31)], **WORDS)
    assert list(map(len, run.item_tokens().values())) == [32] and run.skipped().empty
    options = SMALL | {"pairs": [("cat", "dog"), *LIST], "as_words": True}
    assert len(texts(db.submit(model, "whole", **options))) == 6
    run = db.submit(model, "cut", multi_token=False, **options)
    assert len(run.skipped()) == 5 and run.config.multi_token is False
    assert db.submit(model, "cut", multi_token=False, **options).id == run.id


@pytest.mark.parametrize("text", ["ice\xa0cream", "\u200bcat", "a\tb", "ice cream"])
def test_characters_that_do_not_show_are_pointed_out(db, model, text):
    warnings = db.submit(model, pairs=[("cat", text)], **WORDS).warnings()
    assert [repr(text) in each for each in warnings] == [True] * (text != "ice cream")


@pytest.mark.parametrize("as_words", [True, False])
def test_items_cross_runs_models_and_exports_as_text(db, model, other, tmp_path, as_words):
    options = WORDS | {"as_words": as_words}
    given = pd.DataFrame(LIST, columns=["x", "y"]).assign(rating=range(5))
    run = db.run(model, "first", pairs=given, progress=False, **options)
    assert texts(run) == (spaced(LIST) if as_words else LIST)
    run.export("out")
    padded = tiny.make_model(tmp_path / "padded", vocab_size=run.model.vocab_size + 64)
    sources = [
        *((model, source) for source in ("run:first", run.pairs(), "out/pairs.csv")),
        *((padded, source) for source in ("run:first", "out/pairs.csv")),
        (other, "run:first"),
    ]
    for number, (folder, source) in enumerate(sources):
        again = db.submit(folder, f"again {number}", pairs=source, **options)
        assert (texts(again), again.extra_columns) == (texts(run), ["rating"]), number
        assert folder != model or again.config == run.config
    with pytest.raises(InputError, match="--columns x,y"):
        db.submit(other, pairs="out/pairs.csv", **options)
    again = db.submit(other, pairs="out/pairs.csv", columns="x,y", **options)
    assert texts(again) == texts(run) and "x_tokens" not in again.extra_columns
    with pytest.raises(InputError, match="--multi-token"):
        db.submit(model, pairs="run:first", **SMALL)


def test_a_chat_template_holds_the_prefix(db, other):
    plain, chat = (
        db.run(other, str(on), pairs=[("a", "b")], prefix="Go.", chat=on, progress=False, **WORDS)
        for on in (False, True)
    )
    assert "".join(plain.prompts(0, 1, text=True)[0]) == "<s>▁Go.▁a▁b"
    assert "".join(chat.prompts(0, 1, text=True)[0]).replace("<s>▁", "<s>") == "<s>[Go.]>▁a▁b"


def test_participants_see_the_same_words_in_every_model_and_when_added_later(db, model, other):
    def cues(run):
        found = run.probes("serial", 1).groupby(["pair_id", "cue"], observed=True).cue_text
        return found.first().to_dict()

    options = WORDS | {"vocabulary": "pool.txt", "repetitions": 1, "progress": False}
    at_once = db.run(model, "at once", participants=5, designs="serial", **options)
    later = db.run(other, "later", participants=2, **probing("w2 w7"), **options)
    later.extend(participants=5, designs="serial", progress=False)
    assert texts(later) == texts(at_once) and len(set(texts(later))) == 5
    assert cues(later) == cues(at_once) and len(cues(later)) == 5 * 12
    assert at_once.warnings() == []
    with pytest.raises(InputError, match="only grow"):
        later.extend(participants=4)


FILLED = {"name": "filled", "study": "x a ? w1 b ? w2 '.'", "test": "x2 y"}


def studied_words(run, pair_id, repetition):
    text = "".join(run.prompts(pair_id, repetition, "filled", text=True)[0][1:])
    return text.replace(".", "").split("▁")[1:]


def test_fillers_come_from_the_list_and_are_the_same_in_every_model(db, model, other):
    options = WORDS | {"vocabulary": "pool.txt", "participants": 30, "progress": False}
    run, again = (
        db.run(folder, str(number), designs=[FILLED, "list"], **options)
        for number, folder in enumerate([model, other])
    )
    assert run.trials(["filled", "list"]).groupby("condition", observed=True).size().tolist() == [
        60,
        60,
    ]
    fillers = set()
    for pair_id in range(30):
        words = studied_words(run, pair_id, 6)
        assert words == studied_words(again, pair_id, 6)
        named = {*(words[place] for place in (0, 1, 3, 4, 6)), *words[-2:]}
        own = {*words[2:-2:7], *words[5:-2:7]}
        assert len(named) == 7 and not named & own
        fillers |= own
    assert fillers == set(POOL)
    assert again.verify(samples=2).passed and db.check().problems == []


def test_fillers_added_later_avoid_the_words_that_a_pair_has(db, model):
    options = WORDS | {"vocabulary": "pool.txt", "participants": 20, "progress": False}
    run = db.run(model, designs=["serial", "list"], **options)
    before = run.prompts(3, 2, "serial"), run.prompts(3, 2, "list")
    run.extend(designs=FILLED, progress=False)
    assert (run.prompts(3, 2, "serial"), run.prompts(3, 2, "list")) == before
    assert all(len(set(studied_words(run, pair_id, 2)[:5])) == 5 for pair_id in range(20))


def test_long_fillers_count_towards_a_prompts_length(db, model, tmp_path):
    write(tmp_path / "long.txt", "\n".join("q" * 8 + a + b for a in "abcd" for b in "abcd"))
    options = WORDS | {"vocabulary": "long.txt", "repetitions": "1,2,22,23"}
    run = db.submit(model, pairs=[("cat", "dog")], designs="spaced", **options)
    assert run.conditions["spaced"].left_out == (23,)  # 1 + 22 × (2 + 2 × 11) + 2 is over 512


@pytest.mark.parametrize("vocabulary", ["words", "wordnet"])
def test_as_words_leaves_only_whole_words_of_a_built_in_vocabulary(db, model, vocabulary):
    options = WORDS | {"vocabulary": vocabulary, "participants": 3, "progress": False}
    run = db.run(model, designs=FILLED, **options)
    words = set(run.token_text(run.token_ids()).values())
    assert {"▁cat", "▁river", "▁dove"} < words and not words & {"cat", "▁bafa", "▁the"}
    assert {f"▁{word}" for word in studied_words(run, 0, 20)} <= words


def test_a_run_shows_one_real_prompt_of_each_design(db, model):
    arguments = ["--participants=2", "--repetitions=1-3", "--designs=spaced", "--prefix=Go"]
    shown = nmph("run", model, "--name=mine", *arguments).err
    more = nmph("extend", "mine", "--designs=ring").err
    for name, output in (("paired", shown), ("spaced", shown), ("ring", more)):
        tokens = db["mine"].prompts(0, 2, name, text=True)[0]
        assert (shown + more).count(repr("".join(tokens).replace("▁", " "))) == 1
        assert f"prompt of {name}" in output


def test_flags_and_keys_give_one_config(db, other, tmp_path):
    keys = 'participants = 2\nvocabulary = "pool.txt"\nas_words = true\nmulti_token = true\n'
    keys += 'prefix = "Go.\\n"\nchat = true\ndesigns = "ring"\nprobe_layers = [0, -1]\n'
    write(tmp_path / "keys.toml", keys)
    typed = ["--participants=2", "--vocabulary=pool.txt", "--as-words", "--multi-token=last"]
    typed += ["--prefix", r"Go.\n", "--chat", "--designs=ring", "--probe-layers=0,-1"]
    for name, arguments in {"keys": ["--config=keys.toml"], "flags": typed}.items():
        finished = nmph("submit", other, "--name", name, "--repetitions=1,2", *arguments)
        assert finished.code == 0, finished.err
    assert db["keys"].config == db["flags"].config
    assert (db["flags"].config.prefix, db["flags"].config.interference_sample) == ("Go.\n", 0)


def test_a_study_over_long_prefixes_has_short_names(db, model, tmp_path):
    write(tmp_path / "s.toml", f'[matrix]\nprefix = ["", "\\n", "{"the " * 60}"]')
    names = [run.name for run in db.submit_study("s.toml", model=model, repetitions=1)]
    assert names == ["s-prefix_none", "s-prefix\\n", f"s-prefix_{'the_' * 10}"]


@pytest.mark.parametrize(("last", "is_doubtful"), [("wug", True), ("ice cream", False)])
def test_a_lone_phrase_above_a_word_list_is_pointed_out(db, model, tmp_path, last, is_doubtful):
    write(tmp_path / "titled.txt", "\n".join(["My word pool", *POOL, last]))
    run = db.submit(model, participants=2, vocabulary="titled.txt", **WORDS)
    assert any("My word pool" in warning for warning in run.warnings()) == is_doubtful
