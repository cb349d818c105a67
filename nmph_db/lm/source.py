"""Find a model on the hub or in a folder, and pin the exact version."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nmph_db.errors import ModelError
from nmph_db.lm import hub
from nmph_db.lm.folder import CONFIG, weight_files

CONTENT_HASH = "sha256:"
MODEL_PATH_VARIABLE = "NMPH_MODEL_PATH"


@dataclass(frozen=True)
class Source:
    """A hub name with its commit, or an absolute folder with a hash of its content."""

    name: str
    commit_hash: str

    def folder(self, *, with_weights: bool = False) -> Path:
        """Where its config and tokenizer are, or its weights. What is missing is downloaded."""
        if self.commit_hash.startswith(CONTENT_HASH):
            return Path(self.name)
        fetch = hub.fetch_weights if with_weights else hub.fetch_description
        return fetch(self.name, self.commit_hash)


def locate(name: str, revision: str | None = None) -> Source:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if revision:
            raise ModelError(f"{name} is a local folder, which has no revision {revision!r}.")
        return Source(str(folder.resolve()), _folder_hash(folder, weight_files(folder)))
    if name.startswith(("/", ".", "~")) or folder.exists():
        raise ModelError(f"There is no model folder at {name}.")
    return Source(name, hub.commit_of(name, revision))


def locate_pinned(name: str, commit_hash: str) -> Source:
    """The version that a run was made with. A folder that has changed since is refused."""
    if not commit_hash.startswith(CONTENT_HASH):
        return Source(name, commit_hash)
    elsewhere = filter(None, os.environ.get(MODEL_PATH_VARIABLE, "").split(os.pathsep))
    places = [Path(name), *(Path(parent).expanduser() / Path(name).name for parent in elsewhere)]
    folders = [folder for folder in places if folder.is_dir()]
    for folder in folders:
        if any(_folder_hash(folder, weights) == commit_hash for weights in _hashable(folder)):
            return Source(str(folder), commit_hash)
    if not folders:
        raise ModelError(
            f"There is no model folder at {name}. If it is elsewhere on this machine, set "
            f"{MODEL_PATH_VARIABLE} to the folder that holds it."
        )
    raise ModelError(
        f"The weights or config in {folders[0]} are not those that the run was made with. "
        "Restore them, or start a run with a new name."
    )


def _hashable(folder: Path) -> Iterator[list[Path]]:
    """The weights that are loaded, and then those by which release 0.1 pinned a folder."""
    yield weight_files(folder)
    yield sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _folder_hash(folder: Path, weights: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in (folder / CONFIG, *weights):
        try:
            stat = path.stat()
            digest.update(_file_digest(path.resolve(), stat.st_size, stat.st_ctime_ns))
        except OSError as error:
            raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    return CONTENT_HASH + digest.hexdigest()


@cache
def _file_digest(path: Path, *version: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
