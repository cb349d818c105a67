"""`ResolvedConfig`: a run's options once they have been fitted to its model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from nmph_db.config.built_in import CONTROLS, PAIRED
from nmph_db.config.design import Design
from nmph_db.config.options import Grid, RunConfig
from nmph_db.config.room import Room


class Condition(NamedTuple):
    """A design with the repetitions that it covers, and those whose prompts are too long."""

    design: Design
    grid: Grid
    left_out: Grid


class ResolvedConfig(RunConfig):
    """It may name a strategy, metric or measure that only the process which ran it knows."""

    _checks_names: ClassVar[bool] = False

    layer: int = Field(ge=0)
    probe_layers: tuple[Annotated[int, Field(ge=0)], ...] = ()
    repetitions: Grid

    def conditions(self, max_positions: Room | int | None) -> dict[str, Condition]:
        """Every design of the run by name, with `paired` first."""
        designs: dict[str, Design] = {}
        grids: dict[str, set[int]] = {}

        def add(chosen: Iterable[Design], grid: Grid) -> None:
            for design in chosen:
                designs[design.name] = design
                grids.setdefault(design.name, set()).update(grid)

        add([PAIRED], self.grid)
        add(CONTROLS if self.control else (), self.control_repetitions or self.grid)
        design_grid = self.design_repetitions or self.grid
        add([*self.own_designs, *self.lesion_designs()], design_grid)
        room = max_positions if isinstance(max_positions, Room) else Room(max_positions)
        conditions = {}
        for name, design in designs.items():
            grid = room.fitting(design, sorted(grids[name]))
            conditions[name] = Condition(design, grid, tuple(sorted(grids[name] - set(grid))))
        return conditions

    @property
    def probed_layers(self) -> tuple[int, ...]:
        return self.probe_layers or (self.layer,)

    @property
    def scores_heads(self) -> bool:
        return self.head_scores or bool(self.lesion) or any(d.lesion for d in self.designs)
