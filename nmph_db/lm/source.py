"""Find a model's files in a folder or on the Hugging Face hub, and pin their exact version.

Transformers is only ever given a folder. Given a model's name, it would also ask the hub about
other revisions, and have it convert old checkpoints.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from nmph_db.errors import ModelError, NmphError

CONTENT_HASH = "sha256:"
MODEL_PATH_VARIABLE = "NMPH_MODEL_PATH"
CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
# In Transformers' order of preference.
CHECKPOINTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
TOKENIZER_PATTERNS = (
    "tokenizer*",
    "chat_template*",
    "vocab*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "tekken.json",
    "emoji.json",
    "*.model",
    "*.codes",
)


@dataclass(frozen=True)
class Source:
    """A hub name with its commit, or an absolute folder with a hash of its content."""

    name: str
    commit_hash: str

    def folder(self, *, with_weights: bool = False) -> Path:
        """Where its config and tokenizer are, or its weights. What is missing is downloaded."""
        if self.commit_hash.startswith(CONTENT_HASH):
            return Path(self.name)
        fetch = _fetch_weights if with_weights else _fetch_description
        return fetch(self.name, self.commit_hash)


def locate(name: str, revision: str | None = None) -> Source:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if revision:
            raise ModelError(f"{name} is a local folder, which has no revision {revision!r}.")
        return Source(str(folder.resolve()), _folder_hash(folder, _weight_files(folder)))
    if name.startswith(("/", ".", "~")) or folder.exists():
        raise ModelError(f"There is no model folder at {name}.")
    return Source(name, _commit_of(name, revision))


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
    yield _weight_files(folder)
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


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"Cannot read {path}: {error}.") from None


def _checkpoint_name(model: str, folder: Path, files: Collection[str]) -> str:
    """The one of `files` that holds the weights, or lists their shards. `folder` has the config."""
    if CONFIG in files:
        named = read_json(folder / CONFIG).get("transformers_weights")
        for name in [named] if named else CHECKPOINTS:
            if name in files:
                return str(name)
    if ADAPTER_CONFIG in files:
        raise adapter_refusal(model)
    raise ModelError(
        f"{model} is not a Transformers model: it needs config.json and weights "
        "(model.safetensors or pytorch_model.bin, or their shards)."
    )


def adapter_refusal(model: str) -> ModelError:
    return ModelError(
        f"{model} holds an adapter, which a run cannot pin. Merge it into its base model (PEFT's "
        "`merge_and_unload`), save that in a new folder with its tokenizer, and use the folder."
    )


def _shard_names(checkpoint: Path) -> list[str]:
    if checkpoint.name.endswith(".index.json"):
        return sorted(set(read_json(checkpoint).get("weight_map", {}).values()))
    return [checkpoint.name]


def _file_names(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*") if path.is_file()]


def _weight_files(folder: Path) -> list[Path]:
    checkpoint = folder / _checkpoint_name(str(folder), folder, _file_names(folder))
    return [folder / name for name in _shard_names(checkpoint)]


def _commit_of(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        with _refusals(name, revision):
            path = hf_hub_download(name, CONFIG, revision=revision)
    except errors.RemoteEntryNotFoundError:
        if ADAPTER_CONFIG in (_listing(name, revision) or ()):
            raise adapter_refusal(name) from None
        raise ModelError(f"{name} is not a Transformers model: it has no config.json.") from None
    except NmphError:
        raise
    except Exception as error:
        remedy = "Check the name, your access and the network."
        if cached := sorted(path.name for path in _snapshots(name).glob("*")):
            remedy = f"To use a cached commit, give it as the revision: {' or '.join(cached)}."
        raise ModelError(
            f"Cannot fetch {name!r} from the Hugging Face hub, and its revision "
            f"{revision or 'main'!r} is not in the cache. {remedy} ({_cause(error)})"
        ) from None
    return Path(path).parent.name  # the cache names each snapshot after its commit


def _fetch_description(name: str, commit: str) -> Path:
    """The commit's folder, with its config and tokenizer."""
    folder = _fetch(name, commit, CONFIG).parent
    listed = _listing(name, commit)
    if listed is not None:
        _checkpoint_name(name, folder, listed)
    tokenizer = [
        file
        for file in (_file_names(folder) if listed is None else listed)
        if "/" not in file and any(fnmatch(file, pattern) for pattern in TOKENIZER_PATTERNS)
    ]
    if listed is None and not tokenizer:
        raise _unavailable(name, commit, "tokenizer files", "the hub does not answer")
    for file in tokenizer:
        _fetch(name, commit, file)
    return folder


def _fetch_weights(name: str, commit: str) -> Path:
    """The commit's folder, with its weights."""
    folder = _fetch(name, commit, CONFIG).parent
    if cached_weights(folder):
        return folder
    listed = _listing(name, commit)
    if listed is None:
        raise _unavailable(name, commit, "weights", "the hub does not answer")
    checkpoint = _fetch(name, commit, _checkpoint_name(name, folder, listed))
    for shard in _shard_names(checkpoint):
        _fetch(name, commit, shard)
    return folder


def cached_weights(folder: Path) -> list[Path]:
    """A snapshot's weight files, or none unless all of them are there."""
    try:
        paths = _weight_files(folder)
    except ModelError:
        return []
    return paths if all(path.is_file() for path in paths) else []


def _listing(name: str, revision: str | None) -> list[str] | None:
    """None when the hub cannot or will not tell, and only the cache can serve."""
    from huggingface_hub import HfApi

    try:
        return HfApi().list_repo_files(name, revision=revision)
    except Exception:
        return None


def _fetch(name: str, commit: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        with _refusals(name, commit):
            return Path(hf_hub_download(name, file, revision=commit))
    except NmphError:
        raise
    except Exception as error:
        raise _unavailable(name, commit, file, _cause(error)) from None


def _unavailable(name: str, commit: str, what: str, cause: str) -> ModelError:
    return ModelError(
        f"The cache lacks the {what} of {name} at commit {commit} ({cause}). Where the hub can be "
        f"reached, run: hf download {name} --revision {commit}"
    )


@contextmanager
def _refusals(name: str, revision: str | None) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise ModelError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then run "
            "`hf auth login` or set HF_TOKEN."
        ) from None
    except errors.RevisionNotFoundError:
        raise ModelError(f"The model {name} has no revision {revision!r}.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ModelError(
            f"There is no model {name!r}, as a folder or on the Hugging Face hub. Check the "
            "spelling; for a private model, run `hf auth login`."
        ) from None


def _snapshots(name: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")


def _cause(error: BaseException) -> str:
    return first_line(error.__cause__ or error)


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
