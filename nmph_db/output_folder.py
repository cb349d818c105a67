"""The one rule for the folder of an export or a report.

An earlier one is replaced whole, and a file that the user made or edited is never overwritten. To
tell them apart, each leaves a record with the SHA-256 of every file that it wrote.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from nmph_db.errors import InputError
from nmph_db.scratch import scratch_folder
from nmph_db.version import __version__

Kind = Literal["export", "report"]
# Each kind has its own record, so that an export and a report can share a folder.
RECORDS = {"export": "run.json", "report": "report.json"}


@contextmanager
def replace_folder(out: Path, kind: Kind, expected: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to write in. At the end, its files replace those of the last `kind` in `out`.

    After any error `out` is as it was. The `expected` files are checked before the work starts,
    and the others after it. If the caller writes the record itself, the digests are added to it.
    """
    try:
        with ExitStack() as cleanup:
            _make_folders(out, cleanup)
            _replaceable(out, kind, [RECORDS[kind], *expected])
            scratch = cleanup.enter_context(scratch_folder(out, prefix=f".{kind}-"))
            staging = scratch / "new"
            staging.mkdir()
            yield staging
            new = _write_record(staging, RECORDS[kind])
            old = _replaceable(out, kind, new)
            # The records move last out and first in, so that even a kill leaves no unknown file.
            moves = [(out / name, scratch / "old" / name) for name in reversed(old)]
            moves += [(staging / name, out / name) for name in new]
            move_all(moves)
            for subfolder in {(out / name).parent for name in old} - {out}:
                _remove_if_empty(subfolder)
    except OSError as error:
        raise InputError(
            f"Cannot write the {kind} to {out}: {error.strerror or error}. "
            "Choose a folder that you can write to and that has room."
        ) from None


def move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Move each file to its target, or on failure put all of them back."""
    with ExitStack() as undo:
        for source, target in moves:
            _make_folders(target.parent, undo)
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()


def _write_record(staging: Path, record_name: str) -> list[str]:
    """Returns the names of all the files, with the record's first."""
    path = staging / record_name
    record: dict[str, Any] = {"exported_by": f"nmph-db {__version__}"}
    if path.exists():
        record |= json.loads(path.read_bytes())
    files = record.pop("files", {})
    for file in sorted(staging.rglob("*")):
        if file.is_file() and file != path:
            files.setdefault(file.relative_to(staging).as_posix(), {})["sha256"] = _digest(file)
    content = {**record, "files": files}
    text = json.dumps({**content, "sha256": _own_digest(content)}, indent=2, ensure_ascii=False)
    path.write_text(f"{text}\n", encoding="utf-8")
    return [record_name, *files]


def _replaceable(out: Path, kind: Kind, new: Iterable[str]) -> list[str]:
    """The earlier files, with the record first. Refuses if a user's would be lost or mixed in."""
    digests = _recorded_digests(out / RECORDS[kind])
    present = [name for name in dict.fromkeys([*digests, *new]) if os.path.lexists(out / name)]
    foreign = [
        name
        for name in present
        if not (out / name).is_file() or _digest(out / name) != digests.get(name)
    ]
    if foreign:
        raise InputError(
            f"{out} holds files that are not on record from an earlier {kind}, or were edited "
            f"after it: {', '.join(foreign)}. Move them away, or choose another folder."
        )
    return present


def _recorded_digests(path: Path) -> dict[str, str]:
    """The digest that each file had when it was written. Empty if `path` is not a record."""
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, LookupError, TypeError):
        record = json.loads(path.read_bytes())
        if str(record["exported_by"]).startswith("nmph-db"):
            files = record["files"]
            digests = {name: files[name]["sha256"] for name in files if _is_inside(name)}
            if record.pop("sha256", None) in (None, _own_digest(record)):
                return {path.name: _digest(path), **digests}
            return digests
    return {}


def _is_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_digest(record: dict[str, Any]) -> str:
    """A record cannot list its own file, so it holds the digest of the rest of its content."""
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()


def _make_folders(folder: Path, cleanup: ExitStack) -> None:
    """Make a folder and its parents. `cleanup` removes those that end up empty."""
    for each in reversed([folder, *folder.parents]):
        if not each.exists():
            each.mkdir(exist_ok=True)
            cleanup.callback(_remove_if_empty, each)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
