"""Stored searches, replayed by brute force on a tiny model."""

import re
from collections import Counter

import numpy as np
import pytest

import nmph_db
from nmph_db.config import Groups
from nmph_db.experiment import draws
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.by_group import ByGroup
from nmph_db.experiment.search.gcg import Candidates, Gcg
from nmph_db.runner.working import stages
from nmph_db.store.queue.leases import Queue
from tests.compute.plain import Plain
from tests.helpers import assert_same_results

WIDTH = 0.02
PERMUTATION = [3, 1, 2, 4, 6, 0, 7, 5]
NARROW = {"groups": f"0.5:0.7:{WIDTH}", "per_group": 2, "candidates": 4, "patience": 4}
NARROW |= {"repetitions": 1, "interference_sample": 0, "layer": 3, "screen_batch": 6}


@pytest.fixture(scope="module")
def plain(model):
    return Plain(model)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return nmph_db.connect(tmp_path_factory.mktemp("search") / "store.db")


def search(db, model, strategy, **options):
    return db.run(model, f"{strategy} {options}", strategy=strategy, **NARROW | options)


def replay(plain, eligible, x, edge, backtracking):
    """One attempt as the method describes it: its `(y, accepted)` steps and its outcome."""
    midpoint, y, bound = edge + WIDTH / 2, x, None
    steps = [(x, True)]

    def loss(token):
        return (midpoint - plain.similarity(x, token)[3]) ** 2

    while not edge <= plain.similarity(x, y)[3] < edge + WIDTH:
        if len(steps) > 100:
            return steps, "step_limit"
        d = plain.loss_gradient(x, y, 3, midpoint)
        bound = bound or max(-d[eligible])
        allowed = [t for t in eligible if not backtracking or -bound * (1 + 1e-9) <= d[t] < 0]
        if not allowed:
            return steps, "no_candidates"
        best = min(sorted(allowed, key=lambda t: (d[t], t))[:4], key=lambda t: (loss(t), t))
        lands = loss(best) < (WIDTH / 2) ** 2
        accepted = not backtracking or lands or loss(best) <= loss(y) + 0.3 * d[best]
        cycle = accepted and (best, True) in steps
        steps.append((best, accepted))
        if cycle:
            return steps, "cycle"
        y, bound = (best, bound) if accepted else (y, bound * 0.2)
    return steps, "found"


@pytest.mark.parametrize("strategy", ["gcg", "backtracking"])
def test_every_attempt_follows_the_method(db, model, plain, strategy):
    run = search(db, model, strategy)
    searches, steps, eligible = run.searches(), run.trajectory(), run.token_ids().tolist()
    assert len(set(searches.outcome)) > 1 and searches.steps.max() > 2
    for attempt in searches.itertuples():
        own = steps[steps.search_id == attempt.search_id]
        expected = replay(
            plain, eligible, attempt.x_id, attempt.similarity_group, strategy != "gcg"
        )
        assert (list(zip(own.y_id, own.accepted, strict=True)), attempt.outcome) == expected
        assert attempt.steps == len(own) - 1
        midpoint = attempt.similarity_group + WIDTH / 2
        np.testing.assert_allclose(own.loss, (midpoint - own.similarity) ** 2, atol=1e-12)


@pytest.mark.parametrize("strategy", ["gcg", "backtracking", "screen"])
def test_pairs_lie_in_their_groups_and_share_no_cue(db, model, plain, strategy):
    run = search(db, model, strategy)
    pairs = run.pairs()
    assert len(pairs) > 5 and pairs.x_id.is_unique and run.searches().x_id.is_unique
    assert set(pairs.x_id) | set(pairs.y_id) <= set(run.token_ids())
    assert pairs.groupby("similarity_group").size().max() == 2
    for pair in pairs.itertuples():
        assert pair.similarity_group <= pair.initial_similarity < pair.similarity_group + WIDTH
        expected = plain.similarity(pair.x_id, pair.y_id)[3]
        assert pair.initial_similarity == pytest.approx(expected, abs=1e-5)


def test_spillover_fills_short_groups_with_best_pairs(db, model):
    run = search(db, model, "backtracking", patience=2)
    groups, steps = run.config.similarity_groups, run.trajectory()
    counts = Counter(run.pairs(source="searched").similarity_group)
    expected = set()
    for attempt in run.searches().query("outcome != 'found'").itertuples():
        best = steps.loc[steps[steps.search_id == attempt.search_id].loss.idxmin()]
        edge = groups.lower_edge_of(best.similarity)
        if edge is not None and counts[edge] < 2:
            counts[edge] += 1
            expected.add((attempt.x_id, best.y_id, edge))
    spilled = run.pairs(source="spillover")[["x_id", "y_id", "similarity_group"]]
    assert expected and set(spilled.itertuples(index=False)) == expected


def test_screen_gives_each_cue_to_the_rarest_open_group(db, model, plain):
    run = search(db, model, "screen")
    groups = run.config.similarity_groups
    frequency = Counter(map(groups.lower_edge_of, run.range_sample().similarity))
    counts, contested = Counter(), 0
    for attempt in run.searches().itertuples():
        batch = draws.sample(run.token_ids(), 6, 0, "screen", attempt.x_id)
        hit = {groups.lower_edge_of(plain.similarity(attempt.x_id, y)[3]) for y in batch} - {None}
        hit = {edge for edge in hit if counts[edge] < 2}
        assert attempt.outcome == ("found" if hit else "missed")
        if hit:
            assert attempt.similarity_group in hit
            assert frequency[attempt.similarity_group] == min(frequency[edge] for edge in hit)
            counts[attempt.similarity_group] += 1
            contested += len(hit) > 1
    assert contested


@pytest.mark.parametrize("strategy", ["gcg", "backtracking", "screen"])
def test_distinct_forbids_identical_pairs(db, model, strategy):
    top = {"groups": "0.6:1:0.4", "per_group": 5, "layer": 1, "screen_batch": 1000}
    if strategy != "screen":
        assert search(db, model, strategy, **top).groups().identical.sum() > 0
    pairs = search(db, model, strategy, distinct=True, **top).pairs()
    assert len(pairs) and (pairs.x_id != pairs.y_id).all()


@pytest.mark.parametrize("strategy", ["gcg", "screen"])
def test_an_unreachable_group_is_warned_about_and_given_up(db, model, strategy, caplog):
    run = search(db, model, strategy, groups="-1:-0.9:0.1")
    assert "out of reach" in caplog.text and "standardized" in caplog.text
    assert run.status == "complete" and len(run.searches()) == 4 and run.pairs().empty
    advised = re.search(r"--metric standardized --groups=(\S+)\.", run.warnings()[0])[1]
    spread = search(db, model, "screen", metric="standardized", groups=advised).range_sample()
    low, *_, high = Groups.parse(advised).edges
    assert spread.similarity.between(low, high).mean() > 0.99
    assert low > spread.similarity.min() - 0.05 and high < spread.similarity.max() + 0.05
    assert "given up after 4 failed attempts in a row" in " ".join(run.warnings())


def test_the_step_limit_ends_an_attempt(db, model):
    searches = search(db, model, "gcg", max_steps=1).searches()
    assert searches.steps.max() == 1 and "step_limit" in set(searches.outcome)


@pytest.mark.parametrize("strategy", ["gcg", "screen"])
def test_running_out_of_cues_is_reported(db, model, tmp_path, strategy):
    (tmp_path / "words.txt").write_text("cat\ndog\nriver\nmoon\n")
    options = NARROW | {"groups": "-1:1:1", "per_group": 9, "vocabulary": tmp_path / "words.txt"}
    run = db.run(model, f"few {strategy}", strategy=strategy, **options | {"patience": 9})
    assert sorted(run.searches().x) == ["cat", "dog", "moon", "river"]
    assert "ran out of cues" in " ".join(run.warnings())


def test_the_seed_alone_decides(db, model):
    first = search(db, model, "gcg")
    np.random.seed(1)
    assert_same_results(search(db, model, "gcg", seed=0), first, tolerance=0)
    assert set(search(db, model, "gcg", seed=1).pairs().x_id) != set(first.pairs().x_id)


@pytest.fixture
def passes(monkeypatch):
    """Notes the pairs of each gradient pass, and the cues of each pass over candidates."""
    noted = {"gradients": [], "candidates": []}
    for name, calls in noted.items():
        method = getattr(Scorer, name)

        def noting(scorer, first, *rest, calls=calls, method=method):
            calls.append(first)
            return method(scorer, first, *rest)

        monkeypatch.setattr(Scorer, name, noting)
    return noted


@pytest.mark.parametrize("strategy", ["gcg", "backtracking"])
def test_stops_change_no_pass_that_groups_share(db, model, strategy, passes, monkeypatch):
    options = NARROW | {"strategy": strategy, "groups": "0.5:0.7:0.05", "per_group": 3}
    options |= {"patience": 3, "max_steps": 3}
    whole = db.run(model, f"whole {strategy}", **options)
    expected = {name: calls.copy() for name, calls in passes.items()}
    assert max(map(len, expected["gradients"])) == 6  # two groups, with three attempts each
    assert max(map(len, expected["candidates"])) > 3
    for calls in passes.values():
        calls.clear()
    stopping, commit = db.submit(model, f"stopping {strategy}", **options), Queue.commit

    def commit_and_stop(queue, claim, made):
        commit(queue, claim, made)
        if not made.done:
            raise KeyboardInterrupt

    monkeypatch.setattr(stages, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Queue, "commit", commit_and_stop)
    for _ in expected["gradients"]:
        with pytest.raises(KeyboardInterrupt):
            stopping.resume(progress=False)
    assert_same_results(stopping.resume(progress=False), whole, tolerance=0)
    assert passes == expected


@pytest.mark.parametrize("strategy", ["gcg", "backtracking"])
def test_attempts_find_alone_what_they_find_together(db, model, strategy, passes, monkeypatch):
    """Whether a group fills or gives up, it makes the same attempts."""
    options = NARROW | {"strategy": strategy, "groups": "0.6:0.75:0.03", "per_group": 4}
    options |= {"patience": 3, "max_steps": 2}
    together = db.run(model, f"together {strategy}", **options)
    assert max(map(len, passes["gradients"])) > 2  # a job has one group or two
    found = together.pairs(source="searched").similarity_group.value_counts()
    assert found.max() > 2 and found.sum() < 5 * 4
    passes["gradients"].clear()
    monkeypatch.setattr(Gcg, "_groups_by_job", ByGroup._groups_by_job)
    monkeypatch.setattr(Gcg, "_full_turn", 1)
    assert_same_results(db.run(model, f"alone {strategy}", **options), together)
    assert set(map(len, passes["gradients"])) == {1}


def test_an_attempt_without_candidates_waits_for_those_before_it(db, model, monkeypatch):
    def none_for_odd_cues(strategy, steps, candidates):
        kept = slice(0 if steps[0].y_id % 2 else None)
        return Candidates(candidates.tokens[kept], candidates.slopes[kept])

    monkeypatch.setattr(Gcg, "allowed", none_for_odd_cues)
    options = NARROW | {"groups": "0.6:0.7:0.1", "per_group": 5}
    together = db.run(model, "stuck together", **options)
    assert {"found", "no_candidates"} <= set(together.searches().outcome[1:5])
    monkeypatch.setattr(Gcg, "_full_turn", 1)
    assert_same_results(db.run(model, "stuck alone", **options), together)


def test_a_tie_for_the_last_candidate_goes_to_the_lower_id():
    tied = Candidates(np.arange(10, 16), np.array([2.0, 1.0, 1.0, -3.0, 1.0, 0.0]))
    assert tied.steepest(4).tokens.tolist() == [11, 12, 13, 15]


def test_draws_are_fixed_for_good():
    """Runs resume across NumPy versions only while these stay as they are."""
    assert draws.shuffled(np.arange(8), 0, "cues").tolist() == PERMUTATION
    assert draws.sample(np.arange(8), 3, 0, "cues").tolist() == sorted(PERMUTATION[:3])
