"""Seeded choices of the other pairs and the words that a pair's symbols stand for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from nmph_db import draws
from nmph_db.config.limits import MAX_PAIRS_IN_A_DESIGN
from nmph_db.config.symbols import WORDS, pair_number, word_number
from nmph_db.records import Ints, PairTokens

_QUICK_TRIES = 16


def draw_context(
    pair: PairTokens, taken: Mapping[str, int], others: Sequence[PairTokens], seed: int
) -> PairTokens | None:
    """`x2 y2`: one of `others` that shares no token with the pair or its `taken` symbols."""
    used = {pair.x_id, pair.y_id, *taken.values()}
    tried = _tries(others, _QUICK_TRIES, seed, "context", pair.pair_id)
    return next((other for other in tried if used.isdisjoint((other.x_id, other.y_id))), None)


def draw_further_pairs(
    pair: PairTokens, taken: Mapping[str, int], others: Sequence[PairTokens], most: int, seed: int
) -> dict[str, int]:
    """`x3 y3` and so on, up to `most` pairs, as far as they can avoid the `taken` symbols."""
    if "x2" not in taken:
        return {}
    used = {pair.x_id, pair.y_id, *taken.values()}
    symbols: dict[str, int] = {}
    number = max(map(pair_number, taken))
    tries = _QUICK_TRIES * MAX_PAIRS_IN_A_DESIGN
    for other in _tries(others, tries, seed, "further pairs", pair.pair_id):
        if number >= most:
            break
        if other.x_id != other.y_id and used.isdisjoint((other.x_id, other.y_id)):
            number += 1
            symbols |= {f"x{number}": other.x_id, f"y{number}": other.y_id}
            used |= {other.x_id, other.y_id}
    return symbols


def draw_letters(pair: PairTokens, taken: Iterable[int], words: Ints, seed: int) -> dict[str, int]:
    """All of `a` to `h` at once, so that a later design changes no earlier prompt."""
    free = words[~np.isin(words, [pair.x_id, pair.y_id, *taken])]
    if len(free) <= len(WORDS):  # one more must be left for `?`
        return {}
    chosen = draws.sample(free, len(WORDS), seed, "words", pair.pair_id)
    in_order = draws.shuffled(chosen, seed, "order of words", pair.pair_id).tolist()
    return dict(zip(WORDS, in_order, strict=True))


def draw_list_words(
    pair: PairTokens, needed: Iterable[str], taken: Mapping[str, int], vocabulary: Ints, seed: int
) -> dict[str, int]:
    """Those of `w1`, `w2`, ... that the pair lacks. They are none of its `taken` items.

    Each has its own place in one seeded order, so it does not depend on which others are needed.
    """
    order = draws.shuffled(vocabulary, seed, "list words", pair.pair_id)
    order = order[~np.isin(order, [pair.x_id, pair.y_id])]
    lacking = sorted(set(needed) - taken.keys(), key=word_number)
    placed = {symbol: int(order[word_number(symbol) - 1]) for symbol in lacking}
    words = {symbol: word for symbol, word in placed.items() if word not in taken.values()}
    spare = order[~np.isin(order, [*taken.values(), *words.values()])][::-1]
    displaced = [symbol for symbol in lacking if symbol not in words]
    return words | dict(zip(displaced, map(int, spare), strict=False))


def pairs_at_hand(pair: PairTokens, others: Sequence[PairTokens], needed: int, seed: int) -> int:
    """How many of `x y`, `x2 y2`, ... the draws will give a pair. It may stop at `needed`."""
    context = draw_context(pair, {}, others, seed) if needed > 1 else None
    if context is None:
        return 1
    symbols = {"x2": context.x_id, "y2": context.y_id}
    return 2 + len(draw_further_pairs(pair, symbols, others, needed, seed)) // 2


def _tries(
    others: Sequence[PairTokens], quick: int, seed: int, purpose: str, pair_id: int
) -> Iterator[PairTokens]:
    """A few at random, which nearly always do, and then every one."""

    def everyone() -> Iterator[int]:
        yield from draws.shuffled(np.arange(len(others)), seed, f"any {purpose}", pair_id)

    if others:
        few = draws.below(len(others), quick, seed, purpose, pair_id).tolist()
        yield from (others[place] for place in chain(few, everyone()))
