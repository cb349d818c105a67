"""Temporary folders that do not outlast a kill for long: the next one made there removes them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

# The system releases this lock when its holder dies. Its name marks the folder as ours.
_LOCK = "nmph-db.lock"


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new private folder in `parent`, removed on leaving."""
    for lock in parent.glob(f"{prefix}*/{_LOCK}"):
        with suppress(OSError):  # in use, or another user's
            with FileLock(lock, blocking=False):
                pass
            shutil.rmtree(lock.parent)
    with (
        TemporaryDirectory(prefix=prefix, dir=parent) as name,
        FileLock(Path(name) / _LOCK, thread_local=False),
    ):
        yield Path(name)
