"""Runs on made-up norms, in which words repeat on both sides."""

from dataclasses import replace

import numpy as np
import statsmodels.formula.api as smf

from tests.analysis.synthetic import Synthetic

CUES, TARGETS = 40, 35
STARTS = {"consolidation": 10, "forgetting": 40}
POINTS = {"encoding": [2, 3, 4, 5], "consolidation": [10, 20, 30], "forgetting": [40, 50]}


class Rated(Synthetic):
    """Every such run has the same words and ratings. A rating goes with initial similarity."""

    def __init__(self, store, name, **options):
        super().__init__(store, name, extras=columns, **{"interference_sample": 0} | options)

    def _draw_pairs(self, *arguments):
        return [
            pair._replace(x_id=pair.pair_id % CUES, y_id=100 + pair.pair_id % TARGETS)
            for pair in super()._draw_pairs(*arguments)
        ]

    def trials(self, pairs, *arguments, **options):
        """Accuracy is noisy, so that some pairs lapse and some are never learned."""
        batch = super().trials(pairs, *arguments, **options)
        lapses = self.random.uniform(size=batch.correct.shape) < 0.1
        return replace(batch, correct=batch.correct & ~lapses)


def columns(pair):
    random = np.random.default_rng(pair.pair_id)
    return {
        "rating": 5 * pair.similarity_group + random.normal(),
        "length": None if pair.pair_id % 10 == 0 else int(random.integers(3, 9)),
        "kind": "ANV"[pair.pair_id % 3],
        "note": f"item {pair.pair_id}",
        "constant": 1,
    }


def pair_means(run, points, value="delta", condition="paired"):
    """Each pair's mean over some repetitions, from the run's own frames."""
    rows = run.similarities(-1, points, condition).merge(run.trials(condition))
    means = rows.groupby("pair_id")[value].mean().astype(float).rename("outcome")
    return run.pairs().join(means, on="pair_id")


def fitted(formula, pairs):
    """Statsmodels, called as a user would."""
    clusters = {"groups": pairs[["x_id", "y_id"]].to_numpy()}
    return smf.ols(formula, pairs).fit(cov_type="cluster", cov_kwds=clusters, use_t=True)
