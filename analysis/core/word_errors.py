"""Standard errors that allow for a word in several pairs, as a cue or as a target.

Each such word is left out in turn. A pair with two of them is left out twice, so its own share is
taken off once. Where no word recurs, each error is its test's ordinary one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from nmph_db.analysis.core.notices import Notice
from nmph_db.analysis.core.snapshot import Array, Ints, Mask

WORDS = ["x_word", "y_word"]
# A spread this small is float32 rounding, on which a t-test could come out significant.
NO_VARIANCE = 1e-6
# Errors tend to be too small where the words are fewer than this.
FEW_WORDS = 10


def numbered(rows: pd.DataFrame) -> Ints:
    """Row × side, with one number for each word."""
    return pd.factorize(rows[WORDS].to_numpy().ravel())[0].reshape(-1, 2)


def fewest(words: Ints) -> int:
    """The cues or the targets, whichever are fewer. Tests have one degree of freedom less."""
    return min(len(np.unique(side)) for side in words.T)


def recur(words: Ints) -> bool:
    return bool((_uses(words) > 1).any())


def clusters_of(words: Ints) -> Ints:
    """A word of one pair links it to no other, so that word takes its partner's number."""
    alone = _uses(words) == 1
    first = np.where(alone[:, 0], words[:, 1], words[:, 0])
    return np.column_stack([first, np.where(alone[:, 1], first, words[:, 1])])


def mean_errors(cell: Ints, influence: Array, inside: Mask, words: Ints) -> tuple[Array, Array]:
    """Each cell's standard error, and the number of words that it rests on.

    `influence` is a row's share in the error of its `cell`'s mean. In a pooled fit, that includes
    rows which are not `inside` the cell.
    """
    words = pd.factorize((cell[:, None] * (words.max() + 1) + words).ravel())[0].reshape(-1, 2)
    home = np.zeros(words.max() + 1, np.intp)
    home[words] = cell[:, None]

    def by_cell(places: Ints, weights: NDArray[Any] | None = None) -> Array:
        return np.bincount(places, weights, cell.max() + 1).astype(float)

    count = np.minimum(*(by_cell(home[np.unique(side[inside])]) for side in words.T))
    count[count < 2] = np.nan
    clusters = clusters_of(words)
    word, row = _memberships(clusters)
    total, size = (np.bincount(word, each[row], len(home)) for each in (influence, inside))
    # A word's rows have pulled the mean towards themselves, and leaving them out undoes that.
    rest = 1 - size / np.maximum(by_cell(cell, inside), 1)[home]
    kept = 1 - 1 / count
    scale = np.where(size > 0, kept[home] / np.where(rest > 0, rest, np.nan), 1)
    couple, shares = _couples(clusters, influence[:, None])
    twice = by_cell(home[couple], shares[:, 0] ** 2) * kept**2
    return np.sqrt(_counted_once(by_cell(home, (total * scale) ** 2), twice) / kept), count


def slope_errors(design: Array, residual: Array, clusters: Ints) -> Array:
    """Of least squares. With each row its own cluster, these are the errors known as HC3."""
    return np.sqrt(_counted_once(*_left_out(design, residual, clusters)))


def least_squares(value: Array, design: Array) -> Array:
    """All NaN if the design's columns cannot be told apart."""
    estimates, _, rank, _ = np.linalg.lstsq(design, value, rcond=None)
    # Adding zero turns -0.0, which would print as a negative effect, into 0.0.
    return np.asarray(estimates + 0.0 if rank == len(estimates) else estimates * np.nan)


def clustered_fit(value: Array, design: Array, words: Ints, alpha: float) -> pd.DataFrame:
    """One row per column of the design. Its test is missing with too few words or no residual."""
    estimate = least_squares(value, design)
    residual = value - design @ estimate
    se = carriers = np.full(len(estimate), np.nan)
    if fewest(words) > len(estimate) and np.ptp(residual) > NO_VARIANCE:
        carriers = _carriers(design, words)
        se = np.where(carriers < 2, np.nan, slope_errors(design, residual, clusters_of(words)))
    df = np.where(np.isnan(se), np.nan, carriers - 1)
    return t_tests(estimate, se, se, df, alpha).assign(carriers=np.where(carriers < 2, 1, np.nan))


def t_tests(estimate: Array, se: Array, by_word: Array, df: Any, alpha: float) -> pd.DataFrame:
    t, margin = estimate / se, scipy.stats.t.isf(alpha / 2, df) * se
    p, p_by_word = 2 * scipy.stats.t.sf(np.abs([t, estimate / by_word]), df)
    interval = {"ci_low": estimate - margin, "ci_high": estimate + margin}
    test = {"t": t, "df": df, "p": p, "p_by_word": p_by_word}
    return pd.DataFrame({"estimate": estimate, "se": se, **interval, **test})


def few_words(table: pd.DataFrame) -> Iterator[Notice]:
    """For tests with `run`, `n` and `df`."""
    shaky = table[(table["df"] + 1 < FEW_WORDS) & (table["n"] >= 2 * (table["df"] + 1))]
    for run, words in (shaky.groupby("run", sort=False)["df"].min() + 1).items():
        text = (
            f"A test rests on only {words:.0f} different cues or targets. With under {FEW_WORDS}, "
            "its error can be too small."
        )
        yield Notice("few_words", text, str(run), facts={"words": int(words)})


def doubts_of_slopes(table: pd.DataFrame) -> Iterator[Notice]:
    """For the rows of `clustered_fit`, each with its `run`, `term` and `n`."""
    is_rare = table["carriers"].notna()
    for _, row in table[is_rare].drop_duplicates(["run", "term"]).iterrows():
        words = f"about {row['carriers']:.0f} cues or targets with rare values"
        text = (
            f"The slope on {row['term']} rests mostly on one cue or target, and so has no test."
            if np.isnan(row["p"])
            else f"The slope on {row['term']} rests on {words}, and its interval allows for that."
        )
        facts = {"term": row["term"], "words": row["carriers"]}
        yield Notice("rare_values", text, row["run"], facts=facts)


def _carriers(design: Array, words: Ints) -> Array:
    """For each slope, how many cues or targets it rests on in effect (Kish's effective size)."""
    variance, counts = np.linalg.pinv(design).T ** 2, []
    for side in words.T:
        shares = _sums(pd.factorize(side)[0], variance)
        counts.append(shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0))
    return np.minimum(*counts)


def _uses(words: Ints) -> Ints:
    """For each side of each row, the number of different pairs that have its word."""
    size = words.max() + 1
    pairs = np.column_stack(np.divmod(np.unique(words @ [size, 1]), size))
    return np.bincount(_memberships(pairs)[0])[words]


def _memberships(clusters: Ints) -> tuple[Ints, Ints]:
    """Each cluster with each of its rows."""
    both = np.flatnonzero(clusters[:, 0] != clusters[:, 1])
    return np.r_[clusters[:, 0], clusters[both, 1]], np.r_[np.arange(len(clusters)), both]


def _couples(clusters: Ints, influence: Array) -> tuple[Ints, Array]:
    """For each two clusters that share rows: one of the two, and the influence of those rows."""
    both, size = clusters[:, 0] != clusters[:, 1], clusters.max() + 1
    keys, couple = np.unique(np.sort(clusters[both], axis=1) @ [size, 1], return_inverse=True)
    return keys // size, _sums(couple, influence[both])


def _sums(group: Ints, values: Array) -> Array:
    totals = np.zeros((group.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(totals, group, values)
    return totals


def _counted_once(left_out: Array, twice: Array) -> Array:
    """No pair is left out more than twice, so a result under half of the sum is only noise."""
    return np.maximum(left_out - twice, left_out / 2)


def _left_out(design: Array, residual: Array, clusters: Ints) -> tuple[Array, Array]:
    """How far the estimates move without each cluster, squared; and the part counted twice."""
    scores, gram = design * residual[:, None], design.T @ design
    word, row = _memberships(clusters)
    word = pd.factorize(word)[0]
    grams = _sums(word, design[row, :, None] * design[row, None, :])
    moves = np.linalg.pinv(gram - grams, hermitian=True) @ _sums(word, scores[row])[..., None]
    _, shares = _couples(clusters, scores @ np.linalg.inv(gram))
    return (moves[..., 0] ** 2).sum(axis=0), (shares**2).sum(axis=0)
