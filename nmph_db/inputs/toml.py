"""Read a TOML file, in any encoding that a list may have."""

import logging
import re
import tomllib
from pathlib import Path
from typing import Any

from nmph_db.errors import InputError
from nmph_db.inputs.files import decode, read_bytes

logger = logging.getLogger(__name__)

MAX_DEPTH = 100
# Each dot in a key opens a table, and the parser's work grows with the square of their number.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"[\n{{,][ \t]*+\[{{0,2}}(?:{_KEY_PART}\.){{{MAX_DEPTH}}}")


def read_toml(path: Path) -> dict[str, Any]:
    text, notices = decode(read_bytes(path), path, remedy="save it as UTF-8")
    for notice in notices:
        logger.warning(notice)
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    if _DEEP_KEY.search(f"\n{text}"):
        raise _too_deep(path)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError as error:  # also a number with too many digits
        place = re.search(r"at line (\d+)", str(error))
        line = f": {_line(text, int(place[1])).strip()[:200]!r}" if place else "."
        raise InputError(
            f"{path}: Not valid TOML: {error}{line}\n"
            "Put text in straight quotes, write true and false in lower case, and use / in paths."
        ) from None
    if not document:
        raise InputError(f'{path}: The file has no options. Add some, such as model = "gpt2".')
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
    if level:
        raise _too_deep(path)
    return document


def _line(text: str, number: int) -> str:
    return text.split("\n", number)[number - 1]


def _too_deep(path: Path) -> InputError:
    return InputError(
        f"{path}: Its lists and tables are nested deeper than the limit of {MAX_DEPTH}. "
        "Check its brackets, and the dots in its keys."
    )
