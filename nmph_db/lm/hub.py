"""Fetch the files of one commit from the Hugging Face hub, or find them in its cache.

Transformers is only ever given the cache's folder. Given a model's name, it would also ask about
other revisions, and have the hub convert old checkpoints.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from nmph_db.errors import ModelError, NmphError
from nmph_db.lm import folder as files


def commit_of(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        with _refusals(name, revision):
            path = hf_hub_download(name, files.CONFIG, revision=revision)
    except errors.RemoteEntryNotFoundError:
        if files.ADAPTER_CONFIG in (_listing(name, revision) or ()):
            raise files.adapter_refusal(name) from None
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


def fetch_description(name: str, commit: str) -> Path:
    """The commit's folder, with its config and tokenizer."""
    folder = _fetch(name, commit, files.CONFIG).parent
    listed = _listing(name, commit)
    if listed is not None:
        files.checkpoint_name(name, folder, listed)
    tokenizer = [
        file
        for file in (files.file_names(folder) if listed is None else listed)
        if "/" not in file and any(fnmatch(file, pattern) for pattern in files.TOKENIZER_PATTERNS)
    ]
    if listed is None and not tokenizer:
        raise _unavailable(name, commit, "tokenizer files", "the hub does not answer")
    for file in tokenizer:
        _fetch(name, commit, file)
    return folder


def fetch_weights(name: str, commit: str) -> Path:
    """The commit's folder, with its weights."""
    folder = _fetch(name, commit, files.CONFIG).parent
    if cached_weights(folder):
        return folder
    listed = _listing(name, commit)
    if listed is None:
        raise _unavailable(name, commit, "weights", "the hub does not answer")
    checkpoint = _fetch(name, commit, files.checkpoint_name(name, folder, listed))
    for shard in files.shard_names(checkpoint):
        _fetch(name, commit, shard)
    return folder


def cached_weights(folder: Path) -> list[Path]:
    """A snapshot's weight files, or none unless all of them are there."""
    try:
        paths = files.weight_files(folder)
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
