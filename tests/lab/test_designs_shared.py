"""A run with items, a prefix, probes and a lesion is the same however it is killed or shared."""

import itertools
import random
import signal

import pandas as pd
import pytest

import nmph_db
from tests.helpers import assert_same_results, flags, results
from tests.lab.conftest import count
from tests.lab.faults import HoldTasks, Signal, SignalSoon, endless_lease, on_another_host
from tests.lab.processes import Children, wait_until
from tests.tiny import REAL_WORDS

OPTIONS = {
    "participants": 8,
    "as_words": True,
    "multi_token": "mean",
    "prefix": "the\n",
    "designs": "list,list_apart,blocked,spaced,ring",
    "measures": "drift",
    "lesion": "induction:2",
    "shams": 1,
    "design_repetitions": "3",
    "repetitions": "1-3",
}
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def prompts(run):
    keys = itertools.product(run.pairs().pair_id[::3], run.conditions)
    return {(pair, name): run.prompts(pair, 3, name) for pair, name in keys}


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    pool = tmp_path_factory.mktemp("pool") / "pool.txt"
    pool.write_text("\n".join([*REAL_WORDS, *(a + b for a in "qrstuv" for b in "aeiou")]))
    return OPTIONS | {"vocabulary": pool}


@pytest.fixture(scope="module")
def assert_undisturbed(model, options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("designed")
    with Children(folder) as start:
        start("run", model, "--name=lab", *flags(options)).succeed()
    alone = nmph_db.connect(folder / "nmph.db", read_only=True)["lab"]
    frames, probes, read = results(alone), alone.probes(), prompts(alone)
    assert len(alone.conditions) == 10 and len(probes) == 3 * 8 * 2 * 10 * 9
    assert set(frames["pairs"].x_tokens) == {1, 3}
    assert not any(frames[name].empty for name in ("measures", "head scores", "lesions"))

    def check(db):
        assert (db["lab"].status, db.check().problems) == ("complete", [])
        assert_same_results(db["lab"], frames)
        pd.testing.assert_frame_equal(db["lab"].probes(), probes, rtol=0, atol=1e-5)
        assert prompts(db["lab"]) == read

    return check


def test_killed_at_random(db, url, model, options, start, assert_undisturbed):
    run = db.submit(model, "lab", **options)
    chance = random.Random(url.startswith("postgresql"))
    deaths = [Signal("heads", 1, "inside"), Signal("plan", 1, "inside")]
    for stage, number in zip(["trials", *["designs"] * 3], itertools.cycle(SIGNALS)):
        deaths.append(
            SignalSoon(stage, chance.randint(1, 2), "before", number, chance.random() / 50)
        )
    for death in deaths:
        finished = start("resume", "lab", "--db", url, faults=[endless_lease, death]).finish()
        assert finished.code in (130, -signal.SIGKILL), finished.err
        assert (run.status, db.check().problems) == ("interrupted", [])
    start("resume", "lab", "--db", url).succeed()
    assert_undisturbed(db)


def test_shared_by_workers_that_die(db, url, model, options, start, tmp_path, assert_undisturbed):
    db.submit(model, "lab", **options)
    hold = HoldTasks("designs", tmp_path / "go")
    death = SignalSoon("designs", 1, "before", delay=0.005)
    crew = [
        start("worker", "--until-idle", "--lease=2", "--db", url, faults=[hold, *faults])
        for faults in ([death], [death, on_another_host], [])
    ]
    held = "tasks where state = 'running' and stage = 'designs'"
    wait_until(lambda: count(db, held) == 3, "each has a task")
    (tmp_path / "go").touch()
    codes = [child.finish().code for child in crew]
    assert codes == [-signal.SIGKILL, -signal.SIGKILL, 0]
    assert_undisturbed(db)
