"""Pairs drawn at random from a run's vocabulary, each to play one participant."""

from collections.abc import Callable

from nmph_db import draws
from nmph_db.errors import InputError
from nmph_db.records import Ints, SuppliedPair


def draw_participants(
    count: int, vocabulary: Ints, text_of: Callable[[int], str], seed: int
) -> list[SuppliedPair]:
    """Distinct pairs of two different words. They are the first pairs of any larger count."""
    words = sorted(vocabulary.tolist(), key=text_of)  # so that every model gets the same pairs
    possible = len(words) * (len(words) - 1)
    if count > possible:
        raise InputError(
            f"{count:,} participants each need a pair of their own, and the vocabulary's "
            f"{len(words):,} words make only {possible:,} pairs. Give more words."
        )
    tries, drawn = count, list[int]()
    while len(drawn) < count:
        tries *= 2
        drawn = list(dict.fromkeys(draws.below(possible, tries, seed, "participants").tolist()))
    pairs = []
    for pair_id, number in enumerate(drawn[:count]):
        x, y = divmod(number, len(words) - 1)
        pairs.append(SuppliedPair(pair_id, words[x], words[y + (y >= x)], {}))
    return pairs
