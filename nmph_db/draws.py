"""Random draws that depend only on the seed and on what they are for.

They use raw PCG64 output, which NumPy keeps the same across versions, unlike its samplers.
"""

import zlib
from collections.abc import Mapping, Sequence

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


def orders(items: int, passes: int, seed: int, pair_id: int) -> Ints:
    """Pass × place: permutations, in which none of three or more items follows itself."""
    keys = raw(passes * (items + 1), seed, "order", pair_id, items).reshape(passes, items + 1)
    drawn = np.argsort(keys[:, :items], axis=1, kind="stable")
    for index in range(1, passes if items >= 3 else 0):
        order = drawn[index]
        if order[0] == drawn[index - 1, -1]:  # a swap keeps all allowed orders equally likely
            other = 1 + int(keys[index, -1]) % (items - 1)
            order[0], order[other] = order[other], order[0]
    return drawn


def walk(graph: Mapping[str, Sequence[str]], steps: int, seed: int, *identity: int) -> list[str]:
    """The first nodes of a walk that starts anywhere, and then steps to a random neighbour."""
    walked = []
    choices: Sequence[str] = list(graph)
    for key in raw(steps, seed, "walk", *identity).tolist():
        walked.append(choices[key % len(choices)])
        choices = graph[walked[-1]]
    return walked
