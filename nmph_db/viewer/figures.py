"""The figures that a reader can steer. Their names and downloads are in released addresses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nmph_db.analysis.core.analysis import ANALYSES, FIGURE, TABLE
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.viewer.choices import Control, controls_for, probe_controls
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

    def controls(self, run: Snapshot) -> list[Control]:
        if self.analysis == "probes":
            return probe_controls(run)
        taken = set(ANALYSES[self.analysis].parameters(FIGURE))
        return controls_for([run], taken - set(self.ignores))

    def panels(self, run: Snapshot, options: Mapping[str, Any]) -> dict[str, Panel]:
        panels = analysed(self.analysis, [run], {**self.defaults, **options})
        if self.analysis == "u_shape":  # its figure's numbers are the pairs, not the test
            panels["u_test"] = replace(panels[TABLE], title="The test for a U")
            panels |= analysed("pair_values", [run], options)
        return panels


def steerable(run: Snapshot) -> dict[str, Steerable]:
    probes = {"probes": Steerable("probes")} if run.probed else {}
    of_pairs = {
        "change": Steerable("change"),
        "u_shape": Steerable("u_shape"),
        "contrasts": Steerable("contrasts", ignores=("condition", "baseline")),
        "course": Steerable("measures", {"value": "delta"}),
        "accuracy": Steerable("accuracy"),
    }
    own = {f"own_{name}": Steerable(name) for name, each in ANALYSES.items() if each.from_outside}
    return ({} if run.only_probes else of_pairs) | probes | own


def former_first_screen(run: Snapshot, download: str | None) -> dict[str, Panel]:
    """Downloads that `/run` still gives, though it no longer shows them."""
    if download == "contrasts":
        return {download: analysed(download, [run], {})[TABLE]}
    if download not in (FIGURE, TABLE, "u_test"):
        return {}
    by_group = download != "u_test" and (run.grouped & run.own & ~run.identical).any()
    return Steerable("change" if by_group else "u_shape").panels(run, {})
