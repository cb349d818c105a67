"""The choice of a lesion's heads, written out a second time, plainly, for `verify`."""

from collections.abc import Sequence

import numpy as np

from nmph_db import draws
from nmph_db.config.lesion import Head, Lesion
from nmph_db.records import HeadScore


def plain_heads(lesion: Lesion, scores: Sequence[HeadScore], seed: int) -> set[Head]:
    real = list(lesion.heads)
    if lesion.score:
        value = {Head(row.block, row.head): getattr(row, lesion.score) for row in scores}
        real = sorted(sorted(sorted(value), key=lambda head: -value[head])[: lesion.count])
    if not lesion.sham:
        return set(real)
    queue = []  # each block's other heads, in the order of this sham's draw
    for block in sorted({row.block for row in scores}):
        key = (block,) if lesion.sham == 1 else (block, lesion.sham)
        count = sum(row.block == block for row in scores)
        in_turn = draws.shuffled(np.arange(count), seed, "sham", *key).tolist()
        queue += [Head(block, head) for head in in_turn if Head(block, head) not in real]
    others = set(queue)
    for reach in (0, len(scores)):  # heads of the same block, and then of the nearest one
        for head in list(real):
            distances = [abs(other.block - head.block) for other in queue]
            if min(distances) <= reach:
                del queue[distances.index(min(distances))]
                real.remove(head)
    return others - set(queue)
