"""What `power` says, beside fresh runs: python -m tests.analysis.power_simulations [DRAWS]."""

import sys
import warnings

import numpy as np
import pandas as pd

from nmph_db import analysis
from nmph_db.config import ResolvedConfig
from tests.analysis.simulations import ONE_PHASE, SimulatedRun, flat
from tests.analysis.synthetic import GRID, MODEL

U_ON_A_SLOPE = "u_shape on a slope"


class ControlledRun(SimulatedRun):
    """With a `novel` control that has noise of its own, and no effect."""

    config = ResolvedConfig.create(
        model="simulated", layer=MODEL.layers, repetitions=GRID, designs=["novel"]
    )

    def __init__(self, random, name, curve):
        super().__init__(random, name, curve)
        control = SimulatedRun(random, name, flat)._rows.assign(condition="novel")
        self._rows = pd.concat([self._rows, control], ignore_index=True)


EFFECTS = {"group": 0.12, "contrast": 0.022, "u_shape": 0.09, U_ON_A_SLOPE: 0.09}
CURVES = {
    "group": lambda s: EFFECTS["group"] * ((s >= 0.5) & (s < 0.55)),
    "contrast": lambda s: flat(s) + EFFECTS["contrast"],
    "u_shape": lambda s: EFFECTS["u_shape"] * (((s - 0.525) / 0.425) ** 2 - 1),
    U_ON_A_SLOPE: lambda s: CURVES["u_shape"](s) - 0.3 * s,
}


def fresh_rate(test, draws):
    """The share of whole new runs in which the public call finds the effect."""

    def finds(run):
        if test.startswith("u_shape"):
            return analysis.u_shape(run, phases=ONE_PHASE).is_u[0]
        if test == "contrast":
            return analysis.contrasts(run, phases=ONE_PHASE).effect[0] == "integration"
        cells = analysis.change(run, phases=ONE_PHASE).set_index("similarity_group")
        return cells.effect[0.5] == "integration"

    random = np.random.default_rng(1)
    kind = ControlledRun if test == "contrast" else SimulatedRun
    return np.mean([finds(kind(random, str(i), CURVES[test])) for i in range(draws)])


def predicted_rates(test, pilots, draws):
    """What `power` says for each of several pilots, whose own effect it must ignore."""
    random = np.random.default_rng(2)
    kind = ControlledRun if test == "contrast" else SimulatedRun
    options = {"test": test.split()[0], "phases": ONE_PHASE, "draws": draws}
    runs = enumerate(kind(random, "pilot", CURVES[test]) for _ in range(pilots))
    return [analysis.power(run, EFFECTS[test], seed=i, **options).power[0] for i, run in runs]


if __name__ == "__main__":
    warnings.simplefilter("ignore", analysis.AnalysisWarning)
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name in EFFECTS:
        said = predicted_rates(name, 10, count // 10)
        print(
            f"power: {name:<20} fresh runs {fresh_rate(name, count * 3 // 10):.1%}; 10 pilots say "
            f"{np.mean(said):.1%}, from {min(said):.0%} to {max(said):.0%}",
            flush=True,
        )
