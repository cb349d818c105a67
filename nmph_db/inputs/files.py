"""Read a user's file as bytes, as text or as TOML."""

import codecs
import tomllib
from pathlib import Path
from typing import Any

import webencodings

from nmph_db.config.limits import MAX_FILE_BYTES
from nmph_db.errors import InputError


def read_bytes(path: Path) -> bytes:
    """A file's content, if it is within the limit on size."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RuntimeError) as error:  # a NUL, or ~ with an unknown user
        raise InputError(f"Cannot read {str(path)!r}: {error}. Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB. "
            "Check that it is the right file, or split it."
        )
    return content


def decode(content: bytes, path: Path, encoding: str | None, remedy: str) -> str:
    """The text in the encoding that a byte-order mark says, or else in `encoding` or UTF-8."""
    name = encoding or "UTF-8"
    refusal = InputError(f"{path} is not plain text in {name}. {remedy}")
    try:
        codec = webencodings.Encoding(name, codecs.lookup(name))
        text: str = webencodings.decode(content, codec, errors="strict")[0]
    except UnicodeError:
        raise refusal from None
    # UTF-16 without its mark, and rich text, pass for UTF-8 but would give nonsense as words.
    if "\0" in text or text.startswith("{\\rtf"):
        raise refusal
    return text


def read_toml(path: Path) -> dict[str, Any]:
    text = decode(read_bytes(path), path, None, "Save it as UTF-8.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: Not valid TOML: {error}.\n"
            "Put text in straight quotes, write true and false in lower case, and use / in paths."
        ) from None
    if not document:
        raise InputError(f'{path}: The file has no options. Add some, such as model = "gpt2".')
    return document
