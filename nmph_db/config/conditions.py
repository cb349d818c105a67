"""What each name of a condition stands for in one run.

A name is a design that has trials, or `design:relation` for some cells of a design that probes.
The name of a lesion's first sham stands for all of its shams.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nmph_db.config.design import Design
from nmph_db.config.lesion import Lesion
from nmph_db.config.resolved import ResolvedConfig
from nmph_db.config.room import Room
from nmph_db.config.values import OF_LAYERS, OF_PROBES
from nmph_db.errors import InputError, did_you_mean


class Relation(NamedTuple):
    design: str
    name: str


class Conditions:
    """`designs` has every design with its grid. Those in `with_trials` do not probe."""

    def __init__(self, config: ResolvedConfig, room: Room | None = None) -> None:
        self.designs = config.conditions(room)
        self.with_trials = [name for name, each in self.designs.items() if not each.design.probed]
        self.probing = [name for name, each in self.designs.items() if each.design.probed]
        self.relations = {
            f"{design}:{name}": Relation(design, name)
            for design in self.probing
            for name in self.designs[design].design.relation_names
            if f"{design}:{name}" not in self.designs
        }
        self.shams = _sham_sets(each.design for each in self.designs.values())
        if config.lesion and "shams" not in self.designs:
            self.shams["shams"] = self.shams["sham"]

    def members(self, name: str) -> list[str]:
        """The stored conditions whose mean a name stands for."""
        design, ending = name, ""
        if name in self.relations:
            design, ending = self.relations[name].design, f":{self.relations[name].name}"
        return [member + ending for member in self.shams.get(design, [design])]

    def design(self, name: str) -> Design:
        """That of the name's first member."""
        first = self.members(name)[0]
        if first in self.relations:
            first = self.relations[first].design
        return self.designs[first].design

    def stored_designs(self, names: Iterable[str]) -> set[str]:
        members = (member for name in names for member in self.members(name))
        return {self.relations[each].design if each in self.relations else each for each in members}

    def shared_grid(self, names: Iterable[str]) -> list[int]:
        grids = (set(self.designs[name].grid) for name in self.stored_designs(names))
        return sorted(set.intersection(*grids))

    def has(self, name: str) -> bool:
        first = self.members(name)[0]
        return first in self.relations or first in self.with_trials

    def is_relation(self, name: str) -> bool:
        return self.members(name)[0] in self.relations

    def is_sham(self, name: str) -> bool:
        lesion = self.design(name).lesion
        return bool(lesion and Lesion.parse(lesion).sham)

    def reads_pair(self, names: Iterable[str]) -> bool:
        """False for relations among other words, where the pair's own play no part."""
        return any(not self.is_relation(name) or self.design(name).has_pair for name in names)

    @property
    def listed(self) -> list[str]:
        """The designs that a reader is shown: of a lesion's shams, only the first."""
        later = {name for members in self.shams.values() for name in members[1:]}
        return [name for name in self.designs if name not in later]

    def require(self, name: str) -> None:
        if self.has(name):
            return
        known = [*self.with_trials, *self.relations]
        design = name if name in self.probing else name.rpartition(":")[0]
        if design not in self.probing:
            raise InputError(
                f"The run has no condition {name!r}: use {', '.join(self.listed)}."
                + did_you_mean(name, known)
            )
        if not (names := self.designs[design].design.relation_names):
            raise InputError(
                f"The design {design!r} probes, and names no relations to test. Its cells are in "
                "run.probes()."
            )
        raise InputError(
            f"The design {design!r} probes, so name one of its relations, as in "
            f"{f'{design}:{names[0]}'!r}. It has {', '.join(names)}."
        )

    def require_value(self, name: str, value: str) -> None:
        if self.is_relation(name) and value not in OF_PROBES | OF_LAYERS:
            raise InputError(
                f"{name!r} has probes and no trials, so it has no {value}. Its values are "
                f"{', '.join(OF_PROBES | OF_LAYERS)}."
            )
        if not self.is_relation(name) and value in OF_PROBES:
            raise InputError(
                f"{value} is a value of a design that probes, under a condition such as "
                f"'serial:lag+1'. For {name!r}, name another value, such as delta or correct."
            )

    def require_pair(self, names: list[str]) -> None:
        if not self.reads_pair(names):
            raise InputError(
                f"The prompts of {names[0]} hold neither x nor y, so their similarity, lengths and "
                "columns cannot explain it. Its own words are in run.probes()."
            )

    def require_distinct(self, condition: str, baseline: str) -> None:
        if set(self.members(condition)) & set(self.members(baseline)):
            raise InputError(f"{condition!r} and its baseline {baseline!r} overlap.")


def _sham_sets(designs: Iterable[Design]) -> dict[str, list[str]]:
    """Under each first sham, the designs that differ from it only in the draw."""
    alike: dict[Design, dict[int, str]] = {}
    for design in designs:
        if design.lesion and (draw := Lesion.parse(design.lesion).sham):
            real = design.model_copy(update={"name": "", "lesion": design.lesion.partition(":")[2]})
            alike.setdefault(real, {})[draw] = design.name
    return {
        draws[1]: [draws[draw] for draw in sorted(draws)] for draws in alike.values() if 1 in draws
    }
