"""Seeded error rates of `change` and `u_shape`: python -m tests.analysis.simulations [DRAWS]."""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from nmph_db import analysis
from nmph_db.config import ResolvedConfig
from nmph_db.config.registry import MetricTraits
from nmph_db.config.room import Room
from nmph_db.store.queries.view import RunView
from tests.analysis.synthetic import GRID, MODEL, falling, planted_u

CONFIG = ResolvedConfig.create(model="simulated", layer=MODEL.layers, repetitions=GRID)
THREE_PHASES = {"consolidation": 10, "forgetting": 40}
# With a single test in the table, the correction hides nothing.
ONE_PHASE = {"consolidation": 2}
PAIR_NOISE, TRIAL_NOISE = 0.1, 0.04


class SimulatedRun(RunView):
    """12 pairs a group, held in memory. A pair's noise is shared by all its repetitions."""

    status, config, extra_columns = "complete", CONFIG, ()
    room, sink, opening, metric_traits = Room(MODEL.max_positions), None, (0,), MetricTraits("")

    def __init__(self, random, name, curve, span=(0.1, 0.95), pairs_per_cue=1):
        self.name = self.uuid = name
        self.model = replace(MODEL, commit_hash=name, tokenizer_hash=name)
        edges = [e for e in CONFIG.similarity_groups.lower_edges if span[0] <= e < span[1]]
        group = np.repeat(edges, 12)
        ids = np.arange(len(group))
        initial, cue = group + random.uniform(0, 0.05, len(ids)), ids // pairs_per_cue
        self._pairs = pd.DataFrame({"pair_id": ids, "x_id": cue, "y_id": ids + 1000}).assign(
            x=[f"{name} {number}" for number in cue],
            y=[f"{name} target {number}" for number in ids],
            similarity_group=group,
            initial_similarity=initial,
            source="searched",
            x_tokens=1,
            y_tokens=1,
        )
        effect = curve(initial) + random.normal(0, PAIR_NOISE, len(ids))[cue]
        delta = effect[:, None] + random.normal(0, TRIAL_NOISE, (len(ids), len(GRID)))
        delta[:, 0] = 0
        self._rows = pd.DataFrame(
            {"pair_id": np.repeat(ids, len(GRID)), "repetition": np.tile(GRID, len(ids))}
        ).assign(
            condition="paired",
            layer=MODEL.layers,
            **dict.fromkeys(["correct", "target_logprob", "target_rank", "predicted_id"], 1),
            similarity=(initial[:, None] + delta).ravel(),
        )

    def stored_questions(self):
        return []

    def item_tokens(self):
        return {}

    def pairs(self):
        return self._pairs

    def trials(self, conditions, **_):
        return self._rows[self._rows.condition.isin(conditions)]

    def similarities(self, layers, grid, conditions, **_):
        return self.trials(conditions)


def flat(initial):
    return 0 * initial


def l_shaped(initial):
    return np.maximum(0.4 - initial, 0) - 0.1


def decaying(initial):
    return 0.6 * np.exp(-5 * initial) - 0.1


def share(column, curve, function, draws, pairs_per_cue=1, **options):
    """The share of independent runs with a true value of `column` in any row."""
    random = np.random.default_rng(0)
    runs = (SimulatedRun(random, str(i), curve, pairs_per_cue=pairs_per_cue) for i in range(draws))
    return np.mean([function(run, **options).eval(column).any() for run in runs])


def any_group(draws, **options):
    return share("q < 0.05", flat, analysis.change, draws, phases=THREE_PHASES, **options)


def shape(curve, draws, column="is_u", **options):
    return share(column, curve, analysis.u_shape, draws, phases=ONE_PHASE, **options)


def pooled(draws, test, low_curve, high_curve):
    """Two runs whose ranges of similarity overlap only in part."""
    random = np.random.default_rng(0)
    studies = (
        [
            SimulatedRun(random, "low", low_curve, (0.1, 0.65)),
            SimulatedRun(random, "high", high_curve, (0.4, 0.95)),
        ]
        for _ in range(draws)
    )
    return np.mean([test(runs) for runs in studies])


def pooled_u(draws, naive=False):
    def test(runs):
        if naive:
            first, second = runs
            for part in ("_pairs", "_rows"):
                shifted = getattr(second, part).eval("pair_id = pair_id + 500")
                setattr(first, part, pd.concat([getattr(first, part), shifted], ignore_index=True))
            runs = [first]
            first._pairs["x_id"] = first._pairs["pair_id"]
        return analysis.u_shape(runs, pool=not naive, phases=ONE_PHASE).is_u.any()

    return pooled(draws, test, lambda s: 0.1 - 0.6 * s, lambda s: 0.3 - 0.1 * s)


def pooled_any_group(draws):
    def test(runs):
        return (analysis.change(runs, pool=True, phases=ONE_PHASE).q < 0.05).any()

    return pooled(draws, test, lambda s: flat(s) + 0.1, lambda s: flat(s) - 0.1)


SCENARIOS = {
    "change: no effect": any_group,
    "change: no effect, three pairs a cue": lambda n: any_group(n, pairs_per_cue=3),
    "change: no effect, trial as unit": lambda n: any_group(n, unit="trial"),
    "change: two runs at +0.1 and -0.1, pooled": pooled_any_group,
    "is_u: no effect": lambda n: shape(flat, n),
    "is_u: straight fall": lambda n: shape(falling, n),
    "is_u: exponential decay": lambda n: shape(decaying, n),
    "is_u: L shape": lambda n: shape(l_shaped, n),
    "is_u: L shape, three pairs a cue": lambda n: shape(l_shaped, n, pairs_per_cue=3),
    "is_u: two falling runs, pooled": pooled_u,
    "is_u: two falling runs, merged naively": lambda n: pooled_u(n, naive=True),
    "is_u: planted U": lambda n: shape(planted_u, n),
    "differentiates: no effect": lambda n: shape(flat, n, "differentiates"),
    "differentiates: planted U": lambda n: shape(planted_u, n, "differentiates"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", analysis.AnalysisWarning)
    for name, scenario in SCENARIOS.items():
        print(f"{name:<45}{scenario(int(sys.argv[1]) if sys.argv[1:] else 1000):7.1%}", flush=True)
