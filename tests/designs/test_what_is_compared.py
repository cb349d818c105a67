"""A design's results name the two tokens that it really compares."""

import numpy as np
import pandas as pd
import torch

from nmph_db.run_prompts import compared_tokens
from tests.compute.plain import Plain
from tests.designs.conftest import QUICK

TESTS = {"dash": "x '-' y", "back": "y x", "guess": "x ?", "twice": ["a x", "b x"], "far": "a x y"}
COMPARED = {"dash": "'-' y", "back": "y x", "guess": "x ?", "twice": "x x", "far": "x y"}
DESIGNS = [{"name": name, "study": "x y", "test": test} for name, test in TESTS.items()]


def warned_of(texts):
    return sorted(name for name in TESTS for text in texts if f"{name!r} compares" in text)


def test_frames_name_what_was_compared(db, model, tmp_path):
    run = db.run(model, designs=DESIGNS, measures="drift", **QUICK)
    run.export(tmp_path / "out")
    exported = pd.read_csv(tmp_path / "out" / "measures.csv")
    assert exported.compared[exported.condition == "back"].eq("y x").all()
    for read in (run.trials, run.similarities, run.measures):
        named = read(condition=None)[["condition", "compared"]].drop_duplicates()
        assert dict(named.to_numpy()) == {"paired": "x y", **COMPARED}
        assert "compared" not in read(condition=["paired", "far"])

    states = Plain(model).network(
        torch.tensor(run.prompts(1, 2, "dash")), output_hidden_states=True
    )
    vectors = run.vectors(1, 2, 3, "dash").droplevel([0, 1, 2, 3])
    assert vectors.index.tolist() == ["'-'", "y"]
    np.testing.assert_allclose(vectors, states.hidden_states[3][0, -2:].detach(), atol=1e-5)
    assert run.vectors(1, 2, 3, "twice").index.unique("token").tolist() == ["x", "x again"]

    tokens = compared_tokens(run)
    assert len(tokens) == 6 * len(run.pairs())
    for row in tokens.itertuples():
        first, *second = run.prompts(row.pair_id, 3, row.condition, text=True)
        expected = [first[-1], second[0][-1]] if second else first[-2:]
        assert [row.first, row.second, row.target] == [*expected, expected[1]]


def test_a_design_that_compares_other_symbols_says_so_when_it_is_submitted(db, model, caplog):
    run = db.submit(model, designs=DESIGNS, pairs=QUICK["pairs"])
    assert warned_of(caplog.messages) == ["back", "dash", "guess", "twice"]
    assert warned_of(run.warnings()) == ["back", "dash", "guess", "twice"]


def test_so_does_one_that_is_added_later(db, model, caplog):
    run = db.run(model, designs=DESIGNS[:1], **QUICK)
    caplog.clear()
    run.extend(designs=DESIGNS[1:2], progress=False)
    assert (warned_of(caplog.messages), warned_of(run.warnings())) == (["back"], ["back", "dash"])
    assert run.designs().compared.tolist() == ["x y", "'-' y", "y x"]
