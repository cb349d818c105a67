"""The same config and seed give each release's rows, and the same rows its tables."""

import numpy as np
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
    corrections = answers.saved(release, "corrections")
    carried = answers.saved(release, "attrs") if release == "second" else None
    for number, call, saved in answers.recorded(release):
        found = answers.table(old_stores[release], *call)
        answers.assert_as_saved(found, saved | corrections[number], str(call), rtol=1e-3, atol=1e-6)
        for name in ("grid", "boundaries") if carried and call[1] != "power" else ():
            assert found.attrs[name] == carried[number][name], call


def test_release_0_3_0_is_corrected_only_where_the_changelog_says(old_stores):
    corrections, db = answers.saved("third", "corrections"), old_stores["third"]
    for number, (runs, function, options), _ in answers.recorded("third"):
        has_identical = any(db[run].pairs().eval("x_id == y_id").any() for run in runs)
        is_rated = "rating" in db[runs[0]].extra_columns
        has_slope = "regress" in function or (function == "answers" and is_rated)
        if not (has_identical or has_slope or runs == ["one sham"] or function == "compare"):
            assert set(corrections[number]) <= {"declared"}, (runs, function, options)
