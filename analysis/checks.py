"""Checks of the arguments that users give."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real

from nmph_db.errors import InputError, did_you_mean


def names_in(argument: str, given: object) -> list[str]:
    """One name or several, each once."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{argument} takes a name or a list of names, not {given!r}.")
    return list(dict.fromkeys(map(str, names)))


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{name} must be one of {', '.join(choices)}, not {value!r}."
            + did_you_mean(str(value), choices)
        )


def check_share(name: str, value: object, *, zero: bool = False) -> float:
    """A number between 0 and 1, or with `zero`, 0 itself."""
    if isinstance(value, Real) and not isinstance(value, bool):
        share = float(value)
        if 0 < share < 1 or (zero and share == 0):
            return share
    raise InputError(f"{name} must be a number between 0 and 1, such as 0.05, not {value!r}.")


def check_whole(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def check_flags(**flags: object) -> None:
    """Refuse text such as `"no"`, which would count as true."""
    for name, value in flags.items():
        if value not in (True, False):
            raise InputError(f"{name} must be True or False, not {value!r}.")
