"""Temporary folders that do not outlast a kill for long: the next one made there removes them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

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
    folder, maker = Path(mkdtemp(prefix=prefix, dir=parent)), os.getpid()
    try:
        # Named only once it is held, or another process could take this folder for abandoned.
        with FileLock(folder / "new.lock", thread_local=False):
            with suppress(OSError):  # Windows cannot rename an open file
                (folder / "new.lock").rename(folder / _LOCK)
            yield folder
    finally:
        if os.getpid() == maker:  # not in a forked child
            shutil.rmtree(folder, ignore_errors=True)
