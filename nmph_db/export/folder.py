"""Replace an earlier export as a whole, and leave every other file in its folder alone."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from nmph_db.errors import InputError
from nmph_db.export.tables import TABLES

MANIFEST = "run.json"
_PREFIX = "nmph-"
_OURS = re.compile(
    rf"({_PREFIX})?(({'|'.join(TABLES)})\.(csv|parquet)|config\.toml"
    r"|(stimuli|vocabulary)(-[0-9]+)?\.csv)"
)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def free_name(folder: Path, name: str) -> str:
    """For a file that older exports lacked, so that a user may have one of that name there."""
    if not os.path.lexists(folder / name) or name in _earlier(folder):
        return name
    return _PREFIX + name


def replaceable(folder: Path, names: Iterable[str]) -> list[str]:
    """The files of an earlier export. Refuses if a file of the user's would be lost or mixed in."""
    digests = _earlier(folder)
    present = [name for name in dict.fromkeys([*digests, *names]) if os.path.lexists(folder / name)]
    foreign = [
        name
        for name in present
        if name not in digests
        or not (folder / name).is_file()
        or digest(folder / name) != digests[name]
    ]
    if foreign:
        raise InputError(
            f"{folder} holds files that are not from an export, or were edited after it: "
            f"{', '.join(foreign)}. Move them away, or export to another folder."
        )
    return present


def _earlier(folder: Path) -> dict[str, str]:
    """The digest that each file had when it was exported."""
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, LookupError, TypeError):
        earlier = json.loads((folder / MANIFEST).read_bytes())
        if str(earlier["exported_by"]).startswith("nmph-db"):
            files = earlier["files"]
            ours = {name: files[name]["sha256"] for name in files if _OURS.fullmatch(name)}
            return {MANIFEST: digest(folder / MANIFEST)} | ours
    return {}


def swap(folder: Path, staging: Path, old: list[str], new: list[str]) -> None:
    """Move the old files out and the new ones in, or on failure put everything back."""
    retired = staging / "earlier"
    retired.mkdir()
    moves = [(folder / name, retired / name) for name in old]
    moves += [(staging / name, folder / name) for name in new]
    with ExitStack() as undo:
        for source, target in moves:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
