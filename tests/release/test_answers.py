"""The same config and seed give each release's rows, and the same rows its tables."""

import numpy as np
import pandas as pd
import pytest

import nmph_db
from tests.helpers import nmph
from tests.release import answers

RUNS = [(release, name) for release, module in answers.RELEASES.items() for name in module.RUNS]


@pytest.fixture(scope="module")
def old_stores(tmp_path_factory):
    stores = {}
    for release in answers.RELEASES:
        path = tmp_path_factory.mktemp(release) / "store.db"
        path.write_bytes(answers.unpacked(release, "store.sqlite"))
        assert nmph("db", "upgrade", "--db", path).code == 0
        stores[release] = nmph_db.connect(path, read_only=True)
    yield stores
    for db in stores.values():
        db.close()


@pytest.mark.parametrize(("release", "name"), RUNS)
def test_a_new_run_has_the_rows_of_the_release(release, name, tmp_path):
    run = answers.compute(nmph_db.connect(tmp_path / "store.db"), release, name)
    saved = answers.saved(release, "frames")[name]
    frames = answers.frames(run)
    for what in saved:
        frame = frames[what]
        if ranks := saved[what].pop("target_rank", None):  # another processor can tip a near tie
            assert np.abs(frame["target_rank"] - ranks).sum() <= 3
        answers.assert_as_saved(frame, saved[what], what, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("release", "name"), RUNS)
def test_a_stored_run_reads_as_it_did(release, name, old_stores):
    saved = answers.saved(release, "frames")[name]
    frames = answers.frames(old_stores[release][name])
    for what, columns in saved.items():
        answers.assert_as_saved(frames[what], columns, what, rtol=0, atol=1e-6)


@pytest.mark.parametrize("release", answers.RELEASES)
def test_stored_runs_give_the_tables_of_the_release(release, old_stores):
    calls, tables = answers.RELEASES[release].CALLS, answers.saved(release, "tables")
    carried = answers.saved(release, "attrs") if release != "first" else [{}] * len(calls)
    corrections = answers.saved(release, "corrections")
    for call, saved, attrs, corrected in zip(calls, tables, carried, corrections, strict=True):
        found = answers.table(old_stores[release], *call)
        answers.assert_as_saved(found, saved | corrected, str(call), rtol=1e-3, atol=1e-6)
        assert {name: found.attrs[name] for name in attrs} == attrs, call


# All that follows from a standard error. The two-lines test also places its break by them.
OF_ERRORS = {
    *("sem", "se", "t", "df", "p", "q", "ci_low", "ci_high", "effect", "q_distinct", "cues"),
    *("effect_distinct", "breakpoint", "slope_low", "slope_high", "p_low", "p_high", "start_low"),
    *("start_high", "trough_n", "trough_mean", "trough_low", "trough_high", "q_with_identical"),
    *("integration", "significant_groups", "distinct", "with_identical"),
    *("threshold_2", "threshold_5"),
}


@pytest.mark.parametrize("release", answers.RELEASES)
def test_only_errors_of_recurring_words_and_pooled_pairs_were_corrected(release, old_stores):
    calls, corrections = answers.RELEASES[release].CALLS, answers.saved(release, "corrections")
    for (runs, name, options), corrected in zip(calls, corrections, strict=True):
        if corrected:
            pairs = pd.concat(old_stores[release][run].pairs() for run in runs)
            words = [{x.lstrip("▁"), y.lstrip("▁")} for x, y in pairs[["x", "y"]].to_numpy()]
            assert sum(map(len, words)) > len(set().union(*words)), (runs, name)
            pooled = {"mean", "raw_mean", "mean_distinct", "repetitions"}
            assert set(corrected) <= OF_ERRORS | (pooled if options.get("pool") else set())
