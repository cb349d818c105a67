"""The study of each built-in design, and what it is for, as plain data."""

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


def description_of(name: str) -> str:
    if name in STUDIES:
        return STUDIES[name][1]
    studied = STUDIES.get(name.removesuffix(APART))
    return f"{studied[1]}, and probed apart" if studied else ""
