"""The built-in designs, and how a run's options name designs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from nmph_db.config.design import APART, APART_TESTS, Design
from nmph_db.errors import InputError, did_you_mean


def _shuffled(*items: str) -> dict[str, Any]:
    return {"items": items, "order": "shuffled"}


# Each one's study, and what it is for.
_DEFINITIONS: dict[str, tuple[list[Any], str]] = {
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
BUILT_IN = {name: Design(name=name, study=study) for name, (study, _) in _DEFINITIONS.items()}
PAIRED = BUILT_IN["paired"]
CONTROLS = (BUILT_IN["novel"], BUILT_IN["unpaired"])


def description_of(name: str) -> str:
    if name in _DEFINITIONS:
        return _DEFINITIONS[name][1]
    studied = _DEFINITIONS.get(name.removesuffix(APART))
    return f"{studied[1]}, and probed apart" if studied else ""


def built_in_design(name: str) -> Design:
    return _named(name, {})


def lesion_designs(lesion: str | None, ablation: str) -> list[Design]:
    """The two designs that a run's `lesion` option adds."""
    if lesion is None:
        return []
    return [
        PAIRED.replace(name="lesioned", lesion=lesion, ablation=ablation),
        PAIRED.replace(name="sham", lesion=f"sham:{lesion}", ablation=ablation),
    ]


def listed_designs(value: object) -> list[Any]:
    """The items of a `designs` option, which may be one item or names with commas between."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    if isinstance(value, Mapping | Design) or not isinstance(value, Iterable):
        return [] if value is None else [value]
    return list(value)


def parse_designs(value: object, implied: Iterable[Design] = ()) -> tuple[Design, ...]:
    """Designs from names, mappings and `Design`s, each once. Other options add `implied` ones."""
    items = [item if isinstance(item, str) else _defined(item) for item in listed_designs(value)]
    always = {design.name: design for design in (PAIRED, *implied)}
    own = {item.name: item for item in items if isinstance(item, Design)} | always
    designs = dict(always)
    for item in items:
        design = _named(item, own) if isinstance(item, str) else item
        known = designs.setdefault(design.name, design)
        if design.name.removesuffix(APART) in BUILT_IN:
            known = built_in_design(design.name)
        if known != design:
            raise InputError(
                f"the name {design.name!r} already means {known}, so it cannot also mean "
                f"{design}. Choose another name"
            )
    return tuple(design for name, design in designs.items() if name not in always)


def _defined(item: object) -> Design:
    if isinstance(item, Design):
        return item
    if not isinstance(item, Mapping):
        raise InputError(f"a design is a name, a mapping or a Design, not {item!r}")
    return Design(**{str(key): value for key, value in item.items()})


def _named(name: str, own: Mapping[str, Design]) -> Design:
    known = {**own, **BUILT_IN}
    if name in known:
        return known[name]
    if studied := known.get(name.removesuffix(APART)):
        return studied.replace(name=name, test=APART_TESTS)
    hint = did_you_mean(name, [*known, *(other + APART for other in known)])
    raise InputError(
        f"there is no design {name!r}. Built in are {', '.join(BUILT_IN)}, each also with "
        f"{APART} after it.{hint}"
    )
