"""A run's conditions, and the contrasts between them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from nmph_db.config.grid import fitting
from nmph_db.errors import InputError
from nmph_db.store.queries.view import RunView


@dataclass(frozen=True)
class Design:
    name: str
    study_text: str
    description: str = ""
    test_text: str = "x y"
    lesion: str | None = None
    ablation: str = "mean"

    def fitting(self, points: Iterable[int], max_positions: int | None) -> tuple[int, ...]:
        return fitting(points, max_positions, self.name)


@dataclass(frozen=True)
class Condition:
    design: Design
    grid: tuple[int, ...]
    left_out: tuple[int, ...]


_DESIGNS = {
    "paired": Design("paired", "x y"),
    "novel": Design("novel", "x2 y2", "the same position, but first seen"),
    "unpaired": Design("unpaired", "x x2 y y2", "the same exposure, with other partners"),
}
_QUESTIONS = {
    "novel": "Does seeing the tokens matter, beyond their position?",
    "unpaired": "Does it matter that the partner is this one and not another?",
}


def built_in_design(name: str) -> Design:
    if name not in _DESIGNS:
        raise InputError(f"There is no design {name!r}.")
    return _DESIGNS[name]


def conditions_of(run: RunView) -> dict[str, Condition]:
    config, found = run.config, {}
    for name, design in _DESIGNS.items():
        if asked := config.grid if name == "paired" else config.control_grid:
            grid = design.fitting(asked, run.model.max_positions)
            found[name] = Condition(design, grid, asked[len(grid) :])
    return found


def supported(designs: Iterable[Design]) -> list[tuple[str, str, str]]:
    return [("paired", d.name, _QUESTIONS[d.name]) for d in designs if d.name in _QUESTIONS]
