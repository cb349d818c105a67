"""Factors, the wording of a probe, and what the model said."""

import random
import subprocess
import sys
from itertools import chain, product

import numpy as np
import pandas as pd
import pytest

import nmph_db
from nmph_db import Design, InputError, RunConfig, run_prompts
from nmph_db.experiment.passes import tokens_read
from tests import tiny
from tests.compute.plain import cosine
from tests.compute.test_fast_paths import LONGROPE
from tests.designs.by_the_book import fixed, shuffled, symbols_of
from tests.designs.spelt_out import SpeltOut, logprob, split
from tests.designs.test_prompts_and_values import MEASURES, tokens_fed
from tests.designs.test_real_text import CLOSE, assert_trials, words
from tests.helpers import assert_same_results, nmph

SMALL = {"participants": 3, "repetitions": 1, "progress": False}
UPDATES = {
    "name": "updates",
    "factors": {"cue": {"same": "x", "other": "?"}, "n": [2, 0, 4]},
    "study": [fixed("$cue ':' ? '.'", times="$n"), fixed("? x ':' y '.'", times=1)],
    "test": "x ':' y",
    "compare": "x y",
}
CELLS = {
    f"updates[cue={cue} n={n}]": {"cue": cue, "n": n}
    for cue in ("same", "other")
    for n in (2, 0, 4)
}
TOML = """
participants = 3
repetitions = 1

[[designs]]
name = "updates"
factors = { cue = { same = "x", other = "?" }, n = [2, 0, 4] }
study = [{ items = ["$cue ':' ? '.'"], times = "$n" }, { items = ["? x ':' y '.'"], times = 1 }]
test = "x ':' y"
compare = "x y"
"""


def with_levels(**levels):
    return UPDATES | {"factors": UPDATES["factors"] | levels}


def in_order(cells):
    return [(name, list(levels.items())) for name, levels in cells.items()]


def with_pool(tmp_path, chance):
    (tmp_path / "pool.txt").write_text("\n".join(words(chance, 30)))
    return {"vocabulary": tmp_path / "pool.txt", "as_words": True, "progress": False}


def random_factorial(chance):
    """A design, and each of its cells as one would write it out by hand."""

    def item(least=1):
        symbols = ["x", "y", "x2", "a", "?", "?", "w1", "'.'", "' goes with'"]
        return " ".join(chance.choices(symbols, k=chance.randint(least, 2)))

    block = chance.choice([fixed, shuffled])
    study = [block(f"{item()} $kind", item(), times="$n"), fixed(item(), times=1)]
    study[1]["times"] = chance.choice([1, 1, None, "$n"])
    chance.shuffle(study)
    test = chance.choice([[item(2)], [f"$kind {item()}"], [item(), item()]])
    numbers, kinds = chance.sample(range(4), 3), {"one": item(), "two": item()}
    cells = {}
    for n, kind in product(numbers, kinds):
        blocks = [
            each
            | {"items": [text.replace("$kind", kinds[kind]) for text in each["items"]]}
            | {"times": n if each["times"] == "$n" else each["times"]}
            for each in study
        ]
        cells[f"[n={n} kind={kind}]"] = {
            "study": [each for each in blocks if each["times"] != 0],
            "test": [text.replace("$kind", kinds[kind]) for text in test],
        }
    return {"factors": {"n": numbers, "kind": kinds}, "study": study, "test": test}, cells


@pytest.mark.parametrize("architecture", ["llama", "mistral", "mamba", "longrope"])
def test_random_factorial_designs_match_plain_passes(db, tmp_path, architecture):
    chance, changes = random.Random(architecture), {}
    if architecture == "longrope":
        changes["rope_parameters"] = LONGROPE | {"original_max_position_embeddings": 30}
    folder = tiny.make_model(tmp_path / "m", architecture.replace("longrope", "llama"), **changes)
    made = {f"d{number}": random_factorial(chance) for number in range(3)}
    designs = [{"name": name, **design} for name, (design, _) in made.items()]
    options = {"participants": 4, "repetitions": "1,3", "measures": MEASURES}
    run = db.run(folder, designs=designs, **options, **with_pool(tmp_path, chance))
    plain = SpeltOut(db, run, folder)
    for name, (_, cells) in made.items():
        assert list(run.config.cells[name]) == [name + cell for cell in cells]
        for cell, definition in cells.items():
            assert_trials(plain, name + cell, definition, chance.randrange(4))
    assert db.check().problems == []


def test_cells_are_matched_and_share_their_passes(db, model):
    run = db.run(model, **SMALL)
    fed = tokens_fed(run, lambda: run.extend(designs=UPDATES, progress=False))
    family = [run.conditions[name].design for name in list(CELLS)[:3]]
    assert fed <= 3 * 2 * tokens_read(family, [1]) == 3 * 2 * (1 + 4 * 4 + 3 * (5 + 3))
    for pair_id in range(3):
        two, none, four, *others = (run.prompts(pair_id, 1, name)[0] for name in CELLS)
        assert four[:9] == two[:9] and len(none) == 9
        assert {tuple(prompt[-8:]) for prompt in (two, four, *others)} == {tuple(none[1:])}
    assert (verification := run.verify(samples=1)), verification


def test_files_stores_and_exports_keep_cells_in_their_written_order(url, model, tmp_path):
    (tmp_path / "study.toml").write_text(f"{TOML}\n[matrix]\nseed = [0, 1]")
    arguments = [model, "--config", tmp_path / "study.toml", "--db", url]
    for command, runs in (("plan", 1), ("run", 2)):
        done = nmph(command, *arguments)
        assert done.code == 0 and done.err.count("updates[") == runs, done.err
    with nmph_db.connect(url) as db, nmph_db.connect(tmp_path / "other.db") as other:
        run = db["study-seed0"]
        assert run.config.designs == (Design(**UPDATES),)
        assert run.config.designs[0].factors["cue"] == UPDATES["factors"]["cue"]
        assert list(run.conditions) == ["paired", *CELLS]
        table = run.designs().set_index("condition")[["cue", "n"]]
        assert table[1:].to_dict("index") == CELLS and table.loc["paired"].isna().all()
        run.copy_to(other)
        run.export(tmp_path / "out")
        (again,) = other.submit_study(tmp_path / "out" / "config.toml", name="again")
        for each in (run, other[run.name], again.resume(progress=False)):
            assert in_order(each.config.cells["updates"]) == in_order(CELLS)
            assert_same_results(each, run)


def test_a_list_gives_just_its_cells():
    positions = [{"before": n, "after": 2 - n} for n in range(3)]
    study = [fixed("?", times="$before"), fixed("x y", times=1), fixed("a", times="$after")]
    config = RunConfig.create(
        model="m", designs={"name": "p", "factors": positions, "study": study}
    )
    assert list(config.cells["p"].values()) == positions
    examples = [design.example()[0] for design in config.own_designs]
    assert examples == ["BOS x y a a x y", "BOS ? x y a x y", "BOS ? ? x y x y"]
    assert RunConfig.create(**config.model_dump(mode="json")) == config


def test_a_probing_design_and_its_lesions_have_cells(db, model):
    design = {"name": "lists", "factors": {"more": [0, 1], "as": {"bare": "_", "is": "_ ':'"}}}
    design |= {"study": [fixed("w1", "w2", times=1), fixed("w3", "w4", times="$more")]}
    design |= {"probe": "all", "cue": "$as"}
    run = db.run(model, designs=design, lesion="0.0", shams=2, **SMALL)
    assert list(run.config.cells) == ["lists", "lists_lesioned", "lists_sham", "lists_sham2"]
    cues = run.probes().groupby("condition").cue.nunique()
    assert (cues["lists[more=0 as=is]"], cues["lists_sham2[more=1 as=bare]"]) == (2, 4)
    assert run.conditions["lists[more=0 as=is]"].design.relation_names == ("lag+1", "lag-1")
    assert db.check().problems == []


def test_extend_adds_levels_and_changes_none(db, model):
    more = with_levels(n=[2, 0, 3, 4], cue={"same": "x", "other": "?", "third": "'dog'"})
    run = db.run(model, "later", designs=UPDATES, **SMALL).extend(designs=more, progress=False)
    assert_same_results(run, db.run(model, "at once", designs=more, **SMALL))
    assert len(run.extend(designs=UPDATES).config_history) == 2
    assert db.run(model, "later", designs=UPDATES, **SMALL).id == run.id
    turned = {"other": "?", "same": "x", "third": "'dog'", "fourth": "a"}
    for changed in (with_levels(n=[8, 16]), with_levels(n=[2, 0, 3, 4], cue=turned)):
        with pytest.raises(InputError, match="To add levels"):
            run.extend(designs=changed)


def test_more_cells_than_the_limit_on_designs(db, model):
    design = {"name": "d", "factors": {"n": range(20), "m": range(10)}}
    design["study"] = [fixed("x y", times="$n"), fixed("?", times="$m")]
    run = db.run(model, designs=design, **SMALL | {"participants": 1})
    assert run.similarities(-1, condition=None).delta.eq(0).sum() == 201


def probing(**parts):
    return {"name": "mine", "study": "w1 w2", "probe": "all", **parts}


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (UPDATES | {"test": "$cu y", "compare": None}, r"\$cu is not .* Did you mean 'cue'"),
        (UPDATES | {"factors": None}, r"\$cue is not"),
        (UPDATES | {"factors": "n"}, "names with their levels"),
        (with_levels(delay=[1, 2]), "delay is not used"),
        *((with_levels(**{name: [1, 2]}), f"column '{name}'") for name in ("layer", "x_drift")),
        (with_levels(**{"a b": [1, 2]}), "factor's name"),
        (with_levels(n=[3]), "one level"),
        (with_levels(n=[]), "needs a level"),
        (with_levels(n=[1, 2, 1]), "given twice"),
        *((with_levels(n=[1, level]), "whole numbers") for level in (1.5, True, "x")),
        (with_levels(n=[1, -1]), "outside 0"),
        (with_levels(n={"few": "x", "many": "y"}), "cannot stand in times"),
        (with_levels(cue=[1, 2]), "only in times"),
        (with_levels(cue={"a,b": "x", "c": "y"}), "a label is"),
        (with_levels(cue={"same": "x", "bad": "z"}), r"cue=bad.*'z'.* not a symbol"),
        (with_levels(n=range(251)), "502 cells, over the limit of 500"),
        ([with_levels(n=range(200)), with_levels(n=range(51)) | {"name": "b"}], "502 cells"),
        (with_levels(n=[1, 200]), r"n=200\]' needs 809 positions"),
        (UPDATES | {"factors": [UPDATES["factors"], {"n": 8}]}, "every cell needs"),
        ([UPDATES, {"name": "updates[cue=same n=0]", "study": "x"}], "both a design and a cell"),
        (
            {"name": "d", "factors": {"rated": [1, 2]}, "study": fixed("x", times="$rated")},
            "column",
        ),
        *((probing(cue=cue), "one _") for cue in ("':'", "_ _", "_ w1", "")),
        ({"name": "mine", "study": "x y", "cue": "_ ':'"}, "needs probe"),
        (probing(cue="_" + " ':'" * 510), "positions at r = 2"),
    ],
)
def test_bad_designs_are_refused_before_any_work(db, model, design, message):
    pairs = pd.DataFrame({"x": ["cat"], "y": "dog", "rated": 1})
    with pytest.raises(InputError, match=message):
        db.submit(model, pairs=pairs, designs=design, repetitions="1,2")
    assert db.runs().empty


@pytest.mark.parametrize(("architecture", "readout"), [("mistral", "mean"), ("mamba", "last")])
def test_a_worded_cue_matches_plain_passes(db, tiny_models, tmp_path, architecture, readout):
    folder, probed = tiny_models(architecture), ["w1", "w2", "w3"]
    definition = {"study": [fixed("w1 ' is' w2", "w2 ' is' w3"), fixed("'.'", times=1)]}
    design = probing(cue="'Q:' _ ' is'", **definition)
    options = with_pool(tmp_path, random.Random(0)) | {"multi_token": readout}
    run = db.run(folder, designs=design, participants=2, repetitions="1,3", **options)
    plain = SpeltOut(db, run, folder, readout=readout)
    for row in run.probes(pair_id=1).itertuples():
        tests = [["'Q:'", symbol, "' is'"] for symbol in probed]
        study, endings, _ = plain.prompts("mine", definition, tests, 1, row.repetition)
        cue, response = (endings[probed.index(symbol)] for symbol in (row.cue, row.response))
        _, (state, _), _, (_, logits) = plain.read(study, [*cue, response[1]])
        assert row.logprob == pytest.approx(logprob(logits, response[1]), abs=3e-4)
        other = plain.read(study, response)[1][0]
        np.testing.assert_allclose(row.similarity, cosine(state, other)[-1], **CLOSE)
    assert (verification := run.verify(samples=6)), verification


SAYING = {
    "updates": (
        [fixed("x ' is' ? '.'"), fixed("a ' is' b '.'", "x ' is' y", times=1)],
        ["x ' is' y"],
    ),
    "mixed": ([shuffled("x w1", "w2 x y", "? x"), fixed("x a", times=1)], ["'.' x y"]),
    "two tests": ([shuffled("x y", "x ?", "y b")], ["f x", "f y"]),
}


def role_by_the_book(plain, name, trial):
    """From the prompt read as a list of (whether it is quoted, its tokens)."""
    study, tests = SAYING[name]
    tests = list(map(split, tests))
    tokens, endings, blocks = plain.prompts(
        name, {"study": study}, tests, trial.pair_id, trial.repetition
    )
    symbols = list(chain.from_iterable(chain(*blocks)))
    studied = plain.matched(trial.pair_id, symbols, tokens[1:])
    prompt = list(zip([*symbols, *tests[0]], [*studied, *endings[0]], strict=True))
    cue = endings[0][:2] if name == "updates" else [plain.tokens(trial.pair_id, "x")]
    roles = {"other"}
    for place, (symbol, item) in enumerate(prompt):
        if item[0] == trial.predicted_id and item != endings[-1][-1]:
            follows_cue = place < len(studied) and studied[:place][-len(cue) :] == cue
            roles.add("text" if symbol[0] == "'" else "rival" if follows_cue else "studied")
    return "target" if trial.correct else min(roles, key=run_prompts.ROLES.index)


def test_what_the_model_said_matches_a_plain_reading(db, tmp_path):
    chance, tokenizer = random.Random(0), tiny.make_sentencepiece_tokenizer()
    folder = tiny.make_model(tmp_path / "model", tokenizer=tokenizer)
    designs = [
        {"name": name, "study": study, "test": test} for name, (study, test) in SAYING.items()
    ]
    options = {"participants": 20, "repetitions": "1-4", **with_pool(tmp_path, chance)}
    run = db.run(folder, designs=[*designs, "serial"], **options)
    # A random model says nothing of interest, so its predictions become tokens of the prompts.
    ids = dict(db.sql("select name, id from conditions").values.tolist())
    with db.store.write() as connection:
        for trial in run.trials(list(SAYING)).itertuples():
            token = chance.choice(run.prompts(trial.pair_id, 4, trial.condition)[0][1:])
            connection.exec_driver_sql(
                "update trials set predicted_id = ?, correct = ? "
                "where pair_id = ? and repetition = ? and condition_id = ?",
                (token, chance.random() < 0.1, *trial[1:3], ids[trial.condition]),
            )
    plain, found = SpeltOut(db, run, folder), run_prompts.said(run, list(SAYING))
    trials = run.trials(list(SAYING))
    assert found.drop(columns="said").equals(trials[["condition", "pair_id", "repetition"]])
    expected = [role_by_the_book(plain, trial.condition, trial) for trial in trials.itertuples()]
    assert found.said.tolist() == expected and found.said.value_counts().min() >= 5

    texts = run_prompts.symbol_texts(run).set_index("pair_id")
    assert list(texts) == ["x", "y", "a", "b", "f", *(f"w{n}" for n in range(1, 13))]
    for pair_id, symbols in symbols_of(db, run).items():
        assert texts.loc[pair_id].to_dict() == {s: plain.texts[symbols[s]] for s in texts}
    code = (
        "import sys, nmph_db; from nmph_db.run_prompts import said\n"
        "(run,) = nmph_db.connect(sys.argv[1], read_only=True)\n"
        "assert len(said(run)) == 4 * 20 * 4 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, db.url], check=True)
