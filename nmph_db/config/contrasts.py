"""The contrasts between a run's designs, each with the question that it answers."""

from collections.abc import Iterable, Iterator
from itertools import permutations
from typing import NamedTuple

from nmph_db.config.built_in import PAIRED, PROBING
from nmph_db.config.design import APART, APART_TESTS, Design
from nmph_db.config.lesion import Lesion


class Contrast(NamedTuple):
    condition: str
    baseline: str
    question: str


_PARTNER = "Does it matter that the partner is this one and not another?"
_BY_NAME = {
    ("paired", "novel"): "Does seeing the tokens matter, beyond their position?",
    ("paired", "random"): "Does a reliable order matter, at equal exposure?",
    ("paired", "unpaired"): _PARTNER,
    ("list", "rearranged"): _PARTNER,
    ("shared", "separate"): "Does a common associate matter?",
    ("blocked", "shared"): "Does the order of learning matter?",
}


# The two relations that each built-in design is made to compare.
_OF_PROBING = {
    "serial": Contrast("lag+1", "lag-1", "Does the direction of the list matter?"),
    "chains": Contrast("indirect", "foil", "Does it matter that two items share a partner?"),
    "ring": Contrast("distance1", "distance2", "Does it matter that two items are neighbours?"),
    "communities": Contrast("within", "between", "Does it matter that two items share a group?"),
}


def made_for(design: Design) -> Contrast | None:
    """The contrast of a built-in design that probes, under any name and with any lesion."""
    for name, (one, other, question) in _OF_PROBING.items():
        if _prompts(design) == _prompts(PROBING[name]):
            return Contrast(f"{design.name}:{one}", f"{design.name}:{other}", question)
    return None


def of_relations(designs: Iterable[Design]) -> list[Contrast]:
    """Each built-in design's own contrast, and then its first relation under each lesion."""
    own = {design: found for design in designs if (found := made_for(design))}
    return [found for design, found in own.items() if not design.lesion] + [
        Contrast(own[design].condition, own[baseline].condition, question)
        for design, baseline in permutations(own, 2)
        for question in _questions(design, baseline)
    ]


def _prompts(design: Design) -> object:
    return design.study, design.probe, design.relations


def supported(designs: Iterable[Design]) -> list[Contrast]:
    """A design that enters no other contrast is set against `paired`."""
    by_name = {design.name: design for design in designs if not design.probed}
    found = [
        Contrast(condition + suffix, baseline + suffix, question)
        for suffix in ("", APART)
        for (condition, baseline), question in _BY_NAME.items()
        if condition + suffix in by_name and baseline + suffix in by_name
    ]
    for design, baseline in permutations(by_name.values(), 2):
        found += [Contrast(design.name, baseline.name, q) for q in _questions(design, baseline)]
    placed = {name for contrast in found for name in contrast[:2]}
    if PAIRED.name in by_name:
        found += [
            Contrast(name, PAIRED.name, "Does this design differ from plain pairing?")
            for name in by_name
            if name not in placed and name != PAIRED.name
        ]
    return found


def _questions(design: Design, baseline: Design) -> Iterator[str]:
    if design.study != baseline.study:
        return
    same_lesion = (design.lesion, design.ablation) == (baseline.lesion, baseline.ablation)
    if same_lesion and (design.test, baseline.test) == (PAIRED.test, APART_TESTS):
        yield "Does reading y straight after x matter?"
    if design.test != baseline.test or not design.lesion:
        return
    if (lesion := Lesion.parse(design.lesion)).sham:
        return
    if baseline.lesion is None:
        yield "Does removing these heads change anything?"
    elif baseline.ablation == design.ablation and Lesion.parse(baseline.lesion).is_sham_of(lesion):
        yield "Do these heads matter, more than others do?"
