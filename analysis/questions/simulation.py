"""How often a new run would detect a stated effect, simulated from a pilot's residuals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import check_choice, check_whole, names_in
from nmph_db.analysis.notices import ANALYSE, LackError, Notice, Remedy
from nmph_db.analysis.observe import observe
from nmph_db.analysis.phase_rules import main_phase
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.stats.estimate import NO_VARIANCE, Array, Mask, corrected, t_tests
from nmph_db.analysis.stats.means import sham_columns
from nmph_db.analysis.stats.two_lines import two_lines
from nmph_db.analysis.stats.words import numbered, recur
from nmph_db.analysis.tables.u_shape import judged_shapes
from nmph_db.analysis.text import spans
from nmph_db.display import counted
from nmph_db.errors import InputError

TESTS = ("group", "contrast", "u_shape")
_FEW_PAIRS = 50
# Simulated values held at once.
_BATCH = 500_000


class Noise:
    """`values` has a row per pair, indexed by its group, and a column for each phase or contrast.

    A pair's whole row is drawn, so that its columns stay correlated. Draws have the shape
    run × group × pair × column, and no effect.
    """

    def __init__(self, values: pd.DataFrame) -> None:
        values = values.sort_index(kind="stable")
        grouped = values.groupby(level=0)
        means = grouped.mean()
        self.columns, self.groups = values.columns, means.index
        self._sizes = grouped.size().to_numpy()
        self._centred = (values - means.mean()).to_numpy()
        variances = grouped.var().to_numpy().T
        self._scales = np.column_stack([_scales(own, self._sizes - 1) for own in variances])
        # A group's own mean takes up one degree of freedom.
        unit = self._scales * np.sqrt((self._sizes - 1) / self._sizes)[:, None]
        residuals = (values - grouped.transform("mean")).to_numpy()
        self._standard = residuals / np.repeat(unit, self._sizes, axis=0)

    def around_each_group(self, random: np.random.Generator, runs: int, per_group: int) -> Array:
        """Every group has a true mean of 0. Its few residuals are too coarse, so all serve it."""
        drawn = random.integers(len(self._standard), size=(runs, len(self.groups), per_group))
        return np.asarray(self._standard[drawn] * self._scales[:, None, :])

    def around_all_groups(self, random: np.random.Generator, runs: int, per_group: int) -> Array:
        """Groups differ as in the pilot, and only their mean is 0."""
        sizes = self._sizes[:, None]
        drawn = random.integers(sizes, size=(runs, len(self.groups), per_group))
        return np.asarray(self._centred[sizes.cumsum()[:, None] - sizes + drawn])


def _scales(variances: Array, df: Any) -> Array:
    """Each group's relative spread, shrunk by as much as sampling explains their differences."""
    varies = variances > NO_VARIANCE**2
    scales = np.full(len(variances), NO_VARIANCE**2)
    if varies.sum() < 2:
        return np.where(varies, 1.0, scales)
    half = df[varies] / 2
    logs = np.log(variances[varies]) - scipy.special.digamma(half) + np.log(half)
    sampling = scipy.special.polygamma(1, half)
    between = max(logs.var(ddof=1) - sampling.mean(), 0)
    scales[varies] = np.exp(between / (between + sampling) * (logs - logs.mean()) / 2)
    return scales


class Scenario(NamedTuple):
    """`detects(random, runs, per_group)` says for each new run if the test finds the effect."""

    test: str
    target: str
    noise: Noise
    detects: Callable[[np.random.Generator, int, int], Mask]


class Simulation:
    """New runs like the pilot that `result` observed, with an `effect` in one phase."""

    def __init__(
        self, result: Result, effect: float, phase: str | None, draws: int, seed: int
    ) -> None:
        (self.run,), self.result = result.runs, result
        if not self.run.conditions.reads_pair(result.selection.conditions):
            raise InputError("A relation has no similarity groups, so give power a question on it.")
        if result.rows["layer"].nunique() > 1:
            raise InputError("power takes one layer or band.")
        self.effect, self.draws, self.seed, self.alpha = effect, draws, seed, result.selection.alpha
        self.rows = result.rows[result.rows["counted"]].dropna(subset="similarity_group")
        self.noise = self._noise_of(self.rows, ["phase"])
        present = in_order(self.noise.columns.to_frame(index=False), ["phase"])["phase"].tolist()
        self.phase = phase or main_phase(present)
        check_choice("phase, for this pilot,", self.phase, present)

    def table(
        self, test: str | Iterable[str] | None, per_group: int | Iterable[int] | None
    ) -> pd.DataFrame:
        tests = list(TESTS) if test is None else names_in("test", test)
        for name in tests:
            check_choice("test", name, TESTS)
        makers = {"group": self._group, "contrast": self._contrasts, "u_shape": self._u_shape}
        scenarios = [each for name in TESTS if name in tests for each in makers[name]()]
        if not scenarios:
            lacks.require_conditions(self.run, lacks.CONTROLS)
            raise lacks.no_rows(self.run, f"contrast over pairs with trials in {self.phase}")
        if per_group is None:
            pairs = self.result.rows.groupby("similarity_group")["pair_id"].nunique()
            per_group = max(2, round(pairs.median()))
        given = per_group if isinstance(per_group, Iterable) else [per_group]
        if not (sizes := sorted({check_whole("per_group", size, least=2) for size in given})):
            raise InputError("per_group must be one size or several, and not an empty list.")
        rows = [(s.test, n, self._rate(s, n), s.target) for s in scenarios for n in sizes]
        table = pd.DataFrame(rows, columns=["test", "per_group", "power", "target"])
        table.insert(3, "se", np.sqrt(table["power"] * (1 - table["power"]) / self.draws))
        self.result.tell(*self._doubts())
        return table.assign(phase=self.phase, effect=self.effect, groups=len(self.noise.groups))

    def _rate(self, scenario: Scenario, per_group: int) -> float:
        random, noise = np.random.default_rng(self.seed), scenario.noise
        batch = max(1, _BATCH // (len(noise.groups) * per_group * len(noise.columns)))
        sizes = [min(batch, self.draws - done) for done in range(0, self.draws, batch)]
        return float(np.concatenate([scenario.detects(random, n, per_group) for n in sizes]).mean())

    def _group(self) -> Iterator[Scenario]:
        noise = self.noise
        place, column = len(noise.groups) // 2, list(noise.columns).index(self.phase)

        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_each_group(random, runs, per_group)
            values[:, place, :, column] += self.effect
            return self._significant(values.swapaxes(2, 3))[:, place, column]

        target = f"the group from {spans([noise.groups[place]], self.run.edges)}"
        yield Scenario("group", target, noise, detects)

    def _contrasts(self) -> Iterator[Scenario]:
        """A lesion's test against its shams gains little from more pairs, and is left out."""
        selection, parts = self.result.selection, []
        asked = [selection.conditions]
        if selection.baseline is None:
            every = self.run.contrasts()
            own = [each for each in every if selection.condition in (PAIRED, each.condition)]
            asked = [[each.condition, each.baseline] for each in own]
        for one, other in asked:
            with suppress(LackError):
                rows = observe([self.run], selection.but(condition=one, baseline=other)).rows
                if not sham_columns(rows) and rows["counted"].any():
                    parts.append(rows[rows["counted"]].assign(contrast=f"{one} less {other}"))
        if parts:
            noise = self._noise_of(pd.concat(parts), ["contrast", "phase"])
            for column, (name, phase) in enumerate(noise.columns.to_numpy()):
                if phase == self.phase:
                    yield self._contrast(noise, name, column)

    def _contrast(self, noise: Noise, name: str, column: int) -> Scenario:
        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_all_groups(random, runs, per_group)
            values[..., column] += self.effect
            together = values.reshape(runs, -1, len(noise.columns))
            return self._significant(together.swapaxes(1, 2))[:, column]

        return Scenario("contrast", name, noise, detects)

    def _u_shape(self) -> Iterator[Scenario]:
        """The U is planted on the pilot's own slope, which can hide its fall or its rise."""
        rows = self.rows
        slopes = pd.Series({phase: _slope(own) for phase, own in rows.groupby("phase")})
        level = rows.assign(value=rows["value"] - rows["phase"].map(slopes) * rows["initial"])
        noise = self._noise_of(level, ["phase"])
        edges, column = np.array(self.run.edges), list(noise.columns).index(self.phase)
        low = noise.groups.to_numpy()[:, None]
        high = edges[np.searchsorted(edges, low) + 1]

        def finds_u(start: Array, values: Array) -> bool:
            words, one_run = np.arange(2 * start.size).reshape(-1, 2), np.zeros(start.size)
            columns = values.reshape(start.size, -1).T
            fits = [two_lines(start.ravel(), y, words, one_run, self.alpha) for y in columns]
            return bool(judged_shapes(pd.DataFrame(fits), self.alpha)["is_u"][column])

        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_each_group(random, runs, per_group)
            start = random.uniform(low, high, values.shape[:3])
            across = 2 * (start - low[0]) / (high[-1] - low[0]) - 1
            values[..., column] += abs(self.effect) * (across**2 - 1)
            values += start[..., None] * slopes[noise.columns].to_numpy()
            return np.array(list(map(finds_u, start, values)))

        yield Scenario("u_shape", f"a U from {low[0, 0]:g} to {high[-1, 0]:g}", noise, detects)

    def _significant(self, values: Array) -> Mask:
        """Which cells are significant in the effect's direction. The axes are run, cells, pair."""
        mean, sem = values.mean(axis=-1), scipy.stats.sem(values, axis=-1)
        df = np.where(np.ptp(values, axis=-1) > NO_VARIANCE, values.shape[-1] - 1, np.nan)
        q = [corrected(run.ravel()) for run in t_tests(mean, sem, df, self.alpha)["p"]]
        return np.asarray((np.reshape(q, mean.shape) < self.alpha) & (mean * self.effect >= 0))

    def _noise_of(self, rows: pd.DataFrame, columns: Sequence[str]) -> Noise:
        if self.result.rows["similarity_group"].isna().all():
            raise lacks.no_groups(self.run)
        rows = rows.dropna(subset="similarity_group")
        values = rows.pivot(index=["similarity_group", "pair_id"], columns=columns, values="value")
        values = values.dropna().droplevel("pair_id")
        values = values[values.index.duplicated(keep=False)]
        if values.empty:
            remedy = Remedy("To use fewer groups", ANALYSE, options={"groups": 2})
            what = "group with two pairs of different tokens"
            raise lacks.lack(self.run, what, ", so its noise is unknown", remedy)
        return Noise(values)

    def _doubts(self) -> Iterator[Notice]:
        run, groups = self.run, self.noise.groups
        pairs = self.rows[self.rows["similarity_group"].isin(groups)].drop_duplicates("pair_id")
        yield from small_pilot(run, len(pairs))
        if recur(numbered(pairs)):
            text = "Words recur in the pilot, but power is for pairs that each have their own."
            yield Notice("words_recur", text, run.name)
        if len(groups) < len(run.edges) - 1:
            text = f"New runs have only the {counted(len(groups), 'group')} with two pairs or more."
            yield Notice("fewer_groups", text, run.name)


def _slope(rows: pd.DataFrame) -> float:
    spread = rows["initial"].var()
    return float(rows["initial"].cov(rows["value"]) / spread) if spread > 0 else 0.0


def small_pilot(run: Snapshot, pairs: int) -> Iterator[Notice]:
    if pairs < _FEW_PAIRS:
        text = f"The noise is estimated from only {counted(pairs, run.unit)}, so power is rough."
        yield Notice("small_pilot", text, run.name)
