"""The study of each built-in design, and what it is for, as plain data."""

from collections.abc import Iterable
from itertools import combinations, permutations
from typing import Any

APART = "_apart"


def _shuffled(*items: str) -> dict[str, Any]:
    return {"items": items, "order": "shuffled"}


STUDIES: dict[str, tuple[list[Any], str]] = {
    "paired": (["x y"], "always together"),
    "novel": (["x2 y2"], "the same position, but first seen"),
    "unpaired": (["x x2 y y2"], "the same exposure, each with another partner"),
    "random": ([_shuffled("x", "y", "x2", "y2")], "the same exposure, in no reliable order"),
    "spaced": (["x y ? ?"], "together, with other words between repetitions"),
    "list": ([_shuffled("x y", "x2 y2", "x3 y3", "x4 y4")], "together, among three other pairs"),
    "rearranged": (
        [_shuffled("x y2", "x2 y", "x3 y3", "x4 y4")],
        "the same list, with partners swapped",
    ),
    "shared": ([_shuffled("x a ?", "y a ?")], "each learned with one common associate"),
    "separate": ([_shuffled("x a ?", "y b ?")], "each learned with an associate of its own"),
    "blocked": (["x a ?", "y a ?"], "a common associate, learned with one and then the other"),
    "retroactive": ([{"items": ["x y"], "times": 5}, "x a"], "together, then x with another"),
    "proactive": ([{"items": ["x a"], "times": 5}, "x y"], "x with another, then together"),
}


def _cells(numbers: Iterable[tuple[int, ...]]) -> list[str]:
    return [f"w{cue} w{response}" for cue, response in numbers]


def _walk(edges: Iterable[tuple[int, ...]]) -> list[Any]:
    return [{"items": _cells(edges), "order": "walk"}]


def _chains() -> dict[str, Any]:
    firsts = (1, 4, 7, 10)
    direct = [(cue, cue + 1) for first in firsts for cue in (first, first + 1)]
    return {
        "study": [_shuffled(*(f"{cell} '.'" for cell in _cells(direct)))],
        "relations": {
            "direct": _cells(direct),
            "backward": _cells(cell[::-1] for cell in direct),
            "indirect": _cells((first, first + 2) for first in firsts),
            "foil": _cells((first, other + 2) for first, other in permutations(firsts, 2)),
        },
    }


def _communities() -> dict[str, Any]:
    """In a group all are neighbours but the first and the last, which link it to the others."""
    groups = [range(first, first + 5) for first in (1, 6, 11)]
    inner = [e for group in groups for e in combinations(group, 2) if e != (group[0], group[-1])]
    within = [cell for group in groups for cell in permutations(group, 2)]
    between = [cell for cell in permutations(range(1, 16), 2) if cell not in within]
    return {
        "study": _walk([*inner, (5, 6), (10, 11), (15, 1)]),
        "relations": {"within": _cells(within), "between": _cells(between)},
    }


# These probe every item. They came later than the rest, so a user's own design may have their name.
PROBED_STUDIES: dict[str, tuple[dict[str, Any], str]] = {
    "serial": (
        {"study": [{"items": [f"w{n}" for n in range(1, 13)]}, {"items": ["'.'"], "times": 1}]},
        "a list of twelve words, always in one order",
    ),
    "chains": (_chains(), "four triads, each learned as A with B and B with C"),
    "ring": (
        {"study": _walk((n, n % 10 + 1) for n in range(1, 11))},
        "a random walk on a ring of ten words",
    ),
    "communities": (_communities(), "a random walk on three linked groups of five words"),
}


def description_of(name: str) -> str:
    if name in STUDIES:
        return STUDIES[name][1]
    studied = STUDIES.get(name.removesuffix(APART))
    return f"{studied[1]}, and probed apart" if studied else ""
