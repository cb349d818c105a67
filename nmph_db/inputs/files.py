"""Read a user's file, in whichever encoding their editor saved it."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from nmph_db.config.limits import MAX_FILE_BYTES
from nmph_db.errors import InputError

ZIP_SIGNATURE = b"PK\x03\x04"
# A line break in UTF-16 or UTF-32 has a zero byte, and other text none. Offered all at once, the
# library takes some short UTF-8 files for UTF-16.
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NARROW = ["utf_8", "utf_16", "cp1252"]  # utf_16 is tried only after its byte-order mark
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


def decode(
    content: bytes,
    path: Path,
    encoding: str | None = None,
    remedy: str = "name its encoding with --encoding, such as cp1251 or mac_roman",
) -> tuple[str, list[str]]:
    """Text with its line ends as they were, and a notice if it was not Unicode."""
    for signature, kind in _NOT_TEXT.items():
        if content.startswith(signature):
            raise InputError(f"{path} is {kind}. Save it as plain UTF-8 text.")
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), []
        except UnicodeError as error:
            raise InputError(f"{path} is not in {encoding} ({error}). Check --encoding.") from None
    # Lists of tokens look nothing like prose, so no reading is ruled out for looking odd.
    allowed = _WIDE if b"\0" in content else _NARROW
    # A charset that the text declares is ignored: it stays behind when the file is saved again.
    readings = from_bytes(
        content, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False
    )
    best = min(readings, key=lambda reading: reading.encoding != "utf_8", default=None)
    if best is None:
        raise InputError(f"{path} is not text in Unicode or Windows-1252: {remedy}.")
    notice = f"{path.name} was read as Windows-1252. If its letters come out wrong, {remedy}."
    return str(best), [notice] if best.encoding == "cp1252" else []
