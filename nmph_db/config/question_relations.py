"""The conditions called `design:relation`, which stand for some cells of a design that probes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nmph_db.config.design import Design
from nmph_db.config.lesion import Lesion
from nmph_db.config.resolved import ResolvedConfig
from nmph_db.errors import InputError

# Only probes have these two. They also have a similarity, and so its change.
OF_PROBES_ALONE = ("share", "logprob")
PROBE_VALUES = (*OF_PROBES_ALONE, "similarity", "delta")


class Relation(NamedTuple):
    design: Design
    name: str


def relations_of(config: ResolvedConfig) -> dict[str, Relation]:
    """By the name of their condition. A design with that very name keeps it."""
    designs = {design.name: design for design in (*config.designs, *config.lesion_designs())}
    return {
        condition: Relation(design, name)
        for design in designs.values()
        if design.probed
        for name in design.relation_names
        if (condition := f"{design.name}:{name}") not in designs
    }


def sham_sets(config: ResolvedConfig) -> dict[str, tuple[str, ...]]:
    """For each first sham, the designs that differ from it only in the draw, in order of draws."""
    alike: dict[Design, dict[int, str]] = {}
    for design in (*config.lesion_designs(), *config.designs):
        if design.lesion and (lesion := Lesion.parse(design.lesion)).sham:
            real = {"name": "", "lesion": design.lesion.partition(":")[2]}
            alike.setdefault(design.model_copy(update=real), {}).setdefault(
                lesion.sham, design.name
            )
    return {
        draws[1]: tuple(draws[draw] for draw in sorted(draws))
        for draws in alike.values()
        if 1 in draws
    }


def reads_pair(conditions: Iterable[str], relations: Mapping[str, Relation]) -> bool:
    """False for relations among other words, where the pair's own play no part."""
    return any(name not in relations or relations[name].design.has_pair for name in conditions)


def needs_the_pair(condition: str) -> InputError:
    return InputError(
        f"The prompts of {condition} hold neither x nor y, so their similarity, lengths and "
        "columns cannot explain it. Its own words are in run.probes()."
    )


def needs_a_relation(design: Design) -> InputError:
    """For the bare name of a design that probes, or a relation that it lacks."""
    names = design.relation_names
    if not names:
        return InputError(
            f"The design {design.name!r} probes, and names no relations to test. Its cells are in "
            "run.probes()."
        )
    return InputError(
        f"The design {design.name!r} probes, so name one of its relations, as in "
        f"{f'{design.name}:{names[0]}'!r}. It has {', '.join(names)}."
    )


def check_value_suits(value: str, condition: str, is_relation: bool) -> None:
    if is_relation and value not in PROBE_VALUES:
        raise InputError(
            f"{condition!r} has probes and no trials, so it has no {value}. Its values are "
            f"{', '.join(PROBE_VALUES)}."
        )
    if not is_relation and value in OF_PROBES_ALONE:
        raise InputError(
            f"{value} is a value of a design that probes, under a condition such as "
            f"'serial:lag+1'. For {condition!r}, name another value, such as delta or correct."
        )
