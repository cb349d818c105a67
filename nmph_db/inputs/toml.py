"""Read a TOML file as an editor or a web page may have left it."""

import re
import tomllib
from pathlib import Path
from typing import Any

from nmph_db.errors import InputError
from nmph_db.inputs.delimited import split_lines
from nmph_db.inputs.files import decode, read_bytes


def read_toml(path: Path) -> dict[str, Any]:
    text = decode(read_bytes(path), path)
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> dict[str, Any]:
    lines = [line.rstrip("\r\n") for line in split_lines(text)]
    # Web pages put no-break spaces around keys. Those inside values are left alone.
    lines = [
        re.sub(r"^[\s\w-]*=\s*|^\s+", lambda start: start[0].replace("\u00a0", " "), line)
        for line in lines
    ]
    try:
        document = tomllib.loads("\n".join([*lines, ""]))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1].strip() if place else ""
        raise InputError(
            f"Not valid TOML: {error}{f': {line}' if line else '.'}\n"
            "Put text in straight quotes, write true and false in lower case, and use / in paths."
        ) from None
    if not document:
        raise InputError('The file has no options. Add some, such as model = "gpt2".')
    return document
