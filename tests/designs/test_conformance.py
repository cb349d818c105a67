"""What every strategy, metric and measure must do, tried also on ones that are added from here."""

import numpy as np
import pytest
import torch

import nmph_db
from nmph_db import analysis, extending
from nmph_db.config import MEASURES, METRICS, STRATEGIES
from nmph_db.experiment import draws
from nmph_db.runner.working import stages
from nmph_db.store.queue.leases import Queue
from tests.compute.plain import Plain
from tests.designs.conftest import QUICK
from tests.helpers import assert_same_results

SEARCH = {"groups": "0.3:0.7:0.1", "per_group": 2, "candidates": 3, "screen_batch": 4, "layer": 3}
SEARCH |= {"repetitions": "1,2", "interference_sample": 0, "distinct": True}


class RandomWalk(extending.GroupByGroup):
    traits = extending.SearchTraits("trying one random token at a time")

    def step(self, scorer, group, search_id, steps):
        x = self.stimuli.cue(search_id)
        tokens = draws.sample(self.stimuli.targets(x), 1, self.config.seed, "walk", x, len(steps))
        similarity = float(scorer.candidates([x], tokens[None])[0, 0])
        loss = self.stimuli.loss(group, similarity)
        return extending.Step(search_id, len(steps), int(tokens[0]), similarity, loss, True)


class Centred(extending.Metric):
    traits = extending.MetricTraits("the correlation of their hidden states")

    def transform(self, layer, states):
        return states - states.mean(-1, keepdim=True)


def distance(states):
    return [(states.x - states.y).norm(dim=-1)]


@pytest.fixture(autouse=True)
def added():
    extending.register_strategy("walk")(RandomWalk)
    extending.register_metric("centred")(Centred)
    extending.register_measure("gap", description="the distance between the states")(distance)

    def forget():
        for registry, name in ((STRATEGIES, "walk"), (METRICS, "centred"), (MEASURES, "distance")):
            if name in registry:
                registry.remove(name)

    yield forget
    forget()


@pytest.mark.parametrize("strategy", [*STRATEGIES, "walk"])
def test_a_strategy_fills_groups_and_resumes_after_any_commit(db, model, strategy, monkeypatch):
    whole, plain = db.run(model, "whole", strategy=strategy, **SEARCH), Plain(model)
    pairs = whole.pairs()
    assert len(pairs) >= 6 and pairs.x_id.is_unique and (pairs.x_id != pairs.y_id).all()
    assert whole.groups().pairs.max() == 2 and whole.trajectory().search_id.nunique() >= len(pairs)
    for pair in pairs.itertuples():
        similarity = plain.similarity(pair.x_id, pair.y_id)[3]
        assert pair.initial_similarity == pytest.approx(similarity, abs=1e-5)
        assert pair.similarity_group <= pair.initial_similarity < pair.similarity_group + 0.1

    stopping, commit = db.submit(model, "stopping", strategy=strategy, **SEARCH), Queue.commit

    def commit_and_stop(*arguments):
        commit(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Queue, "commit", commit_and_stop)
        stops = 0
        while stopping.status != "complete":
            # After each of the first steps, and then after each task: a walk has hundreds of steps.
            patched.setattr(stages, "CHECKPOINT_SECONDS", 0 if stops < 25 else 60)
            with pytest.raises(KeyboardInterrupt):
                stopping.resume(progress=False)
            stops += 1
    assert_same_results(stopping, whole)
    whole.extend(per_group=3, progress=False)
    assert set(pairs.pair_id) < set(whole.pairs().pair_id)
    assert whole.verify(samples=3).passed and db.check().problems == []


@pytest.mark.parametrize("metric", [*METRICS, "centred"])
def test_a_metric_serves_every_stage(db, model, metric):
    options = {
        "groups": "0.2:0.6:0.2",
        "interference_sample": 5,
        "survey": True,
        "measures": "drift",
    }
    run = db.run(model, metric=metric, balanced_per_cell=1, **SEARCH | options)
    assert run.groups().shortfall.sum() == 0 and run.searches().steps.max() > 0
    assert run.similarities().similarity.between(-1, 1).all()
    assert run.measures("drift", repetition=1).value.abs().max() < 1e-5
    assert run.verify(samples=3).passed and db.check().problems == []


def test_added_ones_give_their_values_and_are_read_without_their_code(db, model, added):
    run = db.run(model, strategy="walk", metric="centred", measures="distance", **SEARCH)
    pair = run.pairs().iloc[0]
    x, y, _ = Plain(model).last_two(*[pair.x_id, pair.y_id] * 2)
    expected = [np.corrcoef(a, b)[0, 1] for a, b in zip(x, y, strict=True)]
    assert run.verify(samples=2).passed
    run.extend(repetitions=3, queue=True)
    added()
    run = db[run.name]
    chosen = {"repetition": 2, "pair_id": pair.pair_id}
    np.testing.assert_allclose(run.similarities(**chosen).similarity, expected, atol=1e-5)
    np.testing.assert_allclose(
        run.measures("gap", **chosen).value, torch.norm(x - y, dim=-1), atol=1e-4
    )
    assert "one random token" in run.search_traits.description and run.groups().pairs.sum()
    assert db.check().problems == [] and len(analysis.change(run))
    with pytest.raises(nmph_db.ModelError, match="'walk', which is not built in"):
        run.resume()


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(nmph_db.InputError, match="strategy named 'gcg' already"):
        extending.register_strategy("gcg")(RandomWalk)
    with pytest.raises(nmph_db.InputError, match="'distance' already"):
        extending.register_measure("other", description="")(distance)


def test_a_measures_value_cannot_have_a_name_that_results_use(finished):
    def mine(states):
        return [states.x.sum(-1)]

    frames = [analysis.tidy(finished), finished.trials(None), finished.probes(), finished.pairs()]
    frames += [finished.similarities(), finished.measures(), analysis.change(finished)[["q", "n"]]]
    for name in {"accuracy", "x_drift", "drift"}.union(*(frame.columns for frame in frames)):
        with pytest.raises(nmph_db.InputError, match=f"'{name}' already"):
            extending.register_measure(name, description="")(mine)
    assert "mine" not in MEASURES


def test_a_run_that_asks_for_no_measure_stores_none(db, model):
    run = db.run(model, **QUICK)
    assert run.measures().empty and run.measure_values == () and run.head_scores().empty
