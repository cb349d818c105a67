"""`Room` bounds a prompt's length by the longest items that it can have."""

from itertools import pairwise, permutations, product

import pytest

from nmph_db import Design
from nmph_db.config.room import Room

LENGTHS = {100: 9, 101: 3, 102: 2, 5: 1, 6: 1}
ITEMS = {item: [0] * length for item, length in LENGTHS.items() if length > 1}
ROOM = Room(40).with_items(ITEMS, {"w": [*LENGTHS, 100]})
SYMBOLS = ("w1", "w2", "w3")


def every_draw():
    return [dict(zip(SYMBOLS, drawn, strict=True)) for drawn in permutations(LENGTHS.values(), 3)]


@pytest.mark.parametrize("items", [["w1", "w2", "w3"], ["w1 w2", "w3 w2"]])
def test_a_long_word_stands_for_one_symbol_only(items):
    design = Design(name="list", study={"items": items}, probe="all")
    studied = max(sum(draw[symbol] for symbol in " ".join(items).split()) for draw in every_draw())
    assert ROOM.length(design, 3) == 1 + 2 * studied + 9 + 3 - 1


def test_a_walk_cannot_stay_on_a_long_word():
    edges = ["w1 w2", "w2 w3", "w3 w1"]
    design = Design(name="walk", study={"items": edges, "order": "walk"}, probe="all")
    walks = [w for w in product(SYMBOLS, repeat=3) if all(a != b for a, b in pairwise(w))]
    studied = max(sum(draw[node] for node in walk) for walk in walks for draw in every_draw())
    assert ROOM.length(design, 2) == 1 + studied + 9 + 3 - 1
    assert ROOM.fitting(design, [1, 2, 3]) == (1, 2)
