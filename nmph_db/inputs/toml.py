"""Read a TOML file, in any encoding that a list may have."""

import logging
import re
import tomllib
from pathlib import Path
from typing import Any

from nmph_db.errors import InputError
from nmph_db.inputs.files import decode, read_bytes

logger = logging.getLogger(__name__)


def read_toml(path: Path) -> dict[str, Any]:
    text, notices = decode(read_bytes(path), path, remedy="save it as UTF-8")
    for notice in notices:
        logger.warning(notice)
    lines = re.split(r"\r\n?|\n", text)
    try:
        document = tomllib.loads("\n".join([*lines, ""]))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f": {lines[int(place[1]) - 1].strip()[:200]!r}" if place else "."
        raise InputError(
            f"{path}: Not valid TOML: {error}{line}\n"
            "Put text in straight quotes, write true and false in lower case, and use / in paths."
        ) from None
    if not document:
        raise InputError(f'{path}: The file has no options. Add some, such as model = "gpt2".')
    return document
