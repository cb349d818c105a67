"""Random draws that depend only on the seed and on what they are for.

They use raw PCG64 output, which NumPy keeps the same across versions, unlike its samplers.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from nmph_db.records import Ints


def raw(count: int, seed: int, purpose: str, *identity: int) -> NDArray[np.uint64]:
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *identity))
    return np.random.PCG64(sequence).random_raw(count)


def shuffled(items: Ints, seed: int, purpose: str, *identity: int) -> Ints:
    return items[np.argsort(raw(len(items), seed, purpose, *identity), kind="stable")]


def sample(items: Ints, count: int, seed: int, purpose: str, *identity: int) -> Ints:
    """The first `count` of `shuffled`, or all there are, in their original order."""
    if count >= len(items):
        return items
    keys = raw(len(items), seed, purpose, *identity)
    return items[np.sort(np.argpartition(keys, count)[:count])]


def below(limit: int, count: int, seed: int, purpose: str, *identity: int) -> Ints:
    return (raw(count, seed, purpose, *identity) % limit).astype(np.int64)


def with_replacement(items: Ints, count: int, seed: int, purpose: str, *identity: int) -> Ints:
    return np.take(items, below(len(items), count, seed, purpose, *identity))
