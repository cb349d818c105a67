"""Find a model on the hub or in a folder, and pin the exact version."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from nmph_db.errors import ModelError

CONTENT_HASH = "sha256:"
MODEL_PATH_VARIABLE = "NMPH_MODEL_PATH"
_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Source:
    """A hub name with its commit, or an absolute folder with a hash of its content."""

    name: str
    commit_hash: str

    @property
    def load_options(self) -> dict[str, Any]:
        revision = (
            {} if self.commit_hash.startswith(CONTENT_HASH) else {"revision": self.commit_hash}
        )
        return {"trust_remote_code": False, **revision}


def locate(name: str, revision: str | None = None) -> Source:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if revision:
            raise ModelError(f"{name} is a local folder, which has no revision {revision!r}.")
        return Source(str(folder.resolve()), _folder_hash(folder))
    if name.startswith(("/", ".", "~")) or folder.exists():
        raise ModelError(f"There is no model folder at {name}.")
    return Source(name, _hub_commit(name, revision))


def locate_pinned(name: str, commit_hash: str) -> Source:
    """The version that a run was made with. A folder that has changed since is refused."""
    if not commit_hash.startswith(CONTENT_HASH):
        return Source(name, commit_hash)
    elsewhere = filter(None, os.environ.get(MODEL_PATH_VARIABLE, "").split(os.pathsep))
    places = [Path(name), *(Path(parent).expanduser() / Path(name).name for parent in elsewhere)]
    folders = [folder for folder in places if folder.is_dir()]
    for folder in folders:
        if _folder_hash(folder) == commit_hash:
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


def _folder_hash(folder: Path) -> str:
    weights = next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHT_FILES)), [])
    if not weights or not (folder / "config.json").is_file():
        raise ModelError(f"{folder} is not a Transformers model: it needs config.json and weights.")
    digest = hashlib.sha256()
    for path in (folder / "config.json", *weights):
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


def _hub_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        path = hf_hub_download(name, "config.json", revision=revision)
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
    except (OSError, errors.EntryNotFoundError) as error:
        raise ModelError(
            f"Cannot fetch {name!r} from the Hugging Face hub, and it is not in the cache. Check "
            f"the name, your access and the network. ({first_line(error.__cause__ or error)})"
        ) from None
    return Path(path).parent.name  # the cache names each snapshot after its commit


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
