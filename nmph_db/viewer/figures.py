"""The figures that a reader can steer. Their names and downloads are in released addresses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nmph_db.analysis.core.analysis import ANALYSES, FIGURE, TABLE
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.viewer.panels import Panel, analysed


@dataclass(frozen=True)
class Steerable:
    """It has a control for each choice that its analysis takes, apart from those it `ignores`."""

    analysis: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    ignores: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return ANALYSES[self.analysis].title

    @property
    def choices(self) -> set[str]:
        return set(ANALYSES[self.analysis].parameters(FIGURE)) - set(self.ignores)

    def panels(self, run: Snapshot, options: Mapping[str, Any]) -> dict[str, Panel]:
        panels = analysed(self.analysis, [run], {**self.defaults, **options})
        if self.analysis == "u_shape":  # its figure's numbers are the pairs, not the test
            panels["u_test"] = replace(panels[TABLE], title="The test for a U")
            panels |= analysed("pair_values", [run], options)
        return panels


def steerable() -> dict[str, Steerable]:
    return {
        "change": Steerable("change"),
        "u_shape": Steerable("u_shape"),
        "contrasts": Steerable("contrasts", ignores=("condition", "baseline")),
        "course": Steerable("measures", {"value": "delta"}),
        "accuracy": Steerable("accuracy"),
    } | {f"own_{name}": Steerable(name) for name, each in ANALYSES.items() if each.from_outside}


def former_first_screen(run: Snapshot, download: str | None) -> dict[str, Panel]:
    """Downloads that `/run` still gives, though it no longer shows them."""
    if download == "contrasts":
        return {download: analysed(download, [run], {})[TABLE]}
    if download not in (FIGURE, TABLE, "u_test"):
        return {}
    by_group = download != "u_test" and (run.grouped & run.own & ~run.identical).any()
    return steerable()["change" if by_group else "u_shape"].panels(run, {})
