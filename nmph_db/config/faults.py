"""Pydantic's validation errors as sentences."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from nmph_db.errors import did_you_mean

_LONGEST_SENTENCE = 1000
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
