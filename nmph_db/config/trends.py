"""A trend is a weighted sum of a pair's scores, whose weights are those of least squares."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log2

import numpy as np

from nmph_db.config.conditions import Conditions, Level
from nmph_db.errors import InputError, did_you_mean

# What a trend can go over, besides factors. Only `analysis.trend` goes across runs.
REPETITION, PARAMETERS, NUMBERS = "repetition", "parameters", "the runs' numbers"
ACROSS_RUNS = (PARAMETERS, NUMBERS)


def positions(name: str, levels: Sequence[Level | float], scale: str) -> list[float]:
    """Where each level lies. Two labels count as 0 and 1, in their order."""
    distinct = list(dict.fromkeys(levels))
    if len(distinct) < 2:
        raise InputError(f"A trend needs two different levels of {name}, and there is only one.")
    numbers = [level for level in levels if not isinstance(level, str)]
    if not numbers and len(distinct) > 2:
        raise InputError(
            f"{name} has {len(distinct)} labels, and so no one slope. Choose two with at, as in "
            f'at = {{ {name} = ["{distinct[0]}", "{distinct[1]}"] }}.'
        )
    if not numbers:
        return [distinct.index(level) for level in levels]
    if scale == "log2" and min(numbers) <= 0:
        raise InputError(
            f"{name} has the level {min(numbers):g}, which has no logarithm. Use the linear scale, "
            "or leave that level out."
        )
    return [log2(number) if scale == "log2" else number for number in numbers]


def slope_weights(*axes: Sequence[float]) -> list[float]:
    """For points on one axis, the slope's weights. On two, those of their product in a full fit.

    Points that lie at one place are averaged first.
    """
    points = list(zip(*axes, strict=True))
    count = Counter(points)
    places = np.array(list(count), float)
    places -= places.mean(axis=0)
    size = np.abs(places).max(axis=0)  # so that large levels cost no precision
    design = np.column_stack([np.ones(len(places)), places / size])
    if len(axes) == 2:
        design = np.column_stack([design, design[:, 1] * design[:, 2]])
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise InputError("The cells do not cross the two factors, so they show no interaction.")
    weight = dict(zip(count, np.linalg.pinv(design)[-1] / size.prod(), strict=True))
    return [float(weight[point]) / count[point] for point in points]


def cell_weights(
    conditions: Conditions, members: Sequence[str], over: Sequence[str], scale: str
) -> dict[str, float]:
    """Of the stored conditions behind a name, for its trend over factors, or else for its mean."""
    factors = [name for name in over if name != REPETITION]
    if not factors:
        return dict.fromkeys(members, 1 / len(members))
    levels = [conditions.levels_of(member) for member in members]
    axes = [positions(name, [each[name] for each in levels], scale) for name in factors]
    return dict(zip(members, slope_weights(*axes), strict=True))


def require_factors(conditions: Conditions, name: str, factors: Sequence[str]) -> None:
    for factor in (each for each in factors if each not in conditions.factors(name)):
        if factor == PARAMETERS:
            raise InputError("Only analysis.trend(runs, over='parameters') goes across runs.")
        known = [*conditions.factors(name), REPETITION]
        hint = did_you_mean(factor, known)
        raise InputError(f"{name} has no factor {factor!r}: use {', '.join(known)}.{hint}")


def check_trend(
    conditions: Conditions, names: Sequence[str], over: Sequence[str], scale: str
) -> None:
    """Each of a condition and its baseline must have the trend, and they must agree on labels."""
    factors = [name for name in over if name != REPETITION]
    if not factors:
        return
    for name in names:
        require_factors(conditions, name, factors)
        cell_weights(conditions, conditions.members(name), over, scale)
        _require_balance(conditions, name, factors)
    for factor in factors:
        levels = [conditions.factors(name)[factor] for name in names]
        if levels[0] != levels[-1] and any(isinstance(own[0], str) for own in levels):
            raise InputError(
                f"{' and '.join(names)} need the same labels of {factor}, in one order."
            )


def _require_balance(conditions: Conditions, name: str, over: Sequence[str]) -> None:
    """Another factor is averaged, so it must have the same levels wherever the trend looks.

    One that goes hand in hand with a factor of the trend is only another name for it.
    """
    factors = conditions.factors(name)
    cells = [conditions.levels_of(member) for member in conditions.members(name)]

    def goes_with(one: str, other: str) -> bool:
        met = {(cell[one], cell[other]) for cell in cells}
        return len(met) == len(factors[one]) == len(factors[other])

    for other in (each for each in factors if each not in over):
        found: dict[tuple[Level, ...], set[Level]] = defaultdict(set)
        for cell in cells:
            found[tuple(cell[factor] for factor in over)].add(cell[other])
        is_crossed = all(len(levels) == len(factors[other]) for levels in found.values())
        if not (is_crossed or any(goes_with(factor, other) for factor in over)):
            raise InputError(
                f"In {name}, the levels of {other} differ between those of {' and '.join(over)}, "
                "so a trend would mix them. Use at to keep only cells that are crossed."
            )


def check_shares(
    conditions: Conditions, names: Sequence[str], over: Sequence[str], scale: str
) -> None:
    """Refuse a difference or a slope of shares that chance alone would give."""
    if REPETITION in over or (len(names) == 1 and not over):
        return
    by_chance = 0.0
    for name, sign in zip(names, (1, -1), strict=False):
        weights = cell_weights(conditions, conditions.members(name), over, scale)
        for member, weight in weights.items():
            by_chance += sign * weight / (len(conditions.design(member).probed) - 1)
    if abs(by_chance) > 1e-12:
        raise InputError(
            f"The cues of {' and '.join(names)} differ in their number of responses, so their "
            'shares would differ by chance alone. Use value = "logprob".'
        )
