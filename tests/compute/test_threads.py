"""Threads that use the one loaded model at the same time get the numbers that one thread gets."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import nmph_db
from tests.helpers import EVERYTHING, assert_same_results


def test_runs_and_readers_share_the_model(model, tiny_models, finished, tmp_path, caplog):
    db = nmph_db.connect(tmp_path / "store.db")
    other = tiny_models("gpt2")
    other_alone = db.run(other, "other alone", progress=False, **EVERYTHING)
    vectors = finished.vectors(0, 3)

    def read():
        for _ in range(3):
            np.testing.assert_array_equal(finished.vectors(0, 3), vectors)
            nmph_db.free_model()
        assert finished.verify(samples=2).passed

    with ThreadPoolExecutor(5) as threads:
        reader = threads.submit(read)
        *same, different = threads.map(
            lambda named: db.run(named[1], f"run {named[0]}", progress=False, **EVERYTHING),
            enumerate([model, model, model, other]),
        )
        reader.result()
    for run in same:
        assert_same_results(run, finished)
    assert_same_results(different, other_alone)
    assert "failed" not in caplog.text
