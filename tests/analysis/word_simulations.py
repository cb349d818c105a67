"""Seeded error rates and power where words recur, through the estimators that the tests use.

python -m tests.analysis.word_simulations [DRAWS] [FILE ...]

A file has a pair of words at the start of each line, as SimLex-999 and MEN do. Without files,
made-up lists of their sizes stand in for them.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from nmph_db.analysis.stats.estimate import corrected, t_tests
from nmph_db.analysis.stats.means import EACH_SHAM, against_shams, cell_means
from nmph_db.analysis.stats.slopes import fit_slopes
from nmph_db.analysis.stats.two_lines import two_lines

ALPHA = 0.05


def drawn_list(pairs, words):
    """Some words are far more common than others, and each can stand on either side."""
    random = np.random.default_rng(0)
    weights = random.gamma(1.5, size=words)
    found = np.unique(random.choice(words, (2 * pairs, 2), p=weights / weights.sum()), axis=0)
    return random.permutation(found[found[:, 0] != found[:, 1]])[:pairs]


def list_in(path):
    rows = [line.split()[:2] for line in Path(path).read_text().splitlines() if line.strip()]
    rows = rows[1:] if rows[0][0].startswith("word") else rows
    return pd.factorize(np.ravel(rows))[0].reshape(-1, 2)


LAYOUTS = {
    "like SimLex": drawn_list(999, 1400),
    "like MEN": drawn_list(3000, 751),
    "200 pairs on 20 targets": np.column_stack([np.arange(200), 200 + np.arange(200) % 20]),
    "no word recurs": np.arange(400).reshape(-1, 2),
}


def p_values(cells):
    return t_tests(cells["mean"], cells["sem"], cells["df"], ALPHA)["p"]


class Draw:
    """One run on a list. The cue, the target and the pair each give a third of the variance."""

    def __init__(self, random, words, allow=True):
        self.random, self.words = random, words
        self.seen = words if allow else np.arange(words.size).reshape(-1, 2)

    def trait(self):
        """With variance 1. A word acts alike on both sides, which is the hardest case."""
        of_word = self.random.normal(size=self.words.max() + 1)
        return (of_word[self.words].sum(axis=1) + self.random.normal(size=len(self.words))) / 3**0.5

    def cells(self, value, cell=0):
        rows = pd.DataFrame(self.seen, columns=["x_word", "y_word"]).assign(value=value)
        return (corrected(p_values(cell_means(rows, pd.Series(cell, rows.index)))) < ALPHA).any()

    def first_term(self, value, *terms):
        design = np.column_stack([*terms, np.ones(len(value))])
        return fit_slopes(value, design, self.seen, ALPHA)["p"][0] < ALPHA

    def change(self, effect):
        return self.cells(effect + self.trait())

    def change_by_group(self, effect):
        group = pd.qcut(self.trait(), 17, labels=False)
        return self.cells(effect + self.trait(), group)

    def contrasts(self, effect):
        """`compare` makes the same test, of the mean of a difference."""
        return self.cells(effect + (self.trait() - self.trait()) / 2**0.5)

    def regress(self, effect):
        """The rating goes with initial similarity, on which change falls."""
        initial = self.trait()
        rating = initial + self.trait()
        return self.first_term(effect * rating - 0.5 * initial + self.trait(), rating, initial)

    def rare(self, effect, count):
        """A column marks the pairs of only `count` targets."""
        targets = self.words[:, 1]
        marked = np.isin(targets, self.random.choice(np.unique(targets), count, replace=False))
        return self.first_term(effect * marked + self.trait(), marked, self.trait())

    def u_shape(self, effect):
        """With no effect the curve is an L, which most easily passes for a U."""
        initial = self.trait()
        curve = np.maximum(-initial, 0) + 4 * effect * np.maximum(initial, 0)
        fit = two_lines(initial, curve + self.trait(), self.seen, np.zeros(len(initial)))
        return fit.slope_low < 0 < fit.slope_high and max(fit.p_low, fit.p_high) < ALPHA


TESTS = ("change", "change_by_group", "contrasts", "regress", "u_shape")
# In standard deviations of a pair's value. For a U, the rising slope is four times this.
EFFECT = 0.25


def rate(test, words, draws, effect=0.0, allow=True):
    random = np.random.default_rng(0)
    return np.mean([getattr(Draw(random, words, allow), test)(effect) for _ in range(draws)])


def rare_rate(words, count, draws, effect=0.0):
    random = np.random.default_rng(0)
    return np.mean([Draw(random, words).rare(effect, count) for _ in range(draws)])


def sham_rate(shams, draws, effect=0.0):
    """Each set of heads has its own effect, as large as a pair's noise; and there are 200 pairs."""
    random, cell = np.random.default_rng(0), pd.Series(np.repeat(np.arange(draws), 200))
    sets = np.repeat(random.normal(size=(draws, shams + 1)), 200, axis=0)
    values = sets + random.normal(size=sets.shape)
    differences = pd.DataFrame(effect + values[:, :1] - values[:, 1:])
    rows = differences.add_prefix(EACH_SHAM).assign(value=differences.mean(axis=1))
    rows = rows.assign(x_word=rows.index, y_word=rows.index)
    return (p_values(against_shams(cell_means(rows, cell), rows, cell)) < ALPHA).mean()


def slope_rates(draws):
    """False positives of a slope on few pairs, on rare values, and on few targets."""
    apart = LAYOUTS["no word recurs"]
    return {
        **{f"{pairs} pairs": rate("regress", apart[:pairs], draws) for pairs in (12, 40, 200)},
        **{f"{count} of 200 have the value": rare_rate(apart, count, draws) for count in (10, 15)},
        "200 on 20 targets": rate("regress", LAYOUTS["200 pairs on 20 targets"], draws),
    }


if __name__ == "__main__":
    count, files = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:]
    layouts = {Path(file).name: list_in(file) for file in files}
    layouts |= {name: own for name, own in LAYOUTS.items() if not (files and "like" in name)}
    for name, words in layouts.items():
        for test in TESTS:
            false, power = rate(test, words, count), rate(test, words, count // 5, EFFECT)
            print(f"{name:<32}{test:<18}false {false:6.1%}   power {power:4.0%}", flush=True)
        rates = ", ".join(f"{n}: {rare_rate(words, n, count):.1%}" for n in (1, 2, 3, 5, 10, 15))
        print(f"{name:<32}regress on a value that only a few targets have   {rates}", flush=True)
    for name, false in slope_rates(count).items():
        print(f"regress, {name}: false {false:.1%}", flush=True)
    false, power = sham_rate(8, count), sham_rate(8, count, 3)
    print(f"8 shams: false {false:.1%}; power for 3 times their spread {power:.0%}")
