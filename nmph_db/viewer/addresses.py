"""Reading the current address, and making others. Names go in the query, where any text is safe."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode

from flask import current_app, request

from nmph_db.errors import InputError

PAGE_SIZE = 50


def address(path: str, /, **query: object) -> str:
    """Every link is made here, so that it has the proxy's prefix. Empty arguments are left out."""
    path = current_app.config["URL_PREFIX"] + path
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def here(**changes: object) -> str:
    """The current address, with some arguments changed."""
    query: dict[str, object] = {
        name: list(filter(None, values)) or None for name, values in request.args.lists()
    }
    return address(request.path, **(query | changes))


def one_of(name: str, choices: Iterable[str]) -> str:
    """An argument that must be among the choices, or is empty."""
    value, known = request.args.get(name, ""), list(choices)
    if value and value not in known:
        raise InputError(f"{name} must be one of {', '.join(filter(None, known))}, not {value!r}.")
    return value


def whole_number(name: str, default: str = "") -> int:
    text = request.args.get(name) or default
    if not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise InputError(f"{name} must be a whole number, not {text!r}.")
    return int(text)


@dataclass(frozen=True)
class Paging:
    """A page beyond the last, as in an old link, shows the last."""

    number: int
    last: int

    @classmethod
    def of(cls, rows: int) -> Paging:
        last = max(1, math.ceil(rows / PAGE_SIZE))
        return cls(min(max(whole_number("page", "1"), 1), last), last)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * PAGE_SIZE, self.number * PAGE_SIZE)
