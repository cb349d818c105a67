"""Numbers and lists, as sentences give them."""

import math
from collections.abc import Iterable, Sequence


def listing(items: Iterable[object], joint: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {joint} {last}" if first else last


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float, margin: float = math.nan, sign: str = "") -> str:
    """As many decimals as give its `margin` of error two digits. Without one, three digits."""
    if margin > 1e-5:
        decimals = max(0, 1 - math.floor(math.log10(margin)))
        return f"{value:{sign}z,.{decimals}f}"
    if math.isnan(margin):
        value = round(value, 12)  # what is left of a sum that should be 0
    return f"{value:{sign},.0f}" if abs(value) >= 1000 else f"{value:{sign}z.3g}"


def signed(value: float, margin: float = math.nan) -> str:
    return number(value, margin, "+")


def q_text(q: float, alpha: float) -> str:
    """With more digits where two would round it onto the level of the test."""
    return f"q = {q:.4g}" if float(f"{q:.2g}") == alpha else f"q = {q:.2g}"


def coverage(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def spans(lower_edges: Iterable[float], edges: Sequence[float], joint: str = "or") -> str:
    """Some similarity groups in words. Neighbours are joined into one range."""
    ranges: list[list[float]] = []
    for low in sorted(lower_edges):
        high = edges[edges.index(low) + 1]
        if ranges and ranges[-1][1] == low:
            ranges[-1][1] = high
        else:
            ranges.append([low, high])
    return listing((f"{low:g} to {high:g}" for low, high in ranges), joint)
