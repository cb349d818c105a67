import pandas as pd
import pytest

from nmph_db import analysis
from nmph_db.errors import MissingDataError
from tests.analysis.synthetic import PHASES, Synthetic

KEYS = ["condition", "pair_id", "repetition", "layer"]


def test_every_stored_trial_is_one_row_with_its_values(run):
    stored = run.similarities([2, -1], condition=None).merge(run.trials(None)).merge(run.pairs())
    stored = stored.astype({"correct": int, "condition": str, "source": str})
    stored["phase"] = stored.repetition.map(PHASES)
    columns = [*KEYS, "x", "y", "source", "phase", "correct", "similarity", "delta"]
    pd.testing.assert_frame_equal(
        analysis.tidy(run, layer=[2, -1])[columns].sort_values(KEYS, ignore_index=True),
        stored[columns].sort_values(KEYS, ignore_index=True),
        check_dtype=False,
    )


def test_runs_keep_their_own_columns_and_none_is_overwritten(store, bare):
    extras = {"x_word": "mine", "rating": 2.5}
    rated = Synthetic(store, "rated", extras=lambda pair: extras, interference_sample=0).fill()
    table = analysis.tidy([bare, rated], repetitions="1-3", groups="0:1:0.5")
    last = table.iloc[-1]
    assert (last["pairs.x_word"], last.rating, "▁" + last.x_word) == ("mine", 2.5, last.x)
    assert table.groupby("run").rating.count().to_dict() == {bare.name: 0, "rated": 306}
    assert set(table.similarity_group) == {0, 0.5}


def test_a_condition_that_the_run_lacks_is_named(run, bare):
    assert set(analysis.tidy(run, condition="novel").condition) == {"novel"}
    with pytest.raises(MissingDataError, match="--control"):
        analysis.tidy(bare, condition="novel")
