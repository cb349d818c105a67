"""Seeded rates of `regress`, `compare` and `power`, through the functions that make their tests.

python -m tests.analysis.word_simulations [DRAWS]
"""

import sys
import warnings

import numpy as np
import pandas as pd

from nmph_db import analysis
from nmph_db.analysis.data.words import WORDS
from nmph_db.analysis.statistics.word_clusters import clustered_fit
from nmph_db.config import ResolvedConfig
from tests.analysis.simulations import ONE_PHASE, SimulatedRun, flat
from tests.analysis.synthetic import GRID, MODEL

PAIRS = 300


class Norms:
    """Pairs drawn from a few words. `either_side` lets a word be both a cue and a target."""

    def __init__(self, random, words=60, either_side=False, clustered=True):
        self.random, self.words, self.clustered = random, words, clustered
        self.cue, target = np.divmod(random.choice(words**2, PAIRS, replace=False), words)
        self.target = target if either_side else target + words

    def trait(self):
        """The cue, the target and the pair each give a third of the variance."""
        of_word = self.random.normal(size=2 * self.words)
        return of_word[self.cue] + of_word[self.target] + self.random.normal(size=PAIRS)

    def significant(self, value, *terms):
        """By `p` and by `p_by_word`, for the first of the terms, or else for the mean."""
        sides = (
            (self.cue, self.target) if self.clustered else (range(PAIRS), range(PAIRS, 2 * PAIRS))
        )
        words = pd.DataFrame(dict(zip(WORDS, sides, strict=True)))
        fit = clustered_fit(value, np.column_stack([*terms, np.ones(PAIRS)]), words, 0.05)
        return fit["p"][0] < 0.05, fit["p_by_word"][0] < 0.05


def rate(draw, draws, **shape):
    random = np.random.default_rng(0)
    found = [draw(Norms(random, **shape)) for _ in range(draws)]
    return pd.Series(np.mean(found, axis=0), ["p", "p_by_word"])


def regress_rate(draws, slope=0.0, adjust=True, **shape):
    """The rating goes with initial similarity, on which change falls."""

    def draw(norms):
        initial = norms.trait()
        rating = initial + norms.trait()
        change = slope * rating - 0.5 * initial + norms.trait()
        return norms.significant(change, rating, *([initial] if adjust else []))

    return rate(draw, draws, **shape)


def compare_rate(draws, shift=0.0, **shape):
    """Each of two models has its own leaning for each word."""

    def draw(norms):
        return norms.significant(shift + norms.trait() - norms.trait())

    return rate(draw, draws, **shape)


class ControlledRun(SimulatedRun):
    """With a `novel` control that has noise of its own, and no effect."""

    config = ResolvedConfig.create(
        model="simulated", layer=MODEL.layers, repetitions=GRID, designs=["novel"]
    )

    def __init__(self, random, name, curve):
        super().__init__(random, name, curve)
        self._control = SimulatedRun(random, name, flat)._rows

    def similarities(self, *_, condition, **__):
        return self._rows if condition == "paired" else self._control


EFFECTS = {"group": 0.12, "contrast": 0.022, "u_shape": 0.09}
CURVES = {
    "group": lambda s: EFFECTS["group"] * ((s >= 0.5) & (s < 0.55)),
    "contrast": lambda s: flat(s) + EFFECTS["contrast"],
    "u_shape": lambda s: EFFECTS["u_shape"] * (((s - 0.525) / 0.425) ** 2 - 1),
}


def fresh_rate(test, draws):
    """The share of whole new runs in which the public call finds the effect."""
    random = np.random.default_rng(1)
    kind = ControlledRun if test == "contrast" else SimulatedRun
    runs = [kind(random, str(i), CURVES[test]) for i in range(draws)]
    options = {"phases": ONE_PHASE, "family": "run"}
    if test == "u_shape":
        return analysis.u_shape(runs, **options).is_u.mean()
    if test == "contrast":
        return (analysis.contrasts(runs, **options).effect == "integration").mean()
    cells = analysis.change(runs, **options).query("similarity_group == 0.5")
    return (cells.effect == "integration").mean()


def predicted_rates(test, pilots, draws):
    """What `power` says for each of several pilots, whose own effect it must ignore."""
    random = np.random.default_rng(2)
    kind = ControlledRun if test == "contrast" else SimulatedRun
    options = {"test": test, "phases": ONE_PHASE, "draws": draws}
    return [
        analysis.power(kind(random, "pilot", CURVES[test]), EFFECTS[test], seed=i, **options).power[
            0
        ]
        for i in range(pilots)
    ]


SCENARIOS = {
    "regress: no effect": regress_rate,
    "regress: no effect, 20 words a side": lambda n: regress_rate(n, words=20),
    "regress: no effect, words on either side": lambda n: regress_rate(n, either_side=True),
    "regress: no effect, unclustered": lambda n: regress_rate(n, clustered=False),
    "regress: no effect, unadjusted": lambda n: regress_rate(n, adjust=False),
    "regress: a slope": lambda n: regress_rate(n, slope=0.4),
    "compare: no difference": compare_rate,
    "compare: no difference, 20 words a side": lambda n: compare_rate(n, words=20),
    "compare: no difference, words on either side": lambda n: compare_rate(n, either_side=True),
    "compare: no difference, unclustered": lambda n: compare_rate(n, clustered=False),
    "compare: a shift": lambda n: compare_rate(n, shift=1.2),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", analysis.AnalysisWarning)
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, scenario in SCENARIOS.items():
        rates = scenario(count)
        print(f"{name:<48}{rates.p:7.1%}; by word {rates.p_by_word:.1%}", flush=True)
    for name in EFFECTS:
        said = predicted_rates(name, 10, count // 10)
        print(
            f"power: {name:<10} fresh runs {fresh_rate(name, count * 3 // 10):.1%}; 10 pilots say "
            f"{np.mean(said):.1%}, from {min(said):.0%} to {max(said):.0%}",
            flush=True,
        )
