"""How often a new run would detect a stated effect, simulated from a pilot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.checks import check_choice, check_whole, names_in
from nmph_db.analysis.core.choices import Choices
from nmph_db.analysis.core.estimates import Criteria, cell_means
from nmph_db.analysis.core.groups import regrouped, spans
from nmph_db.analysis.core.notices import ANALYSE, Notice, Remedy
from nmph_db.analysis.core.observations import have_trials, observe
from nmph_db.analysis.core.phase_rules import main_phase
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import PAIRED, Array, Mask, Snapshot
from nmph_db.analysis.core.timeline import timelines
from nmph_db.analysis.core.two_lines import two_lines
from nmph_db.analysis.core.word_errors import numbered, recur
from nmph_db.analysis.pilots.pilot_noise import PilotNoise
from nmph_db.analysis.topics.contrasts import contrasts_of
from nmph_db.analysis.topics.u_shape import judged_shapes
from nmph_db.display import counted
from nmph_db.errors import InputError

TESTS = ("group", "contrast", "u_shape")
_FEW_PAIRS = 50
# Simulated values held at once.
_BATCH = 500_000


class Scenario(NamedTuple):
    """`detects(random, runs, per_group)` says for each new run if the test finds the effect."""

    test: str
    target: str
    noise: PilotNoise
    detects: Callable[[np.random.Generator, int, int], Mask]


def simulated_power(
    snapshot: Snapshot,
    choices: Choices,
    effect: float,
    per_group: int | Iterable[int] | None,
    test: str | Iterable[str] | None,
    phase: str | None,
    group: float | None,
    draws: int,
    seed: int,
) -> Result:
    draws, seed = check_whole("draws", draws), check_whole("seed", seed, least=0)
    tests = list(TESTS) if test is None else names_in("test", test)
    for name in tests:
        check_choice("test", name, TESTS)
    if not snapshot.reads_pair(choices.conditions):
        raise InputError("A relation has no similarity groups, so give power a question about it.")
    (snapshot,), choices = regrouped([snapshot], choices.groups), choices.but(groups=None)
    result = observe([snapshot], choices)
    rows = result.rows
    if rows["layer"].nunique() > 1:
        raise InputError("power takes one layer or band.")
    noise = _noise(snapshot, rows, ["phase"])
    present = in_order(noise.columns.to_frame(index=False), ["phase"])["phase"].tolist()
    check_choice("phase, for this pilot,", phase := phase or main_phase(present), present)
    study = _Study(snapshot, effect, phase, Criteria(choices.alpha, family="run"))
    sizes, scenarios = _sizes(per_group, rows), []
    if "group" in tests:
        scenarios.append(study.shift_in_group(noise, group))
    if "contrast" in tests:
        found = list(study.contrasts(choices))
        if not found and test is not None:
            lacks.require_conditions(snapshot, lacks.CONTROLS)
            raise lacks.no_rows(snapshot, f"contrast over pairs with trials in {phase}")
        scenarios += found
    if "u_shape" in tests:
        scenarios.append(study.u_shape(rows))
    table = pd.DataFrame(
        [(s.test, n, _rate(s, n, draws, seed), s.target) for s in scenarios for n in sizes],
        columns=["test", "per_group", "power", "target"],
    )
    table.insert(3, "se", np.sqrt(table["power"] * (1 - table["power"]) / draws))
    table = table.assign(phase=phase, effect=effect, groups=len(noise.groups))
    result.tell(*_doubts_of_pilot(snapshot, rows[~rows["identical"]], noise))
    return result.of(table, run=snapshot.name, draws=draws, seed=seed)


@dataclass(frozen=True)
class _Study:
    """Simulated runs are numbered, and `criteria` corrects each on its own."""

    snapshot: Snapshot
    effect: float
    phase: str
    criteria: Criteria

    def shift_in_group(self, noise: PilotNoise, group: float | None) -> Scenario:
        place, column = self._place_of(group, noise), list(noise.columns).index(self.phase)

        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_each_group(random, runs, per_group)
            values[:, place, :, column] += self.effect
            return self._shifted(values.swapaxes(2, 3))[:, place, column]

        target = f"the group from {spans([noise.groups[place]], self.snapshot.edges)}"
        return Scenario("group", target, noise, detects)

    def contrasts(self, choices: Choices) -> Iterator[Scenario]:
        """A lesion's test against several shams gains little from more pairs, and is left out."""
        run, asked = self.snapshot, [(choices.condition, choices.baseline)]
        (timeline,), _ = timelines([run], choices)
        if choices.baseline is None:
            asked = [
                (condition, baseline)
                for condition, baseline, _ in contrasts_of(run)
                if choices.condition in (PAIRED, condition)
                and have_trials(timeline, [condition, baseline])
            ]
        parts = [
            observe([run], choices.but(condition=one, baseline=other))
            .rows.dropna(subset="value")
            .assign(contrast=f"{one} less {other}")
            for one, other in asked
            if len(run.baselines(str(other))) == 1
        ]
        if any(map(len, parts)):
            noise = _noise(self.snapshot, pd.concat(parts), ["contrast", "phase"])
            for column, (name, phase) in enumerate(noise.columns.to_numpy()):
                if phase == self.phase:
                    yield self._contrast(noise, name, column)

    def _contrast(self, noise: PilotNoise, name: str, column: int) -> Scenario:
        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_all_groups(random, runs, per_group)
            values[..., column] += self.effect
            together = values.reshape(runs, -1, len(noise.columns))
            return self._shifted(together.swapaxes(1, 2))[:, column]

        return Scenario("contrast", name, noise, detects)

    def u_shape(self, rows: pd.DataFrame) -> Scenario:
        """The U is planted on the pilot's own slope, which can hide its fall or its rise."""
        used = rows[~rows["identical"]].dropna(subset=["similarity_group", "value"])
        slopes = pd.Series({phase: _slope(own) for phase, own in used.groupby("phase")})
        level = rows.assign(value=rows["value"] - rows["phase"].map(slopes) * rows["initial"])
        noise = _noise(self.snapshot, level, ["phase"])
        edges, column = np.array(self.snapshot.edges), list(noise.columns).index(self.phase)
        low = noise.groups.to_numpy()[:, None]
        high = edges[np.searchsorted(edges, low) + 1]

        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_each_group(random, runs, per_group)
            start = random.uniform(low, high, values.shape[:3])
            across = 2 * (start - low[0]) / (high[-1] - low[0]) - 1
            values[..., column] += abs(self.effect) * (across**2 - 1)
            values += start[..., None] * slopes[noise.columns].to_numpy()
            words = np.arange(2 * start[0].size).reshape(-1, 2)
            fits = pd.DataFrame(
                two_lines(x.ravel(), y.ravel(), words, np.zeros(len(words)), self.criteria.alpha)
                for x, own in zip(start, values, strict=True)
                for y in np.moveaxis(own, -1, 0)
            )
            run = pd.Series(np.repeat(np.arange(runs), len(noise.columns)))
            is_u = judged_shapes(fits, run, self.criteria)["is_u"]
            return is_u.to_numpy().reshape(runs, -1)[:, column]

        return Scenario("u_shape", f"a U from {low[0, 0]:g} to {high[-1, 0]:g}", noise, detects)

    def _shifted(self, values: Array) -> Mask:
        """Which cells are significant in the effect's direction. The axes are run, cells, pair."""
        *shape, pairs = values.shape
        place = pd.Series(range(values.size))
        cells = cell_means(place // pairs, pd.Series(values.ravel()))
        run = pd.Series(np.arange(len(cells)) // (len(cells) // shape[0]))
        cells = self.criteria.tested(cells, run)
        found = (cells["q"] < self.criteria.alpha) & (cells["mean"] * self.effect >= 0)
        return found.to_numpy().reshape(shape)

    def _place_of(self, group: float | None, noise: PilotNoise) -> int:
        if group is None:
            return len(noise.groups) // 2
        edges = self.snapshot.edges
        for place, low in enumerate(noise.groups):
            if isinstance(group, Real) and low <= group < edges[edges.index(low) + 1]:
                return place
        held = spans(noise.groups.tolist(), edges)
        raise InputError(
            f"group must be a similarity in the pilot's groups, {held}, not {group!r}."
        )


def _noise(snapshot: Snapshot, rows: pd.DataFrame, columns: Sequence[str]) -> PilotNoise:
    if rows["similarity_group"].isna().all():
        raise lacks.no_groups(snapshot)
    rows = rows[~rows["identical"]].dropna(subset="similarity_group")
    values = rows.pivot(index=["similarity_group", "pair_id"], columns=columns, values="value")
    values = values.dropna().droplevel("pair_id")
    values = values[values.index.duplicated(keep=False)]
    if values.empty:
        remedy = Remedy("To use fewer groups", ANALYSE, options={"groups": 2})
        what = "group with two pairs of different tokens"
        raise lacks.lack(snapshot, what, ", so its noise is unknown", remedy)
    return PilotNoise(values)


def _slope(rows: pd.DataFrame) -> float:
    spread = rows["initial"].var()
    return float(rows["initial"].cov(rows["value"]) / spread) if spread > 0 else 0.0


def _sizes(per_group: int | Iterable[int] | None, rows: pd.DataFrame) -> list[int]:
    if per_group is None:
        return [max(2, round(rows.groupby("similarity_group")["pair_id"].nunique().median()))]
    several = isinstance(per_group, Iterable) and not isinstance(per_group, str)
    given = list(per_group) if several and isinstance(per_group, Iterable) else [per_group]
    return sorted({check_whole("per_group", size, least=2) for size in given or [given]})


def _rate(scenario: Scenario, per_group: int, draws: int, seed: int) -> float:
    random, noise = np.random.default_rng(seed), scenario.noise
    batch = max(1, _BATCH // (len(noise.groups) * per_group * len(noise.columns)))
    sizes = [min(batch, draws - done) for done in range(0, draws, batch)]
    return sum(int(scenario.detects(random, runs, per_group).sum()) for runs in sizes) / draws


def _doubts_of_pilot(run: Snapshot, rows: pd.DataFrame, noise: PilotNoise) -> Iterator[Notice]:
    pairs = rows[rows["similarity_group"].isin(noise.groups)].drop_duplicates("pair_id")
    yield from small_pilot(run, len(pairs))
    if recur(numbered(pairs)):
        text = "Words recur in the pilot, but power is for pairs that each have their own."
        yield Notice("words_recur", text, run.name)
    if len(noise.groups) < len(run.edges) - 1:
        text = (
            f"New runs have only the {counted(len(noise.groups), 'group')} with two pairs or more."
        )
        yield Notice("fewer_groups", text, run.name)


def small_pilot(run: Snapshot, pairs: int) -> Iterator[Notice]:
    if pairs < _FEW_PAIRS:
        text = f"The noise is estimated from only {counted(pairs, run.unit)}, so power is rough."
        yield Notice("small_pilot", text, run.name)
