"""The conditions called `design:relation`, which stand for some cells of a design that probes."""

from __future__ import annotations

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
    taken = {design.name for design in config.designs}
    return {
        condition: Relation(design, name)
        for design in config.designs
        if design._probed
        for name in design._relation_names
        if (condition := f"{design.name}:{name}") not in taken
    }


def shams_of(design: Design, config: ResolvedConfig) -> list[Design]:
    """For a first sham that probes: itself, and each design that differs from it only in the draw."""
    if not (design._probed and design.lesion and Lesion.parse(design.lesion).sham == 1):
        return []
    real = Lesion.parse(design.lesion.partition(":")[2])
    return [design] + [
        other
        for other in config.designs
        if other.lesion not in (None, design.lesion)
        and Lesion.parse(other.lesion).is_sham_of(real)
        and other.model_copy(update={"name": design.name, "lesion": design.lesion}) == design
    ]


def needs_a_relation(design: Design) -> InputError:
    """For the bare name of a design that probes, or a relation that it lacks."""
    names = design._relation_names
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
