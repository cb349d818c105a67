"""What the model reads for one pair, token by token."""

from __future__ import annotations

from typing import Any, cast

import pandas as pd

from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.reporting.readable import literal
from nmph_db.api.run import Run
from nmph_db.config import Design
from nmph_db.experiment.prompts import items_of_study, items_of_tests
from nmph_db.run_prompts import read_bindings
from nmph_db.viewer.calls import Call, asked
from nmph_db.viewer.choices import Control
from nmph_db.viewer.panels import Panel


def repetition_control(grid: tuple[int, ...]) -> Control:
    """A repetition that the chosen condition lacks gives way to a short prompt."""
    points = [str(point) for point in grid] or ["1"]
    options, short = {point: point for point in points}, points[min(2, len(points) - 1)]
    return Control.lenient("r", "Repetitions in the prompt", options, short)


def prompts_of(
    run: Snapshot, pair_id: int, condition: str, repetition: int
) -> tuple[Panel, dict[str, Any]]:
    """The panel, and what `widgets.prompts` needs. The first probe stands for all."""
    design = run.designs[condition].design
    options = {"pair_id": pair_id, "repetition": repetition, "condition": condition}
    tests, most = (
        asked("run", cast(Run, run.run).prompts, **options, text=True),
        1 if design.probed else 2,
    )
    frame = f"pd.DataFrame({{'tokens': {tests.expression}{'[:1]' * (most == 1)}}})"
    call = Call(
        f"{frame}.explode('tokens').reset_index(names='test')",
        lambda: (
            pd.DataFrame({"tokens": tests.result[:most]})
            .explode("tokens")
            .reset_index(names="test")
        ),
        imports=("import pandas as pd",),
    )
    roles = _roles(run, design, pair_id, repetition, most)
    panel = Panel("What the model reads", call, as_shown=lambda table, _: literal(table))
    return panel, {"design": design, "heads": run.heads(condition), "roles": roles}


def _roles(run: Snapshot, design: Design, pair_id: int, repetition: int, tests: int) -> list[str]:
    """For each token of the prompts in turn, whether it is part of the cue or of the target."""
    roles = []
    for binding in read_bindings(run.run, [design], [pair_id]):
        named = {binding.tokens["y"]: "target", binding.tokens["x"]: "cue"}
        study = items_of_study(design, binding, repetition)
        for test in items_of_tests(design, binding)[:tests]:
            named = {test[0]: "cue"} if design.probed else named
            roles += [""] * len(binding.opening)
            roles += [named.get(item, "") for item in study + test for _ in binding.spell([item])]
    return roles
