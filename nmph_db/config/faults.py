"""Helpers for checking options: short messages, and lists that are read within their limit."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nmph_db.config.limits import MAX_ENTRIES
from nmph_db.errors import InputError, did_you_mean

_LONGEST_SENTENCE = 1000
_BETWEEN_COMMAS = re.compile(r"[^,\s][^,]*")
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200


def shown(value: object) -> str:
    """Its `repr`, cut short if it is long or deeply nested."""
    return _BRIEF.repr(value)


def cause_of(error: Mapping[str, Any], kind: str, known: Iterable[str]) -> str:
    """What is wrong with an option or a key, as `kind` calls it, without a full stop."""
    name = next((part for part in reversed(error["loc"]) if isinstance(part, str)), "")
    if error["type"] == "extra_forbidden":
        return f"Unknown {kind} {name!r}.{did_you_mean(name, known)}".rstrip(".")
    if error["type"] == "missing":
        return f"The {kind} {name!r} is required"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"]).rstrip(".")
    return f"{error['msg']}, not {shown(error['input'])}"


def shortened(text: str, most: int = 160) -> str:
    """Without the middle, if it is long."""
    return text if len(text) <= most else f"{text[: most // 2]} … {text[-most // 2 :]}"


def sentence(text: str) -> str:
    text = shortened(text, _LONGEST_SENTENCE)  # it may quote a value that is far too long
    return text if text.endswith(("?", ".")) else f"{text}."


def not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"needs a number, not {value}")
    return value


def each_entry(value: Iterable[Any]) -> Iterator[Any]:
    """Those of a list, or of text with commas between them."""
    if isinstance(value, str):
        value = (entry[0].rstrip() for entry in _BETWEEN_COMMAS.finditer(value))
    for count, entry in enumerate(value, 1):
        if count > MAX_ENTRIES:
            raise InputError(f"the list has more than the limit of {MAX_ENTRIES:,} entries")
        yield entry


def names_in(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            raise InputError(f"{shown(value)} is not a name")
        yield str(value)
