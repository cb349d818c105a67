"""The same config and seed give the first release's rows, and the same rows its tables."""

import gzip

import numpy as np
import pytest

import nmph_db
from tests.helpers import nmph
from tests.release import answers


@pytest.fixture(scope="module")
def old_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("answers") / "store.db"
    path.write_bytes(gzip.decompress((answers.FOLDER / "store.sqlite.gz").read_bytes()))
    assert nmph("db", "upgrade", "--db", path).code == 0
    with nmph_db.connect(path, read_only=True) as db:
        yield db


@pytest.mark.parametrize("name", answers.RUNS)
def test_a_new_run_has_the_rows_of_the_release(name, tmp_path):
    run = answers.compute(nmph_db.connect(tmp_path / "store.db"), name)
    saved = answers.saved("frames")[name]
    frames = answers.frames(run)
    for what in saved:
        frame = frames[what]
        if ranks := saved[what].pop("target_rank", None):  # another processor can tip a near tie
            assert np.abs(frame["target_rank"] - ranks).sum() <= 3
        answers.assert_as_saved(frame, saved[what], what, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", answers.RUNS)
def test_a_stored_run_reads_as_it_did(name, old_store):
    saved = answers.saved("frames")[name]
    frames = answers.frames(old_store[name])
    for what, columns in saved.items():
        answers.assert_as_saved(frames[what], columns, what, rtol=0, atol=1e-6)


def test_stored_runs_give_the_tables_of_the_release(old_store):
    for call, saved in zip(answers.CALLS, answers.saved("tables"), strict=True):
        found = answers.table(old_store, *call)
        answers.assert_as_saved(found, saved, str(call), rtol=1e-3, atol=1e-6)
