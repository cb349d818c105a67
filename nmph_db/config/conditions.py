"""What each name of a condition stands for in one run.

A name is a design that has trials, or `design:relation` for some cells of a design that probes.
The name of a lesion's first sham stands for all of its shams. That of a design with factors stands
for all of its cells, and `design[cue=same n=1|2]` for those with these levels.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from nmph_db.config.design import Design
from nmph_db.config.lesion import Lesion
from nmph_db.config.resolved import ResolvedConfig
from nmph_db.config.room import Room
from nmph_db.config.values import OF_LAYERS, OF_PROBES
from nmph_db.errors import InputError, did_you_mean

Level = int | str

_NAME = re.compile(r"(?P<design>[^\[]*?)(\[(?P<at>[^\]]*)\])?(?P<relation>:[^:\]]*)?")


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
        self.cells = config.cells
        self._written = {
            cell: each for each in config.factorial_designs for cell in each.cell_levels
        }
        self._levels = {cell: own for cells in self.cells.values() for cell, own in cells.items()}
        self.shams = self._sham_sets()
        if config.lesion and "shams" not in self.designs:
            self.shams["shams"] = self.shams["sham"]

    def members(self, name: str) -> list[str]:
        """The stored conditions whose mean a name stands for."""
        designs, ending = [name], ""
        if name in self.relations:
            designs, ending = [self.relations[name].design], f":{self.relations[name].name}"
        elif name not in self.designs and (parts := _NAME.fullmatch(name)):
            ending = parts["relation"] or ""
            cells = self._cells_at(parts["design"], parts["at"] or "")
            designs = [cell for cell in cells if not ending or cell + ending in self.relations]
        members = [each + ending for design in designs for each in self.shams.get(design, [design])]
        return members or self.shams.get(name, [name])

    def cells_of(self, name: str) -> list[str]:
        """Of a design with factors, at any levels that its name gives. Any other has none."""
        parts = _NAME.fullmatch(name)
        return self._cells_at(parts["design"], parts["at"] or "") if parts else []

    def _cells_at(self, design: str, at: str) -> list[str]:
        cells = self.cells.get(design, {})
        for factor, _, text in (part.partition("=") for part in at.split()):
            levels = set(text.split("|"))
            if not levels <= {str(own.get(factor)) for own in self.cells.get(design, {}).values()}:
                return []
            cells = {cell: own for cell, own in cells.items() if str(own.get(factor)) in levels}
        return list(cells)

    def relations_of(self, design: str) -> list[str]:
        """As names of conditions. With factors, those that any of its cells has."""
        designs = map(self.design, self.cells_of(design) or [design])
        names = (f"{design}:{name}" for each in designs for name in each.relation_names)
        return list(dict.fromkeys(names))

    def levels_of(self, member: str) -> dict[str, Level]:
        """Of a stored condition. It has none unless it is a cell."""
        design = self.relations[member].design if member in self.relations else member
        return self._levels.get(design, {})

    def factors(self, name: str) -> dict[str, list[Level]]:
        """The levels of each factor among a name's members, in the order written."""
        cells = [self.levels_of(member) for member in self.members(name)]
        return {factor: list(dict.fromkeys(own[factor] for own in cells)) for factor in cells[0]}

    def narrowed(self, names: Sequence[str], at: Mapping[str, Sequence[Level]]) -> list[str]:
        """Each name, for only those of its cells that are `at` these levels."""
        for factor in at:
            if not any(factor in self.factors(name) for name in names):
                hint = did_you_mean(factor, self.factors(names[0]))
                raise InputError(f"at names {factor!r}, which is no factor of {names[0]}.{hint}")
        return [self._narrowed(name, at) for name in names]

    def _narrowed(self, name: str, at: Mapping[str, Sequence[Level]]) -> str:
        factors, parts = self.factors(name), _NAME.fullmatch(name)
        if not (parts and at.keys() & factors.keys()):
            return name
        kept = dict(part.split("=") for part in (parts["at"] or "").split())
        for factor in (factor for factor in factors if factor in at):
            if unknown := [level for level in at[factor] if level not in factors[factor]]:
                known = ", ".join(map(str, factors[factor]))
                raise InputError(f"{factor} has no level {unknown[0]!r}: use {known}.")
            kept[factor] = "|".join(map(str, at[factor]))
        levels = " ".join(f"{factor}={kept[factor]}" for factor in factors if factor in kept)
        if not self._cells_at(parts["design"], levels):
            raise InputError(f"{parts['design']} has no cell with {levels}.")
        return f"{parts['design']}[{levels}]{parts['relation'] or ''}"

    def written(self, name: str) -> Design:
        """The design as its user wrote it, with `$name` for a factor that the name leaves open."""
        if all(len(levels) == 1 for levels in self.factors(name).values()):
            return self.design(name)
        return self._written[self.design(name).name]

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

    @cached_property
    def listed(self) -> list[str]:
        """The designs that a reader is shown: the first of a lesion's shams, and no single cell."""
        later = {name for members in self.shams.values() for name in members[1:]}
        kept = (name for name in self.designs if name not in later)
        shown = (self._written[name].name if name in self._written else name for name in kept)
        return list(dict.fromkeys(shown))

    @property
    def listed_with_trials(self) -> list[str]:
        return [name for name in self.listed if not self.design(name).probed]

    def require(self, name: str) -> None:
        if self.has(name):
            return
        design = self.members(name)[0]
        if design not in self.probing:
            design = self.members(name.rpartition(":")[0])[0]
        if design not in self.probing:
            raise InputError(
                f"The run has no condition {name!r}: use {', '.join(self.listed)}."
                + did_you_mean(name, [*self.listed, *self.with_trials, *self.relations])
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

    def _sham_sets(self) -> dict[str, list[str]]:
        """Under each first sham, the designs that differ from it only in the draw."""
        alike: dict[Design, dict[int, str]] = {}
        for name, (design, _, _) in self.designs.items():
            if design.lesion and (draw := Lesion.parse(design.lesion).sham):
                real = {
                    "name": str(self.levels_of(name)),
                    "lesion": design.lesion.partition(":")[2],
                }
                alike.setdefault(design.model_copy(update=real), {})[draw] = name
        return {own[1]: [own[draw] for draw in sorted(own)] for own in alike.values() if 1 in own}
