"""Runs on made-up norms, in which words repeat on both sides."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats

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


class Fit(NamedTuple):
    params: pd.Series
    bse: pd.Series
    df: np.ndarray

    @property
    def pvalues(self):
        t = (self.params / self.bse).abs()
        return pd.Series(2 * stats.t.sf(t, self.df), t.index)

    def conf_int(self):
        margin = stats.t.isf(0.025, self.df) * self.bse
        return pd.concat([self.params - margin, self.params + margin], axis=1)


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def fitted(formula, pairs):
    """Statsmodels' fit, with the errors of refitting without each word, and Kish's count."""
    pairs = pairs.reset_index(drop=True)
    model, ends = smf.ols(formula, pairs), pairs[["x_id", "y_id"]]
    fit, weights = model.fit(), pd.DataFrame(np.linalg.pinv(model.exog).T)

    def moved(kept):
        return np.linalg.lstsq(model.exog[kept.index], model.endog[kept.index])[0] - fit.params

    distinct = ends.drop_duplicates()
    uses = pd.concat([distinct.x_id, distinct.y_id]).value_counts()
    words = uses.index[uses > 1]
    alone = distinct[~distinct.isin(words.tolist()).any(axis=1)].x_id
    squares = sum(moved(ends[(ends != word).all(axis=1)]) ** 2 for word in [*words, *alone])
    both = ends.isin(words.tolist()).all(axis=1)
    shares = (
        weights.mul(fit.resid, axis=0)[both].groupby([ends.min(axis=1), ends.max(axis=1)]).sum()
    )
    variance = np.maximum(squares - (shares**2).sum().to_numpy(), squares / 2)
    counts = [kish((weights**2).groupby(ends[side]).sum()) for side in ends]
    return Fit(fit.params, variance**0.5, np.minimum(*counts).to_numpy() - 1)
