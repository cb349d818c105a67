"""Standard errors that allow for a word in the lists of several participants.

A word that is easy to recall raises the mean of each participant who draws it. So the variance of
a relation's mean gains the products of that word's parts in different participants, as in errors
clustered by participant and by word (Cameron, Gelbach and Miller 2011).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core.snapshot import Array, Snapshot, word_of
from nmph_db.analysis.core.word_errors import NO_VARIANCE, WORDS, t_tests

# In observations, these start the names of two columns for each symbol that was drawn.
PART, WORD = "part of ", "word of "


def parts_of(
    run: Snapshot,
    conditions: Mapping[str, float],
    values: Mapping[str, float],
    layers: Sequence[int],
    grid: Sequence[int],
) -> dict[str, Array]:
    """Each symbol's part in a weighted sum of conditions and values, as pair × repetition."""
    found: dict[str, Array] = {}
    for condition in (name for name in conditions if name in run.relations):
        design, relation = run.relations[condition]
        probed = run.probed[design.name]
        for value, sign in values.items():
            stored = "similarity" if value == "delta" else value
            places = layers if stored == "similarity" else [None]
            parts = np.mean([probed.parts(relation, stored, n) for n in places], axis=0)
            parts = sign * conditions[condition] * (parts - parts[:, :1] * (value == "delta"))
            for symbol in probed.drawn:
                own = parts[:, np.searchsorted(run.grid, grid), probed.symbols.get_loc(symbol)]
                found[PART + symbol] = found.get(PART + symbol, 0) + own
    return found


def words_of(run: Snapshot, conditions: Sequence[str]) -> pd.DataFrame:
    """By `pair_id`, the word behind each of those parts."""
    lists = run.lists(conditions)
    return pd.DataFrame(
        {WORD + symbol: word_of(lists[symbol]) for symbol in lists.columns}, lists.index
    )


def shared_variance(rows: pd.DataFrame, minus: pd.DataFrame | None = None) -> tuple[float, int]:
    """What recurring words add to the variance of the mean of `rows`, and the number of words.

    `minus` has the same participants in another run, for the mean of their differences.
    """
    sides = [(rows, 1)] + ([] if minus is None else [(minus, -1)])
    symbols = [name.removeprefix(PART) for name in rows.columns if name.startswith(PART)]
    if not symbols or rows.empty:
        return 0.0, 0
    parts, words, pairs = [], [], list[object]()
    for side, sign in sides:
        own = side[[PART + symbol for symbol in symbols]].to_numpy(float)
        parts.append(sign * np.nan_to_num(own - np.nanmean(own, axis=0)) / len(side))
        words.append(side[[WORD + symbol for symbol in symbols]].to_numpy())
        pairs += zip(*(side[name] for name in WORDS), strict=True)
    word, names = pd.factorize(np.vstack(words).ravel(), use_na_sentinel=False)
    pair = np.repeat(pd.factorize(pd.Series(pairs))[0], len(symbols))
    by_word, by_both = (
        np.bincount(key, np.vstack(parts).ravel())
        for key in (word, pd.factorize(pair * len(names) + word)[0])
    )
    added = float(by_word @ by_word - by_both @ by_both)
    return added if added > NO_VARIANCE**2 else 0.0, len(names)


def with_shared_words(
    cells: pd.DataFrame, cell: pd.Series[int], rows: pd.DataFrame
) -> pd.DataFrame:
    """Widen the `sem` of each cell of `rows`, and keep its `units` within the number of words."""
    if rows.empty or not rows.columns.str.startswith(PART).any():
        return cells
    found = {key: shared_variance(own) for key, own in rows.groupby(cell)}
    added = pd.DataFrame(found.values(), list(found), ["variance", "words"]).reindex(cells.index)
    fewer = (added["variance"] > 0) & (added["words"] < cells["units"])
    sem = np.sqrt(cells["sem"] ** 2 + added["variance"].fillna(0))
    return cells.assign(sem=sem, units=cells["units"].mask(fewer, added["words"]))


def widened(
    fit: pd.DataFrame, rows: pd.DataFrame, minus: pd.DataFrame, alpha: float
) -> pd.DataFrame:
    """The same for the `clustered_fit` of the mean difference between two runs."""
    variance, words = shared_variance(rows, minus)
    if not variance:
        return fit
    se = np.sqrt(fit["se"].to_numpy() ** 2 + variance)
    return t_tests(fit["estimate"].to_numpy(), se, se, np.minimum(fit["df"], words - 1), alpha)
