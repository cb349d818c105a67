"""Least squares with errors clustered by cue and by target, since norms repeat words."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from nmph_db.analysis.data.snapshot import Array
from nmph_db.analysis.data.words import WORDS
from nmph_db.analysis.results import counted
from nmph_db.analysis.statistics.estimates import NO_VARIANCE, Criteria

STATISTICS = ["estimate", "se", "ci_low", "ci_high", "t", "df", "p"]
# Clustered errors are too small where there are few clusters.
FEW_WORDS = 30


def least_squares(value: Array, design: Array) -> Array:
    """All NaN if the design's columns cannot be told apart."""
    estimates, _, rank, _ = np.linalg.lstsq(design, value, rcond=None)
    # Adding zero turns -0.0, which would print as a negative effect, into 0.0.
    return np.asarray(
        estimates + 0.0 if rank == len(estimates) else np.full(len(estimates), np.nan)
    )


def clustered_fit(value: Array, design: Array, words: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """One row a column of the design. Its test is missing with too few words or no residual."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

    estimate = least_squares(value, design)
    residual = value - design @ estimate
    clusters = pd.factorize(words[WORDS].to_numpy().ravel())[0].reshape(-1, 2)
    fewest = min(len(np.unique(side)) for side in clusters.T)
    se = by_word = np.full(len(estimate), np.nan)
    if fewest > len(estimate) and np.ptp(residual) > NO_VARIANCE:
        both, *each = map(np.diag, cov_cluster_2groups(OLS(value, design).fit(), clusters))
        # The two-way variance is a difference, which can fall below zero.
        variance = np.where(both > 0, both, np.maximum(*each))
        se = np.sqrt(np.where(variance > 0, variance, np.nan))
        by_word = np.maximum(se, np.sqrt(_word_jackknife(residual, design, clusters).clip(0)))
    t, df = estimate / se, np.where(np.isnan(se), np.nan, fewest - 1)
    margin = scipy.stats.t.isf(alpha / 2, df) * se
    p, p_by_word = 2 * scipy.stats.t.sf(np.abs([t, estimate / by_word]), df)
    columns = [estimate, se, estimate - margin, estimate + margin, t, df, p, p_by_word]
    return pd.DataFrame(np.column_stack(columns), columns=[*STATISTICS, "p_by_word"])


def _word_jackknife(residual: Array, design: Array, clusters: NDArray[np.intp]) -> Array:
    """The variance from leaving out each word in turn, whichever side it is on.

    Two-way clustering takes a word as cue and the same word as target to be independent.
    """
    scores, gram = design * residual[:, None], design.T @ design
    count, width = clusters.max() + 1, design.shape[1]
    grams, totals = np.zeros((count, width, width)), np.zeros((count, width))
    distinct = clusters[:, 0] != clusters[:, 1]
    for word, rows in ((clusters[:, 0], slice(None)), (clusters[distinct, 1], distinct)):
        np.add.at(grams, word, design[rows, :, None] * design[rows, None, :])
        np.add.at(totals, word, scores[rows])
    moves = np.linalg.pinv(gram - grams, hermitian=True) @ totals[..., None]
    # Each pair of words was left out twice, so its own share is taken off once.
    couple = np.sort(clusters[distinct], axis=1) @ [count, 1]
    shares = pd.DataFrame(scores[distinct] @ np.linalg.inv(gram)).groupby(couple).sum()
    return np.asarray((moves[..., 0] ** 2).sum(axis=0) - (shares.to_numpy() ** 2).sum(axis=0))


def corrected(table: pd.DataFrame, criteria: Criteria) -> pd.DataFrame:
    """Add `q` and `q_by_word`."""
    q, by_word = (criteria.corrected(table[p], table["run"]) for p in ("p", "p_by_word"))
    return table.assign(q=q, q_by_word=by_word)


def cluster_warnings(table: pd.DataFrame, alpha: float) -> Iterator[str]:
    for run, own in table.groupby("run", sort=False):
        if (words := own["df"].min() + 1) < FEW_WORDS:
            yield (
                f"{run}: a test rests on only {words:.0f} different cues or targets. With under "
                f"{FEW_WORDS}, clustered errors tend to be too small."
            )
        if count := int(((own["q"] < alpha) & (own["q_by_word"] >= alpha)).sum()):
            yield (
                f"{run}: the stricter test in q_by_word, which leaves out each word in turn, does "
                f"not confirm {counted(count, 'significant result')}."
            )
