"""Several shams beside one lesion."""

import random
from collections import Counter

import pytest

from nmph_db import Design, InputError, RunConfig
from nmph_db.config.contrasts import supported
from nmph_db.config.lesion import Lesion
from nmph_db.experiment.lesions import choose_heads
from nmph_db.experiment.plain_trials import plain_heads
from nmph_db.records import HeadScore
from tests.designs.conftest import QUICK
from tests.helpers import assert_same_results, nmph

LESION = QUICK | {"lesion": "induction:3"}
MINE = {"name": "sham2", "study": "x a"}


def heads_of(run):
    rows = run.lesions().groupby("condition", sort=False)
    return {name: frozenset(zip(own.block, own["head"], strict=True)) for name, own in rows}


def chosen(lesion, scores, seed):
    design = Design(name="cut", study="x y", lesion=lesion)
    return frozenset(row[1:3] for row in choose_heads(design, scores, seed))


def test_more_shams_at_once_or_later_are_the_same(db, model):
    run, later = db.run(model, "three", shams=3, **LESION), db.run(model, "one", shams=1, **LESION)
    assert later.config.sham_conditions() == ("sham",)
    assert later.trials("sham").equals(run.trials("sham").astype(later.trials("sham").dtypes))
    assert nmph("extend", "one", "--shams=3", f"--db={db.url}").code == 0
    assert_same_results(later, run)
    assert run.config.sham_conditions() == ("sham", "sham2", "sham3")
    assert len(set(heads_of(run).values())) == 4
    contrasts = supported(design for design, _, _ in run.conditions.values())
    assert {each[:2] for each in contrasts} == {
        ("lesioned", other) for other in ("paired", "sham", "sham2", "sham3")
    }
    for options in ({"shams": 2}, {"designs": MINE}):
        with pytest.raises(InputError, match="shams"):
            run.extend(**options)
    assert run.verify(samples=1).passed
    db.sql("delete from lesions where condition = 'sham3'", write=True)
    db.sql(
        "insert into lesions (run_id, condition, block, head) "
        "select run_id, 'sham3', block, head from lesions where condition = 'sham2'",
        write=True,
    )
    failed = run.verify(samples=1).table.query("not passed").set_index("quantity")
    assert failed["where"]["heads of every lesion"] == "sham3"


def test_a_design_of_the_user_keeps_its_name(db, model):
    run = db.run(model, designs=MINE, shams=1, **LESION)
    before = run.trials("sham2").target_logprob
    run.extend(shams=3, designs="sham3_apart")
    assert run.config.sham_conditions() == ("sham", "sham2_", "sham3")
    assert run.trials("sham2").target_logprob.equals(before)
    heads = heads_of(run)
    assert "sham2" not in heads and heads["sham3_apart"] == heads["sham3"] != heads["sham2_"]


def test_shams_that_repeat_are_reported(db, model, caplog):
    run = db.run(model, lesion="0.0", shams=5, **QUICK)  # block 0 has three other heads
    distinct = {heads for name, heads in heads_of(run).items() if name != "lesioned"}
    for text in (caplog.text, " ".join(run.warnings())):
        assert f"5 shams count as {len(distinct)}" in text


def test_a_lesion_has_eight_shams_unless_told_otherwise(db, model):
    assert len(db.submit(model, "at once", lesion="0.0").config.sham_conditions()) == 8
    for name, options, shams in (("usual", {}, 8), ("fewer", {"shams": 3}, 3)):
        run = db.submit(model, name, shams=1)  # as the config of an older export says
        assert (
            len(run.extend(lesion="0.0", queue=True, **options).config.sham_conditions()) == shams
        )


def test_shams_need_a_lesion():
    assert RunConfig.create(model="any").sham_conditions() == ()
    for options in ({"shams": 2}, {"shams": 0, "lesion": "0.0"}, {"shams": 101, "lesion": "0.0"}):
        with pytest.raises(InputError, match="shams"):
            RunConfig.create(model="any", **options)


def test_draws_are_independent():
    scores = [HeadScore(0, head, 0, 0, b"") for head in range(4)]
    both = Counter(
        (chosen("sham:0.0", scores, seed), chosen("sham2:0.0", scores, seed)) for seed in range(900)
    )
    assert len(both) == 9 and all(70 < count < 130 for count in both.values())


def test_the_plain_choice_of_heads_agrees():
    chance = random.Random(0)
    for seed in range(300):
        scores = [HeadScore(b, h, chance.randrange(4), 0, b"") for b in range(4) for h in range(3)]
        lesion = f"{chance.choice(['', 'sham:', 'sham2:', 'sham11:'])}induction:{seed % 6 + 1}"
        assert plain_heads(Lesion.parse(lesion), scores, seed) == chosen(lesion, scores, seed)
