"""How often a new run would detect a stated effect, simulated from a pilot."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.analysis.arguments import check_choice, check_whole, names_in, takes
from nmph_db.analysis.data import missing_data
from nmph_db.analysis.data.groups import Grouping, spans
from nmph_db.analysis.data.layers import Layers
from nmph_db.analysis.data.outcome import Outcome
from nmph_db.analysis.data.snapshot import PAIRED, Array, Mask, Runs, Snapshot, read_one
from nmph_db.analysis.phases.timeline import Phasing, timelines
from nmph_db.analysis.results import PHASES, Basis, counted, entry_point
from nmph_db.analysis.statistics.contrasts import contrasts_of, has_trials
from nmph_db.analysis.statistics.estimates import Criteria, cell_means
from nmph_db.analysis.statistics.observations import observe
from nmph_db.analysis.statistics.pilot_noise import PilotNoise
from nmph_db.analysis.statistics.selection import Selection
from nmph_db.analysis.statistics.two_lines import two_lines
from nmph_db.analysis.statistics.u_shape import judged_shapes
from nmph_db.errors import InputError, MissingDataError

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


@entry_point
@takes(Outcome, Grouping, Phasing)
def power(
    run: Runs,
    effect: float,
    per_group: int | Iterable[int] | None = None,
    *,
    test: str | Iterable[str] | None = None,
    phase: str | None = None,
    group: float | None = None,
    layer: Layers = None,
    baseline: str | None = None,
    alpha: float = 0.05,
    draws: int = 200,
    seed: int = 0,
    **shared: Any,
) -> pd.DataFrame:
    """The share of new runs that would detect an `effect`: one row a test and `per_group`.

    Each of `draws` runs is drawn from this pilot's residuals, without `x = y` pairs, and goes
    through the real test and correction. `se` is the error of so many draws, not that of the pilot.
    `effect` is in units of `value`, and lies only in `phase`, by default consolidation. `test` is
    one or several of these, by default all that the pilot supports:

    - `"group"`: `change` finds a shift in the middle group, or that of the similarity `group`.
    - `"contrast"`: `contrasts` finds a shift in all pairs, for each contrast or that of `baseline`.
    - `"u_shape"`: `u_shape` finds a parabola that is so much lower in the middle than at its ends.

    `per_group` is one size or several, by default the pilot's. `layer` is one, as in `change`.

    >>> table = analysis.power(run, effect=0.1, per_group=[12, 24], test="group", groups=2)
    >>> table.per_group.tolist()
    [12, 24]
    """
    snapshot = read_one(run)
    if isinstance(effect, bool) or not isinstance(effect, Real) or not np.isfinite(float(effect)):
        raise InputError(f"effect must be a number, such as 0.05, not {effect!r}.")
    draws, seed = check_whole("draws", draws), check_whole("seed", seed, least=0)
    tests = list(TESTS) if test is None else names_in("test", test)
    for name in tests:
        check_choice("test", name, TESTS)
    selection = Selection(layer=layer, baseline=baseline, **shared)
    (snapshot,) = selection.applied([snapshot])
    selection = replace(selection, groups=None)
    rows, basis, details = observe([snapshot], selection)
    if rows["layer"].nunique() > 1:
        raise InputError("power takes one layer or band.")
    noise = _noise(snapshot, rows, ["phase"])
    study = _Study(snapshot, float(effect), _phase(phase, noise), Criteria(alpha, family="run"))
    sizes = _sizes(per_group, rows)
    scenarios = []
    if "group" in tests:
        scenarios.append(study.shift_in_group(noise, group))
    if "contrast" in tests:
        found = list(study.contrasts(selection))
        if not found and test is not None:
            missing_data.require_conditions(snapshot, missing_data.CONTROLS)
            raise missing_data.no_rows(snapshot, f"contrast with trials in {study.phase}")
        scenarios += found
    if "u_shape" in tests:
        scenarios.append(study.u_shape(noise))
    table = pd.DataFrame(
        [
            (s.test, size, _rate(s, size, draws, seed), s.target)
            for s in scenarios
            for size in sizes
        ],
        columns=["test", "per_group", "power", "target"],
    )
    table.insert(3, "se", np.sqrt(table["power"] * (1 - table["power"]) / draws))
    table = table.assign(phase=study.phase, effect=study.effect, groups=len(noise.groups))
    _warn_of_pilot(basis, snapshot, rows[~rows["identical"]], noise)
    return basis.attach(table, **details, run=snapshot.name, alpha=alpha, draws=draws, seed=seed)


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

    def contrasts(self, selection: Selection) -> Iterator[Scenario]:
        (timeline,), _ = timelines([self.snapshot], selection)
        if selection.baseline is not None:
            asked = [(selection.condition, selection.baseline)]
        else:
            asked = [
                (contrast.condition, contrast.baseline)
                for contrast in contrasts_of(self.snapshot)
                if selection.condition in (PAIRED, contrast.condition)
                and has_trials(timeline, contrast)
            ]
        parts = [
            observe([self.snapshot], replace(selection, condition=one, baseline=other)).rows.assign(
                contrast=f"{one} less {other}"
            )
            for one, other in asked
        ]
        if parts:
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

    def u_shape(self, noise: PilotNoise) -> Scenario:
        edges, column = np.array(self.snapshot.edges), list(noise.columns).index(self.phase)
        low = noise.groups.to_numpy()[:, None]
        high = edges[np.searchsorted(edges, low) + 1]

        def detects(random: np.random.Generator, runs: int, per_group: int) -> Mask:
            values = noise.around_each_group(random, runs, per_group)
            start = random.uniform(low, high, values.shape[:3])
            across = 2 * (start - low[0]) / (high[-1] - low[0]) - 1
            values[..., column] += abs(self.effect) * (across**2 - 1)
            cue = np.arange(start[0].size)
            fits = pd.DataFrame(
                two_lines(x.ravel(), y.ravel(), cue, np.zeros_like(cue), self.criteria.alpha)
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
        cells = cell_means(place // pairs, pd.Series(values.ravel()), place % pairs)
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
        raise missing_data.no_groups(snapshot)
    rows = rows[~rows["identical"]].dropna(subset="similarity_group")
    values = rows.pivot(index=["similarity_group", "pair_id"], columns=columns, values="value")
    values = values.dropna().droplevel("pair_id")
    values = values[values.index.duplicated(keep=False)]
    if values.empty:
        raise MissingDataError(
            f"No group of {snapshot.name!r} has two pairs without x = y, so its noise is unknown. "
            "Use fewer groups, as with groups=2."
        )
    return PilotNoise(values)


def _phase(phase: str | None, noise: PilotNoise) -> str:
    present = [name for name in PHASES if name in noise.columns]
    if phase is None:
        return "consolidation" if "consolidation" in present else present[0]
    check_choice("phase, for this pilot,", phase, present)
    return phase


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


def _warn_of_pilot(basis: Basis, snapshot: Snapshot, rows: pd.DataFrame, noise: PilotNoise) -> None:
    pairs = rows[rows["similarity_group"].isin(noise.groups)].drop_duplicates("pair_id")
    doubts = {
        f"the noise is estimated from only {counted(len(pairs), 'pair')}, so power is rough.": (
            len(pairs) < _FEW_PAIRS
        ),
        "cues repeat in the pilot, but power is for pairs that each have their own cue.": (
            not pairs["cue"].is_unique
        ),
        f"new runs have only the {counted(len(noise.groups), 'group')} with two pairs or more.": (
            len(noise.groups) < len(snapshot.edges) - 1
        ),
    }
    basis.warn(f"{snapshot.name}: {text}" for text, applies in doubts.items() if applies)
