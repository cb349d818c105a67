"""Read a user's file, in whichever encoding their editor saved it."""

import codecs
from pathlib import Path

from nmph_db.config.limits import MAX_FILE_BYTES
from nmph_db.errors import InputError

ZIP_SIGNATURE = b"PK\x03\x04"
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"PAR1\x15": "a Parquet file",
    b"\x1f\x8b": "a gzip file",
    b"%PDF-": "a PDF file",
    b"{\\rtf": "a rich text file",
    ZIP_SIGNATURE: "a zip or Office file",
}


def read_bytes(path: Path) -> bytes:
    """A file's content, if it is within the limit on size."""
    try:
        with path.expanduser().open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            too_big = path.expanduser().stat().st_size > MAX_FILE_BYTES
            content = b"" if too_big else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RuntimeError) as error:  # a NUL, or ~ with an unknown user
        raise InputError(f"Cannot read {str(path)!r}: {error}. Check the path.") from None
    if too_big or len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MB. "
            "Check that it is the right file, or split it."
        )
    return content


def decode(content: bytes, path: Path) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252, with its line ends as they were."""
    for signature, kind in _NOT_TEXT.items():
        if content.startswith(signature):
            raise InputError(f"{path} is {kind}. Save it as plain UTF-8 text.")
    for encoding in _encodings(content):
        try:
            return content.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def _encodings(content: bytes) -> list[str]:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return [encoding]
    # Without a mark, UTF-16 shows in the zero byte of each ASCII character.
    start = content[:4096]
    for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return [encoding]
    return ["utf-8", "cp1252"]
