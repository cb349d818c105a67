"""Which heads a lesion silences, and what takes the place of their output."""

from collections.abc import Sequence

import numpy as np

from nmph_db import draws
from nmph_db.config import Design
from nmph_db.config.lesion import Head, Lesion
from nmph_db.errors import MissingDataError
from nmph_db.records import Floats, HeadScore, Ints, LesionedHead

SCORING_PROMPTS = 32
SCORING_WORDS = 50


def scoring_prompts(words: Ints, bos_id: int, seed: int) -> list[list[int]]:
    """BOS, distinct words, and the same words again."""
    prompts = []
    for index in range(SCORING_PROMPTS):
        chosen = draws.shuffled(words, seed, "head scores", index)[:SCORING_WORDS].tolist()
        prompts.append([bos_id, *chosen, *chosen])
    return prompts


def choose_heads(design: Design, scores: Sequence[HeadScore], seed: int) -> list[LesionedHead]:
    lesion = Lesion.parse(design.lesion)
    heads: Sequence[Head] = lesion.heads
    if name := lesion.score:
        ranked = sorted(scores, key=lambda row: (-getattr(row, name), row.block, row.head))
        heads = sorted(Head(row.block, row.head) for row in ranked[: lesion.count])
    if not lesion.sham:
        return [LesionedHead(design.name, *head) for head in heads]
    spare: dict[int, list[int]] = {}
    draw = [lesion.sham] if lesion.sham > 1 else []  # the first draw has no number in its key
    for block in sorted({row.block for row in scores}):
        own = np.array(sorted(row.head for row in scores if row.block == block))
        in_turn = draws.shuffled(own, seed, "sham", block, *draw).tolist()
        spare[block] = [head for head in in_turn if (block, head) not in heads]
    chosen, unmatched = [], []
    for block, _ in heads:  # every block serves its own heads before it lends any
        if spare[block]:
            chosen.append(LesionedHead(design.name, block, spare[block].pop(0), block))
        else:
            unmatched.append(block)
    for block in unmatched:
        _, nearest = min((abs(other - block), other) for other, left in spare.items() if left)
        chosen.append(LesionedHead(design.name, nearest, spare[nearest].pop(0), block))
    return chosen


def replacements(
    design: Design, heads: Sequence[LesionedHead], scores: Sequence[HeadScore]
) -> dict[Head, Floats]:
    """The output of each of a design's lesioned heads; none for an intact design."""
    silenced = {(row.block, row.head) for row in heads if row.condition == design.name}
    if bool(silenced) != bool(design.lesion):
        raise MissingDataError(f"The heads of {design.name} have not been chosen yet.")
    outputs = {
        Head(row.block, row.head): np.frombuffer(row.mean_output, "<f4")
        for row in scores
        if (row.block, row.head) in silenced
    }
    if design.ablation == "zero":
        return {head: np.zeros_like(mean) for head, mean in outputs.items()}
    return outputs
