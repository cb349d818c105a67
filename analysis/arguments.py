"""Arguments that many analyses share: declaring them once, and checking them."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

from nmph_db.errors import InputError, did_you_mean

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def takes(
    *declarations: type, without: Sequence[str] = ()
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Give a function the fields of some dataclasses, as keyword arguments.

    They arrive in its `**shared`, which its signature then lists by name, and their explanations
    join its docstring. A function that passes further arguments on has `**options` instead.

    >>> inspect.signature(analysis.change).parameters["threshold"].default
    0.03
    """

    def declare(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        own = inspect.signature(function)
        *named, rest = own.parameters.values()
        fields = [
            field
            for declaration in declarations
            for name, field in inspect.signature(declaration).parameters.items()
            if name not in without and name not in own.parameters
        ]
        passed_on = [rest] if rest.name == "options" else []
        signature = own.replace(parameters=[*named, *fields, *passed_on])

        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(*args, **kwargs)

        explained = [
            paragraph
            for declaration in declarations
            for paragraph in inspect.cleandoc(declaration.__doc__ or "").split("\n\n")
            if any(paragraph.startswith(f"`{field.name}`") for field in fields)
        ]
        text, prompt, example = inspect.cleandoc(function.__doc__ or "").partition(">>>")
        call.__doc__ = "\n\n".join([text.rstrip(), *explained, prompt + example])
        vars(call)["__signature__"] = signature
        return call

    return declare


def picked(declaration: Callable[..., Result], shared: Mapping[str, Any]) -> Result:
    """One of the dataclasses that a function `takes`, filled from the arguments that it got."""
    names = inspect.signature(declaration).parameters
    return declaration(**{name: value for name, value in shared.items() if name in names})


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
    """A number between 0 and 1."""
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
