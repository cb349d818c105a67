"""Numbers and lists, as sentences give them."""

from collections.abc import Iterable


def listing(items: Iterable[object], joint: str = "and") -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} {joint} {last}" if first else last


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def number(value: float, sign: str = "") -> str:
    """Three significant digits, so that a small effect is never shown as 0."""
    value = round(value, 12)  # what is left of a sum that should be 0
    return f"{value:{sign},.0f}" if abs(value) >= 1000 else f"{value:{sign}z.3g}"


def signed(value: float) -> str:
    return number(value, "+")


def q_text(q: float, alpha: float) -> str:
    """With more digits where two would round it onto the level of the test."""
    return f"q = {q:.4g}" if float(f"{q:.2g}") == alpha else f"q = {q:.2g}"


def coverage(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"
