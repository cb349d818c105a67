"""Standard errors that allow for words which recur.

A word in several pairs, as a cue or as a target, is left out in turn (a jackknife). A pair with two
such words is left out twice, so its own share is taken off once. Where no word recurs, each error
is its test's ordinary one.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmph_db.analysis.stats.estimate import Array, Ints, Mask, rounding

# For a relation, these start the names of two columns for each symbol that was drawn: its part in
# the row's value, and the word that it stood for.
PART, WORD = "part of ", "word of "
# Rows have these if their tests compare other words than `x_word` and `y_word`.
COMPARED = ["first_word", "second_word"]


def numbered(rows: pd.DataFrame) -> Ints:
    """Row × side, with one number for each word."""
    sides = COMPARED if COMPARED[0] in rows else ["x_word", "y_word"]
    return pd.factorize(rows[sides].to_numpy().ravel())[0].reshape(-1, 2)


def fewest(words: Ints) -> int:
    """The cues or the targets, whichever are fewer. Tests have one degree of freedom less."""
    return min(len(np.unique(side)) for side in words.T)


def recur(words: Ints) -> bool:
    return bool((_uses(words) > 1).any())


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
    clusters = _clusters(words)
    word, row = _memberships(clusters)
    total, size = (np.bincount(word, each[row], len(home)) for each in (influence, inside))
    # A word's rows have pulled the mean towards themselves, and leaving them out undoes that.
    rest = 1 - size / np.maximum(by_cell(cell, inside), 1)[home]
    kept = 1 - 1 / count
    scale = np.where(size > 0, kept[home] / np.where(rest > 0, rest, np.nan), 1)
    couple, shares = _couples(clusters, influence[:, None])
    twice = by_cell(home[couple], shares[:, 0] ** 2) * kept**2
    return np.sqrt(_counted_once(by_cell(home, (total * scale) ** 2), twice) / kept), count


def slope_errors(design: Array, residual: Array, words: Ints) -> Array:
    """Of least squares. Where no word recurs, these are the errors known as HC3."""
    clusters = _clusters(words)
    scores, gram = design * residual[:, None], design.T @ design
    word, row = _memberships(clusters)
    word = pd.factorize(word)[0]
    grams = _sums(word, design[row, :, None] * design[row, None, :])
    # How far the estimates move without each word.
    moves = np.linalg.pinv(gram - grams, hermitian=True) @ _sums(word, scores[row])[..., None]
    _, shares = _couples(clusters, scores @ np.linalg.inv(gram))
    return np.sqrt(_counted_once((moves[..., 0] ** 2).sum(axis=0), (shares**2).sum(axis=0)))


def effective_words(design: Array, words: Ints) -> Array:
    """For each slope, how many cues or targets it rests on in effect, whichever are fewer.

    It is Kish's effective size, for each word's share in the slope's variance. If 3 of 100 pairs
    have a value of their own, it is about 3.
    """
    variance, counts = np.linalg.pinv(design).T ** 2, []
    for side in words.T:
        shares = _sums(pd.factorize(side)[0], variance)
        counts.append(shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0))
    return np.asarray(np.min(counts, axis=0))


def list_variance(rows: pd.DataFrame, cell: pd.Series[int]) -> pd.DataFrame:
    """What words in several lists add to the `variance` of each cell's mean, and how many `words`.

    A word that is easy to recall raises the mean of each participant who draws it. So the variance
    gains the products of that word's parts in different participants, as in errors clustered by
    participant and by word (Cameron, Gelbach and Miller 2011).
    """
    symbols = [name.removeprefix(PART) for name in rows.columns if name.startswith(PART)]
    if not symbols or rows.empty:
        return pd.DataFrame({"variance": 0.0, "words": 0}, cell.unique())
    parts = rows[[PART + symbol for symbol in symbols]]
    count = cell.groupby(cell).transform("size")
    parts = (parts - parts.groupby(cell).transform("mean")).div(count, axis=0).fillna(0)
    texts = rows[[WORD + symbol for symbol in symbols]].to_numpy().ravel()
    word, names = pd.factorize(texts, use_na_sentinel=False)
    home, cells = pd.factorize(cell)
    sides = numbered(rows)
    size = sides.max() + 1
    pair, _ = pd.factorize((home * size + sides[:, 0]) * size + sides[:, 1])

    def squares(unit: Ints) -> tuple[NDArray[Any], Ints]:
        """For each cell: the squared sums of each word's parts in a unit, and their number."""
        key = pd.factorize(np.repeat(unit, len(symbols)) * len(names) + word)[0]
        cell_of_key = np.zeros(key.max() + 1, np.intp)
        cell_of_key[key] = np.repeat(home, len(symbols))
        sums = np.bincount(key, parts.to_numpy().ravel())
        return np.bincount(cell_of_key, sums**2), np.bincount(cell_of_key)

    (by_word, words), (by_both, _) = squares(home), squares(pair)
    added = np.where(by_word - by_both > rounding(rows) ** 2, by_word - by_both, 0)
    return pd.DataFrame({"variance": added, "words": words}, cells)


def _clusters(words: Ints) -> Ints:
    """A word of one pair links it to no other, so that word takes its partner's number."""
    alone = _uses(words) == 1
    first = np.where(alone[:, 0], words[:, 1], words[:, 0])
    return np.column_stack([first, np.where(alone[:, 1], first, words[:, 1])])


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
